//! The lifecycle of one cluster-wide install: create, repair, upgrade, prune and delete. It knows no product.
//!
//! Each pass reads everything live and works out where it stands from the status, so nothing is lost in a restart.

mod converge;
mod install;
mod object;
mod ownership;
mod product;
mod readiness;
mod remove;
mod status;
mod store;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use catalog_runtime::{Daemon, Events, Informer};
use kube::{
    Api,
    api::{DynamicObject, PartialObjectMeta},
};
use semver::Version;
use tokio::{
    sync::Notify,
    time::{Instant, MissedTickBehavior, sleep, sleep_until},
};

pub use install::Install;
pub use object::{CREATED_VERSION, Id, Kind, MANAGER, Reach, UPDATED_VERSION, parse_version};
pub use product::{Gate, Product};
pub use status::{Phase, Status};
pub use store::Store;

use status::{Situation, Trend};

/// For what no watch reports: a gate that is closed, an object that the API server refused.
const RETRY: Duration = Duration::from_secs(3);
/// For the facts that manifests depend on, such as the version of Kubernetes.
const RESYNC: Duration = Duration::from_secs(300);
/// Lets a burst of changes share a pass, and paces a fight with someone who keeps undoing ours.
const SETTLE: Duration = Duration::from_millis(300);

pub struct Engine<P> {
    product: P,
    version: Version,
    store: Store,
    installs: Api<DynamicObject>,
    events: Events,
}

impl<P: Product> Engine<P> {
    pub fn new(product: P, version: Version, daemon: &Daemon) -> Self {
        Self {
            product,
            version,
            store: Store::new(daemon.client.clone(), &daemon.namespace, P::kinds(), P::SELECTOR),
            installs: Api::all_with(daemon.client.clone(), &P::resource()),
            events: daemon.events.clone(),
        }
    }

    /// Never returns.
    pub async fn run(&self, perishables_interval: Duration) {
        let changed = self.watch();
        let mut perishables = tokio::time::interval(perishables_interval);
        perishables.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let (active, pause) = self.pass().await.unwrap_or_else(|error| {
                tracing::warn!("will try again: {error:#}");
                (None, RETRY)
            });
            let running = active.filter(|install| install.status.is_running());
            let next_pass = Instant::now() + pause;
            loop {
                tokio::select! {
                    () = changed.notified() => break,
                    () = sleep_until(next_pass) => break,
                    _ = perishables.tick() => {}
                }
                if let Some(install) = &running
                    && let Err(error) = self.product.check_perishables(install).await
                {
                    install.warn("PerishablesUnchecked", &format!("{error:#}"));
                }
            }
            sleep(SETTLE).await;
        }
    }

    fn watch(&self) -> Arc<Notify> {
        let changed = Arc::new(Notify::new());
        let wake = || {
            let changed = changed.clone();
            move |_| changed.notify_one()
        };
        let installs = Api::<PartialObjectMeta<DynamicObject>>::all_with(self.installs.clone().into(), &P::resource());
        Informer::new([installs]).spawn(wake());
        Informer::new(self.store.collections()).labels(P::SELECTOR).spawn(wake());
        changed
    }

    /// Returns the install in force, and how long until the next pass if nothing changes.
    async fn pass(&self) -> anyhow::Result<(Option<Install<P::Spec>>, Duration)> {
        let listed = self.installs.list(&Default::default()).await.context("cannot list what is to be installed")?;
        let open = |object| Install::open(object, self.installs.clone(), &P::resource(), &self.events, &self.version);
        let mut installs: Vec<Install<P::Spec>> = listed.into_iter().map(open).collect();
        installs.retain(|install| install.is_held() || !install.is_deleting());
        installs.sort_by_key(Install::seniority);
        let mut installs = installs.into_iter();
        let Some(mut active) = installs.next() else { return Ok((None, RESYNC)) };

        let outcome = self.reconcile(&mut active).await;
        for mut duplicate in installs {
            let message =
                format!("a cluster has one {}, and that is {}; delete this one", P::resource().kind, active.name());
            duplicate.report(Situation::error("Duplicate", message)).await?;
            duplicate.release().await?;
        }
        Ok((Some(active), outcome?))
    }

    async fn reconcile(&self, install: &mut Install<P::Spec>) -> anyhow::Result<Duration> {
        let situation = if let Err(error) = install.spec() {
            Situation::error("InvalidSpec", format!("{error:#}"))
        } else if install.is_deleting() {
            self.remove(install).await.unwrap_or_else(|error| self.setback(install, &error))
        } else {
            self.converge(install).await.unwrap_or_else(|error| self.setback(install, &error))
        };
        let (phase, trend) = (situation.phase, situation.trend);
        install.report(situation).await?;
        if phase == Phase::Deleted {
            install.release().await?;
        }
        Ok(if trend == Trend::Settled || phase == Phase::Error { RESYNC } else { RETRY })
    }

    fn setback(&self, install: &Install<P::Spec>, error: &anyhow::Error) -> Situation {
        Situation::degraded(self.phase_of(install), "StepFailed", format!("{error:#}"))
    }

    fn phase_of(&self, install: &Install<P::Spec>) -> Phase {
        match &install.status.observed_version {
            _ if install.is_deleting() => Phase::Deleting,
            None => Phase::Deploying,
            Some(observed) if *observed == self.version.to_string() => Phase::Deployed,
            Some(_) => Phase::Upgrading,
        }
    }
}
