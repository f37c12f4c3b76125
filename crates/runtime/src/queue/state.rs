//! The work queue's bookkeeping, which does no waiting.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::fair::FairQueue;
use super::permits::Permits;
use super::request::Request;
use crate::{IndexKey, ObjectKey};

/// How many reconciles run at once, not counting those that have released their worker.
const WORKERS: usize = 16;
const WORKERS_PER_NAMESPACE: usize = WORKERS / 2;

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Priority {
    /// It has one worker, and more while the queue is quiet. It is for an object that seems to need nothing.
    Low,
    Normal,
    /// It runs before the rest of its namespace.
    High,
}

/// When to reconcile an object again. A change to the object or to a dependency requeues it earlier.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Requeue {
    OnChange,
    After(Duration),
    /// The object is gone.
    Never,
}

pub struct State<Kind> {
    entries: HashMap<Arc<Request<Kind>>, Entry>,
    /// These two may hold a request twice, or one that has run since. Its entry says whether it is really queued.
    ready: FairQueue<Arc<Request<Kind>>>,
    low_priority: FairQueue<Arc<Request<Kind>>>,
    /// The namespace of each reconcile that holds a worker.
    workers: Vec<IndexKey>,
    /// The request that holds the one worker which is kept for low priority.
    low_priority_worker: Option<Arc<Request<Kind>>>,
    /// When a reconcile last started, or there was last nothing to start.
    last_progress: Instant,
    timers: BTreeSet<(Instant, Arc<Request<Kind>>)>,
    /// `None` is never stored. It is the lower bound of the range of one dependency.
    watchers: BTreeSet<(IndexKey, Option<Arc<Request<Kind>>>)>,
    /// What each running reconcile has watched so far.
    new_dependencies: HashMap<Arc<Request<Kind>>, Vec<IndexKey>>,
    pub permits: Permits<Kind>,
}

/// There is one for every object, so what only an active object needs is kept elsewhere.
#[derive(Default)]
struct Entry {
    queued: Option<Priority>,
    retry_now: bool,
    running: bool,
    errors: u8,
    timer: Option<Instant>,
    /// Those of the last reconcile, which stay in force until the running one ends.
    dependencies: Box<[IndexKey]>,
}

/// Those who watch a dependency to retry at once are listed under a key of their own.
fn watch_key(dependency: IndexKey, retry_now: bool) -> IndexKey {
    if retry_now { IndexKey::of(dependency) } else { dependency }
}

impl<Kind: Copy + Hash + Ord> State<Kind> {
    pub fn new(permits_per_server: usize) -> Self {
        Self {
            entries: HashMap::new(),
            ready: FairQueue::default(),
            low_priority: FairQueue::default(),
            workers: Vec::new(),
            low_priority_worker: None,
            last_progress: Instant::now(),
            timers: BTreeSet::new(),
            watchers: BTreeSet::new(),
            new_dependencies: HashMap::new(),
            permits: Permits::new(permits_per_server),
        }
    }

    pub fn enqueue(&mut self, request: &Arc<Request<Kind>>, priority: Priority, retry_now: bool) {
        let request = self.entries.get_key_value(request).map_or(request, |(known, _)| known).clone();
        let entry = self.entries.entry(request.clone()).or_default();
        entry.retry_now |= retry_now;
        if entry.queued < Some(priority) {
            entry.queued = Some(priority);
            if !entry.running {
                self.push(request, priority);
            }
        }
    }

    fn push(&mut self, request: Arc<Request<Kind>>, priority: Priority) {
        if self.is_idle() {
            self.last_progress = Instant::now();
        }
        match priority {
            Priority::Low => self.low_priority.of(request.namespace()).push_back(request),
            Priority::Normal => self.ready.of(request.namespace()).push_back(request),
            Priority::High => self.ready.of(request.namespace()).push_front(request),
        }
    }

    pub fn notify(&mut self, dependency: IndexKey) {
        for retry_now in [false, true] {
            let key = watch_key(dependency, retry_now);
            let watchers = self.watchers.range((key, None)..).take_while(|(other, _)| *other == key);
            for request in watchers.filter_map(|(_, request)| request.clone()).collect::<Vec<_>>() {
                self.enqueue(&request, Priority::Normal, retry_now);
            }
        }
    }

    pub fn watch(&mut self, request: &Arc<Request<Kind>>, dependency: IndexKey, retry_now: bool) {
        let key = watch_key(dependency, retry_now);
        self.new_dependencies.entry(request.clone()).or_default().push(key);
        self.watchers.insert((key, Some(request.clone())));
    }

