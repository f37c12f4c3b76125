//! The controller's cache of the cluster. Informers feed it, and so do the controller's own writes. Each change enqueues
//! the objects that it concerns.

mod compact;
mod handlers;
mod objects;

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use catalog_api::keys;
use catalog_runtime::versions::{RecentVersions, Update};
use catalog_runtime::{Change, Delivery, ObjectKey, Source};
use k8s_openapi::api::core::v1::Secret;
use kube::core::{ObjectMeta, PartialObjectMeta, PartialObjectMetaExt};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use crate::queue::WorkQueue;
pub use compact::{MAX_CACHED_BYTES, State};
pub use handlers::Cached;
pub use objects::{IndexedKind, Namespace, Objects};

/// Applies one change to the cache.
type Apply = Box<dyn FnOnce(&mut Objects, &WorkQueue) + Send>;

pub struct Cache {
    objects: RwLock<Objects>,
    recent_versions: Mutex<HashMap<TypeId, RecentVersions<Apply>>>,
    queue: Arc<WorkQueue>,
}

impl Cache {
    pub fn new(queue: Arc<WorkQueue>, own_namespace: &str) -> Self {
        Self { objects: RwLock::new(Objects::new(own_namespace)), recent_versions: Mutex::default(), queue }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Objects> {
        self.objects.read()
    }

    pub fn on_informer_event<K: Cached>(&self, change: Change<K>, Delivery { source, bytes }: Delivery) {
        match change {
            Change::Applied(object) => {
                self.objects.write().note_delivery::<K>(ObjectKey::of(object.meta()), bytes, None);
                self.put(object, source);
            }
            Change::Deleted(key, version) => {
                self.objects.write().note_delivery::<K>(key.clone(), bytes, None);
                self.apply::<K>(key, None, version, source);
            }
            Change::Unreadable(key, parsed) => {
                let field = parsed.as_ref().and_then(|parsed| parsed.unreadable.first().cloned());
                self.objects.write().note_delivery::<K>(key, bytes, Some(field.unwrap_or_default()));
                parsed.filter(|_| K::IS_CACHED_IF_UNREADABLE).map(|parsed| self.put(parsed.object, source));
            }
        }
    }

    /// Applies the watch events that have been held back for too long. Call it every few seconds.
    pub fn expire(&self) {
        let (mut objects, mut recent_versions) = (self.objects.write(), self.recent_versions.lock());
        for update in recent_versions.values_mut().flat_map(|recent| recent.expire(Instant::now())) {
            (update.change)(&mut objects, &self.queue);
        }
    }

    /// Caches an object that the controller has just written or read, without waiting for the watch.
    pub fn write_through<K: Cached>(&self, object: K) -> Arc<K> {
        self.put(object, Source::Response)
    }

    pub fn write_through_secret(&self, metadata: &ObjectMeta) {
        self.write_through(metadata.clone().into_response_partial::<Secret>());
    }

    /// `metadata` is that of the Secret that the controller has just deleted.
    pub fn write_through_secret_deletion(&self, metadata: &ObjectMeta) {
        let (key, version) = (ObjectKey::of(metadata), metadata.resource_version.clone());
        self.apply::<PartialObjectMeta<Secret>>(key, None, version, Source::Response);
    }

    fn put<K: Cached>(&self, mut object: K, source: Source) -> Arc<K> {
        // This can be larger than the rest of the object, and the controller never reads it.
        let annotations = &mut object.meta_mut().annotations;
        annotations.take_if(|annotations| annotations.remove(keys::LAST_APPLIED).is_some() && annotations.is_empty());
        let object = Arc::new(object);
        self.apply(ObjectKey::of(object.meta()), Some(object.clone()), object.meta().resource_version.clone(), source);
        object
    }

    fn apply<K: Cached>(&self, key: ObjectKey, object: Option<Arc<K>>, version: Option<String>, source: Source) {
        let (own_key, is_deletion) = (key.clone(), object.is_none());
        let change: Apply =
            Box::new(move |objects, queue| K::on_change(objects, queue, own_key, object.as_ref(), source));
        let (mut objects, mut recent_versions) = (self.objects.write(), self.recent_versions.lock());
        let (recent, cached) =
            (recent_versions.entry(TypeId::of::<K>()).or_default(), K::cached_version(&objects, &key));
        if let Some(update) = recent.filter(Update { key, version, is_deletion, change }, cached, source) {
            (update.change)(&mut objects, &self.queue);
        }
    }
}
