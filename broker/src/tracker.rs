//! Decides when a record is reconciled next: when an object that its last reconcile read has changed, or on a timer.
//!
//! It remembers the resourceVersion that was read, so the watch events of the broker's own writes cause no requests.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use catalog_runtime::{Change, IndexKey, Metrics, ObjectKey, Priority, WorkQueue};
use kube::Resource;
use kube::core::ObjectMeta;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::account::Address;
use crate::record;

/// The pause between two reconciles of a record, which bounds a fight with another controller over a field.
const MIN_INTERVAL: Duration = Duration::from_millis(500);
/// A record can stay degraded for days, and a team can have thousands, so its timer backs off up to this.
const MAX_DEGRADED_INTERVAL: Duration = Duration::from_secs(60);
/// Until then, its timer is the time for which it has been degraded, divided by this.
const DEGRADED_TIME_DIVISOR: u32 = 10;

#[derive(Clone, Copy, Eq, Hash, Ord, PartialEq, PartialOrd, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Work {
    /// All templates and the registration, under one key.
    Templates,
    /// Its key has the namespace of the ServiceInstance, so that namespaces take turns.
    Record,
}

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Health {
    Ready,
    Progressing,
    /// No operation is in progress, and a resource is not ready or cannot be put back.
    Degraded,
    Failed,
}

/// The hash of a resourceVersion, or `None` for an object that does not exist.
type Version = Option<IndexKey>;
/// A watch runs while an entry holds it.
pub type WatchHandle = Arc<dyn Send + Sync>;

pub struct Tracker {
    pub queue: Arc<WorkQueue<Work>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    records: HashMap<Arc<str>, Tracked>,
    /// The records that have read each object.
    readers: HashMap<IndexKey, Vec<Arc<str>>>,
}

struct Tracked {
    /// The namespace in its work queue key.
    namespace: Option<Box<str>>,
    objects: Vec<Read>,
    reconciled: Instant,
    recheck_after: Duration,
    health: Health,
    health_since: Instant,
}

struct Read {
    object: IndexKey,
    version: Version,
    /// What the last watch event since the read began has said.
    announced: Option<Version>,
    is_of_this_reconcile: bool,
    _watch: Option<WatchHandle>,
}

impl Default for Tracker {
    fn default() -> Self {
        Self { queue: WorkQueue::new(1), state: Mutex::default() }
    }
}

impl Tracker {
    pub fn enqueue_templates(&self) {
        self.queue.enqueue(Work::Templates, ObjectKey::new(None, "all"));
    }

    pub fn enqueue(&self, record: &ObjectMeta) {
        self.queue.enqueue(Work::Record, queue_key(record));
    }

    /// `None` if the record has not been reconciled.
    pub fn next_reconcile(&self, record: &str) -> Option<Duration> {
        let state = self.state.lock();
        let tracked = state.records.get(record)?;
        let has_changed = tracked.objects.iter().any(|read| read.announced.is_some_and(|it| it != read.version));
        let interval = if has_changed { MIN_INTERVAL.min(tracked.recheck_after) } else { tracked.recheck_after };
        Some(interval.saturating_sub(tracked.reconciled.elapsed()))
    }

    /// The record stays due until [`Self::finish`], so that a reconcile that ends in an error is repeated.
    pub fn begin(&self, record: &ObjectMeta) {
        let ObjectKey { namespace, name } = queue_key(record);
        let new = || Tracked {
            namespace: namespace.map(Into::into),
            objects: Vec::new(),
            reconciled: Instant::now(),
            recheck_after: Duration::ZERO,
            health: Health::Progressing,
            health_since: Instant::now(),
        };
        let mut state = self.state.lock();
        let tracked = state.records.entry(name.into()).or_insert_with(new);
        tracked.recheck_after = Duration::ZERO;
        tracked.objects.iter_mut().for_each(|read| read.is_of_this_reconcile = false);
    }