    /// Takes a worker for the next request, and returns it with its `retry_now`; or else when the next timer is due.
    pub fn start_next(&mut self, now: Instant) -> Result<(Arc<Request<Kind>>, bool), Option<Instant>> {
        while self.timers.first().is_some_and(|(due, _)| *due <= now)
            && let Some((_, request)) = self.timers.pop_first()
        {
            self.enqueue(&request, Priority::Normal, false);
        }
        let handovers = self.permits.expire(now);
        self.enqueue_with_permit(handovers);
        let held_by = |namespace| self.workers.iter().filter(|held| **held == namespace).count();
        let may_run = |namespace| held_by(namespace) < WORKERS_PER_NAMESPACE;
        // Work of low priority leaves half of the workers free for whatever comes next.
        let may_run_low = |_| self.workers.len() < WORKERS_PER_NAMESPACE;
        while self.workers.len() < WORKERS {
            // One worker takes work of low priority first, so that a namespace's endless backlog cannot starve it.
            let low = self.low_priority_worker.is_none().then(|| self.low_priority.pop(may_run)).flatten();
            let next = low.clone().or_else(|| self.ready.pop(may_run)).or_else(|| self.low_priority.pop(may_run_low));
            let Some(request) = next else { break };
            if let Some(entry) = self.entries.get_mut(&request).filter(|entry| entry.queued.is_some() && !entry.running)
            {
                (entry.queued, entry.running, self.last_progress) = (None, true, now);
                self.workers.push(request.namespace());
                self.low_priority_worker = low.or(self.low_priority_worker.take());
                return Ok((request, std::mem::take(&mut entry.retry_now)));
            }
        }
        Err(self.timers.first().map(|(due, _)| *due).into_iter().chain(self.permits.next_expiry()).min())
    }

    /// Call it once for each started request.
    pub fn release_worker(&mut self, request: &Request<Kind>) {
        let held = self.workers.iter().position(|held| *held == request.namespace());
        held.map(|held| self.workers.swap_remove(held));
        self.low_priority_worker.take_if(|held| **held == *request);
    }

    /// How many reconciles in a row have failed, this one included.
    pub fn count_error(&mut self, request: &Arc<Request<Kind>>, failed: bool) -> usize {
        self.entries.get_mut(request).map_or(0, |entry| {
            entry.errors = if failed { entry.errors.saturating_add(1) } else { 0 };
            entry.errors.into()
        })
    }

    pub fn finish(&mut self, request: &Arc<Request<Kind>>, next: Requeue) {
        let Some(entry) = self.entries.get_mut(request) else { return };
        entry.running = false;
        let handover = self.permits.finish(request, entry.queued.is_some());

        let mut dependencies = self.new_dependencies.remove(request).unwrap_or_default();
        let mut old_dependencies = std::mem::take(&mut entry.dependencies).into_vec();
        if next == Requeue::Never {
            old_dependencies.append(&mut dependencies);
        }
        dependencies.sort_unstable();
        dependencies.dedup();
        for dependency in old_dependencies.into_iter().filter(|old| dependencies.binary_search(old).is_err()) {
            self.watchers.remove(&(dependency, Some(request.clone())));
        }
        entry.dependencies = dependencies.as_slice().into();

        if let Some(due) = entry.timer.take() {
            self.timers.remove(&(due, request.clone()));
        }
        if let Requeue::After(wait) = next {
            entry.timer = Instant::now().checked_add(wait);
            self.timers.extend(entry.timer.map(|due| (due, request.clone())));
        }
        let has_permit = self.permits.is_held_by(request);
        match entry.queued {
            Some(priority) => self.push(request.clone(), if has_permit { Priority::High } else { priority }),
            None if next == Requeue::Never => {
                self.entries.remove(request);
                self.permits.forget(request);
            }
            None => {}
        }
        self.enqueue_with_permit(handover);
    }

    pub fn try_acquire_permit(&mut self, request: &Arc<Request<Kind>>, server: &ObjectKey) -> bool {
        let (is_acquired, handover) = self.permits.try_acquire(request, server);
        self.enqueue_with_permit(handover);
        is_acquired
    }

    pub fn release_permit(&mut self, request: &Request<Kind>) {
        let handover = self.permits.release(request);
        self.enqueue_with_permit(handover);
    }

