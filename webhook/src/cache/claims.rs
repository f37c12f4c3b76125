//! Which objects of one kind may hold an id or a Secret. It only names suspects: the API server has the last word.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::{Duration, Instant};

use catalog_rules::admission::Claim;
use catalog_runtime::ObjectKey;

/// How long an admitted object may take to show in the watch.
const WATCH_LAG: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct ClaimIndex {
    hasher: RandomState,
    by_holder: HashMap<Arc<ObjectKey>, Box<[u64]>>,
    by_claim: BTreeSet<(u64, Option<Arc<ObjectKey>>)>,
    /// Admitted here, but not yet seen. Without these, two objects in one file would both get through.
    reserved: Vec<(u64, ObjectKey, Instant)>,
}

#[derive(Debug, PartialEq)]
pub struct Rival {
    pub key: ObjectKey,
    /// When it was admitted, if it may not have been stored yet.
    pub admitted: Option<Instant>,
}

impl ClaimIndex {
    /// Records all that an object holds now.
    pub fn set(&mut self, holder: ObjectKey, claims: &[Claim]) {
        if let Some((holder, held)) = self.by_holder.remove_entry(&holder) {
            for hash in held {
                self.by_claim.remove(&(hash, Some(holder.clone())));
            }
        }
        let hashes: Box<[u64]> = claims.iter().map(|claim| self.hasher.hash_one(claim)).collect();
        self.reserved.retain(|(hash, key, _)| !(hashes.contains(hash) && *key == holder));
        if !hashes.is_empty() {
            let holder = Arc::new(holder);
            self.by_claim.extend(hashes.iter().map(|hash| (*hash, Some(holder.clone()))));
            self.by_holder.insert(holder, hashes);
        }
    }

    pub fn rivals(&self, claimant: &ObjectKey, claim: &Claim) -> Vec<Rival> {
        let wanted = self.hasher.hash_one(claim);
        let stored = self.by_claim.range((wanted, None)..).take_while(|(hash, _)| *hash == wanted);
        let stored = stored.filter_map(|(_, key)| Some(Rival { key: key.as_deref()?.clone(), admitted: None }));
        let reserved = self.reserved.iter().filter(|(hash, _, _)| *hash == wanted);
        let reserved = reserved.map(|(_, key, at)| Rival { key: key.clone(), admitted: Some(*at) });
        stored.chain(reserved).filter(|rival| rival.key != *claimant).collect()
    }

    pub fn reserve(&mut self, claimant: &ObjectKey, claim: &Claim) {
        self.reserved.retain(|(_, _, at)| at.elapsed() < WATCH_LAG);
        self.reserved.push((self.hasher.hash_one(claim), claimant.clone(), Instant::now()));
    }

    pub fn release(&mut self, claimant: &ObjectKey) {
        self.reserved.retain(|(_, key, _)| key != claimant);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_is_held_from_admission_until_deletion() {
        let key = |name: &str| ObjectKey { namespace: Some("shop".into()), name: name.into() };
        let claim = Claim::InstanceId("id".into());
        let mut index = ClaimIndex::default();

        index.reserve(&key("first"), &claim);
        assert!(index.rivals(&key("second"), &claim)[0].admitted.is_some());
        index.set(key("first"), std::slice::from_ref(&claim));
        assert_eq!(index.rivals(&key("second"), &claim), [Rival { key: key("first"), admitted: None }]);
        assert_eq!(index.rivals(&key("first"), &claim), []);
        assert_eq!(index.rivals(&key("second"), &Claim::InstanceId("other".into())), []);

        index.set(key("first"), &[]);
        assert!(index.by_claim.is_empty() && index.by_holder.is_empty() && index.reserved.is_empty());
    }
}
