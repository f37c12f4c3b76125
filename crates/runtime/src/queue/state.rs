//! The work queue's bookkeeping, which does no waiting.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use crate::{IndexKey, ObjectKey};

/// Which object to reconcile.
#[derive(Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Request<Kind> {
    pub kind: Kind,
    pub key: ObjectKey,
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
    /// May hold a request twice, or one that has run since. Its entry says whether it is really queued.
    ready: VecDeque<Arc<Request<Kind>>>,
    timers: BTreeSet<(Instant, Arc<Request<Kind>>)>,
    /// `None` is never stored. It is the lower bound of the range of one dependency.
    watchers: BTreeSet<(IndexKey, Option<Watcher<Kind>>)>,
    servers: HashMap<ObjectKey, Permits<Kind>>,
    permits_per_server: usize,
    closed: bool,
}

/// A request, and whether a change of the dependency sets `retry_now`.
type Watcher<Kind> = (Arc<Request<Kind>>, bool);

#[derive(Default)]
struct Entry {
    queued: bool,
    retry_now: bool,
    running: bool,
    errors: usize,
    timer: Option<Instant>,
    /// Each with whether it sets `retry_now`. Those of the last reconcile stay in force until the running one ends.
    dependencies: Vec<(IndexKey, bool)>,
    new_dependencies: Vec<(IndexKey, bool)>,
    permit_of: Option<ObjectKey>,
    waiting_for: Option<ObjectKey>,
}

/// The permits of one outside server.
struct Permits<Kind> {
    in_use: usize,
    waiting: VecDeque<Arc<Request<Kind>>>,
    last_release: Instant,
}

impl<Kind: Copy + Hash + Ord> State<Kind> {
    pub fn new(permits_per_server: usize) -> Self {
        Self {
            entries: HashMap::new(),
            ready: VecDeque::new(),
            timers: BTreeSet::new(),
            watchers: BTreeSet::new(),
            servers: HashMap::new(),
            permits_per_server,
            closed: false,
        }
    }

    /// Gives out no further permit.
    pub fn close(&mut self) {
        self.closed = true;
    }

    pub fn enqueue(&mut self, request: &Arc<Request<Kind>>, retry_now: bool) {
        let request = self.entries.get_key_value(request).map_or(request, |(known, _)| known).clone();
        let entry = self.entries.entry(request.clone()).or_default();
        entry.retry_now |= retry_now;
        if !std::mem::replace(&mut entry.queued, true) && !entry.running {
            self.ready.push_back(request);
        }
    }

    pub fn notify(&mut self, dependency: IndexKey) {
        let watchers = self.watchers.range((dependency, None)..).take_while(|(other, _)| *other == dependency);
        let watchers: Vec<_> = watchers.filter_map(|(_, watcher)| watcher.clone()).collect();
        for (request, retry_now) in watchers {
            self.enqueue(&request, retry_now);
        }
    }

    pub fn watch(&mut self, request: &Arc<Request<Kind>>, dependency: IndexKey, retry_now: bool) {
        if let Some(entry) = self.entries.get_mut(request) {
            entry.new_dependencies.push((dependency, retry_now));
            self.watchers.insert((dependency, Some((request.clone(), retry_now))));
        }
    }

    /// The next request with its `retry_now`; or else when the next timer is due.
    pub fn start_next(&mut self, now: Instant) -> Result<(Arc<Request<Kind>>, bool), Option<Instant>> {
        while self.timers.first().is_some_and(|(due, _)| *due <= now)
            && let Some((_, request)) = self.timers.pop_first()
        {
            self.enqueue(&request, false);
        }
        while let Some(request) = self.ready.pop_front() {
            if let Some(entry) = self.entries.get_mut(&request).filter(|entry| entry.queued && !entry.running) {
                (entry.queued, entry.running) = (false, true);
                return Ok((request, std::mem::take(&mut entry.retry_now)));
            }
        }
        Err(self.timers.first().map(|(due, _)| *due))
    }

    /// How many reconciles in a row have failed, this one included.
    pub fn count_error(&mut self, request: &Arc<Request<Kind>>, failed: bool) -> usize {
        self.entries.get_mut(request).map_or(0, |entry| {
            entry.errors = if failed { entry.errors + 1 } else { 0 };
            entry.errors
        })
    }

