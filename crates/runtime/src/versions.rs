//! How a controller sees its own writes.
//!
//! The result of a write goes into the cache at once, and arrives again through the watch, after any older events that
//! were on their way. Both pass through [`Tombstones::is_newer`], so that the cache never moves backwards.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use crate::ObjectKey;

/// Longer than any request to the API server may take.
const TOMBSTONE_LIFETIME: Duration = Duration::from_secs(60);

/// Whether `version` is from before `other`. The resourceVersions of one kind are decimal numbers that only rise.
pub fn is_older(version: &str, other: &str) -> bool {
    (version.len(), version) < (other.len(), other)
}

/// The last versions of the objects of one kind that were deleted recently.
#[derive(Default)]
pub struct Tombstones {
    versions: HashMap<ObjectKey, String>,
    by_age: VecDeque<(Instant, ObjectKey, String)>,
}

impl Tombstones {
    /// Whether a change belongs in a cache that has the object at version `cached`. `version` is that of the changed
    /// object, or of a deleted one at its deletion. A deletion with no version always belongs there.
    pub fn is_newer(
        &mut self,
        key: &ObjectKey,
        cached: Option<&str>,
        version: Option<&str>,
        is_deletion: bool,
    ) -> bool {
        while let Some((_, key, version)) = self.by_age.pop_front_if(|(at, ..)| at.elapsed() > TOMBSTONE_LIFETIME) {
            if self.versions.get(&key) == Some(&version) {
                self.versions.remove(&key);
            }
        }
        let known = cached.or(self.versions.get(key).map(String::as_str));
        let is_newer =
            known.zip(version).is_none_or(|(known, new)| is_older(known, new) || (is_deletion && known == new));
        if let Some(version) = version.or(cached).filter(|_| is_newer && is_deletion) {
            self.versions.insert(key.clone(), version.into());
            self.by_age.push_back((Instant::now(), key.clone(), version.into()));
        }
        is_newer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_never_moves_backwards() {
        let (mut tombstones, key, mut cached) = (Tombstones::default(), ObjectKey::new(None, "a"), None);
        for (what, version, is_deletion, expected) in [
            ("our create", "9", false, Some("9")),
            ("our update", "10", false, Some("10")),
            ("the watch event of our create", "9", false, Some("10")),
            ("our deletion", "10", true, None),
            ("the watch event of our update", "10", false, None),
            ("our second create", "12", false, Some("12")),
            ("the watch event of our deletion", "11", true, Some("12")),
            ("a user's deletion", "14", true, None),
            ("the late result of a write", "13", false, None),
        ] {
            if tombstones.is_newer(&key, cached, Some(version), is_deletion) {
                cached = (!is_deletion).then_some(version);
            }
            assert_eq!(cached, expected, "after {what}");
        }
    }
}
