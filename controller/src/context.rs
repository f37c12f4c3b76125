//! What every reconciler shares. It knows none of them.

use std::sync::Arc;

use catalog_api::SigningKey;
use catalog_rules::schema::Schemas;
use catalog_runtime::{BlockingPool, Budget, Daemon, RateLimit, SharedValue};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::Client;

use crate::cache::Cache;
use crate::queue::WorkQueue;
use crate::reservations::Reservations;
use crate::settings::Settings;
use crate::workloads::Workloads;

pub struct Context {
    pub daemon: Daemon,
    pub settings: Settings,
    /// The id by which brokers know this cluster. They may key their tenants on it, so it must not change by accident.
    pub cluster_id: SharedValue<ConfigMap>,
    pub signing_key: SharedValue<Secret>,
    pub cache: Cache,
    pub queue: Arc<WorkQueue>,
    pub workloads: Workloads,
    pub reservations: Reservations,
    /// Compiled parameter schemas.
    pub schemas: Schemas,
    pub blocking: BlockingPool,
    /// The bytes of large objects, Secrets and ConfigMaps that running reconciles hold.
    pub large_inputs: Budget,
    /// How fast large objects are reconciled. Each read and write of one also takes the API server's time.
    pub large_object_rate: RateLimit,
    /// The bytes that reconcilers keep from one reconcile to the next, such as credentials that could not be stored.
    pub kept_memory: Budget,
    /// The bytes of large responses from ServiceBrokers. A share has room for the largest catalog.
    pub responses: Budget,
    pub response_rate: RateLimit,
    /// The ServiceBrokers whose classes and plans are being written or deleted.
    pub catalog_writers: Budget,
    /// Undeletions that are creating their instance again, by the instance's namespace.
    pub undeletions: Budget,
    /// The access reviews that are in flight for the restarts of workloads.
    pub workload_reviews: Budget,
}

impl Context {
    pub fn new(daemon: Daemon, settings: Settings) -> Self {
        let queue = WorkQueue::new(settings.broker_concurrency.into());
        let cache = Cache::new(queue.clone(), &daemon.namespace);
        Self {
            workloads: Workloads::new(daemon.client.clone(), queue.clone(), &settings),
            reservations: Reservations::new(queue.clone()),
            daemon,
            settings,
            cache,
            queue,
            cluster_id: SharedValue::default(),
            signing_key: SharedValue::default(),
            schemas: Schemas::default(),
            blocking: BlockingPool::default(),
            large_inputs: Budget::new(8 << 20, 512 << 10),
            large_object_rate: RateLimit::per_second(256 << 10),
            kept_memory: Budget::new(32 << 20, 8 << 20),
            responses: Budget::new(80 << 20, 40 << 20),
            response_rate: RateLimit::per_second(8 << 20),
            catalog_writers: Budget::new(4, 1),
            undeletions: Budget::new(4, 1),
            workload_reviews: Budget::new(8, 2),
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
