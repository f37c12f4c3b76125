//! Decides which object is worked on when: on a change, on a timer, or when its broker has room for a call.
//!
//! An object that waits for a broker holds no worker, so a broker that hangs delays nobody else.

mod state;

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use catalog_runtime::ObjectKey;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::topic::{Topic, TopicId};
use state::State;

/// Passes at once, not counting those that are calling a broker.
const WORKERS: usize = 16;
/// Within a pod's default grace period. A call that takes longer is recovered from like a crash.
const DRAIN_DEADLINE: Duration = Duration::from_secs(15);
/// After an error from the API server.
const MAX_ERROR_BACKOFF: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub enum JobKind {
    Broker,
    AuthSecret,
    /// Keyed by broker.
    Drift,
    Instance,
    Binding,
}

impl JobKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Broker | Self::Drift => "broker",
            Self::AuthSecret => "secret",
            Self::Instance => "instance",
            Self::Binding => "binding",
        }
    }
}

#[derive(Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Job {
    pub kind: JobKind,
    pub key: ObjectKey,
}

/// What a pass asks for when it ends. A change to anything it depends on comes first.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Next {
    OnChange,
    After(Duration),
    /// The object is gone.
    Never,
}

pub struct Queue {
    state: Mutex<State>,
    changed: Notify,
}

impl Queue {
    pub fn new(calls_per_broker: usize) -> Arc<Self> {
        Arc::new(Self { state: Mutex::new(State::new(calls_per_broker)), changed: Notify::new() })
    }

    pub fn wake(&self, kind: JobKind, key: ObjectKey) {
        self.change(|state| state.wake(&Arc::new(Job { kind, key }), false));
    }

    /// Wakes the object, and cuts its backoff short.
    pub fn nudge(&self, kind: JobKind, key: ObjectKey) {
        self.change(|state| state.wake(&Arc::new(Job { kind, key }), true));
    }

    pub fn announce(&self, topics: impl IntoIterator<Item = TopicId>) {
        self.change(|state| topics.into_iter().for_each(|topic| state.announce(topic)));
    }

    /// Whether the broker has calls out, and has let none of them return for that long.
    pub fn is_slow(&self, broker: &ObjectKey, silence: Duration) -> bool {
        self.state.lock().silent_since(broker).is_some_and(|since| since.elapsed() >= silence)
    }

    /// How many objects wait for a worker or for their broker.
    pub fn depth(&self, kind: JobKind) -> usize {
        self.state.lock().depth(kind)
    }

    /// Runs passes until `shutdown`, then lets those under way finish.
    pub async fn serve<F>(self: &Arc<Self>, shutdown: &CancellationToken, work: impl Fn(Run) -> F)
    where
        F: Future<Output = anyhow::Result<Next>> + Send + 'static,
    {
        let (workers, passes) = (Arc::new(Semaphore::new(WORKERS)), TaskTracker::new());
        let dispatch = async {
            while let Ok(worker) = workers.clone().acquire_owned().await {
                let (job, nudged) = self.next_job().await;
                let run = Run { job: job.clone(), nudged, queue: self.clone(), worker: Mutex::new(Some(worker)) };
                // In a task of its own, so that a panic ends only this pass.
                let (pass, queue) = (tokio::spawn(work(run)), self.clone());
                passes.spawn(async move { queue.finish(&job, pass.await.unwrap_or_else(|panic| Err(panic.into()))) });
            }
        };
        shutdown.run_until_cancelled(dispatch).await;
        self.state.lock().close();
        passes.close();
        if tokio::time::timeout(DRAIN_DEADLINE, passes.wait()).await.is_err() {
            tracing::warn!(calls = passes.len(), "stopping with calls under way; the next leader repeats them");
        }
    }

    async fn next_job(&self) -> (Arc<Job>, bool) {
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

    fn finish(&self, job: &Arc<Job>, outcome: anyhow::Result<Next>) {
        if let Err(error) = &outcome {
            tracing::warn!(kind = job.kind.name(), object = %job.key, "will try again: {error:#}");
        }
        self.change(|state| {
            let errors = state.count_error(job, outcome.is_err());
            state.finish(job, outcome.unwrap_or_else(|_| Next::After(backoff(errors, MAX_ERROR_BACKOFF))));
        });
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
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

/// One pass over one object. No other pass over it runs meanwhile.
pub struct Run {
    pub job: Arc<Job>,
    /// Something has changed that may make a failed attempt work now.
    pub nudged: bool,
    queue: Arc<Queue>,
    worker: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Run {
    /// Runs again when the topic changes. Call it before reading, so that no change falls in between.
    pub fn depend_on(&self, topic: Topic) {
        self.queue.state.lock().subscribe(&self.job, topic.id(), false);
    }

    /// Like [`Self::depend_on`], and the change also cuts a backoff short.
    pub fn hope_for(&self, topic: Topic) {
        self.queue.state.lock().subscribe(&self.job, topic.id(), true);
    }

    /// Whether the broker has room for a call. If not, the object runs again once it is its turn.
    pub fn take_turn(&self, broker: &ObjectKey) -> bool {
        let taken = self.queue.change(|state| state.take_turn(&self.job, broker));
        if taken {
            self.free_worker();
        }
        taken
    }

    pub fn end_turn(&self) {
        self.queue.change(|state| state.end_turn(&self.job));
    }

    /// For a pass that is about to wait on a broker.
    pub fn free_worker(&self) {
        self.worker.lock().take();
    }
}
