//! How a controller sees its own writes.
//!
//! The result of a write goes into the cache at once. It arrives again through the watch, after any older events that
//! were already on their way. Both pass through [`RecentVersions::accepts`], so that the cache does not move backwards.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::ObjectKey;

/// Longer than any request to the API server may take.
const LIFETIME: Duration = Duration::from_secs(60);

/// Whether `version` is from before `other`. The resourceVersions of one kind are decimal numbers that rise.
pub fn is_older(version: &str, other: &str) -> bool {
    (version.len(), version) < (other.len(), other)
}

/// Where the controller learnt of a change.
#[derive(Clone, Copy, Eq, PartialEq)]
pub enum Source {
    Watch,
    /// The response to its own write or read.
    Response,
}

/// For one kind, the versions at which objects were recently deleted, and those that the watch has yet to deliver.
#[derive(Default)]
pub struct RecentVersions {
    versions: HashMap<ObjectKey, (String, Instant)>,
    last_sweep: Option<Instant>,
}

impl RecentVersions {
    /// Whether to apply a change to a cache that has the object at version `cached`. `version` is that of the changed
    /// object, or of a deleted one at its deletion.
    pub fn accepts(
        &mut self,
        key: &ObjectKey,
        cached: Option<&str>,
        version: Option<&str>,
        is_deletion: bool,
        source: Source,
    ) -> bool {
        if self.last_sweep.is_none_or(|swept| swept.elapsed() > LIFETIME) {
            self.versions.retain(|_, (_, added)| added.elapsed() < LIFETIME);
            self.last_sweep = Some(Instant::now());
        }
        let recent = self.versions.get(key).map(|(version, _)| version.as_str());
        // The watch delivers changes in order, whereas a response may have been overtaken by the watch.
        let known = if source == Source::Watch { recent } else { cached.or(recent) };
        if known
            .zip(version)
            .is_some_and(|(known, new)| is_older(new, known) || (new == known && !is_deletion && cached.is_none()))
        {
            return false;
        }
        let is_change = is_deletion || cached != version;
        match version.filter(|_| is_deletion || source == Source::Response) {
            Some(version) if is_change => drop(self.versions.insert(key.clone(), (version.into(), Instant::now()))),
            Some(_) => {}
            None => drop(self.versions.remove(key)),
        }
        is_change
    }
}

#[cfg(test)]
mod tests {
    use super::Source::{Response, Watch};
    use super::*;

    #[test]
    fn the_cache_does_not_move_backwards_past_an_own_write() {
        let (mut recent, key, mut cached) = (RecentVersions::default(), ObjectKey::new(None, "a"), None);
        for (what, source, version, is_deletion, expected) in [
            ("our create", Response, "9", false, Some("9")),
            ("our update", Response, "10", false, Some("10")),
            ("the event of our create", Watch, "9", false, Some("10")),
            ("our deletion", Response, "10", true, None),
            ("the event of our update", Watch, "10", false, None),
            ("our second create", Response, "12", false, Some("12")),
            ("the event of our deletion", Watch, "11", true, Some("12")),
            ("a user's deletion", Watch, "14", true, None),
            ("the late response to a write", Response, "13", false, None),
            ("a user's create", Watch, "15", false, Some("15")),
            ("a relist after etcd was restored", Watch, "3", false, Some("3")),
        ] {
            if recent.accepts(&key, cached, Some(version), is_deletion, source) {
                cached = (!is_deletion).then_some(version);
            }
            assert_eq!(cached, expected, "after {what}");
        }
    }
}
