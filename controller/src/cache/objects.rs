//! What the cache holds, and how it is indexed. It holds no content of any Secret or ConfigMap.

use std::collections::HashMap;
use std::sync::Arc;

use catalog_api::{Binding, Broker, Instance, Scope};
use catalog_rules::access::Labels;
use catalog_rules::offerings::Offerings;
use catalog_runtime::{IndexKey, ObjectKey, Store};
use kube::Resource;

use crate::queue::{Controller, Dependency};

#[derive(Default)]
pub struct Objects {
    /// Brokers, classes and plans.
    pub offerings: Offerings,
    instances: Store<Arc<Instance>>,
    bindings: Store<Arc<Binding>>,
    pub namespaces: HashMap<String, Arc<Namespace>>,
    /// The resourceVersion of each Secret.
    pub(super) secrets: HashMap<ObjectKey, Box<str>>,
}

#[derive(Default, PartialEq)]
pub struct Namespace {
    pub uid: String,
    pub labels: Labels,
    pub terminating: bool,
}

impl Objects {
    pub fn get<K: IndexedKind>(&self, key: &ObjectKey) -> Option<&Arc<K>> {
        K::store(self).get(key)
    }

    pub fn all<K: IndexedKind>(&self) -> impl Iterator<Item = &Arc<K>> {
        K::store(self).values()
    }

    /// The result is in the order of namespace and name.
    pub fn find<K: IndexedKind>(&self, dependency: Dependency) -> impl Iterator<Item = &Arc<K>> + use<'_, K> {
        K::store(self).find(dependency.key()).map(|(_, object)| object)
    }

    pub fn broker(&self, key: &ObjectKey) -> Option<&Arc<Broker>> {
        self.offerings.broker(key.namespace.as_deref(), &key.name)
    }

    pub fn secret_version(&self, namespace: &str, name: &str) -> Option<&str> {
        self.secrets.get(&ObjectKey::new(Some(namespace), name)).map(AsRef::as_ref)
    }

    pub fn is_terminating(&self, namespace: Option<&str>) -> bool {
        namespace.and_then(|name| self.namespaces.get(name)).is_some_and(|namespace| namespace.terminating)
    }
}

/// An instance or a binding.
pub trait IndexedKind: Resource + Sized + 'static {
    const CONTROLLER: Controller;

    fn store(objects: &Objects) -> &Store<Arc<Self>>;
    fn store_mut(objects: &mut Objects) -> &mut Store<Arc<Self>>;
    /// What the object can be found by. A change to the object enqueues whoever watches one of these.
    fn dependency_keys(&self) -> Vec<IndexKey>;
}

impl IndexedKind for Instance {
    const CONTROLLER: Controller = Controller::Instance;

    fn store(objects: &Objects) -> &Store<Arc<Self>> {
        &objects.instances
    }

    fn store_mut(objects: &mut Objects) -> &mut Store<Arc<Self>> {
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
        .chain(references.map(|name| Dependency::UsersOfName(class_namespace, name)))
        .chain(requests.map(|request| Dependency::UsersOfPlan(class_namespace, broker, request.plan_id())))
        .map(Dependency::key)
        .collect()
    }
}

impl IndexedKind for Binding {
    const CONTROLLER: Controller = Controller::Binding;

    fn store(objects: &Objects) -> &Store<Arc<Self>> {
        &objects.bindings
    }

    fn store_mut(objects: &mut Objects) -> &mut Store<Arc<Self>> {
        &mut objects.bindings
    }

    fn dependency_keys(&self) -> Vec<IndexKey> {
        let credentials = &self.status.credentials;
        let ids = [&self.spec.external_id].into_iter().chain(&credentials.external_id).chain(&credentials.operation_id);
        let ids = ids.chain(credentials.retired.iter().map(|retired| &retired.external_id));
        let target = self.status.progress.target.iter();
        ids.map(|id| Dependency::WithExternalId { id })
            .chain([Dependency::BindingsOf(self.instance_namespace(), &self.spec.instance_ref.name)])
            .chain(
                target.map(|target| Dependency::UsersOfBroker(target.broker_namespace.as_deref(), &target.broker_name)),
            )
            .map(Dependency::key)
            .collect()
    }
}
