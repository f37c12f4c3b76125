//! The instances or the bindings of the cluster, indexed by the ids and Secret names that they claim.

use std::time::{Duration, Instant};

use catalog_rules::admission::Claim;
use catalog_runtime::{IndexKey, ObjectKey, Store};

/// How long an admitted object may take to reach the informer.
const WATCH_LAG: Duration = Duration::from_secs(10);

/// `Summary` is whatever else is cached about each object.
#[derive(Default)]
pub struct ClaimStore<Summary> {
    /// By `namespace/name`, which takes less memory than an [`ObjectKey`].
    objects: Store<Entry<Summary>, Box<str>>,
    /// The claims of admitted objects that the informer has not reported yet. Without them, two objects in one
    /// manifest could claim the same id.
    reserved: Vec<(IndexKey, ObjectKey, Instant)>,
}

struct Entry<Summary> {
    claims: Box<[IndexKey]>,
    summary: Summary,
}

impl<Summary> Entry<Summary> {
    fn index_keys(&self) -> Vec<IndexKey> {
        self.claims.to_vec()
    }
}

/// An object that holds a claim according to the cache, which may be stale.
#[derive(Debug, PartialEq)]
pub struct Holder {
    pub key: ObjectKey,
    /// When the object was admitted, if it may not have been stored yet.
    pub admitted: Option<Instant>,
}

impl<Summary: Default> ClaimStore<Summary> {
    pub fn insert(&mut self, key: ObjectKey, claims: &[Claim], summary: Summary) {
        let claims: Box<[IndexKey]> = claims.iter().map(IndexKey::of).collect();
        self.reserved.retain(|(claim, claimant, _)| !(claims.contains(claim) && *claimant == key));
        self.objects.set(name_of(&key), Some(Entry { claims, summary }), Entry::index_keys);
    }

    pub fn remove(&mut self, key: ObjectKey) {
        self.objects.set(name_of(&key), None, Entry::index_keys);
    }

    pub fn summary(&self, key: &ObjectKey) -> Option<&Summary> {
        self.objects.get(&name_of(key)).map(|entry| &entry.summary)
    }

    /// The summaries of one namespace's objects, each with the object's name.
    pub fn summaries_in(&self, namespace: &str) -> impl Iterator<Item = (&str, &Summary)> {
        let prefix: Box<str> = format!("{namespace}/").into();
        self.objects
            .iter_from(&prefix)
            .map_while(move |(key, entry)| Some((key.strip_prefix(&*prefix)?, &entry.summary)))
    }

    pub fn other_holders(&self, claimant: &ObjectKey, claim: &Claim) -> Vec<Holder> {
        let wanted = IndexKey::of(claim);
        let stored = self.objects.find(wanted).map(|(key, _)| Holder { key: ObjectKey::parse(key), admitted: None });
        let reserved = self.reserved.iter().filter(|(claim, _, _)| *claim == wanted);
        let reserved = reserved.map(|(_, key, at)| Holder { key: key.clone(), admitted: Some(*at) });
        stored.chain(reserved).filter(|holder| holder.key != *claimant).collect()
    }

    pub fn reserve(&mut self, claimant: &ObjectKey, claim: &Claim) {
        self.reserved.retain(|(_, _, at)| at.elapsed() < WATCH_LAG);
        self.reserved.push((IndexKey::of(claim), claimant.clone(), Instant::now()));
    }

    pub fn release(&mut self, claimant: &ObjectKey) {
        self.reserved.retain(|(_, key, _)| key != claimant);
    }
}

fn name_of(key: &ObjectKey) -> Box<str> {
    key.to_string().as_str().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_held_from_admission_until_deletion() {
        let key = |name: &str| ObjectKey::new(Some("shop"), name);
        let claim = Claim::InstanceId("id".into());
        let mut store = ClaimStore::default();

        store.reserve(&key("first"), &claim);
        assert!(store.other_holders(&key("second"), &claim)[0].admitted.is_some());
        store.insert(key("first"), std::slice::from_ref(&claim), Some("summary"));
        assert_eq!(store.summary(&key("first")), Some(&Some("summary")));
        assert_eq!(store.other_holders(&key("second"), &claim), [Holder { key: key("first"), admitted: None }]);
        assert_eq!(store.other_holders(&key("first"), &claim), []);
        assert_eq!(store.other_holders(&key("second"), &Claim::InstanceId("other".into())), []);

        store.remove(key("first"));
        assert!(store.objects.is_empty() && store.reserved.is_empty());
    }
}
