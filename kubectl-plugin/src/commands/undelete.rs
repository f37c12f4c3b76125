//! The controller does the undeletion, and finishes it whether or not this command still runs. The command asks for it,
//! creates a deleted namespace again, and waits.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use catalog_api::{Instance, Operation, Scope, keys};
use k8s_openapi::api::core::v1::Namespace;
use kube::{ResourceExt, api::PostParams, core::ObjectMeta};

use crate::{
    catalog::Catalog,
    cluster::{Cluster, is_forbidden, status_of, unless_forbidden},
    completion,
    flags::DryRunFlag,
    help::examples,
    terminal::{self, progress::Progress, text::some_of},
    undeletions,
    wait::TimeoutFlags,
};

const POLL_INTERVAL: Duration = Duration::from_millis(300);

/// Bring back an instance that is being deleted, with its data
///
/// That is possible until the broker has accepted the deletion of the service: under a policy's deletion delay, or while the
/// instance has bindings. A namespace that is being deleted is created again, with its labels and annotations and
/// nothing else. If the command is interrupted, run it again.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Bring back one instance", "undelete orders-db"),
    ("Bring back all that a deleted namespace had", "undelete --all -n shop"),
]))]
pub struct Args {
    /// The instances
    #[arg(value_name = "NAME", required_unless_present = "all", add = completion::instances())]
    names: Vec<String>,
    /// Every instance of the namespace that is being deleted
    #[arg(long, conflicts_with = "names")]
    all: bool,
    /// Accepted and ignored: this command always waits
    #[arg(long = "wait", hide = true)]
    _wait: bool,
    /// Accepted and ignored: this command never asks
    #[arg(short = 'y', long = "yes", hide = true)]
    _yes: bool,
    #[command(flatten)]
    limits: TimeoutFlags,
    #[command(flatten)]
    dry_run: DryRunFlag,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let cluster = &self.dry_run.apply(cluster);
        let live = unless_forbidden(cluster.api_everywhere::<Namespace>().get_opt(&cluster.namespace).await)?.flatten();
        let terminating = live.map(|live| live.metadata).filter(|live| live.deletion_timestamp.is_some());
        let (listed, saved) = (
            cluster.list::<Instance>(&cluster.here()).await?,
            undeletions::list(cluster, Some(&cluster.namespace)).await?,
        );
        let is_wanted = |name: &str| self.all || self.names.iter().any(|wanted| wanted == name);
        let saved: Vec<_> = saved.into_iter().filter(|saved| is_wanted(saved.instance.name())).collect();
        let is_deleted = |instance: &&Instance| instance.is_deleting() || terminating.is_some();
        let (mut deleted, others): (Vec<_>, Vec<_>) =
            listed.iter().filter(is_deleted).partition(|it| is_wanted(it.name()));
        for instance in deleted.extract_if(.., |instance| self.all && check(instance).is_err()) {
            check(instance).err().into_iter().for_each(|error| terminal::warn(error.to_string()));
        }
        deleted.iter().copied().try_for_each(check)?;

        let mut awaited: Vec<&Instance> = deleted.clone();
        awaited.extend(
            saved.iter().map(|saved| &saved.instance).filter(|it| deleted.iter().all(|live| live.uid() != it.uid())),
        );
        for name in self.names.iter().filter(|name| awaited.iter().all(|it| it.name() != *name)) {
            let live = cluster.get::<Instance>(name).await.map_err(|error| anyhow!("{error}\n{}", NOT_FOUND_HINT))?;
            terminal::info(format!(
                "Instance {name} is not being deleted. It has the service {}.",
                live.spec.external_id
            ));
        }
        if awaited.is_empty() {
            ensure!(!self.all, "no instance is being deleted {}", cluster.here().location());
            return Ok(());
        }
        if terminating.is_some() {
            check_namespace(cluster, &deleted, &others).await?;
        }
        for instance in deleted {
            self.request(cluster, instance).await?;
        }
        if cluster.is_dry_run() {
            return awaited.iter().try_for_each(|instance| cluster.report(format!("undeleted {}", instance.name())));
        }
        let namespace = terminating.or(saved.first().map(|saved| saved.namespace.clone()));
        let finished = tokio::time::timeout(self.limits.limit(), finish(cluster, awaited, namespace)).await;
        finished.context("timed out. The undeletion goes on if the controller has begun it; run this again, and see kubectl get events")?
    }

    async fn request(&self, cluster: &Cluster, instance: &Instance) -> Result<()> {
        // Kubernetes takes a few seconds to delete the objects of a namespace.
        if instance.is_deleting() || !cluster.is_dry_run() {
            let instance = self.limits.waiter(cluster).seen(instance, Instance::is_deleting).await?;
            cluster.annotate(&instance, keys::UNDELETE, true).await?;
        }
        Ok(())
    }
}

const NOT_FOUND_HINT: &str = "An instance that is gone cannot be undeleted. If an undeletion was interrupted while its \
                              namespace was being deleted, create the namespace, and the instance comes back in it.";

