use std::num::NonZeroUsize;

use anyhow::{Context, Result, bail};
use catalog_api::{Instance, MaintenanceInfo};
use futures::{StreamExt, stream::FuturesUnordered};

use super::get::InstanceFilter;
use crate::{
    catalog::Catalog,
    cluster::{Cluster, Noun, describe_error},
    completion,
    flags::Reach,
    help::examples,
    terminal::{self, Page, prompt::Consent, text::counted},
    views,
    wait::{Patience, Waiter},
};

/// Take a plan's new maintenance version, for one instance or all of a class
///
/// It waits for each instance, and after a failure starts no more.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Upgrade one instance", "upgrade orders-db"),
    ("See what a class has to upgrade, in every namespace", "upgrade --class postgresql -A --dry-run"),
    ("Upgrade all of those, two at a time", "upgrade --class postgresql -A --concurrency 2"),
]))]
pub struct Args {
    /// The instance
    #[arg(required_unless_present = "class", conflicts_with_all = ["class", "all_namespaces", "selector"])]
    #[arg(add = completion::instances())]
    name: Option<String>,
    #[command(flatten)]
    filter: InstanceFilter,
    #[command(flatten)]
    reach: Reach,
    /// How many to upgrade at a time
    #[arg(long, value_name = "COUNT", default_value = "3")]
    concurrency: NonZeroUsize,
    /// Only list what would be upgraded
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    consent: Consent,
    /// Taken for the sake of habit: it always waits
    #[arg(long = "wait", hide = true)]
    _wait: bool,
    #[command(flatten)]
    patience: Patience,
}

impl Args {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let mut instances: Vec<Instance> = match &self.name {
            Some(name) => vec![cluster.get(name).await?],
            None => cluster.list(&self.reach.query(cluster)).await?,
        };
        let catalog = Catalog::behind(cluster, &instances).await?;
        instances.retain(|instance| self.filter.admits(instance, &catalog) && !instance.is_deleting());
        if let Some(class) = self.filter.class.as_ref().filter(|_| instances.is_empty()) {
            bail!("no instance of class {class:?} fits, {}", self.reach.query(cluster).place());
        }
        let due: Vec<_> = instances.iter().filter_map(|each| Some((each, available(each, &catalog)?))).collect();
        if due.is_empty() {
            terminal::say("Nothing to upgrade: no newer version is available.");
            return Ok(());
        }
        let rows = due.iter().map(|(instance, to)| {
            let from = Some(views::instance::version(instance)).filter(|version| !version.is_empty());
            let (namespace, name) = instance.key();
            [name, namespace, from.unwrap_or("-"), &to.version, &to.description].map(Into::into)
        });
        terminal::show(&Page::table(&["NAME", "NAMESPACE", "FROM", "TO", "DESCRIPTION"], rows))?;
        if self.dry_run {
            return Ok(());
        }
        self.consent.require(&format!("Upgrade {}?", counted(due.len(), "instance")))?;
        self.roll_out(cluster, &due).await
    }

    async fn roll_out(&self, cluster: &Cluster, due: &[(&Instance, &MaintenanceInfo)]) -> Result<()> {
        let waiter = self.patience.waiter(cluster);
        let waiter = if due.len().min(self.concurrency.get()) > 1 { waiter.among_others() } else { waiter };
        let mut waiting = due.iter().map(|(instance, to)| upgrade(cluster, waiter, instance, &to.version));
        let mut running: FuturesUnordered<_> = waiting.by_ref().take(self.concurrency.get()).collect();
        let (mut upgraded, mut failed) = (0, 0);
        while let Some(outcome) = running.next().await {
            match outcome {
                Ok(()) => upgraded += 1,
                Err(error) if due.len() == 1 => return Err(error),
                Err(error) => {
                    terminal::report_error(&describe_error(&error));
                    failed += 1;
                }
            }
            if failed == 0 {
                running.extend(waiting.next());
            }
        }
        if failed > 0 {
            bail!("stopped: {upgraded} upgraded, {failed} failed, {} not started", due.len() - upgraded - failed);
        }
        Ok(())
    }
}

/// The plan is asked first, since the instance's status follows a relist by a moment.
fn available<'a>(instance: &'a Instance, catalog: &'a Catalog) -> Option<&'a MaintenanceInfo> {
    let running = views::instance::version(instance);
    match catalog.plan_of(instance).and_then(|plan| plan.spec.maintenance_info.as_ref()) {
        Some(offered) if !running.is_empty() => Some(offered).filter(|offered| offered.version != running),
        _ => instance.status.upgrade_available.as_ref(),
    }
}

async fn upgrade(cluster: &Cluster, waiter: Waiter<'_>, instance: &Instance, version: &str) -> Result<()> {
    let ask = |instance: &mut Instance| {
        let wanted = MaintenanceInfo { version: version.into(), ..MaintenanceInfo::default() };
        let asked_before =
            instance.spec.maintenance_info.replace(wanted).is_some_and(|before| before.version == version);
        // After a refusal, the same spec would not be sent again.
        instance.spec.update_requests += i64::from(asked_before && instance.status.progress.refusal.is_some());
    };
    let name = instance.name();
    let asked = cluster.change(instance, ask).await.with_context(|| format!("cannot upgrade instance {name}"))?;
    waiter.ready(&asked).await?;
    terminal::done(format!("Instance {name} is at version {version}."));
    Ok(())
}
