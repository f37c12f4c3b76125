//! The controller's view of the cluster. Of Secrets it holds no content.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use catalog_api::{Binding, Broker, Instance, Scope};
use catalog_rules::access::Labels;
use catalog_rules::offerings::Offerings;
use catalog_runtime::ObjectKey;
use kube::Resource;
use kube::core::ObjectMeta;

use crate::queue::JobKind;
use crate::topic::{Topic, TopicId};

#[derive(Default)]
pub struct Cache {
    pub offerings: Offerings,
    pub instances: Store<Instance>,
    pub bindings: Store<Binding>,
    pub namespaces: HashMap<String, Arc<Namespace>>,
    /// The resourceVersion of each Secret.
    pub secrets: HashMap<ObjectKey, Box<str>>,
}

#[derive(Default, PartialEq)]
pub struct Namespace {
    pub uid: String,
    pub labels: Labels,
    pub terminating: bool,
}

impl Cache {
    pub fn broker(&self, key: &ObjectKey) -> Option<&Arc<Broker>> {
        self.offerings.broker(key.namespace.as_deref(), &key.name)
    }

    pub fn secret_version(&self, namespace: &str, name: &str) -> Option<&str> {
        self.secrets.get(&key(Some(namespace), name)).map(AsRef::as_ref)
    }

    pub fn is_terminating(&self, namespace: Option<&str>) -> bool {
        namespace.and_then(|name| self.namespaces.get(name)).is_some_and(|namespace| namespace.terminating)
    }
}

pub fn key(namespace: Option<&str>, name: &str) -> ObjectKey {
    ObjectKey { namespace: namespace.map(Into::into), name: name.into() }
}

/// Whether `version` is known to be from before `other`. Versions of one kind are decimal numbers that only rise.
pub fn is_older(version: &str, other: &str) -> bool {
    (version.len(), version) < (other.len(), other)
}

/// Whether `arriving` says nothing new. Our own writes reach the cache twice: at once, and again through the watch.
pub fn is_known(cached: &ObjectMeta, arriving: &ObjectMeta) -> bool {
    let versions = cached.resource_version.as_deref().zip(arriving.resource_version.as_deref());
    cached.uid == arriving.uid && versions.is_some_and(|(cached, arriving)| !is_older(cached, arriving))
}

/// An instance or a binding.
pub trait Stored: Resource + Sized {
    const JOB: JobKind;

    fn store(cache: &Cache) -> &Store<Self>;
    fn store_mut(cache: &mut Cache) -> &mut Store<Self>;
    /// What it can be found by, and whom a change of it wakes.
    fn topics(&self) -> Vec<TopicId>;
}

pub struct Store<K> {
    objects: BTreeMap<Arc<ObjectKey>, Arc<K>>,
    /// `None` is never stored: it is the lower bound of a topic's range.
    index: BTreeSet<(TopicId, Option<Arc<ObjectKey>>)>,
}

impl<K> Default for Store<K> {
    fn default() -> Self {
        Self { objects: BTreeMap::new(), index: BTreeSet::new() }
    }
}

impl<K: Stored> Store<K> {
    pub fn get(&self, key: &ObjectKey) -> Option<&Arc<K>> {
        self.objects.get(key)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<K>> {
        self.objects.values()
    }

    /// In the order of namespace and name.
    pub fn find(&self, topic: Topic) -> impl Iterator<Item = &Arc<K>> + use<'_, K> {
        let topic = topic.id();
        let entries = self.index.range((topic, None)..).take_while(move |(other, _)| *other == topic);
        entries.filter_map(|(_, key)| self.objects.get(key.as_ref()?))
    }

    /// Puts or removes an object, and gives the topics of the old and the new one.
    pub fn set(&mut self, key: ObjectKey, object: Option<Arc<K>>) -> Vec<TopicId> {
        let key = Arc::new(key);
        let mut topics = self.objects.remove(&key).map(|old| old.topics()).unwrap_or_default();
        for topic in &topics {
            self.index.remove(&(*topic, Some(key.clone())));
        }
        if let Some(object) = object {
            let own = object.topics();
            self.index.extend(own.iter().map(|topic| (*topic, Some(key.clone()))));
            self.objects.insert(key, object);
            topics.extend(own);
        }
        topics.sort_unstable();
        topics.dedup();
        topics
    }
}

impl Stored for Instance {
    const JOB: JobKind = JobKind::Instance;

    fn store(cache: &Cache) -> &Store<Self> {
        &cache.instances
    }

    fn store_mut(cache: &mut Cache) -> &mut Store<Self> {
        &mut cache.instances
    }

    fn topics(&self) -> Vec<TopicId> {
        let scope = self.spec.class_choice().map_or(Scope::Cluster, |class| class.scope);
        let (shelf, progress) = (scope.pick(None, self.namespace()), &self.status.progress);
        let broker = progress.target.as_ref().map_or(&self.spec.broker_name, |target| &target.broker_name);
        let refs = self.spec.class_ref(scope).into_iter().chain(self.spec.plan_ref(scope));
        let sent = progress.external_properties.iter().chain(&progress.in_progress_properties);
        [
            Topic::Instance(self.namespace().unwrap_or_default(), self.name()),
            Topic::HoldersOf(&self.spec.external_id),
            Topic::UsersOfBroker(shelf, broker),
        ]
        .into_iter()
        .chain(refs.map(|name| Topic::UsersOfName(shelf, name)))
        .chain(sent.map(|sent| Topic::UsersOfPlan(shelf, broker, sent.plan_id())))
        .map(Topic::id)
        .collect()
    }
}

impl Stored for Binding {
    const JOB: JobKind = JobKind::Binding;

    fn store(cache: &Cache) -> &Store<Self> {
        &cache.bindings
    }

    fn store_mut(cache: &mut Cache) -> &mut Store<Self> {
        &mut cache.bindings
    }

    fn topics(&self) -> Vec<TopicId> {
        let credentials = &self.status.credentials;
        let ids = [&self.spec.external_id].into_iter().chain(&credentials.external_id).chain(&credentials.operation_id);
        let ids = ids.chain(credentials.retired.iter().map(|retired| &retired.external_id));
        let target = self.status.progress.target.iter();
        ids.map(|id| Topic::HoldersOf(id))
            .chain([Topic::BindingsOf(self.instance_namespace(), &self.spec.instance_ref.name)])
            .chain(target.map(|target| Topic::UsersOfBroker(target.broker_namespace.as_deref(), &target.broker_name)))
            .map(Topic::id)
            .collect()
    }
}
