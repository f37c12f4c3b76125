//! A work queue: it decides which object is reconciled when, and never runs two reconciles of one object at once.
//!
//! It offers three things that kube's `Controller` does not. A reconcile names its dependencies as it reads them, and a
//! change to one requeues only the objects that named it. Calls to an outside server need one of that server's
//! permits; a reconcile that waits for a permit or a response holds no worker, so a hung server delays nobody else.
//! And namespaces take turns at workers and permits, so that the backlog of one delays no other.

mod fair;
mod permits;
mod request;
mod state;

use std::fmt::Display;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use crate::{IndexKey, ObjectKey, low_priority, request_time};
pub use request::Request;
use state::State;
pub use state::{Priority, Requeue};

/// This is within a pod's default grace period. A reconcile that takes longer is recovered from like a crash.
const DRAIN_DEADLINE: Duration = Duration::from_secs(15);
/// The longest wait after a reconcile has returned an error.
const MAX_ERROR_BACKOFF: Duration = Duration::from_secs(20);
/// A reconcile that waits to regain a permit holds its object in memory, so it gives up after this time.
const MAX_WAIT_TO_REGAIN: Duration = Duration::from_secs(10);

/// Tells apart the reconcilers that share a queue.
pub trait QueueKind: Copy + Display + Hash + Ord + Send + Sync + 'static {}
impl<T: Copy + Display + Hash + Ord + Send + Sync + 'static> QueueKind for T {}

pub struct WorkQueue<Kind> {
    state: Mutex<State<Kind>>,
    changed: Notify,
}

impl<Kind: QueueKind> WorkQueue<Kind> {
    pub fn new(permits_per_server: usize) -> Arc<Self> {
        Arc::new(Self { state: Mutex::new(State::new(permits_per_server)), changed: Notify::new() })
    }

    pub fn enqueue(&self, kind: Kind, key: ObjectKey) {
        self.enqueue_with(kind, key, Priority::Normal);
    }

    pub fn enqueue_with(&self, kind: Kind, key: ObjectKey, priority: Priority) {
        self.change(|state| state.enqueue(&Arc::new(Request { kind, key }), priority, false));
    }

    /// Like [`Self::enqueue`], and sets [`WorkItem::retry_now`].
    pub fn retry_now(&self, kind: Kind, key: ObjectKey) {
        self.change(|state| state.enqueue(&Arc::new(Request { kind, key }), Priority::Normal, true));
    }

    /// Enqueues every object whose last reconcile watched one of these dependencies.
    pub fn notify(&self, dependencies: impl IntoIterator<Item = IndexKey>) {
        self.change(|state| dependencies.into_iter().for_each(|dependency| state.notify(dependency)));
    }

    /// Whether permits of the server are in use, and none has been released for that long.
    pub fn is_slow(&self, server: &ObjectKey, silence: Duration) -> bool {
        self.state.lock().permits.last_release(server).is_some_and(|released| released.elapsed() >= silence)
    }

    /// How many objects wait for a worker or for a permit.
    pub fn depth(&self, kind: Kind) -> usize {
        self.state.lock().depth(kind)
    }

    /// For how long objects have waited for a worker while no reconcile has started.
    pub fn stalled_for(&self) -> Duration {
        self.state.lock().stalled_for()
    }

    /// Runs reconciles until `shutdown`, then lets the running ones finish. Each can call [`low_priority::switch`] and
    /// [`request_time::spent`].
    pub async fn run<F>(self: &Arc<Self>, shutdown: &CancellationToken, reconcile: impl Fn(WorkItem<Kind>) -> F)
    where
        F: Future<Output = anyhow::Result<Requeue>> + Send + 'static,
    {
        let running = TaskTracker::new();
        let dispatch = async {
            loop {
                let (request, retry_now) = self.next().await;
                let span = tracing::info_span!("reconcile", kind = request.kind.to_string(), object = %request.key);
                let item = WorkItem {
                    request: request.clone(),
                    retry_now,
                    queue: self.clone(),
                    has_worker: AtomicBool::new(true),
                };
                // Each reconcile has a task of its own, so that a panic ends only that one.
                let reconcile = request_time::counted(reconcile(item).instrument(span));
                let (task, queue) = (tokio::spawn(low_priority::switchable(reconcile)), self.clone());
                running
                    .spawn(async move { queue.finish(&request, task.await.unwrap_or_else(|panic| Err(panic.into()))) });
            }
        };
        shutdown.run_until_cancelled(dispatch).await;
        self.state.lock().permits.close();
        running.close();
        if tokio::time::timeout(DRAIN_DEADLINE, running.wait()).await.is_err() {
            tracing::warn!(calls = running.len(), "stopping with calls under way; the next leader repeats them");
        }
    }