    /// Call it before reading or writing the object, so that no event is missed in between.
    pub fn will_read(&self, record: &str, object: IndexKey, watch: Option<WatchHandle>) {
        let State { records, readers } = &mut *self.state.lock();
        let Some(name) = records.get_key_value(record).map(|(name, _)| name.clone()) else { return };
        let Some(tracked) = records.get_mut(record) else { return };
        let read = Read { object, version: None, announced: None, is_of_this_reconcile: true, _watch: watch };
        match tracked.objects.iter_mut().find(|known| known.object == object) {
            Some(known) => *known = read,
            None => {
                tracked.objects.push(read);
                readers.entry(object).or_default().push(name);
            }
        }
    }

    pub fn has_read(&self, record: &str, object: IndexKey, version: Option<&str>) {
        let mut state = self.state.lock();
        let reads = state.records.get_mut(record).into_iter().flat_map(|tracked| &mut tracked.objects);
        reads.filter(|read| read.object == object).for_each(|read| read.version = version.map(IndexKey::of));
    }

    /// Returns the health that the record had before.
    pub fn finish(&self, record: &str, health: Health, recheck_after: Duration) -> Option<Health> {
        let mut state = self.state.lock();
        state.drop_reads(record, |read| !read.is_of_this_reconcile);
        let tracked = state.records.get_mut(record)?;
        if tracked.health != health {
            tracked.health_since = Instant::now();
        }
        let backoff = match health {
            Health::Degraded => MAX_DEGRADED_INTERVAL.min(tracked.health_since.elapsed() / DEGRADED_TIME_DIVISOR),
            _ => Duration::ZERO,
        };
        (tracked.reconciled, tracked.recheck_after) = (Instant::now(), recheck_after.max(backoff));
        Some(std::mem::replace(&mut tracked.health, health))
    }

    pub fn forget(&self, record: &str) {
        let mut state = self.state.lock();
        state.drop_reads(record, |_| true);
        state.records.remove(record);
    }

    pub fn is_empty(&self) -> bool {
        self.state.lock().records.is_empty()
    }

    pub fn on_event(&self, object: IndexKey, version: Option<&str>) {
        let (State { records, readers }, version) = (&mut *self.state.lock(), version.map(IndexKey::of));
        for record in readers.get(&object).into_iter().flatten() {
            let Some(Tracked { namespace, objects, .. }) = records.get_mut(record) else { continue };
            for read in objects.iter_mut().filter(|read| read.object == object) {
                read.announced = Some(version);
                if version != read.version {
                    self.queue.enqueue(Work::Record, ObjectKey::new(namespace.as_deref(), record));
                }
            }
        }
    }

    /// A record that is not known yet was stored by an earlier process, or has been restored. `team` is the namespace of
    /// its ServiceInstance.
    pub fn on_record_event(&self, record: &ObjectKey, team: Option<&str>, version: Option<&str>) {
        self.on_event(record_key(record.namespace.as_deref().unwrap_or_default(), &record.name), version);
        if version.is_some() && !self.state.lock().records.contains_key(record.name.as_str()) {
            self.queue.enqueue_with(Work::Record, ObjectKey::new(team, &record.name), Priority::Low);
            self.enqueue_templates();
        }
    }

    pub fn export_metrics(self: &Arc<Self>, metrics: &Metrics) {
        let tracker = self.clone();
        metrics.computed("template_records", "Instances and bindings of templates, by state", move || {
            let states = <Health as strum::IntoEnumIterator>::iter();
            let mut counts =
                BTreeMap::from_iter(states.flat_map(|state| [((false, state), 0.0), ((true, state), 0.0)]));
            for (name, tracked) in &tracker.state.lock().records {
                *counts.entry((record::is_of_binding(name), tracked.health)).or_default() += 1.0;
            }
            let sample = |((is_binding, state), count): ((bool, Health), f64)| {
                let kind = if is_binding { "binding" } else { "instance" };
                (vec![("kind", kind.into()), ("state", <&str>::from(state).into())], count)
            };
            counts.into_iter().map(sample).collect()
        });
    }
}

