//! kubectl's connection flags, and the client that they describe.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, bail};
use catalog_rules::wording::{did_you_mean, nearest};
use http::{HeaderMap, Request, Response, header::WARNING};
use kube::{
    Client, Config,
    client::{Body, ClientBuilder},
    config::{KubeConfigOptions, Kubeconfig},
};
use tower::{
    BoxError,
    util::{MapErrLayer, MapRequestLayer, MapResponseLayer},
};

use crate::{terminal, value_parsers::parse_duration};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The level from which kubectl, too, shows its requests.
const VERBOSITY_OF_REQUESTS: u8 = 6;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Connection options")]
pub struct Connection {
    /// The namespace to work in [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig file [default: $KUBECONFIG, else ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// Act as this user
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// Act as a member of this group (repeatable)
    #[arg(long, global = true, value_name = "GROUP", requires = "as_user", hide_short_help = true)]
    as_group: Vec<String>,
    /// Act with this user id
    #[arg(long, global = true, value_name = "UID", requires = "as_user", hide_short_help = true)]
    as_uid: Option<String>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    user: Option<String>,
    /// The address of the API server
    #[arg(long, global = true, value_name = "URL", hide_short_help = true)]
    server: Option<http::Uri>,
    /// A bearer token for the API server
    #[arg(long, global = true, hide_short_help = true)]
    token: Option<String>,
    /// The CA certificates to verify the API server with
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    certificate_authority: Option<PathBuf>,
    /// Do not verify the API server's certificate
    #[arg(long, global = true, hide_short_help = true)]
    insecure_skip_tls_verify: bool,
    /// The timeout for a response from the API server; 0 means none
    #[arg(long, global = true, value_name = "DURATION", default_value = "1m", value_parser = parse_duration)]
    #[arg(hide_short_help = true)]
    request_timeout: Duration,
    /// From 6, show each request to the API server
    #[arg(short = 'v', long = "v", global = true, value_name = "LEVEL", default_value_t = 0, hide_short_help = true)]
    verbosity: u8,
}

impl Connection {
    pub fn read_kubeconfig(&self) -> Result<Kubeconfig> {
        let read =
            |path: &PathBuf| Kubeconfig::read_from(path).with_context(|| format!("cannot use {}", path.display()));
        if let Some(path) = &self.kubeconfig {
            return read(path);
        }
        let paths = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => std::env::split_paths(&list).collect(),
            None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
        };
        // kubectl skips the files in KUBECONFIG that do not exist, whereas kube's loader fails on them.
        let mut existing = paths.iter().filter(|path| path.exists());
        existing.try_fold(Kubeconfig::default(), |merged, path| Ok(merged.merge(read(path)?)?))
    }

    pub async fn config(&self) -> Result<Config> {
        let kubeconfig = self.read_kubeconfig()?;
        let contexts = || kubeconfig.contexts.iter().map(|context| context.name.as_str());
        if let Some(name) = self.context.as_deref().filter(|name| contexts().all(|known| known != *name)) {
            bail!("the kubeconfig has no context {name:?}{}", did_you_mean(nearest(name, contexts())));
        }
        let options =
            KubeConfigOptions { context: self.context.clone(), cluster: self.cluster.clone(), user: self.user.clone() };
        let mut config = match &self.server {
            _ if !kubeconfig.contexts.is_empty() => {
                Config::from_custom_kubeconfig(kubeconfig, &options).await.context("cannot use the kubeconfig")?
            }
            Some(server) => Config::new(server.clone()),
            None => match Config::incluster() {
                Ok(config) => config,
                Err(_) => bail!("no cluster is configured: set KUBECONFIG, or pass --kubeconfig"),
            },
        };
        self.override_in(&mut config);
        Ok(config)
    }

    fn override_in(&self, config: &mut Config) {
        if let Some(namespace) = self.namespace.as_ref().filter(|namespace| !namespace.is_empty()) {
            config.default_namespace.clone_from(namespace);
        }
        if let Some(server) = &self.server {
            config.cluster_url = server.clone();
        }
        if let Some(token) = &self.token {
            config.auth_info = kube::config::AuthInfo { token: Some(token.as_str().into()), ..Default::default() };
        }
        if self.as_user.is_some() {
            config.auth_info.impersonate.clone_from(&self.as_user);
            config.auth_info.impersonate_uid.clone_from(&self.as_uid);
            config.auth_info.impersonate_groups = Some(self.as_group.clone());
        }
        if self.certificate_authority.is_some() {
            config.root_cert = None;
            config.root_cert_file.clone_from(&self.certificate_authority);
        }
        config.accept_invalid_certs |= self.insecure_skip_tls_verify;
        config.read_timeout = Some(self.request_timeout).filter(|timeout| !timeout.is_zero());
        config.connect_timeout = Some(config.read_timeout.map_or(CONNECT_TIMEOUT, |limit| limit.min(CONNECT_TIMEOUT)));
    }

    pub fn client(&self, config: Config) -> Result<Client> {
        let verbose = self.verbosity >= VERBOSITY_OF_REQUESTS;
        let server = config.cluster_url.clone();
        let builder = ClientBuilder::try_from(config).context("cannot use the kubeconfig's credentials")?;
        Ok(builder
            .with_layer(&MapRequestLayer::new(move |request: Request<Body>| {
                if verbose {
                    terminal::info(format!("{} {}", request.method(), request.uri()));
                }
                request
            }))
            .with_layer(&MapResponseLayer::new(|response: Response<_>| {
                print_warnings(response.headers());
                response
            }))
            .with_layer(&MapErrLayer::new(move |source| Unreachable { server: server.clone(), source }))
            .build())
    }
}

/// Prints the API server's `Warning` headers, which have the form `299 - "text"`.
fn print_warnings(headers: &HeaderMap) {
    for header in headers.get_all(WARNING) {
        let header = String::from_utf8_lossy(header.as_bytes());
        if let Some(quoted) = header.splitn(3, ' ').nth(2) {
            terminal::warn(serde_json::from_str(quoted).unwrap_or_else(|_| quoted.to_owned()));
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("cannot talk to the API server at {server}")]
struct Unreachable {
    server: http::Uri,
    source: BoxError,
}
