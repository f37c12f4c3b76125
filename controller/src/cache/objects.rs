//! What the cache holds, and how it is indexed. It holds no content of any Secret or ConfigMap.

use std::any::TypeId;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use catalog_api::{Binding, Broker, Instance, Scope};
use catalog_rules::access::Labels;
use catalog_rules::offerings::Offerings;
use catalog_rules::policies::{NamespacePolicies, Policies};
use catalog_runtime::{Compressor, IndexKey, ObjectKey, Store};
use kube::Resource;

use super::compact::{Compact, Compactable, MAX_CACHED_BYTES};
use crate::queue::{Controller, Dependency};

/// An object that is cached whole stays below this, even with ordinary `managedFields` and kubectl's copy of its manifest.
const MAX_ORDINARY_DELIVERY: usize = 4 * MAX_CACHED_BYTES;

#[derive(Default)]
pub struct Objects {
    /// Brokers, classes and plans.
    pub offerings: Offerings,
    pub policies: Policies,
    /// The hash of each ServiceDirectory's spec, by its namespace.
    pub directories: BTreeMap<String, IndexKey>,
    instances: Compacts<Instance>,
    bindings: Compacts<Binding>,
    pub namespaces: HashMap<String, Arc<Namespace>>,
    /// The resourceVersion of each Secret, by the hash of its key.
    pub(super) secrets: BTreeMap<IndexKey, Box<str>>,
    pub(super) own_namespace: String,
    /// By the name of the Secret in `own_namespace` that holds each.
    pub(super) undeletions: BTreeMap<String, Undeleted>,
    /// For each object that does not parse, by kind and key: the first field that is at fault.
    unreadable: HashMap<(TypeId, ObjectKey), String>,
    /// For each object that the API server sent as more than [`MAX_ORDINARY_DELIVERY`]: its length.
    large: HashMap<(TypeId, ObjectKey), usize>,
}

pub struct Compacts<K> {
    store: Store<Box<Compact<K>>>,
    compressor: Compressor,
}

impl<K> Default for Compacts<K> {
    fn default() -> Self {
        Self { store: Store::default(), compressor: Compressor::default() }
    }
}

#[derive(Default, PartialEq)]
pub struct Namespace {
    pub uid: String,
    pub labels: Labels,
    pub terminating: bool,
}

/// An instance that is being undeleted, and so may have no object at the moment.
pub struct Undeleted {
    pub instance: ObjectKey,
    pub broker: ObjectKey,
}

impl Objects {
    pub(super) fn new(own_namespace: &str) -> Self {
        Self { own_namespace: own_namespace.into(), ..Self::default() }
    }

    pub fn get<K: IndexedKind>(&self, key: &ObjectKey) -> Option<&Compact<K>> {
        K::store(self).store.get(key).map(Box::as_ref)
    }

    pub fn all<K: IndexedKind>(&self) -> impl Iterator<Item = &Compact<K>> {
        K::store(self).store.values().map(Box::as_ref)
    }

    pub fn keys<K: IndexedKind>(&self) -> impl Iterator<Item = &ObjectKey> {
        K::store(self).store.iter().map(|(key, _)| key)
    }

    pub fn in_namespace<'a, K: IndexedKind>(
        &'a self,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a ObjectKey, &'a Compact<K>)> {
        let from_first = K::store(self).store.iter_from(&ObjectKey::new(Some(namespace), ""));
        from_first.take_while(move |(key, _)| key.namespace.as_deref() == Some(namespace)).map(|(key, it)| (key, &**it))
    }

    /// The result is in the order of namespace and name.
    pub fn find<K: IndexedKind>(
        &self,
        dependency: Dependency,
    ) -> impl Iterator<Item = (&ObjectKey, &Compact<K>)> + use<'_, K> {
        K::store(self).store.find(dependency.key()).map(|(key, object)| (key, &**object))
    }

    /// Stores an instance or binding or, with `None`, removes it. Returns the dependencies that have changed.
    pub(super) fn set<K: IndexedKind>(&mut self, key: ObjectKey, object: Option<&K>) -> Vec<IndexKey> {
        let Compacts { store, compressor } = K::store_mut(self);
        let mut keys = object.map(K::dependency_keys).unwrap_or_default();
        let compact = object.map(|object| Box::new(Compact::new(object, &keys, compressor)));
        let holdings = Dependency::Holdings(key.namespace.as_deref().unwrap_or_default()).key();
        let plans = compact.as_ref().and_then(|new| new.summary.plans_at_broker);
        let old = store.set(key, compact, |compact| compact.index_keys().into());
        keys.extend((plans != old.as_ref().and_then(|old| old.summary.plans_at_broker)).then_some(holdings));
        keys.extend(old.iter().flat_map(|old| old.index_keys()));
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    pub fn unreadable_field<K: 'static>(&self, key: &ObjectKey) -> Option<&String> {
        self.unreadable.get(&(TypeId::of::<K>(), key.clone()))
    }

    pub fn count_unreadable<K: 'static>(&self) -> usize {
        self.unreadable.keys().filter(|(kind, _)| *kind == TypeId::of::<K>()).count()
    }

    /// The length of the object with all that the cache drops, such as `managedFields`, or 0 if that length is ordinary.
    pub fn large_bytes<K: 'static>(&self, key: &ObjectKey) -> usize {
        self.large.get(&(TypeId::of::<K>(), key.clone())).copied().unwrap_or(0)
    }

    /// Records what only the text of an object shows: its length, and the first field that cannot be read.
    pub(super) fn note_delivery<K: 'static>(&mut self, key: ObjectKey, bytes: usize, unreadable: Option<String>) {
        let key = (TypeId::of::<K>(), key);
        match bytes > MAX_ORDINARY_DELIVERY {
            true => self.large.insert(key.clone(), bytes),
            false => self.large.remove(&key),
        };
        match unreadable {
            Some(field) => self.unreadable.insert(key, field),
            None => self.unreadable.remove(&key),
        };
    }

    pub fn broker(&self, key: &ObjectKey) -> Option<&Arc<Broker>> {
        self.offerings.broker(key.namespace.as_deref(), &key.name)
    }

    pub fn secret_version(&self, namespace: &str, name: &str) -> Option<&str> {
        self.secrets.get(&IndexKey::of(ObjectKey::new(Some(namespace), name))).map(AsRef::as_ref)
    }

    pub fn policies_of(&self, namespace: &str) -> NamespacePolicies {
        self.policies.of_namespace(self.namespaces.get(namespace).map(|namespace| &namespace.labels))
    }

    pub fn undeletion(&self, secret_name: &str) -> Option<&Undeleted> {
        self.undeletions.get(secret_name)
    }

    pub fn undeletions(&self) -> impl Iterator<Item = &Undeleted> {
        self.undeletions.values()
    }

    pub fn is_terminating(&self, namespace: Option<&str>) -> bool {
        namespace.and_then(|name| self.namespaces.get(name)).is_some_and(|namespace| namespace.terminating)
    }
}

