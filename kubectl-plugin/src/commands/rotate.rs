mod many;

use anyhow::{Result, ensure};
use catalog_api::{Binding, GoDuration, Instance, SHARED_CREDENTIALS};

use crate::{
    batch::BatchFlags,
    catalog::Catalog,
    cluster::Cluster,
    completion,
    filter::{self, Filter},
    flags::{DryRunFlag, OverlapFlags, Selection},
    help::examples,
    state::HasStatus,
    terminal::{self, prompt::Confirmation, text::some_of},
    value_parsers::parse_spec_duration,
    views::binding::overlap,
    wait::WaitFlags,
    workloads::Consumers,
};

/// Replace the credentials of one binding or of many, now or on a schedule
///
/// The Secret changes in one write, and the old credentials go on working for a while. It names the workloads that use
/// the Secret, and on a terminal asks first. The flags for old credentials hold this time and from now on. On a binding
/// that the broker refused, this tries again. Of many bindings it waits for each, and after a failure starts no more. A
/// rerun within a day goes on with the rest.
#[derive(clap::Args)]
#[command(after_help = examples(&[
    ("Get new credentials now", "rotate orders-db --wait"),
    ("After a leak, end every older password at once", "rotate orders-db --revoke"),
    ("Get new ones every 30 days, with no failed login", "rotate orders-db --every 720h --restart-workloads --wait-for-pods 24h"),
    ("Rotate every binding of a broker, five at a time", "rotate --broker acme -A --concurrency 5"),
]))]
pub struct Args {
    /// The binding
    #[arg(add = completion::bindings(), required_unless_present_any = filter::FLAGS, conflicts_with_all = filter::FLAGS)]
    binding: Option<String>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    batch: BatchFlags,
    /// Rotate all that are selected, even those that an unfinished run has rotated
    #[arg(long, conflicts_with = "binding", help_heading = "Many at once")]
    restart: bool,
    /// Do not rotate now, but this often
    #[arg(long, value_name = "DURATION", value_parser = parse_spec_duration)]
    every: Option<GoDuration>,
    /// Do not rotate now, and end the schedule
    #[arg(long, conflicts_with = "every")]
    unschedule: bool,
    /// Revoke all older credentials at once, and wait until the broker has confirmed that. The schedule stays
    #[arg(long, conflicts_with_all = ["every", "unschedule", "keep_old"])]
    revoke: bool,
    #[command(flatten)]
    overlap: OverlapFlags,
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
        self.wait.wait |= self.revoke;
        let Some(name) = &self.binding else { return many::run(&self, cluster).await };
        let binding: Binding = cluster.get(name).await?;
        ensure!(!binding.is_deleting(), "binding {name} is being deleted");
        let is_shared = shares_credentials(cluster, &binding).await == Some(true);
        ensure!(!(self.revoke && is_shared), "nothing can be revoked for binding {name}: {SHARED_CREDENTIALS}");
        // The controller takes a counter that it finds before then for one that was restored from a backup.
        let has_credentials = binding.status.credentials.issued_at.is_some();
        ensure!(
            has_credentials || !self.revoke,
            "binding {name} has not been Ready under this controller yet; wait for that, or unbind it"
        );
        if !self.unschedule && !is_shared {
            self.confirm(cluster, &binding).await?;
        }

        let binding = cluster.change(&binding, |binding| self.edit(binding)).await?;
        cluster.report(match &self.every {
            Some(every) => format!("binding {name} rotates every {}", every.0),
            None if self.unschedule => format!("binding {name} rotates only on request"),
            None => format!("rotation requested for binding {name}"),
        })?;
        let Some(waiter) = self.wait.waiter(cluster).filter(|_| self.rotates_now()) else { return Ok(()) };
        let binding = waiter.until(&binding, |current| self.is_served(&binding, current)).await?;
        let secret = binding.secret_name();
        terminal::done(match binding.status.credentials.retired.len() {
            _ if is_shared => format!("Secret {secret} was written again. Nothing is revoked."),
            _ if self.revoke => format!("Secret {secret} has new credentials. The broker has revoked all older ones."),
            0 => format!("Secret {secret} has new credentials."),
            1 => format!("Secret {secret} has new credentials. The old ones work for {}.", overlap(&binding)),
            _ => format!(
                "Secret {secret} has new credentials. Those that they replace work for {}, and earlier ones keep their own overlap; --revoke ends all at once.",
                overlap(&binding)
            ),
        });
        Ok(())
    }

    /// Says what happens to the workloads that use the Secret, and asks if there are any.
    async fn confirm(&self, cluster: &Cluster, binding: &Binding) -> Result<()> {
        let mut consumers = Consumers::of(cluster, std::slice::from_ref(binding)).await;
        let may_be_hit = consumers.may_be_hit(&self.confirmation);
        let mut edited = binding.clone();
        self.edit(&mut edited);
        if edited.restarts_workloads() && !consumers.restartable.is_empty() {
            let restarted = some_of(std::mem::take(&mut consumers.restartable), 20);
            let outage = if self.revoke { " Until then their logins fail." } else { "" };
            terminal::info(format!("A rotation restarts {restarted}.{outage}"));
        }
        if consumers.all().next().is_some() {
            let end =
                if self.revoke { "stop working at once".into() } else { format!("work for {}", overlap(&edited)) };
            let advice =
                if consumers.restartable.is_empty() { "" } else { "; --restart-workloads restarts those workloads" };
            terminal::warn(format!(
                "in use by {}: the old credentials {end}, and a pod that has read them at its start keeps them{advice}",
                some_of(consumers.all(), 20)
            ));
        }
        if may_be_hit && self.rotates_now() {
            self.confirmation.require(&format!("Rotate the credentials of {}?", binding.name()))?;
        }
        Ok(())
    }

    /// Whether the rotation, and any revocation, that `requested` asks for is done.
    fn is_served(&self, requested: &Binding, current: &Binding) -> bool {
        let (asked, served) = (&requested.spec, &current.status.credentials);
        // Credentials that a later rotation has replaced have an overlap again, and so a time of replacement.
        let is_revoked = served.revoke_requests >= asked.revoke_requests
            && served.retired.iter().all(|old| old.replaced_at.is_some());
        current.is_ready() && served.rotate_requests >= asked.rotate_requests && (is_revoked || !self.revoke)
    }

    fn rotates_now(&self) -> bool {
        self.every.is_none() && !self.unschedule
    }

    fn edit(&self, binding: &mut Binding) {
        let mut rotation = binding.spec.rotation.take().unwrap_or_default();
        rotation.every = self.every.clone().or(rotation.every).filter(|_| !self.unschedule);
        binding.spec.rotation = self.overlap.apply(rotation);
        binding.spec.rotate_requests += i64::from(self.rotates_now());
        binding.spec.revoke_requests += i64::from(self.revoke);
    }
}

/// `None` if the user cannot see the instance or its plan.
async fn shares_credentials(cluster: &Cluster, binding: &Binding) -> Option<bool> {
    let instances = cluster.api_in::<Instance>(binding.instance_namespace());
    let instance = instances.get(&binding.spec.instance_ref.name).await.ok()?;
    let catalog = Catalog::for_instances(cluster, std::slice::from_ref(&instance)).await.ok()?;
    Some(cluster.with_schemas(catalog.plan_of(&instance)?).await.ok()?.traits().shared_credentials)
}
