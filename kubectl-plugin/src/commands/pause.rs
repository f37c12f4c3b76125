use anyhow::Result;
use catalog_api::{Binding, Broker, Instance, keys};
use clap::ValueEnum;

use crate::{
    cluster::{CatalogKind, Cluster},
    completion,
    flags::ScopeFlag,
    help::examples,
    terminal,
};

/// Pause broker calls for an instance, a binding or a whole broker
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Stop sending an instance's changes to the broker", "pause instance orders-db"),
    ("Leave a broker alone during its maintenance", "pause broker acme"),
]))]
pub struct Pause {
    #[command(flatten)]
    target: Target,
}

/// Resume broker calls for a paused instance, binding or broker
#[derive(clap::Args)]
#[command(after_help = examples(&[("Send the changes made during the pause", "resume instance orders-db")]))]
pub struct Resume {
    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
struct Target {
    /// What kind of object
    #[arg(value_enum)]
    kind: Kind,
    /// Its name
    #[arg(add = completion::of_typed_kind())]
    name: String,
    #[command(flatten)]
    scope: ScopeFlag,
}

#[derive(Clone, Copy, ValueEnum)]
enum Kind {
    #[value(aliases = ["instances", "inst"])]
    Instance,
    #[value(aliases = ["bindings", "bnd"])]
    Binding,
    #[value(aliases = ["brokers", "brk"])]
    Broker,
}

impl Pause {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        self.target.set_paused(cluster, true).await
    }
}

impl Resume {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        self.target.set_paused(cluster, false).await
    }
}

impl Target {
    async fn set_paused(&self, cluster: &Cluster, paused: bool) -> Result<()> {
        match self.kind {
            Kind::Instance => set(cluster, cluster.get::<Instance>(&self.name).await?, paused).await,
            Kind::Binding => set(cluster, cluster.get::<Binding>(&self.name).await?, paused).await,
            Kind::Broker => set(cluster, cluster.get_in::<Broker>(self.scope.only(), &self.name).await?, paused).await,
        }
    }
}

async fn set(cluster: &Cluster, object: impl CatalogKind, paused: bool) -> Result<()> {
    cluster.annotate(&object, keys::PAUSED, paused).await?;
    terminal::print_line(format!("{} {}", if paused { "paused" } else { "resumed" }, object.title()))
}
