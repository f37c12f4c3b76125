//! Feeds the cache, and wakes whoever a change concerns.

use std::sync::Arc;

use catalog_api::{Binding, Broker, Class, Instance, Kind, Plan, Scope, keys};
use catalog_runtime::{Change, Informer, ObjectKey, Synced};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::core::{ObjectMeta, PartialObjectMeta};
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use crate::cache::{self, Cache, Stored, is_known, key};
use crate::context::Context;
use crate::managed::broker_revision;
use crate::queue::JobKind;
use crate::topic::Topic;

/// The metadata of a Secret or ConfigMap can hold all of its data, in kubectl's annotation.
const SMALL_PAGE: u32 = 20;

/// Returns when the cache is full.
pub async fn start(context: &Arc<Context>) {
    let client = context.client();
    let served = served_namespaces(context);
    let twins = || {
        let namespaced = served.iter().filter(|_| context.settings.namespaced_brokers);
        namespaced.map(|namespace| (Scope::Namespaced, *namespace)).chain([(Scope::Cluster, None)])
    };
    let singles = || served.iter().map(|namespace| (Scope::Namespaced, *namespace));
    let watches = [
        follow(context, of_kind::<Broker>(context, twins()), broker_changed),
        follow(context, of_kind::<Class>(context, twins()), class_changed),
        follow(context, of_kind::<Plan>(context, twins()).page_size(100), plan_changed),
        follow(context, of_kind::<Instance>(context, singles()), object_changed),
        follow(context, of_kind::<Binding>(context, singles()), object_changed),
        follow(context, Informer::new([Api::all(client.clone())]), namespace_changed),
        follow(context, metadata_in::<Secret>(context, &secret_namespaces(context)), secret_changed),
        follow(context, metadata_in::<ConfigMap>(context, &served), config_map_changed),
    ];
    for watch in watches {
        watch.wait().await;
    }
}

/// `None` is all of them.
fn served_namespaces(context: &Context) -> Vec<Option<&str>> {
    let named = context.settings.watch_namespaces.iter().filter(|namespace| !namespace.is_empty());
    let named: Vec<_> = named.map(|namespace| Some(namespace.as_str())).collect();
    if named.is_empty() { vec![None] } else { named }
}

/// The controller's own namespace is where the credentials of cluster brokers are kept.
fn secret_namespaces(context: &Context) -> Vec<Option<&str>> {
    let (mut namespaces, own) = (served_namespaces(context), Some(context.daemon.namespace.as_str()));
    if !namespaces.contains(&None) && !namespaces.contains(&own) {
        namespaces.push(own);
    }
    namespaces
}

pub fn sees_secrets_in(context: &Context, namespace: &str) -> bool {
    secret_namespaces(context).iter().any(|watched| watched.is_none_or(|watched| watched == namespace))
}

fn of_kind<'a, K>(context: &Context, places: impl Iterator<Item = (Scope, Option<&'a str>)>) -> Informer<K>
where
    K: Kind + Resource + DeserializeOwned + Send + 'static,
{
    Informer::new(places.map(|(scope, namespace)| K::api(context.client(), scope, namespace)))
}

fn metadata_in<K>(context: &Context, namespaces: &[Option<&str>]) -> Informer<PartialObjectMeta<K>>
where
    K: Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope> + Send + 'static,
{
    let api = |namespace: &Option<&str>| match namespace {
        Some(namespace) => Api::namespaced(context.client().clone(), namespace),
        None => Api::all(context.client().clone()),
    };
    Informer::new(namespaces.iter().map(api)).page_size(SMALL_PAGE)
}

/// `changed` gets `None` for an object that is gone. One that does not parse stays as it was last seen.
fn follow<K>(context: &Arc<Context>, watch: Informer<K>, changed: fn(&Context, ObjectKey, Option<K>)) -> Synced
where
    K: Resource + DeserializeOwned + Send + 'static,
{
    let context = context.clone();
    watch.spawn(move |change| match change {
        Change::Applied(mut object) => {
            slim(object.meta_mut());
            changed(&context, ObjectKey::of(object.meta()), Some(object));
        }
        Change::Deleted(key, _) => changed(&context, key, None),
        Change::Unreadable(_) => {}
    })
}

pub fn slim(metadata: &mut ObjectMeta) {
    metadata.managed_fields = None;
    metadata
        .annotations
        .take_if(|annotations| annotations.remove(keys::LAST_APPLIED).is_some() && annotations.is_empty());
}

fn object_changed<K: Stored>(context: &Context, key: ObjectKey, object: Option<K>) {
    let mut cache = context.cache.write();
    let store = K::store_mut(&mut cache);
    if store.get(&key).zip(object.as_ref()).is_some_and(|(cached, new)| is_known(cached.meta(), new.meta())) {
        return;
    }
    context.queue.announce(store.set(key.clone(), object.map(Arc::new)));
    context.queue.wake(K::JOB, key);
}

/// Puts what a pass has just read or written into the cache, ahead of the watch. The pass itself is not woken.
pub fn write_through<K: Stored>(context: &Context, object: &Arc<K>) {
    let (key, mut cache) = (ObjectKey::of(object.meta()), context.cache.write());
    let store = K::store_mut(&mut cache);
    let cached = store.get(&key).map(|cached| cached.meta());
    if cached.is_some_and(|cached| cached.uid == object.meta().uid && !is_known(cached, object.meta())) {
        context.queue.announce(store.set(key, Some(object.clone())));
    }
}

