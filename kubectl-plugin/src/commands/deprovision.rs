use std::time::Duration;

use anyhow::{Result, bail, ensure};
use catalog_api::{Binding, DeletionPolicy, Instance, keys};
use catalog_rules::admission::Access;
use k8s_openapi::jiff::Timestamp;

use super::unbind;
use crate::{
    cluster::{Cluster, status_of, unless_forbidden},
    completion,
    flags::DryRunFlag,
    help::examples,
    svcat,
    terminal::{
        self,
        prompt::Confirmation,
        text::{shell_word, some_of},
    },
    wait::WaitFlags,
    workloads::Consumers,
};

/// Delete an instance, and with it the service and its data
///
/// On a terminal it asks first, and offers to unbind. An instance stays for as long as it has bindings, and under a
/// policy's deletion delay until that has passed.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Delete a service with its bindings", "deprovision orders-db --unbind --wait"),
    ("Delete the instance but keep the service, to adopt it elsewhere", "deprovision orders-db --retain"),
]))]
pub struct Args {
    /// The instance
    #[arg(add = completion::instances())]
    name: String,
    /// Remove its bindings in this namespace too
    #[arg(long)]
    unbind: bool,
    /// Leave the service at the broker. This also applies to an instance whose deletion is still pending
    #[arg(long, conflicts_with = "abandon")]
    retain: bool,
    /// Do not call the broker, for example if it no longer exists. The service may keep costing money
    #[arg(long)]
    abandon: bool,
    /// End a policy's deletion delay, also of an instance that is deleted already. This needs the RBAC verb approve
    #[arg(long, conflicts_with_all = ["abandon", "retain"])]
    now: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    dry_run: DryRunFlag,
}

impl Args {
    pub async fn run(mut self, cluster: &Cluster) -> Result<()> {
        let cluster = &self.dry_run.apply(cluster);
        self.confirmation.yes |= cluster.is_dry_run();
        let instance: Instance = cluster.get(&self.name).await?;
        if instance.is_protected() {
            let unprotect = cluster.command(format!("unprotect {}", self.name));
            bail!("instance {} is protected from deletion\nIf you mean it, first run: {unprotect}", self.name);
        }
        // The dry run comes first, so that nothing is unbound or annotated if the deletion is denied.
        cluster.rehearsal().delete(&instance).await?;
        let may_end_delay = !self.now || cluster.allows(Access::to_instance(keys::APPROVE_VERB, &instance)).await?;
        ensure!(may_end_delay, "--now needs the RBAC verb approve on serviceinstances, which you lack");
        svcat::confirm(&mut self.confirmation, self.abandon)?;
        let mut bindings = unless_forbidden(cluster.bindings_of(&instance).await)?.unwrap_or_default();
        bindings.retain(|binding| self.abandon || !binding.is_deleting());
        let keeps_service = self.retain || instance.spec.deletion_policy == Some(DeletionPolicy::Retain);
        let consumers = Consumers::of(cluster, &bindings).await;
        if consumers.may_be_hit(&self.confirmation) {
            consumers.warn_of_unbind(self.abandon);
        }
        let delay = remaining_delay(&instance).filter(|_| !(keeps_service || self.abandon || self.now));
        let unbinds = self.confirm(&bindings, keeps_service, delay)?;

        if self.retain {
            cluster.change(&instance, |instance| instance.spec.deletion_policy = Some(DeletionPolicy::Retain)).await?;
        } else if self.abandon {
            cluster.annotate(&instance, keys::ABANDON, true).await?;
        }
        if unbinds {
            unbind::remove(cluster, &std::mem::take(&mut bindings), self.abandon, self.wait).await?;
        }
        let remains = cluster.delete(&instance).await?;
        if let Some(remains) = remains.as_ref().filter(|_| self.now) {
            end_delay(cluster, remains).await?;
        }
        self.warn_about_bindings(cluster, &instance, &bindings);
        if let Some(delay) = delay {
            let (name, length) = (&self.name, kube::core::Duration::from(delay));
            terminal::warn(format!(
                "a policy keeps the service at the broker for {length}. Until then the name {name} \
                 stays taken, and a deletion of the namespace waits"
            ));
            cluster.suggest("Bring it back", format!("undelete {name}"));
            let outlasts_wait = delay > self.wait.limits.limit();
            ensure!(
                !outlasts_wait || self.wait.waiter(cluster).is_none(),
                "{name} is deleted, but will not be gone within --timeout"
            );
        }
        svcat::announce_wait(self.wait.waiter(cluster).is_some(), "Waiting for the instance to be deleted...")?;
        self.wait.deleted(cluster, remains, format!("deleted {}", self.name)).await?;
        if keeps_service {
            let adopt = format!("adopt {} --external-id {}", self.name, shell_word(&instance.spec.external_id));
            cluster.suggest("The service stays at the broker. To take it back", adopt);
        }
        Ok(())
    }

    /// Asks for confirmation, and returns whether to unbind. Fails if the user declines.
    fn confirm(&self, bindings: &[Binding], keeps_service: bool, delay: Option<Duration>) -> Result<bool> {
        let name = &self.name;
        self.confirmation.require(&match (self.abandon, keeps_service) {
            (true, _) => format!("Abandon instance {name}? The broker is not told, and may go on charging for it."),
            (_, true) => format!("Delete instance {name}? The service stays at the broker."),
            _ if delay.is_some() => format!("Deprovision {name}? The service and its data are deleted after a delay."),
            _ => format!("Deprovision {name}? The service and its data are deleted for good."),
        })?;
        if self.unbind || bindings.is_empty() || !self.confirmation.is_needed() {
            return Ok(self.unbind);
        }
        let names = some_of(bindings.iter().map(Binding::name), 20);
        // Without unbinding, the service would be deleted unexpectedly when someone later removes the last binding.
        self.confirmation.require(&format!("It still has bindings: {names}. Unbind them?"))?;
        Ok(true)
    }

    fn warn_about_bindings(&self, cluster: &Cluster, instance: &Instance, bindings: &[Binding]) {
        if !bindings.is_empty() {
            let names = some_of(bindings.iter().map(Binding::name), 20);
            terminal::warn(format!("the deletion waits for its bindings: {names}"));
            cluster.suggest("Remove them", format!("unbind {}", self.name));
        }
        let shared = &instance.status.shared_bindings;
        if !shared.is_empty() {
            let names = some_of(shared.iter().map(|binding| format!("{}/{}", binding.namespace, binding.name)), 20);
            terminal::warn(format!("the deletion waits for bindings from other namespaces: {names}"));
            cluster.suggest("Revoke them", format!("unshare {} --revoke", self.name));
        }
    }
}

/// How much longer the service is kept, if the instance is deleted now or has been.
fn remaining_delay(instance: &Instance) -> Option<Duration> {
    let (status, now) = (&instance.status, Timestamp::now());
    match &status.kept_until {
        Some(until) => Some(Duration::from_secs(until.0.duration_since(now).as_secs().try_into().ok()?)),
        None => status.deletion_delay.as_ref().filter(|_| instance.is_provisioned())?.of_deletion_at(now),
    }
}

/// An instance that has no delay may be gone before the annotation is set.
async fn end_delay(cluster: &Cluster, deleted: &Instance) -> Result<()> {
    match cluster.annotate(deleted, keys::DELETE_NOW, true).await {
        Err(error) if status_of(&error).is_none_or(|status| !status.is_not_found()) => Err(error),
        _ => Ok(()),
    }
}
