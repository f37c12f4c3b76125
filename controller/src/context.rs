//! What every reconciler shares. It knows none of them.

use std::sync::Arc;

use catalog_api::SigningKey;
use catalog_rules::schema::Schemas;
use catalog_runtime::{Daemon, SharedValue};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Client;

use crate::cache::Cache;
use crate::queue::WorkQueue;
use crate::settings::Settings;

pub struct Context {
    pub daemon: Daemon,
    pub settings: Settings,
    /// The id by which brokers know this cluster. They may key their tenants on it, so it must not change by accident.
    pub cluster_id: SharedValue<ConfigMap>,
    pub signing_key: SharedValue<Secret>,
    pub cache: Cache,
    pub queue: Arc<WorkQueue>,
    /// Compiled parameter schemas.
    pub schemas: Schemas,
}

impl Context {
    pub fn new(daemon: Daemon, settings: Settings) -> Self {
        let queue = WorkQueue::new(settings.broker_concurrency.into());
        let cache = Cache::new(queue.clone());
        Self {
            daemon,
            settings,
            cache,
            queue,
            cluster_id: SharedValue::default(),
            signing_key: SharedValue::default(),
            schemas: Schemas::default(),
        }
    }

    pub fn signing_key(&self) -> SigningKey {
        SigningKey::new(self.signing_key.get())
    }

    pub fn client(&self) -> &Client {
        &self.daemon.client
    }

    /// The namespaces whose instances, bindings and ServiceBrokers are reconciled. `None` stands for all.
    pub fn served_namespaces(&self) -> Vec<Option<&str>> {
        let named = self.settings.watch_namespaces.iter().filter(|namespace| !namespace.is_empty());
        let named: Vec<_> = named.map(|namespace| Some(namespace.as_str())).collect();
        if named.is_empty() { vec![None] } else { named }
    }

    /// Secrets are also watched in the controller's own namespace, where the auth Secrets of cluster brokers are.
    pub fn secret_namespaces(&self) -> Vec<Option<&str>> {
        let (mut namespaces, own) = (self.served_namespaces(), Some(self.daemon.namespace.as_str()));
        if !namespaces.contains(&None) && !namespaces.contains(&own) {
            namespaces.push(own);
        }
        namespaces
    }

    pub fn watches_secrets_in(&self, namespace: &str) -> bool {
        self.secret_namespaces().iter().any(|watched| watched.is_none_or(|watched| watched == namespace))
    }
}
