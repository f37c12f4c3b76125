//! Installing the catalog through its operator.

use anyhow::{Context, Result, anyhow, ensure};
use catalog_operator::{catalog::ServiceCatalog, engine::Phase};
use kube::Api;
use serde_json::json;

use super::Cluster;
use crate::{run::Run, wait::poll};

impl Cluster {
    /// Installs or upgrades the release `catalog-operator` in the namespace `catalog`.
    pub fn install_operator(&self, values: &[&str]) -> Run {
        self.install_release("catalog-operator", &crate::operator_chart(), values)
    }

    /// Creates the ServiceCatalog `catalog`, with one webhook, and waits until it is `Deployed`.
    pub async fn declare_catalog(&self) -> Result<()> {
        let catalogs = Api::<ServiceCatalog>::all(self.client().await);
        let catalog = ServiceCatalog::new("catalog", serde_json::from_value(json!({"webhook": {"replicas": 1}}))?);
        poll(|| async { catalogs.create(&Default::default(), &catalog).await }).await?;
        let deployed = poll(|| async {
            let status = catalogs.get("catalog").await?.status.context("it has no status")?;
            ensure!(status.phase == Some(Phase::Deployed), "{}", status.message.unwrap_or_default());
            Ok(())
        });
        deployed.await.map_err(|error| anyhow!("the ServiceCatalog is not deployed: {error:#}{}", self.log_tails("")))
    }
}
