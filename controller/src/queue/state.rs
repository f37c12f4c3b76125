//! The queue's bookkeeping, with no waiting in it.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use catalog_runtime::ObjectKey;
use tokio::time::Instant;

use super::{Job, JobKind, Next};
use crate::topic::TopicId;

pub struct State {
    slots: HashMap<Arc<Job>, Slot>,
    /// May hold a job twice, or one that has run since; its slot has the truth.
    ready: VecDeque<Arc<Job>>,
    timers: BTreeSet<(Instant, Arc<Job>)>,
    /// `None` is never stored: it is the lower bound of a topic's range.
    subscribers: BTreeSet<(TopicId, Option<Subscriber>)>,
    lines: HashMap<ObjectKey, Line>,
    calls_per_broker: usize,
    closed: bool,
}

/// A job, and whether a change also nudges it.
type Subscriber = (Arc<Job>, bool);

#[derive(Default)]
struct Slot {
    woken: bool,
    nudged: bool,
    running: bool,
    errors: usize,
    timer: Option<Instant>,
    /// Each with whether it nudges. Those of the last pass stay in force until this one ends.
    topics: Vec<(TopicId, bool)>,
    renewed_topics: Vec<(TopicId, bool)>,
    turn_at: Option<ObjectKey>,
    in_line_at: Option<ObjectKey>,
}

/// The calls to one broker.
struct Line {
    calls: usize,
    waiting: VecDeque<Arc<Job>>,
    last_progress: Instant,
}

impl State {
    pub fn new(calls_per_broker: usize) -> Self {
        Self {
            slots: HashMap::new(),
            ready: VecDeque::new(),
            timers: BTreeSet::new(),
            subscribers: BTreeSet::new(),
            lines: HashMap::new(),
            calls_per_broker,
            closed: false,
        }
    }

    /// No further call is let through.
    pub fn close(&mut self) {
        self.closed = true;
    }

    pub fn wake(&mut self, job: &Arc<Job>, nudge: bool) {
        let job = self.slots.get_key_value(job).map_or(job, |(known, _)| known).clone();
        let slot = self.slots.entry(job.clone()).or_default();
        slot.nudged |= nudge;
        if !std::mem::replace(&mut slot.woken, true) && !slot.running {
            self.ready.push_back(job);
        }
    }

    pub fn announce(&mut self, topic: TopicId) {
        let subscribers = self.subscribers.range((topic, None)..).take_while(|(other, _)| *other == topic);
        let subscribers: Vec<_> = subscribers.filter_map(|(_, subscriber)| subscriber.clone()).collect();
        for (job, nudge) in subscribers {
            self.wake(&job, nudge);
        }
    }

    pub fn subscribe(&mut self, job: &Arc<Job>, topic: TopicId, nudge: bool) {
        if let Some(slot) = self.slots.get_mut(job) {
            slot.renewed_topics.push((topic, nudge));
            self.subscribers.insert((topic, Some((job.clone(), nudge))));
        }
    }

    /// The next job and whether it was nudged; or else when the next timer is due.
    pub fn start_next(&mut self, now: Instant) -> Result<(Arc<Job>, bool), Option<Instant>> {
        while self.timers.first().is_some_and(|(due, _)| *due <= now)
            && let Some((_, job)) = self.timers.pop_first()
        {
            self.wake(&job, false);
        }
        while let Some(job) = self.ready.pop_front() {
            if let Some(slot) = self.slots.get_mut(&job).filter(|slot| slot.woken && !slot.running) {
                (slot.woken, slot.running) = (false, true);
                return Ok((job, std::mem::take(&mut slot.nudged)));
            }
        }
        Err(self.timers.first().map(|(due, _)| *due))
    }

    /// How many passes in a row have failed, this one included.
    pub fn count_error(&mut self, job: &Arc<Job>, failed: bool) -> usize {
        self.slots.get_mut(job).map_or(0, |slot| {
            slot.errors = if failed { slot.errors + 1 } else { 0 };
            slot.errors
        })
    }

    pub fn finish(&mut self, job: &Arc<Job>, next: Next) {
        // A turn that came while the pass ran is for the next one.
        if self.slots.get(job).is_some_and(|slot| !slot.woken) {
            self.end_turn(job);
        }
        let Some(slot) = self.slots.get_mut(job) else { return };
        slot.running = false;

        let mut topics = std::mem::take(&mut slot.renewed_topics);
        let mut old_topics = std::mem::take(&mut slot.topics);
        if next == Next::Never {
            old_topics.append(&mut topics);
        }
        topics.sort_unstable();
        topics.dedup();
        topics.shrink_to_fit();
        for (topic, nudge) in old_topics.into_iter().filter(|old| topics.binary_search(old).is_err()) {
            self.subscribers.remove(&(topic, Some((job.clone(), nudge))));
        }
        slot.topics = topics;

        if let Some(due) = slot.timer.take() {
            self.timers.remove(&(due, job.clone()));
        }
        if let Next::After(wait) = next {
            slot.timer = Instant::now().checked_add(wait);
            self.timers.extend(slot.timer.map(|due| (due, job.clone())));
        }
        if slot.woken && slot.turn_at.is_some() {
            self.ready.push_front(job.clone());
        } else if slot.woken {
            self.ready.push_back(job.clone());
        } else if next == Next::Never {
            self.slots.remove(job);
        }
    }

