//! The controller's cache of the cluster. Informers feed it, and so do the controller's own writes. Each change enqueues
//! the objects that it concerns.

mod handlers;
mod objects;

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::Arc;

use catalog_api::keys;
use catalog_runtime::versions::{RecentVersions, Source};
use catalog_runtime::{Change, ObjectKey};
use k8s_openapi::api::core::v1::Secret;
use kube::core::{ObjectMeta, PartialObjectMeta, PartialObjectMetaExt};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use crate::queue::WorkQueue;
pub use handlers::Cached;
pub use objects::{IndexedKind, Namespace, Objects};

pub struct Cache {
    objects: RwLock<Objects>,
    recent_versions: Mutex<HashMap<TypeId, RecentVersions>>,
    queue: Arc<WorkQueue>,
}

impl Cache {
    pub fn new(queue: Arc<WorkQueue>) -> Self {
        Self { objects: RwLock::default(), recent_versions: Mutex::default(), queue }
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Objects> {
        self.objects.read()
    }

    pub fn on_watch_event<K: Cached>(&self, change: Change<K>) {
        match change {
            Change::Applied(object) => drop(self.put(object, Source::Watch)),
            Change::Deleted(key, version) => self.apply::<K>(key, None, version.as_deref(), Source::Watch),
            // The last readable version stays in the cache.
            Change::Unreadable(_) => {}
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
        let (key, version) = (ObjectKey::of(metadata), metadata.resource_version.as_deref());
        self.apply::<PartialObjectMeta<Secret>>(key, None, version, Source::Response);
    }

    fn put<K: Cached>(&self, mut object: K, source: Source) -> Arc<K> {
        // These two can be larger than the rest of the object, and the controller never reads them.
        let metadata = object.meta_mut();
        metadata.managed_fields = None;
        metadata
            .annotations
            .take_if(|annotations| annotations.remove(keys::LAST_APPLIED).is_some() && annotations.is_empty());
        let object = Arc::new(object);
        self.apply(ObjectKey::of(object.meta()), Some(&object), object.meta().resource_version.as_deref(), source);
        object
    }

    fn apply<K: Cached>(&self, key: ObjectKey, object: Option<&Arc<K>>, version: Option<&str>, source: Source) {
        let (mut objects, mut recent_versions) = (self.objects.write(), self.recent_versions.lock());
        let recent = recent_versions.entry(TypeId::of::<K>()).or_default();
        if recent.accepts(&key, K::cached_version(&objects, &key), version, object.is_none(), source) {
            K::on_change(&mut objects, &self.queue, key, object, source);
        }
    }
}
