//! The event handler of each kind: how a change is stored, and which objects it enqueues.

use std::sync::Arc;

use catalog_api::{Binding, Broker, Class, DIRECTORY_NAME, Directory, Instance, Plan, Policy, keys};
use catalog_runtime::{IndexKey, ObjectKey, Priority, Source};
use k8s_openapi::api::core::v1::{self as core, ConfigMap, Secret};
use kube::Resource;
use kube::core::{ObjectMeta, PartialObjectMeta};

use super::objects::{IndexedKind, Namespace, Objects, Undeleted};
use crate::queue::{Controller, Dependency, WorkQueue};

pub trait Cached: Resource + Send + Sync + Sized + 'static {
    /// Whether the readable fields of an object that does not parse are cached. Otherwise its last readable version stays.
    const IS_CACHED_IF_UNREADABLE: bool = true;

    /// The resourceVersion that the cache has. The default is for kinds that the controller never writes through.
    fn cached_version<'a>(_objects: &'a Objects, _key: &ObjectKey) -> Option<&'a str> {
        None
    }

    /// `object` is `None` for a deletion.
    fn on_change(objects: &mut Objects, queue: &WorkQueue, key: ObjectKey, object: Option<&Arc<Self>>, source: Source);
}

macro_rules! instance_or_binding {
    ($kind:ty) => {
        impl Cached for $kind {
            fn cached_version<'a>(objects: &'a Objects, key: &ObjectKey) -> Option<&'a str> {
                Some(&objects.get::<Self>(key)?.version)
            }

            fn on_change(
                objects: &mut Objects,
                queue: &WorkQueue,
                key: ObjectKey,
                object: Option<&Arc<Self>>,
                source: Source,
            ) {
                queue.notify(objects.set::<Self>(key.clone(), object.map(Arc::as_ref)));
                let seems_settled = |object: &Arc<Self>| {
                    let progress = &object.status.progress;
                    let is_observed = progress.observed_generation == object.metadata.generation;
                    is_observed
                        && progress.conditions.is_ready()
                        && progress.current_operation.is_none()
                        && !object.is_deleting()
                };
                let priority = match source {
                    // The object's own reconcile is running, and has already seen the response.
                    Source::Response => return,
                    // A namespace must not be able to delay the revocation of its access with a backlog.
                    _ if object.is_some_and(|object| object.revoking_namespace().is_some()) => Priority::High,
                    Source::List(_) if object.is_some_and(seems_settled) => Priority::Low,
                    Source::List(_) | Source::Watch => Priority::Normal,
                };
                queue.enqueue_with(Self::CONTROLLER, key, priority);
            }
        }
    };
}

instance_or_binding!(Instance);
instance_or_binding!(Binding);

impl Cached for Broker {
    fn cached_version<'a>(objects: &'a Objects, key: &ObjectKey) -> Option<&'a str> {
        objects.broker(key)?.metadata.resource_version.as_deref()
    }

    fn on_change(objects: &mut Objects, queue: &WorkQueue, key: ObjectKey, broker: Option<&Arc<Self>>, _: Source) {
        // Every relist writes the broker's status, which must not requeue all of its instances and bindings.
        fn relevant_fields(broker: &Arc<Broker>) -> impl PartialEq {
            let (metadata, status) = (&broker.metadata, &broker.status);
            let revision = (status.observed_generation, &status.auth_secret_version, &status.api_version);
            (
                &metadata.uid,
                metadata.generation,
                broker.is_annotated(keys::PAUSED),
                status.conditions.is_ready(),
                revision,
            )
        }
        let namespace = key.namespace.as_deref();
        if objects.broker(&key).map(relevant_fields) != broker.map(relevant_fields) {
            queue.notify([Dependency::Broker(namespace, &key.name).key(), Dependency::AnyBroker.key()]);
            queue.enqueue(Controller::Drift, key.clone());
        }
        match broker {
            Some(broker) => objects.offerings.insert_broker(broker.clone()),
            None => objects.offerings.remove_broker(namespace, &key.name),
        };
        queue.enqueue(Controller::Broker, key);
    }
}

macro_rules! class_or_plan {
    ($kind:ty, $get:ident, $insert:ident, $remove:ident) => {
        impl Cached for $kind {
            // The missing field could be an admin's limit on who may order it.
            const IS_CACHED_IF_UNREADABLE: bool = false;

            fn cached_version<'a>(objects: &'a Objects, key: &ObjectKey) -> Option<&'a str> {
                objects.offerings.$get(key.namespace.as_deref(), &key.name)?.metadata.resource_version.as_deref()
            }

            fn on_change(objects: &mut Objects, queue: &WorkQueue, key: ObjectKey, new: Option<&Arc<Self>>, _: Source) {
                let namespace = key.namespace.as_deref();
                let old = match new {
                    Some(new) => objects.offerings.$insert(new.clone()),
                    None => objects.offerings.$remove(namespace, &key.name),
                };
                let Some(entry) = new.or(old.as_ref()) else { return };
                queue.notify([
                    Dependency::Offerings(namespace).key(),
                    Dependency::Entry(namespace, &entry.spec.external_id).key(),
                ]);
                let broker = ObjectKey::new(namespace, entry.broker_name());
                // If it was deleted while the broker still offers it, an immediate relist brings it back.
                if new.is_none() && !entry.status.removed_from_broker_catalog {
                    queue.retry_now(Controller::Broker, broker);
                } else {
                    queue.enqueue(Controller::Broker, broker);
                }
            }
        }
    };
}

