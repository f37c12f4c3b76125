//! Kubeconfig files with a bearer token.

use std::{fs::OpenOptions, io::Write, net::SocketAddr, os::unix::fs::OpenOptionsExt, path::Path};

use anyhow::{Context, Result};
use k8s_openapi::api::{
    authentication::v1::{TokenRequest, TokenRequestSpec},
    core::v1::ServiceAccount,
};
use kube::{Api, Client, Config, api::PostParams, config::Kubeconfig};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// The address of an API server, and its CA certificate in PEM.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApiServer {
    pub address: SocketAddr,
    pub authority: String,
}

impl ApiServer {
    pub fn write_kubeconfig(&self, path: &Path, token: &str, namespace: &str) -> Result<()> {
        let authority = k8s_openapi::ByteString(self.authority.clone().into_bytes());
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": {
                "server": format!("https://{}", self.address),
                "certificate-authority-data": authority,
            }}],
            "users": [{"name": "local", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local", "namespace": namespace}}],
        });
        write_private(path, &serde_saphyr::to_string(&config)?)
    }
}

pub fn write_private(path: &Path, text: &str) -> Result<()> {
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// Creates a client, which works only as long as the current Tokio runtime.
pub async fn client(kubeconfig: &Path) -> Result<Client> {
    catalog_runtime::install_tls_provider();
    let mut config = Config::from_custom_kubeconfig(Kubeconfig::read_from(kubeconfig)?, &Default::default()).await?;
    config.proxy_url = None;
    Ok(Client::try_from(config)?)
}

pub async fn service_account_token(client: &Client, namespace: &str, account: &str) -> Result<String> {
    const A_YEAR: i64 = 365 * 24 * 3600;
    let spec = TokenRequestSpec { expiration_seconds: Some(A_YEAR), ..Default::default() };
    let request: TokenRequest = serde_json::from_value(json!({"metadata": {}, "spec": spec}))?;
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
    let answer = serde_json::to_value(accounts.create_token_request(account, &PostParams::default(), &request).await?)?;
    Ok(answer["status"]["token"].as_str().context("the API server issued no token")?.to_owned())
}
