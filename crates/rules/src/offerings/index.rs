//! Objects of one kind and scope, found by name or by a field without a scan.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use catalog_api::{Class, Plan};

/// A plan's name and id come with the object name of its class. A class's come with nothing.
#[derive(Clone, Copy, Hash, PartialEq)]
pub(super) enum By<'a> {
    Broker(&'a str),
    Class(&'a str),
    ExternalName(&'a str, &'a str),
    ExternalId(&'a str, &'a str),
}

pub(super) trait Indexed {
    fn keys(&self) -> impl Iterator<Item = By<'_>>;
}

impl Indexed for Class {
    fn keys(&self) -> impl Iterator<Item = By<'_>> {
        let spec = &self.spec;
        [
            By::Broker(self.broker_name()),
            By::ExternalName("", &spec.external_name),
            By::ExternalId("", &spec.external_id),
        ]
        .into_iter()
    }
}

impl Indexed for Plan {
    fn keys(&self) -> impl Iterator<Item = By<'_>> {
        let (class, spec) = (self.class_name(), &self.spec);
        [
            By::Broker(self.broker_name()),
            By::Class(class),
            By::ExternalName(class, &spec.external_name),
            By::ExternalId(class, &spec.external_id),
        ]
        .into_iter()
    }
}

#[derive(Clone, Default)]
pub(super) struct Index<T> {
    objects: BTreeMap<Arc<str>, Arc<T>>,
    /// Keys are kept as hashes, to save memory; a lookup compares the real field.
    names: BTreeSet<(u64, Arc<str>)>,
}

impl<T: Indexed> Index<T> {
    pub fn insert(&mut self, name: &str, object: Arc<T>) -> Option<Arc<T>> {
        let replaced = self.remove(name);
        let name: Arc<str> = name.into();
        self.names.extend(object.keys().map(|key| (hash(key), name.clone())));
        self.objects.insert(name, object);
        replaced
    }

    pub fn remove(&mut self, name: &str) -> Option<Arc<T>> {
        let (name, object) = self.objects.remove_entry(name)?;
        for key in object.keys() {
            self.names.remove(&(hash(key), name.clone()));
        }
        Some(object)
    }

    pub fn get(&self, name: &str) -> Option<&Arc<T>> {
        self.objects.get(name)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<T>> {
        self.objects.values()
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    /// In the order of their object names.
    pub fn find<'a>(&'a self, key: By<'_>) -> Vec<&'a Arc<T>> {
        let wanted = hash(key);
        let names = self.names.range((wanted, Arc::default())..).take_while(|(hash, _)| *hash == wanted);
        names.map(|(_, name)| &self.objects[name]).filter(|object| object.keys().any(|own| own == key)).collect()
    }
}

fn hash(key: By) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(key)
}
