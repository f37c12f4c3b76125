//! Installs the chart, and waits until the catalog is ready.

use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use k8s_openapi::api::{apps::v1::Deployment, rbac::v1::ClusterRole};
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams, PostParams},
};
use serde_json::json;

use super::Cluster;
use crate::{run::Run, wait::poll};

impl Cluster {
    /// Installs or upgrades the release `catalog` in the namespace `catalog`, with one webhook unless `values` differ.
    pub fn install(&self, chart: &Path, values: &[&str]) -> Run {
        self.install_release("catalog", chart, &[&["webhook.replicas=1"], values].concat())
    }

    pub(super) fn install_release(&self, release: &str, chart: &Path, values: &[&str]) -> Run {
        let helm =
            self.helm(format!("upgrade --install {release} --namespace catalog --create-namespace")).args([chart]);
        values.iter().fold(helm, |helm, value| helm.args(["--set", value]))
    }

    /// Waits until the catalog's Deployments are rolled out, admission works, and the built-in roles have its rules.
    pub async fn wait_until_serving(&self) {
        crate::must(self.try_wait_until_serving().await);
    }

    pub async fn try_wait_until_serving(&self) -> Result<()> {
        let client = self.client().await;
        let crashes = |process| self.log(process).matches("testbed: process").count();
        let crashes = || ["controller", "webhook"].map(crashes).iter().sum::<usize>();
        let tolerated = crashes() + 4;
        let serving = poll(|| async {
            if crashes() > tolerated {
                return Ok(Err(anyhow!("it keeps crashing")));
            }
            check_serving(&client).await.map(Ok)
        });
        serving.await.flatten().map_err(|error| anyhow!("the catalog is not ready: {error:#}{}", self.log_tails("")))
    }
}

async fn check_serving(client: &Client) -> Result<()> {
    let deployments = Api::<Deployment>::all(client.clone()).list(&ListParams::default()).await?.items;
    let wanted = |deployment: &Deployment| deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
    for deployment in &deployments {
        let status = deployment.status.clone().unwrap_or_default();
        let counts = [status.replicas, status.updated_replicas, status.ready_replicas];
        let rolled_out = status.observed_generation == deployment.metadata.generation
            && counts.iter().all(|count| count.unwrap_or(0) == wanted(deployment));
        ensure!(rolled_out, "the Deployment {} is not ready", deployment.name_any());
    }
    let Some(webhook) = deployments.iter().find(|deployment| deployment.name_any().ends_with("-webhook")) else {
        bail!("there is no webhook Deployment");
    };
    if wanted(webhook) > 0 {
        check_admission(client).await?;
    }
    check_aggregated_roles(client).await
}

/// Creates a broker as a dry run, which exercises the CRD, the Service, the certificate and both webhooks.
async fn check_admission(client: &Client) -> Result<()> {
    let kind =
        ApiResource::from_gvk(&GroupVersionKind::gvk("servicecatalog.k8s.io", "v1beta1", "ClusterServiceBroker"));
    let broker = DynamicObject::new("admission-probe", &kind).data(json!({"spec": {"url": "https://broker.invalid"}}));
    let dry_run = PostParams { dry_run: true, ..PostParams::default() };
    let admitted = Api::<DynamicObject>::all_with(client.clone(), &kind).create(&dry_run, &broker).await?;
    ensure!(!admitted.finalizers().is_empty(), "the API server does not call the webhook");
    Ok(())
}

async fn check_aggregated_roles(client: &Client) -> Result<()> {
    let roles = Api::<ClusterRole>::all(client.clone());
    let admin = roles.get("admin").await?.rules.unwrap_or_default();
    let ours = roles.list(&ListParams::default().labels("app.kubernetes.io/name=service-catalog")).await?;
    for role in ours {
        let aggregates = role.labels().iter().any(|(key, value)| key.contains("/aggregate-to-") && value == "true");
        let arrived = role.rules.iter().flatten().all(|rule| admin.contains(rule));
        ensure!(!aggregates || arrived, "the role {} is not aggregated", role.name_any());
    }
    Ok(())
}