fn check(instance: &Instance) -> Result<()> {
    let (name, progress) = (instance.name(), &instance.status.progress);
    let is_deprovisioning = progress.current_operation == Some(Operation::Deprovision) && progress.async_op_in_progress;
    ensure!(!is_deprovisioning, "it is too late to undelete instance {name}: its broker is deleting the service");
    ensure!(instance.is_provisioned(), "instance {name} has no service at its broker, so there is nothing to undelete");
    if progress.current_operation == Some(Operation::Deprovision) {
        terminal::warn(format!("a deprovision of {name} has failed, and may have deleted a part of the service"));
    }
    Ok(())
}

/// A namespace can be created again only when it is gone, and so when all of its instances are.
async fn check_namespace(cluster: &Cluster, deleted: &[&Instance], others: &[&Instance]) -> Result<()> {
    let namespace = &cluster.namespace;
    if let Some(protected) = deleted.iter().chain(others).find(|it| it.is_protected() && !it.is_deleting()) {
        let name = protected.name();
        let remedy = match protected.status.deletion_delay.as_ref().filter(|delay| delay.applies_until.is_none()) {
            Some(_) => format!(
                "Its deletion delay keeps it safe if you first run: {}",
                cluster.command(format!("unprotect {name}"))
            ),
            None => "It has no deletion delay, so give it one with a policy before you unprotect it.".into(),
        };
        bail!(
            "namespace {namespace} can come back only when it is gone, and the protected instance {name} holds it\n{remedy}"
        );
    }
    let holds = |it: &&&Instance| {
        it.is_provisioned() && !it.is_annotated(keys::UNDELETE) && (it.status.kept_until.is_some() || !it.is_deleting())
    };
    let holding = some_of(others.iter().filter(holds).map(|instance| instance.name()), 20);
    if !holding.is_empty() {
        bail!(
            "namespace {namespace} is being deleted, and can come back only when these instances have left it too: {holding}\n\
             Undelete them as well with --all; you can delete them again afterwards."
        );
    }
    let deleted: Vec<_> = deleted.iter().copied().cloned().collect();
    let catalog = Catalog::for_instances(cluster, &deleted).await?;
    for instance in &deleted {
        let name = instance.name();
        if catalog.plan_of(instance).is_some_and(|plan| plan.traits().deleted_with_namespace) {
            terminal::warn(format!("the service of {name} ran in namespace {namespace}, so its data is lost with it"));
        }
        if let Some(target) = instance.status.progress.target.as_ref().filter(|it| it.scope() == Scope::Namespaced) {
            terminal::warn(format!(
                "broker {} goes with the namespace; register it again under that name",
                target.broker_name
            ));
        }
    }
    Ok(())
}

/// `namespace` is what to create the namespace from, if it is deleted.
async fn finish(cluster: &Cluster, mut awaited: Vec<&Instance>, mut namespace: Option<ObjectMeta>) -> Result<()> {
    let mut progress = Progress::start(true);
    let mut names = Vec::new();
    while !awaited.is_empty() {
        let listed = cluster.list::<Instance>(&cluster.here()).await?;
        let remaining = listed.iter().find(|live| awaited.iter().any(|old| old.uid() == live.uid()));
        if let Some(old) = remaining {
            check(old)?;
            progress.update(&format!(
                "Waiting for the finalizers of instance {}: {}",
                old.name(),
                old.finalizers().join(", ")
            ));
        } else if let Some(metadata) = &namespace {
            progress.update(&format!("Waiting for the deletion of namespace {} to finish.", cluster.namespace));
            if create_namespace_if_gone(cluster, metadata).await? {
                namespace = None;
            }
        } else {
            progress.update("Waiting for the controller to create the instance again.");
            awaited.retain(|old| {
                let is_successor =
                    |new: &&Instance| new.spec.external_id == old.spec.external_id && new.uid() != old.uid();
                let successor = listed.iter().find(is_successor).filter(|new| new.is_provisioned());
                successor.map(|new| names.push((old.name(), new.name_any()))).is_none()
            });
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    drop(progress);
    for (old, new) in names {
        let renamed =
            if old == new { String::new() } else { format!(" as {new}, because another instance has its name") };
        cluster.report(format!("undeleted {old}{renamed}"))?;
    }
    cluster.suggest("Bindings that were deleted do not come back. See which are left", "get bindings");
    Ok(())
}

/// Returns whether the namespace exists now, and is not being deleted.
async fn create_namespace_if_gone(cluster: &Cluster, metadata: &ObjectMeta) -> Result<bool> {
    let (api, name) = (cluster.api_everywhere::<Namespace>(), &cluster.namespace);
    if let Some(live) = api.get_opt(name).await? {
        return Ok(live.metadata.deletion_timestamp.is_none());
    }
    let ObjectMeta { labels, annotations, .. } = metadata.clone();
    let metadata = ObjectMeta { name: Some(name.clone()), labels, annotations, ..ObjectMeta::default() };
    match api.create(&PostParams::default(), &Namespace { metadata, ..Namespace::default() }).await.map_err(Into::into)
    {
        Err(error) if is_forbidden(&error) => {
            bail!("you may not create namespace {name}; the instances come back as soon as someone does")
        }
        Err(error) if status_of(&error).is_none_or(|status| !status.is_already_exists()) => Err(error),
        _ => Ok(true),
    }
}