    pub fn finish(&mut self, request: &Arc<Request<Kind>>, next: Requeue) {
        // A permit that was handed over during this reconcile is kept for the next one.
        if self.entries.get(request).is_some_and(|entry| !entry.queued) {
            self.release_permit(request);
        }
        let Some(entry) = self.entries.get_mut(request) else { return };
        entry.running = false;

        let mut dependencies = std::mem::take(&mut entry.new_dependencies);
        let mut old_dependencies = std::mem::take(&mut entry.dependencies);
        if next == Requeue::Never {
            old_dependencies.append(&mut dependencies);
        }
        dependencies.sort_unstable();
        dependencies.dedup();
        dependencies.shrink_to_fit();
        for (dependency, retry_now) in
            old_dependencies.into_iter().filter(|old| dependencies.binary_search(old).is_err())
        {
            self.watchers.remove(&(dependency, Some((request.clone(), retry_now))));
        }
        entry.dependencies = dependencies;

        if let Some(due) = entry.timer.take() {
            self.timers.remove(&(due, request.clone()));
        }
        if let Requeue::After(wait) = next {
            entry.timer = Instant::now().checked_add(wait);
            self.timers.extend(entry.timer.map(|due| (due, request.clone())));
        }
        if entry.queued && entry.permit_of.is_some() {
            self.ready.push_front(request.clone());
        } else if entry.queued {
            self.ready.push_back(request.clone());
        } else if next == Requeue::Never {
            self.entries.remove(request);
        }
    }

    pub fn try_acquire_permit(&mut self, request: &Arc<Request<Kind>>, server: &ObjectKey) -> bool {
        if self.closed {
            return false;
        }
        if self.entries.get(request).is_some_and(|entry| entry.permit_of.as_ref() == Some(server)) {
            return true;
        }
        self.release_permit(request);
        let Some(entry) = self.entries.get_mut(request) else { return false };
        let idle = || Permits { in_use: 0, waiting: VecDeque::new(), last_release: Instant::now() };
        let permits = self.servers.entry(server.clone()).or_insert_with(idle);
        if permits.in_use < self.permits_per_server {
            permits.in_use += 1;
            (entry.permit_of, entry.waiting_for) = (Some(server.clone()), None);
        } else if entry.waiting_for.replace(server.clone()).as_ref() != Some(server) {
            permits.waiting.push_back(request.clone());
        }
        entry.permit_of.is_some()
    }

    /// Hands the permit to the request that has waited longest.
    pub fn release_permit(&mut self, request: &Arc<Request<Kind>>) {
        let Some(server) = self.entries.get_mut(request).and_then(|entry| entry.permit_of.take()) else { return };
        let Some(permits) = self.servers.get_mut(&server) else { return };
        permits.last_release = Instant::now();
        while let Some(next) = permits.waiting.pop_front() {
            if let Some(entry) = self.entries.get_mut(&next).filter(|entry| entry.waiting_for.as_ref() == Some(&server))
            {
                (entry.permit_of, entry.queued) = (entry.waiting_for.take(), true);
                return self.ready.push_front(next);
            }
        }
        permits.in_use -= 1;
        if permits.in_use == 0 {
            self.servers.remove(&server);
        }
    }

    pub fn last_release(&self, server: &ObjectKey) -> Option<Instant> {
        self.servers.get(server).map(|permits| permits.last_release)
    }

    pub fn depth(&self, kind: Kind) -> usize {
        let waits = |entry: &Entry| !entry.running && (entry.queued || entry.waiting_for.is_some());
        self.entries.iter().filter(|(request, entry)| request.kind == kind && waits(entry)).count()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(name: &str) -> ObjectKey {
        ObjectKey { namespace: None, name: name.into() }
    }

    fn started(state: &mut State<char>, name: &str) -> Arc<Request<char>> {
        state.enqueue(&Arc::new(Request { kind: 'k', key: key(name) }), false);
        state.start_next(Instant::now()).unwrap().0
    }

    fn next(state: &mut State<char>) -> Option<(String, bool)> {
        state.start_next(Instant::now()).ok().map(|(request, retry_now)| (request.key.name.clone(), retry_now))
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
        assert_eq!(state.last_release(&key("hung")), None);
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
