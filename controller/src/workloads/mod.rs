//! The pods and workloads that use bindings' Secrets. They are listed for one namespace at a time, and only while a
//! binding there waits for them, so the controller keeps no cache of them.

mod lists;
mod slots;

use std::sync::Arc;
use std::time::Duration;

use catalog_lifecycle::{POD_POLL_INTERVAL, ROLLOUT_POLL_INTERVAL, Time};
use catalog_planning::clock::{now, time};
use catalog_rules::workloads::{self, Replacement, WorkloadKind};
use catalog_runtime::streaming::{self, PAGE_SIZE, Refused};
use catalog_runtime::{Budget, IndexKey, ObjectKey};
use kube::Client;
use kube::api::ListParams;
use kube::core::Request;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::OnceCell;

use crate::queue::{Controller, WorkQueue};
use crate::settings::Settings;
use lists::RecentLists;
pub use lists::{List, ListError};
use slots::{Rollout, Slots};

/// A time of restart that is further ahead was not written by a controller, and is ignored.
const MAX_CLOCK_SKEW: Duration = Duration::from_secs(60);

/// A pod that uses a Secret, and has not ended.
pub struct Pod {
    pub name: String,
    pub created: Time,
    pub secrets: Secrets,
}

/// A Deployment, StatefulSet or DaemonSet that uses a Secret.
pub struct Workload {
    pub kind: WorkloadKind,
    pub name: String,
    pub uid: String,
    pub generation: i64,
    pub created: Time,
    pub restarted: Option<Time>,
    pub is_rolled_out: bool,
    pub replacement: Replacement,
    pub secrets: Secrets,
}

/// The hashes of the names of Secrets.
pub struct Secrets(Box<[IndexKey]>);

impl Secrets {
    fn of(pod: &workloads::Pod) -> Option<Self> {
        Some(Self(pod.secrets().into_iter().map(IndexKey::of).collect())).filter(|secrets| !secrets.0.is_empty())
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(&IndexKey::of(name))
    }
}

impl std::fmt::Display for Workload {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{}/{}", self.kind, self.name)
    }
}

pub struct Workloads {
    client: Client,
    queue: Arc<WorkQueue>,
    pods: RecentLists<Pod>,
    workloads: RecentLists<Workload>,
    lists_in_flight: Budget,
    slots: Mutex<Slots>,
    recovered: OnceCell<()>,
}

impl Workloads {
    pub fn new(client: Client, queue: Arc<WorkQueue>, settings: &Settings) -> Self {
        Self {
            client,
            queue,
            pods: RecentLists::new(POD_POLL_INTERVAL / 3),
            workloads: RecentLists::new(ROLLOUT_POLL_INTERVAL / 3),
            lists_in_flight: Budget::new(4, 1),
            slots: Mutex::new(Slots::new(settings.rollout_concurrency.into(), settings.rollout_timeout)),
            recovered: OnceCell::new(),
        }
    }

    pub async fn pods(&self, namespace: &str, not_before: Time) -> Arc<List<Pod>> {
        let summary = |pod: workloads::Pod| {
            // The annotation proves that a pod is newer than a restart, even if the API server's clock is behind.
            let created = parse(pod.metadata.creation_timestamp.as_deref()).max(restart_time(&pod)).unwrap_or_default();
            let secrets = Secrets::of(&pod).filter(|_| !pod.has_ended())?;
            Some(Pod { name: pod.metadata.name, created, secrets })
        };
        let list = self.list(namespace, format!("/api/v1/namespaces/{namespace}/pods"), summary);
        self.pods.get(namespace, not_before, list).await
    }

    /// It also frees the slots of the rollouts that have ended.
    pub async fn workloads(&self, namespace: &str, not_before: Time) -> Arc<List<Workload>> {
        let list = async {
            let mut all = Vec::new();
            for kind in WorkloadKind::RESTARTABLE {
                all.extend(self.list(namespace, kind.path(namespace), |workload| summarize(kind, workload)).await?);
            }
            let rollouts = all.iter().map(|it| Rollout {
                uid: &it.uid,
                generation: it.generation,
                is_running: !it.is_rolled_out && matches!(it.replacement, Replacement::All | Replacement::Partitioned),
                restarted: it.restarted,
            });
            self.change_slots(|slots| slots.observe(namespace, rollouts, now()));
            Ok(all)
        };
        self.workloads.get(namespace, not_before, list).await
    }

    /// Counts the rollouts that an earlier leader started, before this one starts any. It runs once.
    pub async fn recover_slots(&self, namespaces: impl FnOnce() -> Vec<String>) {
        let recover = async || {
            for namespace in namespaces() {
                self.workloads(&namespace, Time::default()).await;
            }
        };
        self.recovered.get_or_init(recover).await;
    }

    /// Takes a slot for a rollout of `workload`. If there is none for it, `binding` is requeued when its turn comes.
    pub fn try_acquire_slot(&self, binding: &ObjectKey, workload: &Workload) -> bool {
        self.change_slots(|slots| slots.try_acquire(binding, &workload.uid, workload.generation + 1, now()))
    }

    pub fn release_slot(&self, workload: &Workload) {
        self.change_slots(|slots| slots.release(&workload.uid));
    }

    pub fn stop_waiting_for_slot(&self, binding: &ObjectKey) {
        self.change_slots(|slots| slots.stop_waiting(binding));
    }

    fn change_slots<T>(&self, change: impl FnOnce(&mut Slots) -> T) -> T {
        let mut slots = self.slots.lock();
        let result = change(&mut slots);
        slots.newly_in_turn().into_iter().for_each(|binding| self.queue.enqueue(Controller::Binding, binding));
        result
    }

    async fn list<Item: DeserializeOwned, T>(
        &self,
        namespace: &str,
        path: String,
        summary: impl Fn(Item) -> Option<T>,
    ) -> Result<Vec<T>, ListError> {
        let (_turn, mut found) = (self.lists_in_flight.reserve(namespace, 1).await, Vec::new());
        let add = |text: &str| {
            // The parser's own error is dropped, because it can quote a value.
            let item = serde_json::from_str(text).map_err(|_| anyhow::anyhow!("an object cannot be read"))?;
            found.extend(summary(item));
            Ok(())
        };
        let options = ListParams::default().limit(PAGE_SIZE);
        match streaming::list(&self.client, &Request::new(path), options, false, add).await {
            Ok(_) => Ok(found),
            Err(error) if error.downcast_ref().is_some_and(|refused: &Refused| refused.code == 403) => {
                Err(ListError::Forbidden)
            }
            Err(error) => Err(ListError::Failed(format!("{error:#}"))),
        }
    }
}

fn summarize(kind: WorkloadKind, workload: workloads::Workload) -> Option<Workload> {
    let (template, metadata) = (workload.pod_template(), &workload.metadata);
    Some(Workload {
        kind,
        secrets: Secrets::of(template).filter(|_| metadata.deletion_timestamp.is_none())?,
        name: metadata.name.clone(),
        uid: metadata.uid.clone(),
        generation: metadata.generation,
        created: parse(metadata.creation_timestamp.as_deref()).unwrap_or_default(),
        restarted: restart_time(template),
        is_rolled_out: workload.is_rolled_out(),
        replacement: workload.replacement(),
    })
}

fn restart_time(pod: &workloads::Pod) -> Option<Time> {
    parse(pod.metadata.annotations.restarted_at.as_deref()).filter(|time| *time <= now() + MAX_CLOCK_SKEW)
}

fn parse(text: Option<&str>) -> Option<Time> {
    text?.parse().ok().map(time)
}