    pub fn take_turn(&mut self, job: &Arc<Job>, broker: &ObjectKey) -> bool {
        if self.closed {
            return false;
        }
        if self.slots.get(job).is_some_and(|slot| slot.turn_at.as_ref() == Some(broker)) {
            return true;
        }
        self.end_turn(job);
        let Some(slot) = self.slots.get_mut(job) else { return false };
        let idle = || Line { calls: 0, waiting: VecDeque::new(), last_progress: Instant::now() };
        let line = self.lines.entry(broker.clone()).or_insert_with(idle);
        if line.calls < self.calls_per_broker {
            line.calls += 1;
            (slot.turn_at, slot.in_line_at) = (Some(broker.clone()), None);
        } else if slot.in_line_at.replace(broker.clone()).as_ref() != Some(broker) {
            line.waiting.push_back(job.clone());
        }
        slot.turn_at.is_some()
    }

    /// Hands the turn to whoever has waited longest.
    pub fn end_turn(&mut self, job: &Arc<Job>) {
        let Some(broker) = self.slots.get_mut(job).and_then(|slot| slot.turn_at.take()) else { return };
        let Some(line) = self.lines.get_mut(&broker) else { return };
        line.last_progress = Instant::now();
        while let Some(next) = line.waiting.pop_front() {
            if let Some(slot) = self.slots.get_mut(&next).filter(|slot| slot.in_line_at.as_ref() == Some(&broker)) {
                (slot.turn_at, slot.woken) = (slot.in_line_at.take(), true);
                return self.ready.push_front(next);
            }
        }
        line.calls -= 1;
        if line.calls == 0 {
            self.lines.remove(&broker);
        }
    }

    pub fn silent_since(&self, broker: &ObjectKey) -> Option<Instant> {
        self.lines.get(broker).map(|line| line.last_progress)
    }

    pub fn depth(&self, kind: JobKind) -> usize {
        let waits = |slot: &Slot| !slot.running && (slot.woken || slot.in_line_at.is_some());
        self.slots.iter().filter(|(job, slot)| job.kind == kind && waits(slot)).count()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::topic::Topic;

    fn key(name: &str) -> ObjectKey {
        ObjectKey { namespace: None, name: name.into() }
    }

    fn started(state: &mut State, name: &str) -> Arc<Job> {
        state.wake(&Arc::new(Job { kind: JobKind::Instance, key: key(name) }), false);
        state.start_next(Instant::now()).unwrap().0
    }

    fn next(state: &mut State) -> Option<(String, bool)> {
        state.start_next(Instant::now()).ok().map(|(job, nudged)| (job.key.name.clone(), nudged))
    }

    #[test]
    fn a_change_during_a_pass_brings_one_more_pass_and_never_two_at_once() {
        let mut state = State::new(1);
        let job = started(&mut state, "a");
        state.subscribe(&job, Topic::AnyBroker.id(), true);
        state.announce(Topic::AnyBroker.id());
        state.announce(Topic::AnyBroker.id());
        assert_eq!(next(&mut state), None);
        state.finish(&job, Next::OnChange);
        assert_eq!(next(&mut state), Some(("a".into(), true)));

        state.finish(&job, Next::OnChange);
        state.announce(Topic::AnyBroker.id());
        assert_eq!(next(&mut state), None, "the second pass did not renew the subscription");
    }

    #[test]
    fn a_full_broker_holds_up_only_its_own_calls_and_serves_them_in_order() {
        let mut state = State::new(1);
        let [first, gone, third, other] = ["first", "gone", "third", "other"].map(|name| started(&mut state, name));
        assert!(state.take_turn(&first, &key("hung")));
        assert!(!state.take_turn(&gone, &key("hung")) && !state.take_turn(&third, &key("hung")));
        assert!(state.take_turn(&other, &key("healthy")));
        state.finish(&gone, Next::Never);
        state.finish(&third, Next::OnChange);
        assert_eq!(state.depth(JobKind::Instance), 1);

        state.finish(&first, Next::OnChange);
        assert_eq!(next(&mut state), Some(("third".into(), false)));
        // It no longer needs the turn, which must not be lost with it.
        state.finish(&third, Next::OnChange);
        assert_eq!(state.silent_since(&key("hung")), None);
    }

    #[test]
    fn the_latest_timer_replaces_an_earlier_one_and_nothing_outlives_its_object() {
        let mut state = State::new(1);
        let job = started(&mut state, "a");
        state.finish(&job, Next::After(Duration::ZERO));
        assert!(next(&mut state).is_some());
        state.subscribe(&job, Topic::AnyBroker.id(), false);
        state.finish(&job, Next::After(Duration::from_secs(60)));
        assert_eq!(next(&mut state), None);

        started(&mut state, "a");
        state.finish(&job, Next::Never);
        assert!(state.slots.is_empty() && state.timers.is_empty() && state.subscribers.is_empty());
    }
}
