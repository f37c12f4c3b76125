//! An in-memory store of objects with secondary indexes.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::{Arc, LazyLock};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

/// Names an object within its kind. A cluster-scoped object has no namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectKey {
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectKey {
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        Self { namespace: namespace.map(Into::into), name: name.into() }
    }

    /// The reverse of `Display`.
    pub fn parse(text: &str) -> Self {
        text.split_once('/').map_or_else(|| Self::new(None, text), |(namespace, name)| Self::new(Some(namespace), name))
    }

    pub fn of(metadata: &ObjectMeta) -> Self {
        Self::new(metadata.namespace.as_deref(), metadata.name.as_deref().unwrap_or_default())
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(formatter, "{namespace}/{}", self.name),
            None => formatter.write_str(&self.name),
        }
    }
}

/// The hash of a value that objects are looked up by, which takes less memory than the value. Each process seeds the
/// hash at random, so nobody can choose two values that collide.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct IndexKey(u64);

impl IndexKey {
    pub fn of(value: impl Hash) -> Self {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(HASHER.hash_one(value))
    }
}

#[derive(Clone)]
pub struct Store<V, K = ObjectKey> {
    objects: BTreeMap<Arc<K>, V>,
    /// `None` is never stored. It is the lower bound of the range of one index key.
    index: BTreeSet<(IndexKey, Option<Arc<K>>)>,
}

impl<V, K> Default for Store<V, K> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), index: BTreeSet::new() }
    }
}

impl<V, K: Ord> Store<V, K> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.objects.get(key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.objects.values()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.objects.iter().map(|(key, object)| (&**key, object))
    }

    /// The objects from this key on, in order.
    pub fn iter_from(&self, first: &K) -> impl Iterator<Item = (&K, &V)> + use<'_, K, V> {
        self.objects.range::<K, _>(first..).map(|(key, object)| (&**key, object))
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// The objects that have this index key, in the order of their own keys.
    pub fn find(&self, wanted: IndexKey) -> impl Iterator<Item = (&K, &V)> {
        let entries = self.index.range((wanted, None)..).take_while(move |(index_key, _)| *index_key == wanted);
        entries
            .filter_map(|(_, key)| self.objects.get_key_value(key.as_ref()?))
            .map(|(key, object)| (key.borrow(), object))
    }

    /// Stores an object or, with `None`, removes it. Returns the one that was there. `index_keys` gives
    /// everything that [`Self::find`] finds an object by, and must be the same function at each call.
    pub fn set(&mut self, key: K, object: Option<V>, index_keys: fn(&V) -> Vec<IndexKey>) -> Option<V> {
        let key = Arc::new(key);
        let old = self.objects.remove(&key);
        for index_key in old.iter().flat_map(index_keys) {
            self.index.remove(&(index_key, Some(key.clone())));
        }
        if let Some(object) = object {
            self.index.extend(index_keys(&object).into_iter().map(|index_key| (index_key, Some(key.clone()))));
            self.objects.insert(key, object);
        }
        old
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn letters(text: &&str) -> Vec<IndexKey> {
        text.chars().map(IndexKey::of).collect()
    }

    #[test]
    fn the_index_follows_inserts_updates_and_removals() {
        let mut store = Store::<&str, u8>::default();
        let with = |store: &Store<_, u8>, letter: char| {
            store.find(IndexKey::of(letter)).map(|(key, _)| *key).collect::<Vec<_>>()
        };
        store.set(2, Some("ab"), letters);
        store.set(1, Some("bc"), letters);
        assert_eq!(with(&store, 'b'), [1, 2]);
        assert_eq!(store.set(2, Some("c"), letters), Some("ab"));
        assert_eq!((with(&store, 'a'), with(&store, 'c')), (vec![], vec![1, 2]));
        store.set(1, None, letters);
        store.set(2, None, letters);
        assert!(store.is_empty() && store.index.is_empty());
    }
}