    fn enqueue_with_permit(&mut self, requests: impl IntoIterator<Item = Arc<Request<Kind>>>) {
        requests.into_iter().for_each(|request| self.enqueue(&request, Priority::High, false));
    }

    /// For how long there have been requests to start, and none has been started.
    pub fn stalled_for(&self) -> Duration {
        if self.is_idle() { Duration::ZERO } else { self.last_progress.elapsed() }
    }

    fn is_idle(&self) -> bool {
        self.ready.is_empty() && self.low_priority.is_empty()
    }

    pub fn depth(&self, kind: Kind) -> usize {
        let waits = |request, entry: &Entry| entry.queued.is_some() || self.permits.is_awaited_by(request);
        let idle = self.entries.iter().filter(|(request, entry)| request.kind == kind && !entry.running);
        idle.filter(|(request, entry)| waits(request, entry)).count()
    }
}

#[cfg(test)]
mod tests {
    use super::super::permits::UNUSED_PERMIT_LIFETIME;
    use super::*;

    fn key(name: &str) -> ObjectKey {
        ObjectKey { namespace: None, name: name.into() }
    }

    fn started(state: &mut State<char>, name: &str) -> Arc<Request<char>> {
        state.enqueue(&Arc::new(Request { kind: 'k', key: key(name) }), Priority::Normal, false);
        state.start_next(Instant::now()).unwrap().0
    }

    fn next(state: &mut State<char>) -> Option<(String, bool)> {
        state.start_next(Instant::now()).ok().map(|(request, retry_now)| (request.key.name.clone(), retry_now))
    }

    fn request(namespace: &str, name: &str) -> Arc<Request<char>> {
        Arc::new(Request { kind: 'k', key: ObjectKey::new(Some(namespace), name) })
    }

    fn start_all(state: &mut State<char>) -> Vec<String> {
        std::iter::from_fn(|| next(state)).map(|(name, _)| name).collect()
    }

    #[test]
    fn a_backlog_holds_half_of_the_workers_and_takes_turns_with_other_namespaces() {
        let mut state = State::new(1);
        for name in ["first", "second", "listed"] {
            state.enqueue(&request("quiet", name), Priority::Low, false);
        }
        (0..100).for_each(|number| state.enqueue(&request("busy", &number.to_string()), Priority::Normal, false));
        state.enqueue(&request("busy", "99"), Priority::High, false);
        state.enqueue(&request("quiet", "new"), Priority::Normal, false);
        assert_eq!(start_all(&mut state), ["first", "99", "new", "0", "1", "2", "3", "4", "5", "6"]);
        state.release_worker(&request("quiet", "first"));
        assert_eq!(start_all(&mut state), ["second"], "work of low priority goes on, with one worker");

        state.enqueue(&request("quiet", "listed"), Priority::Normal, false);
        assert_eq!(start_all(&mut state), ["listed"]);
        state.release_worker(&request("busy", "0"));
        assert_eq!(start_all(&mut state), ["7"]);
    }

