//! Reconciles the cluster with its ServiceCatalog: install, repair, upgrade, prune and uninstall.
//!
//! Each reconcile reads from the API server and resumes from the status, so a restart loses nothing.

mod certificate;
mod client;
mod credentials;
mod facts;
mod install;
mod managed_fields;
mod object;
mod preflight;
mod readiness;
mod rollout;
mod uninstall;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use catalog_runtime::{Daemon, Events, Informer, ObjectKey, Requeue, WorkQueue, writes::api_error};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, PartialObjectMeta},
};
use semver::Version;
use tokio::sync::Mutex;

pub use crate::catalog::Phase;
pub use object::{CREATED_VERSION, UPDATED_VERSION, parse_version};

use crate::catalog::{Outcome, Progress, Release, Rendering, ServiceCatalog};
use client::{ObjectClient, SELECTOR};
use install::Install;

/// No informer reports that a blocker is gone, or that the API server would now accept an object.
const RETRY: Duration = Duration::from_secs(3);
/// No informer reports a change to the facts that manifests depend on, such as the version of Kubernetes.
const RESYNC: Duration = Duration::from_secs(300);
/// Coalesces a burst of changes, and limits the rate of writes when another controller keeps reverting them.
const DEBOUNCE: Duration = Duration::from_millis(300);

pub struct Reconciler {
    client: Client,
    objects: ObjectClient,
    events: Events,
    release: Release,
    version: Version,
    credentials_interval: Duration,
    /// The Deployments whose certificate failed the last check.
    failed_certificates: Mutex<BTreeSet<String>>,
}

impl Reconciler {
    pub fn new(daemon: &Daemon, release: Release, credentials_interval: Duration) -> Result<Arc<Self>> {
        let rendering = Rendering::parse(Rendering::EMBEDDED, &release)?;
        Ok(Arc::new(Self {
            client: daemon.client.clone(),
            objects: ObjectClient::new(daemon.client.clone(), &release.namespace, rendering)?,
            events: daemon.events.clone(),
            version: release.version.parse()?,
            release,
            credentials_interval,
            failed_certificates: Mutex::default(),
        }))
    }

    /// Runs until the process is told to shut down.
    pub async fn run(self: Arc<Self>, daemon: &Daemon) -> Result<()> {
        let (reconciles, checks) = (WorkQueue::new(1), WorkQueue::new(1));
        // A cluster has one install, so every change enqueues the same key.
        let key = ObjectKey::new(None, "cluster");
        let enqueue = || {
            let (queue, key) = (reconciles.clone(), key.clone());
            move |_| queue.enqueue("ServiceCatalog", key.clone())
        };
        let resource = ApiResource::erase::<ServiceCatalog>(&());
        let catalogs = Api::<PartialObjectMeta<DynamicObject>>::all_with(self.client.clone(), &resource);
        Informer::new([catalogs]).spawn(enqueue());
        Informer::new(self.objects.collections()).labels(SELECTOR).spawn(enqueue());
        checks.enqueue("credentials", key);
        tokio::join!(
            reconciles.run(&daemon.shutdown, |_| self.clone().reconcile_all()),
            checks.run(&daemon.shutdown, |_| self.clone().check_credentials()),
        );
        Ok(())
    }

    async fn check_credentials(self: Arc<Self>) -> Result<Requeue> {
        if let Some(install) = self.list_installs().await?.first()
            && install.status.is_running()
            && let Err(error) = self.restart_pods_with_invalid_credentials(install).await
        {
            install.warn("PerishablesUnchecked", &format!("{error:#}"));
        }
        Ok(Requeue::After(self.credentials_interval))
    }

    /// The first is the active ServiceCatalog, and the others are duplicates.
    async fn list_installs(&self) -> Result<Vec<Install>> {
        let api = Api::<DynamicObject>::all_with(self.client.clone(), &ApiResource::erase::<ServiceCatalog>(&()));
        let listed = api.list(&Default::default()).await.map_err(api_error).context("cannot list ServiceCatalogs")?;
        let mut installs: Vec<_> =
            listed.into_iter().map(|object| Install::new(object, api.clone(), &self.events, &self.version)).collect();
        installs.retain(|install| install.has_finalizer() || !install.is_deleting());
        installs.sort_by_key(Install::precedence);
        Ok(installs)
    }

    async fn reconcile_all(self: Arc<Self>) -> Result<Requeue> {
        tokio::time::sleep(DEBOUNCE).await;
        let mut installs = self.list_installs().await?;
        let Some((active, duplicates)) = installs.split_first_mut() else { return Ok(Requeue::OnChange) };
        let requeue = self.reconcile(active).await;
        for duplicate in duplicates {
            let message = format!("a cluster has one ServiceCatalog, and that is {}; delete this one", active.name());
            duplicate.write_status(Outcome::error("Duplicate", message)).await?;
            duplicate.remove_finalizer().await?;
        }
        requeue
    }

    async fn reconcile(&self, install: &mut Install) -> Result<Requeue> {
        let result = if let Err(error) = install.spec() {
            Ok(Outcome::error("InvalidSpec", format!("{error:#}")))
        } else if install.is_deleting() {
            self.uninstall(install).await
        } else {
            self.roll_out(install).await
        };
        let outcome = result
            .unwrap_or_else(|error| Outcome::degraded(self.phase_of(install), "StepFailed", format!("{error:#}")));
        let (phase, progress) = (outcome.phase, outcome.progress);
        install.write_status(outcome).await?;
        if phase == Phase::Deleted {
            install.remove_finalizer().await?;
        }
        Ok(Requeue::After(if progress == Progress::Complete || phase == Phase::Error { RESYNC } else { RETRY }))
    }

    fn phase_of(&self, install: &Install) -> Phase {
        match &install.status.observed_version {
            _ if install.is_deleting() => Phase::Deleting,
            None => Phase::Deploying,
            Some(observed) if *observed == self.release.version => Phase::Deployed,
            Some(_) => Phase::Upgrading,
        }
    }
}
