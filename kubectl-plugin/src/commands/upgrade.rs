use anyhow::{Context, Result, ensure};
use catalog_api::{Instance, MaintenanceInfo};

use crate::{
    batch::{BatchFlags, Operation, Stage},
    catalog::Catalog,
    cluster::{CatalogKind, Cluster},
    completion,
    filter::{self, Filter},
    flags::{DryRunFlag, Selection},
    help::examples,
    state::HasStatus,
    terminal::{self, Page, prompt::Confirmation},
    views,
    wait::TimeoutFlags,
};

/// Upgrade one instance, or many, to the plan's new maintenance version
///
/// It waits for each instance, and after a failure starts no more. A rerun goes on with the rest.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Upgrade one instance", "upgrade orders-db"),
    ("See what a class has to upgrade, in every namespace", "upgrade --class postgresql -A --dry-run"),
    ("Try it on five instances in development", "upgrade --class postgresql --namespace-selector env=dev --limit 5"),
    ("Upgrade the rest, two at a time", "upgrade --class postgresql -A --concurrency 2"),
]))]
pub struct Args {
    /// The instance
    #[arg(required_unless_present_any = filter::FLAGS, add = completion::instances())]
    #[arg(conflicts_with_all = ["class", "all_namespaces", "selector", "namespace_selector"])]
    name: Option<String>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    batch: BatchFlags,
    #[command(flatten)]
    dry_run: DryRunFlag,
    #[command(flatten)]
    confirmation: Confirmation,
    /// Accepted and ignored: this command always waits
    #[arg(long = "wait", hide = true)]
    _wait: bool,
    #[command(flatten)]
    limits: TimeoutFlags,
}

struct Upgrade(Catalog);

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let cluster = &self.dry_run.apply(cluster);
        let mut instances = match &self.name {
            Some(name) => vec![cluster.get(name).await?],
            None => cluster.list::<Instance>(&self.filter.widen(self.selection.query(cluster))).await?,
        };
        let upgrade = Upgrade(self.filter.retain_instances(cluster, &mut instances).await?);
        instances.retain(|instance| !instance.is_deleting());
        let nothing_matches = || self.filter.nothing_matches::<Instance>(cluster, &self.selection);
        ensure!(self.name.is_some() || !instances.is_empty(), nothing_matches());
        for instance in instances.iter().filter(|instance| !instance.is_provisioned()) {
            let advice = "wait for that or, if it cannot finish, delete it and order it again";
            terminal::warn(format!(
                "instance {} cannot be upgraded until it is provisioned: {advice}",
                instance.name()
            ));
        }
        instances.retain(|instance| upgrade.available(instance).is_some());
        let waiter = self.limits.waiter(cluster);
        match &instances[..] {
            [] => terminal::info("Nothing to upgrade: no newer version is available."),
            [instance] if self.name.is_some() => {
                terminal::print(&upgrade.table(&instances))?;
                if !cluster.is_dry_run() {
                    self.confirmation.require("Upgrade 1 instance?")?;
                }
                let is_refused = upgrade.is_requested(instance) && instance.status.progress.refusal.is_some();
                let requested = upgrade.request(cluster, instance, is_refused).await?;
                if !cluster.is_dry_run() {
                    terminal::done(upgrade.success(&waiter.ready(&requested).await?));
                }
            }
            _ => {
                let stage = |it| if upgrade.is_requested(it) { Stage::of_requested(it) } else { Stage::NotStarted };
                let batch = self.batch.choose(cluster, &upgrade, instances.iter().map(|it| (it, stage(it)))).await?;
                terminal::print(&upgrade.table(batch.objects()))?;
                batch.run(cluster, &upgrade, &self.confirmation, waiter, drop).await?;
            }
        }
        Ok(())
    }
}

impl Upgrade {
    /// The plan is preferred to the instance's status, which lags behind a relist.
    fn available<'a>(&'a self, instance: &'a Instance) -> Option<&'a MaintenanceInfo> {
        let running = views::instance::version(instance);
        match self.0.plan_of(instance).and_then(|plan| plan.spec.maintenance_info.as_ref()) {
            Some(offered) if !running.is_empty() => Some(offered).filter(|offered| offered.version != running),
            _ => instance.status.upgrade_available.as_ref(),
        }
    }

    fn is_requested(&self, instance: &Instance) -> bool {
        let asked = instance.spec.maintenance_info.as_ref();
        asked.zip(self.available(instance)).is_some_and(|(asked, available)| asked.version == available.version)
    }

    fn table<'a>(&self, instances: impl IntoIterator<Item = &'a Instance>) -> Page {
        let rows = instances.into_iter().filter_map(|instance| {
            let from = Some(views::instance::version(instance)).filter(|version| !version.is_empty());
            let ((namespace, name), to) = (instance.key(), self.available(instance)?);
            Some([name, namespace, from.unwrap_or("-"), &to.version, &to.description].map(Into::into))
        });
        Page::table(&["NAME", "NAMESPACE", "FROM", "TO", "DESCRIPTION"], rows)
    }
}

impl Operation for Upgrade {
    type Kind = Instance;
    const VERB: &str = "Upgrade";
    const DONE: &str = "upgraded";

    async fn request(&self, cluster: &Cluster, instance: &Instance, is_retry: bool) -> Result<Instance> {
        let version = &self.available(instance).context("no newer version is available")?.version;
        let edit = |instance: &mut Instance| {
            instance.spec.maintenance_info = Some(MaintenanceInfo { version: version.clone(), ..Default::default() });
            instance.spec.update_requests += i64::from(is_retry);
        };
        cluster.change(instance, edit).await.with_context(|| format!("cannot upgrade instance {}", instance.name()))
    }

    fn is_done(&self, _: &Instance, current: &Instance) -> bool {
        current.is_ready()
    }

    fn success(&self, instance: &Instance) -> String {
        format!("Instance {} is at version {}.", instance.name(), views::instance::version(instance))
    }
}