impl State {
    fn drop_reads(&mut self, record: &str, is_dropped: impl Fn(&Read) -> bool) {
        let Some(tracked) = self.records.get_mut(record) else { return };
        for read in tracked.objects.extract_if(.., |read| is_dropped(read)) {
            let readers = self.readers.entry(read.object).or_default();
            readers.retain(|reader| **reader != *record);
            if readers.is_empty() {
                self.readers.remove(&read.object);
            }
        }
    }
}

fn queue_key(record: &ObjectMeta) -> ObjectKey {
    let team = record::service_instance(record).map(|(namespace, _)| namespace);
    ObjectKey::new(team, record.name.as_deref().unwrap_or_default())
}

/// The key of the Secret that holds a record.
pub fn record_key(namespace: &str, name: &str) -> IndexKey {
    Address { name: name.into(), ..Address::core("Secret", "secrets", namespace) }.key()
}

/// The object that changed, and its resourceVersion unless it is gone.
pub fn version_of<K: Resource>(change: Change<K>) -> (ObjectKey, Option<String>) {
    match change {
        Change::Applied(object) => (ObjectKey::of(object.meta()), object.meta().resource_version.clone()),
        Change::Unreadable(key, _) => (key, Some(String::new())),
        Change::Deleted(key, _) => (key, None),
    }
}

#[cfg(test)]
mod tests {
    use catalog_runtime::Requeue;
    use tokio_util::sync::CancellationToken;

    use super::*;

    fn metadata(team: &str, number: usize) -> ObjectMeta {
        let annotations = [(record::INSTANCE_ANNOTATION.into(), format!("{team}/db"))];
        ObjectMeta {
            name: Some(format!("{team}-{number}")),
            annotations: Some(annotations.into()),
            ..Default::default()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_degraded_record_is_polled_less_and_less_but_a_change_is_seen_at_once() {
        let (tracker, object) = (Tracker::default(), IndexKey::of("object"));
        for (minutes_later, health, expected_seconds) in [
            (0, Health::Progressing, 5),
            (60, Health::Progressing, 5),
            (0, Health::Degraded, 5),
            (2, Health::Degraded, 12),
            (60, Health::Degraded, 60),
            (1, Health::Ready, 5),
            (1, Health::Degraded, 5),
            (60, Health::Degraded, 60),
        ] {
            tokio::time::advance(Duration::from_secs(60 * minutes_later)).await;
            tracker.begin(&metadata("team", 0));
            tracker.will_read("team-0", object, None);
            tracker.finish("team-0", health, Duration::from_secs(5));
            assert_eq!(tracker.next_reconcile("team-0"), Some(Duration::from_secs(expected_seconds)));
        }
        tracker.on_event(object, Some("1"));
        assert_eq!(tracker.next_reconcile("team-0"), Some(MIN_INTERVAL));
    }

    #[tokio::test(start_paused = true)]
    async fn the_records_of_one_namespace_hold_up_none_of_another() {
        let (tracker, reached, object) = (Tracker::default(), CancellationToken::new(), IndexKey::of("object"));
        (0..100).for_each(|number| tracker.enqueue(&metadata("busy", number)));
        tracker.begin(&metadata("quiet", 0));
        tracker.will_read("quiet-0", object, None);
        tracker.on_event(object, Some("1"));

        let run = tracker.queue.run(&reached, |item| {
            if item.request.key == ObjectKey::new(Some("quiet"), "quiet-0") {
                reached.cancel();
            }
            async move {
                let _holds_a_worker = item;
                std::future::pending::<anyhow::Result<Requeue>>().await
            }
        });
        tokio::time::timeout(Duration::from_secs(3600), run).await.expect("the quiet namespace got no worker");
    }
}
