use anyhow::{Result, bail};
use catalog_api::{Binding, Instance, keys};

use crate::{
    cluster::{Cluster, instance_key},
    completion,
    help::examples,
    terminal::{self, prompt::Confirmation, text::some_of},
    wait::{WaitFlags, Waiter, report_deletion},
};

/// Revoke credentials, and delete their Secret
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Remove every binding to an instance", "unbind orders-db --wait"),
    ("Remove one binding", "unbind --name reports"),
]))]
pub struct Args {
    /// Remove this namespace's bindings to this instance, or to NAMESPACE/INSTANCE
    #[arg(required_unless_present = "name", add = completion::instances())]
    instance: Option<String>,
    /// Remove only these bindings
    #[arg(long, value_delimiter = ',', add = completion::bindings())]
    name: Vec<String>,
    /// Do not call the broker, for example if it no longer exists. The credentials are not revoked
    #[arg(long)]
    abandon: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    wait: WaitFlags,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let bindings = self.bindings(cluster).await?;
        let names = some_of(bindings.iter().map(Binding::name), 20);
        if bindings.is_empty() {
            terminal::info(format!("Instance {} has no bindings here.", self.instance.unwrap_or_default()));
            return Ok(());
        } else if self.abandon {
            self.confirmation.require(&format!("Abandon {names}? The credentials stay valid at the broker."))?;
        } else if self.name.is_empty() && bindings.len() > 1 {
            self.confirmation.require(&format!("Revoke the credentials of {names}?"))?;
        }
        remove(cluster, &bindings, self.abandon, self.wait.waiter(cluster)).await
    }

    async fn bindings(&self, cluster: &Cluster) -> Result<Vec<Binding>> {
        let named = futures::future::try_join_all(self.name.iter().map(|name| cluster.get::<Binding>(name))).await?;
        let Some(instance) = &self.instance else { return Ok(named) };
        let key = instance.split_once('/').unwrap_or((&cluster.namespace, instance));
        if let Some(unrelated) = named.iter().find(|binding| instance_key(binding) != key) {
            bail!("binding {} does not belong to instance {instance}", unrelated.name());
        } else if !named.is_empty() {
            return Ok(named);
        }
        let mut bindings = cluster.list::<Binding>(&cluster.here()).await?;
        let is_a_binding = bindings.iter().any(|binding| binding.name() == instance);
        bindings.retain(|binding| instance_key(binding) == key);
        if bindings.is_empty() && key.0 == cluster.namespace {
            match cluster.get::<Instance>(key.1).await {
                Err(error) if is_a_binding => bail!("{error}\nFor the binding of that name, pass --name {instance}"),
                found => drop(found?),
            }
        }
        Ok(bindings)
    }
}

/// Deletes all of the bindings before it waits for any.
pub async fn remove(cluster: &Cluster, bindings: &[Binding], abandon: bool, waiter: Option<Waiter<'_>>) -> Result<()> {
    let mut remains = Vec::new();
    for binding in bindings {
        if abandon {
            // The dry run comes first, so that the annotation is not left on a binding whose deletion is denied.
            cluster.delete(binding, true).await?;
            cluster.annotate(binding, keys::ABANDON, true).await?;
        }
        remains.push(cluster.delete(binding, false).await?);
    }
    for (binding, remains) in bindings.iter().zip(remains) {
        report_deletion(binding, remains, waiter).await?;
    }
    Ok(())
}