/// Like [`write_through`], for a broker.
pub fn broker_written(context: &Context, broker: Broker) {
    let (key, mut cache) = (ObjectKey::of(&broker.metadata), context.cache.write());
    if cache.broker(&key).is_some_and(|cached| cached.metadata.uid == broker.metadata.uid) {
        set_broker(context, &mut cache, key, Some(broker));
    }
}

fn broker_changed(context: &Context, key: ObjectKey, broker: Option<Broker>) {
    set_broker(context, &mut context.cache.write(), key, broker);
}

fn set_broker(context: &Context, cache: &mut Cache, key: ObjectKey, broker: Option<Broker>) {
    let namespace = key.namespace.as_deref();
    let cached = cache.broker(&key);
    if cached.zip(broker.as_ref()).is_some_and(|(cached, new)| is_known(&cached.metadata, &new.metadata)) {
        return;
    }
    // A relist changes its status, which is no reason to look at each of its instances.
    let essence = |broker: &Broker| {
        let ready = broker.status.conditions.is_ready();
        (
            broker.metadata.uid.clone(),
            broker.generation(),
            broker.is_annotated(keys::PAUSED),
            ready,
            broker_revision(context, broker),
        )
    };
    if cached.map(|cached| essence(cached)) != broker.as_ref().map(essence) {
        context.queue.announce([Topic::Broker(namespace, &key.name).id(), Topic::AnyBroker.id()]);
        context.queue.wake(JobKind::Drift, key.clone());
    }
    match broker {
        Some(broker) => cache.offerings.insert_broker(broker),
        None => cache.offerings.remove_broker(namespace, &key.name),
    };
    context.queue.wake(JobKind::Broker, key);
}

fn class_changed(context: &Context, key: ObjectKey, class: Option<Class>) {
    let (namespace, offerings) = (key.namespace.as_deref(), &mut context.cache.write().offerings);
    let class = class.map(Arc::new);
    let old = match &class {
        Some(class) => offerings.insert_class(class.clone()),
        None => offerings.remove_class(namespace, &key.name),
    };
    if let Some(entry) = class.as_ref().or(old.as_ref()) {
        let lost = class.is_none() && !entry.status.removed_from_broker_catalog;
        entry_changed(context, namespace, entry.broker_name(), &entry.spec.external_id, lost);
    }
}

fn plan_changed(context: &Context, key: ObjectKey, plan: Option<Plan>) {
    let (namespace, offerings) = (key.namespace.as_deref(), &mut context.cache.write().offerings);
    let plan = plan.map(Arc::new);
    let old = match &plan {
        Some(plan) => offerings.insert_plan(plan.clone()),
        None => offerings.remove_plan(namespace, &key.name),
    };
    if let Some(entry) = plan.as_ref().or(old.as_ref()) {
        let lost = plan.is_none() && !entry.status.removed_from_broker_catalog;
        entry_changed(context, namespace, entry.broker_name(), &entry.spec.external_id, lost);
    }
}

/// `lost`: it was deleted while still in the catalog, and a relist brings it back.
fn entry_changed(context: &Context, namespace: Option<&str>, broker: &str, id: &str, lost: bool) {
    context.queue.announce([Topic::Offerings(namespace).id(), Topic::Entry(namespace, id).id()]);
    context.offerings_changed.notify_waiters();
    if lost {
        context.queue.nudge(JobKind::Broker, key(namespace, broker));
    } else {
        context.queue.wake(JobKind::Broker, key(namespace, broker));
    }
}

fn namespace_changed(context: &Context, key: ObjectKey, namespace: Option<PartialObjectMeta<Namespace>>) {
    let namespaces = &mut context.cache.write().namespaces;
    let namespace = namespace.map(|PartialObjectMeta { metadata, .. }| cache::Namespace {
        uid: metadata.uid.unwrap_or_default(),
        labels: metadata.labels.unwrap_or_default(),
        terminating: metadata.deletion_timestamp.is_some(),
    });
    if namespaces.get(&key.name).map(Arc::as_ref) != namespace.as_ref() {
        context.queue.announce([Topic::Namespace(&key.name).id()]);
        match namespace {
            Some(namespace) => namespaces.insert(key.name, Arc::new(namespace)),
            None => namespaces.remove(&key.name),
        };
    }
}

fn secret_changed(context: &Context, key: ObjectKey, secret: Option<PartialObjectMeta<Secret>>) {
    let metadata = secret.map(|secret| secret.metadata).unwrap_or_default();
    let secrets = &mut context.cache.write().secrets;
    if secrets.get(&key).map(AsRef::as_ref) == metadata.resource_version.as_deref() {
        return;
    }
    context.queue.announce([Topic::Secret(key.namespace.as_deref().unwrap_or_default(), &key.name).id()]);
    if metadata.finalizers.iter().flatten().any(|finalizer| finalizer == keys::AUTH_SECRET_FINALIZER) {
        context.queue.wake(JobKind::AuthSecret, key.clone());
    }
    match metadata.resource_version {
        Some(version) => secrets.insert(key, version.into()),
        None => secrets.remove(&key),
    };
}

fn config_map_changed(context: &Context, key: ObjectKey, _: Option<PartialObjectMeta<ConfigMap>>) {
    context.queue.announce([Topic::ConfigMap(key.namespace.as_deref().unwrap_or_default(), &key.name).id()]);
}