class_or_plan!(Class, class, insert_class, remove_class);
class_or_plan!(Plan, plan, insert_plan, remove_plan);

impl Cached for Policy {
    fn on_change(objects: &mut Objects, queue: &WorkQueue, key: ObjectKey, policy: Option<&Arc<Self>>, _: Source) {
        if objects.policies.set(&key.name, policy.cloned()) {
            // Any instance may gain or lose a deprecation. A watch for each would take more memory than this takes time.
            objects
                .keys::<Instance>()
                .for_each(|key| queue.enqueue_with(Controller::Instance, key.clone(), Priority::Low));
            queue.notify([Dependency::Policies.key()]);
        }
    }
}

impl Cached for Directory {
    fn on_change(objects: &mut Objects, queue: &WorkQueue, key: ObjectKey, directory: Option<&Arc<Self>>, _: Source) {
        let Some(namespace) = key.namespace.filter(|_| key.name == DIRECTORY_NAME) else { return };
        match directory {
            Some(directory) => objects.directories.insert(namespace, IndexKey::of(&directory.spec)),
            None => objects.directories.remove(&namespace),
        };
        queue.notify([Dependency::Directories.key()]);
    }
}

impl Cached for PartialObjectMeta<core::Namespace> {
    fn on_change(objects: &mut Objects, queue: &WorkQueue, key: ObjectKey, namespace: Option<&Arc<Self>>, _: Source) {
        let namespace = namespace.map(|namespace| &namespace.metadata).map(|metadata| Namespace {
            uid: metadata.uid.clone().unwrap_or_default(),
            labels: metadata.labels.clone().unwrap_or_default(),
            terminating: metadata.deletion_timestamp.is_some(),
        });
        if objects.namespaces.get(&key.name).map(Arc::as_ref) != namespace.as_ref() {
            queue.notify([Dependency::Namespace(&key.name).key(), Dependency::AnyNamespace.key()]);
            // Other policies may select the namespace now.
            for (instance, _) in objects.in_namespace::<Instance>(&key.name).filter(|_| !objects.policies.is_empty()) {
                queue.enqueue_with(Controller::Instance, instance.clone(), Priority::Low);
            }
            match namespace {
                Some(namespace) => objects.namespaces.insert(key.name, Arc::new(namespace)),
                None => objects.namespaces.remove(&key.name),
            };
        }
    }
}

impl Cached for PartialObjectMeta<Secret> {
    fn cached_version<'a>(objects: &'a Objects, key: &ObjectKey) -> Option<&'a str> {
        objects.secrets.get(&IndexKey::of(key)).map(AsRef::as_ref)
    }

    fn on_change(objects: &mut Objects, queue: &WorkQueue, key: ObjectKey, secret: Option<&Arc<Self>>, _: Source) {
        let metadata = secret.map(|secret| &secret.metadata);
        if metadata.is_some_and(|metadata| {
            metadata.finalizers.iter().flatten().any(|name| name == keys::AUTH_SECRET_FINALIZER)
        }) {
            queue.enqueue(Controller::AuthSecret, key.clone());
        }
        if key.namespace.as_ref() == Some(&objects.own_namespace) {
            on_own_secret(objects, queue, &key, metadata);
        }
        let dependency = Dependency::Secret(key.namespace.as_deref().unwrap_or_default(), &key.name).key();
        let old = match metadata.and_then(|metadata| metadata.resource_version.as_deref()) {
            Some(version) => objects.secrets.insert(IndexKey::of(key), version.into()),
            None => objects.secrets.remove(&IndexKey::of(key)),
        };
        // The controller's own deletion of a Secret is reported a second time by the watch.
        if old.is_some() || secret.is_some() {
            queue.notify([dependency]);
        }
    }
}

fn on_own_secret(objects: &mut Objects, queue: &WorkQueue, key: &ObjectKey, metadata: Option<&ObjectMeta>) {
    let undeleted = metadata.and_then(|metadata| {
        let (namespace, annotations) =
            (metadata.labels.as_ref()?.get(keys::UNDELETION)?, metadata.annotations.as_ref()?);
        Some(Undeleted {
            instance: ObjectKey::new(Some(namespace), annotations.get(keys::UNDELETION_NAME)?),
            broker: ObjectKey::parse(annotations.get(keys::UNDELETION_BROKER)?),
        })
    });
    if let Some(undeleted) = undeleted {
        objects.undeletions.insert(key.name.clone(), undeleted);
        queue.enqueue(Controller::Undeletion, key.clone());
    } else if let Some(Undeleted { instance, broker }) = objects.undeletions.remove(&key.name) {
        queue.notify([Dependency::Holdings(instance.namespace.as_deref().unwrap_or_default()).key()]);
        queue.enqueue(Controller::Broker, broker);
    }
}

impl Cached for PartialObjectMeta<ConfigMap> {
    fn on_change(_: &mut Objects, queue: &WorkQueue, key: ObjectKey, _: Option<&Arc<Self>>, _: Source) {
        queue.notify([Dependency::ConfigMap(key.namespace.as_deref().unwrap_or_default(), &key.name).key()]);
    }
}
