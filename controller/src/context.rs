//! What every pass can reach.

use std::collections::HashMap;
use std::sync::Arc;

use catalog_api::SigningKey;
use catalog_rules::schema::Schemas;
use catalog_runtime::{Daemon, ObjectKey, SharedKey};
use kube::Client;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

use crate::cache::Cache;
use crate::links::Links;
use crate::metrics::Metrics;
use crate::queue::Queue;
use crate::settings::Settings;
use crate::{binding, catalog, instance};

pub struct Context {
    pub daemon: Daemon,
    pub settings: Settings,
    pub cluster_id: RwLock<String>,
    pub signing_key: SharedKey,
    pub cache: RwLock<Cache>,
    /// A class or plan in the cache has changed.
    pub offerings_changed: Notify,
    pub queue: Arc<Queue>,
    pub links: Links,
    pub schemas: Schemas,
    pub metrics: Metrics,
    pub broker_notes: Notes<catalog::Backoff>,
    pub drift_notes: Notes<instance::drift::Round>,
    pub instance_notes: Notes<instance::Notes>,
    pub binding_notes: Notes<binding::Notes>,
}

impl Context {
    pub fn new(daemon: Daemon, settings: Settings) -> Arc<Self> {
        Arc::new_cyclic(|context| Self {
            cluster_id: RwLock::default(),
            signing_key: SharedKey::default(),
            cache: RwLock::default(),
            offerings_changed: Notify::new(),
            queue: Queue::new(settings.broker_concurrency.into()),
            links: Links::default(),
            schemas: Schemas::default(),
            metrics: Metrics::register(&daemon.metrics, context),
            broker_notes: Notes::default(),
            drift_notes: Notes::default(),
            instance_notes: Notes::default(),
            binding_notes: Notes::default(),
            daemon,
            settings,
        })
    }

    pub fn signing_key(&self) -> SigningKey {
        SigningKey::new(self.signing_key.get())
    }

    pub fn client(&self) -> &Client {
        &self.daemon.client
    }
}

/// What one object's passes hand on to each other, and a restart may lose. An object at rest has none.
pub struct Notes<T>(Mutex<HashMap<ObjectKey, (Uid, Box<T>)>>);

type Uid = Option<String>;

impl<T> Default for Notes<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Default + PartialEq> Notes<T> {
    /// Notes on an earlier object of the same name are dropped.
    pub fn take(&self, key: &ObjectKey, uid: Option<&String>) -> T {
        let notes = self.0.lock().remove(key);
        notes.filter(|(owner, _)| owner.as_ref() == uid).map(|(_, notes)| *notes).unwrap_or_default()
    }

    pub fn keep(&self, key: &ObjectKey, uid: Option<&String>, notes: T) {
        if notes != T::default() {
            self.0.lock().insert(key.clone(), (uid.cloned(), Box::new(notes)));
        }
    }
}
