use anyhow::Result;
use catalog_api::{Broker, Instance, Scope};

use crate::{
    cluster::{CatalogKind, Cluster, Query},
    completion,
    flags::SCOPES,
    help::examples,
    terminal::{self, prompt::Confirmation, text::some_of},
    value_parsers::one_of,
    wait::{WaitFlags, report_deletion},
};

/// Remove a broker, with its classes and plans
///
/// A broker that still has instances stays until they are deprovisioned. Until then, `recover broker` undoes this.
#[derive(clap::Args)]
#[command(after_help = examples(&[("Remove a broker of the whole cluster", "deregister acme --scope cluster --wait")]))]
pub struct Args {
    /// The broker
    #[arg(add = completion::brokers())]
    name: String,
    /// Whether the broker is cluster-scoped or in this namespace
    #[arg(long, value_parser = one_of(SCOPES), default_value = "namespace", ignore_case = true)]
    scope: Scope,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    wait: WaitFlags,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let broker: Broker = cluster.get_in(Some(self.scope), &self.name).await?;
        let query = Query { namespace: broker.metadata.namespace.clone(), ..Query::default() };
        let mut instances = cluster.list_visible::<Instance>(&query).await?;
        instances.retain(|instance| {
            let target = instance.status.progress.target.as_ref();
            target.is_some_and(|target| target.broker_name == self.name && target.scope() == broker.scope())
        });
        if !instances.is_empty() {
            let names = instances.iter().map(Instance::namespaced_name);
            terminal::warn(format!("the broker stays until its instances are deprovisioned: {}", some_of(names, 10)));
            self.confirmation.require("Deregister it anyway?")?;
        }
        report_deletion(&broker, cluster.delete(&broker, false).await?, self.wait.waiter(cluster)).await
    }
}
