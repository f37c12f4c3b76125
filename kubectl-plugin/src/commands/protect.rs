use anyhow::{Result, ensure};
use catalog_api::{Instance, keys};
use kube::ResourceExt;

use crate::{
    cluster::{CatalogKind, Cluster, set_marker},
    completion,
    help::examples,
    terminal,
};

/// Refuse an instance's deletion, even with its namespace
#[derive(clap::Args)]
#[command(after_help = examples(&[("Protect a production database", "protect orders-db")]))]
pub struct Protect {
    /// The instance
    #[arg(add = completion::instances())]
    instance: String,
}

/// Allow an instance's deletion again
#[derive(clap::Args)]
#[command(after_help = examples(&[("Remove the protection before deprovisioning", "unprotect orders-db")]))]
pub struct Unprotect {
    /// The instance
    #[arg(add = completion::instances())]
    instance: String,
}

impl Protect {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let instance: Instance = cluster.get(&self.instance).await?;
        let rescue = cluster.command(format!("deprovision {} --retain", self.instance));
        ensure!(
            !instance.is_deleting(),
            "{} is being deleted already\nTo keep the service: {rescue}",
            instance.title()
        );
        cluster.change(&instance, |instance| set_marker(instance.labels_mut(), keys::PROTECTED, true)).await?;
        terminal::print_line(format!("protected {}", self.instance))
    }
}

impl Unprotect {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let instance: Instance = cluster.get(&self.instance).await?;
        cluster.change(&instance, |instance| set_marker(instance.labels_mut(), keys::PROTECTED, false)).await?;
        terminal::print_line(format!("unprotected {}", self.instance))
    }
}