    async fn next(&self) -> (Arc<Request<Kind>>, bool) {
        loop {
            let timer = match self.state.lock().start_next(Instant::now()) {
                Ok(started) => return started,
                Err(timer) => timer,
            };
            match timer {
                Some(timer) => drop(tokio::time::timeout_at(timer, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    fn finish(&self, request: &Arc<Request<Kind>>, outcome: anyhow::Result<Requeue>) {
        if let Err(error) = &outcome {
            tracing::warn!(kind = request.kind.to_string(), object = %request.key, "will try again: {error:#}");
        }
        self.change(|state| {
            let errors = state.count_error(request, outcome.is_err());
            state.finish(request, outcome.unwrap_or_else(|_| Requeue::After(backoff(errors, MAX_ERROR_BACKOFF))));
        });
    }

    fn change<T>(&self, change: impl FnOnce(&mut State<Kind>) -> T) -> T {
        let result = change(&mut self.state.lock());
        self.changed.notify_one();
        result
    }
}

/// The wait after so many failures in a row.
pub fn backoff(failures: usize, longest: Duration) -> Duration {
    let waits = ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_delay(longest / 2);
    waits.with_jitter().without_max_times().build().nth(failures.clamp(1, 32) - 1).unwrap_or(longest)
}

/// One reconcile of one object.
pub struct WorkItem<Kind: QueueKind> {
    pub request: Arc<Request<Kind>>,
    /// Something has changed that may make a failed attempt work, so the reconciler should skip its backoff.
    pub retry_now: bool,
    queue: Arc<WorkQueue<Kind>>,
    has_worker: AtomicBool,
}

impl<Kind: QueueKind> WorkItem<Kind> {
    /// Requeues the object when the dependency changes. Call it before reading the dependency, so that no change is
    /// missed in between.
    pub fn watch(&self, dependency: impl Hash) {
        self.queue.state.lock().watch(&self.request, IndexKey::of(dependency), false);
    }

    /// Like [`Self::watch`], and the change also sets [`Self::retry_now`].
    pub fn watch_for_retry(&self, dependency: impl Hash) {
        self.queue.state.lock().watch(&self.request, IndexKey::of(dependency), true);
    }

    /// Whether the server has room for a call. If not, the object is requeued when a permit is free for it.
    pub fn try_acquire_permit(&self, server: &ObjectKey) -> bool {
        let acquired = self.queue.change(|state| state.try_acquire_permit(&self.request, server));
        if acquired {
            self.release_worker();
        }
        acquired
    }

    /// Call it when [`Self::try_acquire_permit`] has failed. If a permit had been free for this object and has expired
    /// unused, this waits for the next one. An object whose reconciles are slow would otherwise lose every permit of a
    /// busy server.
    pub async fn regain_permit(&self, server: &ObjectKey) -> bool {
        let Some(regained) = self.queue.state.lock().permits.start_regaining(&self.request) else { return false };
        self.release_worker();
        let _ = tokio::time::timeout(MAX_WAIT_TO_REGAIN, regained).await;
        self.try_acquire_permit(server)
    }

    pub fn release_permit(&self) {
        self.queue.change(|state| state.release_permit(&self.request));
    }

    /// Lets another reconcile start while this one waits for something slow.
    pub fn release_worker(&self) {
        if self.has_worker.swap(false, Ordering::Relaxed) {
            self.queue.change(|state| state.release_worker(&self.request));
        }
    }
}

impl<Kind: QueueKind> Drop for WorkItem<Kind> {
    fn drop(&mut self) {
        self.release_worker();
    }
}