    #[test]
    fn the_permits_of_a_shared_server_go_to_each_namespace_in_turn() {
        let mut state = State::new(1);
        let requests =
            [("busy", "1"), ("busy", "2"), ("busy", "3"), ("quiet", "4")].map(|(ns, name)| request(ns, name));
        for request in &requests {
            state.enqueue(request, Priority::Normal, false);
            start_all(&mut state);
            if !state.try_acquire_permit(request, &key("shared")) {
                state.finish(request, Requeue::OnChange);
            }
        }
        for (finished, expected) in [(0, "2"), (1, "4"), (3, "3")] {
            state.finish(&requests[finished], Requeue::OnChange);
            assert_eq!(start_all(&mut state), [expected]);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_unused_permit_goes_to_the_next_in_line_and_its_object_can_regain_one() {
        let (mut state, server) = (State::new(1), key("shared"));
        let [calling, slow, other, last] = ["calling", "slow", "other", "last"].map(|name| started(&mut state, name));
        assert!(state.try_acquire_permit(&calling, &server));
        for waiting in [&slow, &other, &last] {
            assert!(!state.try_acquire_permit(waiting, &server) && state.permits.start_regaining(waiting).is_none());
            state.finish(waiting, Requeue::OnChange);
        }
        state.finish(&calling, Requeue::OnChange);
        assert_eq!(start_all(&mut state), ["slow"]);
        assert_eq!(state.start_next(Instant::now()), Err(Some(Instant::now() + UNUSED_PERMIT_LIFETIME)));

        tokio::time::advance(UNUSED_PERMIT_LIFETIME).await;
        assert_eq!(start_all(&mut state), ["other"]);
        assert!(state.try_acquire_permit(&other, &server));
        tokio::time::advance(100 * UNUSED_PERMIT_LIFETIME).await;
        assert!(start_all(&mut state).is_empty(), "a permit that is in use does not expire");

        assert!(!state.try_acquire_permit(&slow, &server));
        let mut regained = state.permits.start_regaining(&slow).unwrap();
        assert!(regained.try_recv().is_err());
        state.finish(&other, Requeue::OnChange);
        assert!(regained.try_recv().is_ok() && state.try_acquire_permit(&slow, &server));
        state.finish(&slow, Requeue::OnChange);
        assert_eq!(start_all(&mut state), ["last"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_permit_that_is_kept_for_the_next_reconcile_expires_too() {
        let mut state = State::new(1);
        let request = started(&mut state, "a");
        assert!(state.try_acquire_permit(&request, &key("shared")));
        state.enqueue(&request, Priority::Normal, false);
        state.finish(&request, Requeue::OnChange);
        assert!(start_all(&mut state) == ["a"] && state.permits.last_release(&key("shared")).is_some());
        tokio::time::advance(UNUSED_PERMIT_LIFETIME).await;
        assert!(start_all(&mut state).is_empty() && state.permits.last_release(&key("shared")).is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn the_queue_is_stalled_only_while_something_waits_and_nothing_starts() {
        let (mut state, minute) = (State::new(1), Duration::from_secs(60));
        tokio::time::advance(minute).await;
        (0..9).for_each(|number| state.enqueue(&request("a", &number.to_string()), Priority::Normal, false));
        assert_eq!(state.stalled_for(), Duration::ZERO);
        start_all(&mut state);
        tokio::time::advance(minute).await;
        assert_eq!(state.stalled_for(), minute);
        state.release_worker(&request("a", "0"));
        start_all(&mut state);
        tokio::time::advance(minute).await;
        assert_eq!(state.stalled_for(), Duration::ZERO);
    }

    #[test]
    fn a_change_during_a_reconcile_brings_one_more_and_never_two_at_once() {
        let mut state = State::new(1);
        let request = started(&mut state, "a");
        state.watch(&request, IndexKey::of("secret"), true);
        state.notify(IndexKey::of("secret"));
        state.notify(IndexKey::of("secret"));
        assert_eq!(next(&mut state), None);
        state.finish(&request, Requeue::OnChange);
        assert_eq!(next(&mut state), Some(("a".into(), true)));

        state.finish(&request, Requeue::OnChange);
        state.notify(IndexKey::of("secret"));
        assert_eq!(next(&mut state), None, "the second reconcile did not watch the dependency");
    }

    #[test]
    fn a_busy_server_holds_up_only_its_own_calls_and_serves_them_in_order() {
        let mut state = State::new(1);
        let [first, gone, third, other] = ["first", "gone", "third", "other"].map(|name| started(&mut state, name));
        assert!(state.try_acquire_permit(&first, &key("hung")));
        assert!(!state.try_acquire_permit(&gone, &key("hung")) && !state.try_acquire_permit(&third, &key("hung")));
        assert!(state.try_acquire_permit(&other, &key("healthy")));
        state.finish(&gone, Requeue::Never);
        state.finish(&third, Requeue::OnChange);
        assert_eq!(state.depth('k'), 1);

        state.finish(&first, Requeue::OnChange);
        assert_eq!(next(&mut state), Some(("third".into(), false)));
        // It no longer needs the permit, which must not be lost with it.
        state.finish(&third, Requeue::OnChange);
        assert_eq!(state.permits.last_release(&key("hung")), None);
    }

    #[test]
    fn the_latest_timer_replaces_an_earlier_one_and_nothing_outlives_its_object() {
        let mut state = State::new(1);
        let request = started(&mut state, "a");
        state.finish(&request, Requeue::After(Duration::ZERO));
        assert!(next(&mut state).is_some());
        state.watch(&request, IndexKey::of("secret"), false);
        state.finish(&request, Requeue::After(Duration::from_secs(60)));
        assert_eq!(next(&mut state), None);

        started(&mut state, "a");
        state.finish(&request, Requeue::Never);
        assert!(state.entries.is_empty() && state.timers.is_empty() && state.watchers.is_empty());
    }
}