/// An instance or a binding.
pub trait IndexedKind: Compactable + Resource + Sized + 'static {
    const CONTROLLER: Controller;

    fn store(objects: &Objects) -> &Compacts<Self>;
    fn store_mut(objects: &mut Objects) -> &mut Compacts<Self>;
    /// What the object can be found by. A change to the object enqueues whoever watches one of these.
    fn dependency_keys(&self) -> Vec<IndexKey>;
    /// The instance's namespace, if this is a binding to it from another namespace.
    fn sharing_namespace(&self) -> Option<&str> {
        None
    }
    /// The same, from the binding's deletion until the controller has removed its finalizer.
    fn revoking_namespace(&self) -> Option<&str> {
        None
    }
}

impl IndexedKind for Instance {
    const CONTROLLER: Controller = Controller::Instance;

    fn store(objects: &Objects) -> &Compacts<Self> {
        &objects.instances
    }

    fn store_mut(objects: &mut Objects) -> &mut Compacts<Self> {
        &mut objects.instances
    }

    fn dependency_keys(&self) -> Vec<IndexKey> {
        let scope = self.spec.class_choice().map_or(Scope::Cluster, |class| class.scope);
        let (class_namespace, progress) = (scope.pick(None, self.namespace()), &self.status.progress);
        let broker = progress.target.as_ref().map_or(&self.spec.broker_name, |target| &target.broker_name);
        let references = self.spec.class_ref(scope).into_iter().chain(self.spec.plan_ref(scope));
        let requests = progress.external_properties.iter().chain(&progress.in_progress_properties);
        [
            Dependency::Instance(self.namespace().unwrap_or_default(), self.name()),
            Dependency::WithExternalId { id: &self.spec.external_id },
            Dependency::UsersOfBroker(class_namespace, broker),
        ]
        .into_iter()
        .chain(self.spec.shared_with.is_some().then_some(Dependency::SharedInstances))
        .chain(references.map(|name| Dependency::UsersOfName(class_namespace, name)))
        .chain(requests.map(|request| Dependency::UsersOfPlan(class_namespace, broker, request.plan_id())))
        .map(Dependency::key)
        .collect()
    }
}

impl IndexedKind for Binding {
    const CONTROLLER: Controller = Controller::Binding;

    fn store(objects: &Objects) -> &Compacts<Self> {
        &objects.bindings
    }

    fn store_mut(objects: &mut Objects) -> &mut Compacts<Self> {
        &mut objects.bindings
    }

    fn sharing_namespace(&self) -> Option<&str> {
        Some(self.instance_namespace()).filter(|owner| self.namespace() != Some(owner))
    }

    fn revoking_namespace(&self) -> Option<&str> {
        self.sharing_namespace().filter(|_| self.is_deleting() && self.has_finalizer())
    }

    fn dependency_keys(&self) -> Vec<IndexKey> {
        let credentials = &self.status.credentials;
        let ids = [&self.spec.external_id].into_iter().chain(&credentials.external_id).chain(&credentials.operation_id);
        let ids = ids.chain(credentials.retired.iter().map(|retired| &retired.external_id));
        let target = self.status.progress.target.iter();
        ids.map(|id| Dependency::WithExternalId { id })
            .chain([Dependency::BindingsOf(self.instance_namespace(), &self.spec.instance_ref.name)])
            .chain(credentials.restart_pending_since.is_some().then_some(Dependency::RestartingWorkloads))
            .chain(
                target.map(|target| Dependency::UsersOfBroker(target.broker_namespace.as_deref(), &target.broker_name)),
            )
            .map(Dependency::key)
            .collect()
    }
}
