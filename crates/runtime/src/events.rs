//! Kubernetes Events, published in the background.

use std::{
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    sync::Arc,
    time::Duration,
};

use backon::{ExponentialBuilder, Retryable};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use kube::{
    Api, Client,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::per_namespace::PerNamespace;

/// How many Events are written concurrently. All Events of one object go to one worker, and so keep their order.
const WORKERS: usize = 8;
const QUEUED_PER_WORKER: usize = 1024;
/// One namespace's share of a worker's queue, so that its Events cannot crowd out those of the others.
const QUEUED_PER_NAMESPACE: usize = 256;
const SERIES_PER_WORKER: usize = 256;
/// An identical Event within this time raises the count of the earlier one.
const SERIES_WINDOW: SignedDuration = SignedDuration::from_mins(30);
const FLUSH_DEADLINE: Duration = Duration::from_secs(5);

// These are the API server's limits. The limit for a name leaves room for the timestamp that is appended.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_INSTANCE_BYTES: usize = 128;
const MAX_NAME_BYTES: usize = 230;

/// Publishing never blocks and never fails. An Event that cannot be queued or written is logged instead.
#[derive(Clone)]
pub struct Events {
    queues: Arc<[Queue]>,
}

/// The queue of one worker.
struct Queue {
    jobs: mpsc::Sender<Job>,
    shares: PerNamespace<Semaphore>,
}

enum Job {
    /// The permit counts the Event against its namespace's share until it is written.
    Publish(Box<Occurrence>, OwnedSemaphorePermit),
    Flush(oneshot::Sender<()>),
}

struct Occurrence {
    regarding: ObjectReference,
    severity: &'static str,
    reason: String,
    note: String,
    time: Timestamp,
}

impl Events {
    pub fn start(client: Client, component: &str, instance: &str) -> Self {
        let start_worker = |_| {
            let (sender, jobs) = mpsc::channel(QUEUED_PER_WORKER);
            let worker = Worker {
                client: client.clone(),
                component: component.into(),
                instance: truncate(instance, MAX_INSTANCE_BYTES).into(),
                recent: HashMap::new(),
            };
            tokio::spawn(worker.run(jobs));
            Queue { jobs: sender, shares: PerNamespace::default() }
        };
        Self { queues: (0..WORKERS).map(start_worker).collect() }
    }

    pub fn normal(&self, regarding: ObjectReference, reason: &str, note: &str) {
        self.publish("Normal", regarding, reason, note);
    }

    pub fn warning(&self, regarding: ObjectReference, reason: &str, note: &str) {
        self.publish("Warning", regarding, reason, note);
    }

    /// Waits, for a few seconds at most, until everything published so far is written.
    pub async fn flush(&self) {
        let drained = futures::future::join_all(self.queues.iter().map(async |queue| {
            let (done, wait) = oneshot::channel();
            queue.jobs.send(Job::Flush(done)).await.ok()?;
            wait.await.ok()
        }));
        if tokio::time::timeout(FLUSH_DEADLINE, drained).await.is_err() {
            tracing::warn!("some Events were not written in time");
        }
    }

    fn publish(&self, severity: &'static str, regarding: ObjectReference, reason: &str, note: &str) {
        let (namespace, object) = (regarding.namespace.as_deref().unwrap_or_default(), &regarding.name);
        let queue = &self.queues[hash((namespace, object)) as usize % WORKERS];
        let share = queue.shares.get_or_create(namespace, || Semaphore::new(QUEUED_PER_NAMESPACE));
        let (Ok(permit), Ok(slot)) = (share.try_acquire_owned(), queue.jobs.try_reserve()) else {
            return tracing::warn!(namespace, object, reason, note, "too many Events are queued; dropped one");
        };
        let (reason, note, time) = (reason.into(), fit_note(note), Timestamp::now());
        slot.send(Job::Publish(Box::new(Occurrence { regarding, severity, reason, note, time }), permit));
    }
}

struct Worker {
    client: Client,
    component: String,
    instance: String,
    /// The Events that were written recently, by a hash of their object, reason and note.
    recent: HashMap<u64, Series>,
}

#[derive(Clone, Copy)]
struct Series {
    first: Timestamp,
    last: Timestamp,
    count: i32,
}

impl Worker {
    async fn run(mut self, mut jobs: mpsc::Receiver<Job>) {
        while let Some(job) = jobs.recv().await {
            match job {
                Job::Publish(occurrence, _permit) => self.record(&occurrence).await,
                Job::Flush(done) => drop(done.send(())),
            }
        }
    }

    async fn record(&mut self, occurrence: &Occurrence) {
        let Occurrence { regarding, severity, reason, note, time } = occurrence;
        let key = hash((&regarding.uid, &regarding.namespace, &regarding.name, severity, reason, note));
        let earlier = self.recent.remove(&key).filter(|series| time.duration_since(series.last) < SERIES_WINDOW);
        let written = (|| self.write(occurrence, earlier))
            .retry(ExponentialBuilder::new().with_jitter())
            .when(|error| !matches!(error, kube::Error::Api(status) if status.code < 500))
            .await;
        match written {
            Ok(series) => self.remember(key, series),
            // A namespace that is being deleted takes no new Events.
            Err(error) => tracing::warn!(object = regarding.name, reason, note, "cannot write an Event: {error}"),
        }
    }

    fn remember(&mut self, key: u64, series: Series) {
        if self.recent.len() >= SERIES_PER_WORKER
            && let Some((&oldest, _)) = self.recent.iter().min_by_key(|(_, series)| series.last)
        {
            self.recent.remove(&oldest);
        }
        self.recent.insert(key, series);
    }

    async fn write(&self, occurrence: &Occurrence, earlier: Option<Series>) -> kube::Result<Series> {
        if let Some(namespace) = &occurrence.regarding.namespace {
            return self.write_in(namespace, occurrence, earlier).await;
        }
        // The Events of a cluster-scoped object belong in `default`, but Kubernetes 1.21 takes them only in `kube-system`.
        match self.write_in("default", occurrence, earlier).await {
            Err(kube::Error::Api(status)) if status.code == 422 => {
                self.write_in("kube-system", occurrence, earlier).await
            }
            outcome => outcome,
        }
    }

    async fn write_in(
        &self,
        namespace: &str,
        occurrence: &Occurrence,
        earlier: Option<Series>,
    ) -> kube::Result<Series> {
        let Occurrence { regarding, time, .. } = occurrence;
        let events = Api::<Event>::namespaced(self.client.clone(), namespace);
        if let Some(Series { first, count, .. }) = earlier {
            let count = count.saturating_add(1);
            let patch = Patch::Merge(json!({"series": {"count": count, "lastObservedTime": MicroTime(*time)}}));
            match events.patch(&event_name(regarding, first), &PatchParams::default(), &patch).await {
                Err(kube::Error::Api(status)) if status.is_not_found() => {}
                outcome => return outcome.map(|_| Series { first, last: *time, count }),
            }
        }
        match events.create(&PostParams::default(), &self.new_event(occurrence)).await {
            // An earlier attempt succeeded, although its response was lost.
            Err(kube::Error::Api(status)) if status.is_already_exists() => {}
            outcome => drop(outcome?),
        }
        Ok(Series { first: *time, last: *time, count: 1 })
    }

    fn new_event(&self, occurrence: &Occurrence) -> Event {
        Event {
            metadata: ObjectMeta {
                name: Some(event_name(&occurrence.regarding, occurrence.time)),
                ..Default::default()
            },
            regarding: Some(occurrence.regarding.clone()),
            type_: Some(occurrence.severity.into()),
            reason: Some(occurrence.reason.clone()),
            action: Some("Reconcile".into()),
            note: Some(occurrence.note.clone()),
            event_time: Some(MicroTime(occurrence.time)),
            reporting_controller: Some(self.component.clone()),
            reporting_instance: Some(self.instance.clone()),
            ..Default::default()
        }
    }
}

fn event_name(regarding: &ObjectReference, first: Timestamp) -> String {
    let object = truncate(regarding.name.as_deref().unwrap_or("event"), MAX_NAME_BYTES).trim_end_matches(['.', '-']);
    format!("{object}.{:x}", first.as_nanosecond())
}

fn fit_note(note: &str) -> String {
    if note.len() <= MAX_NOTE_BYTES { note.into() } else { format!("{}...", truncate(note, MAX_NOTE_BYTES - 3)) }
}

fn truncate(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
