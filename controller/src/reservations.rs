//! The plans that instances have been cleared for under a limit, and that are not yet in their status.
//!
//! Without them, two reconciles that run at once would both see the last free place. A restart may lose them, because
//! no broker is called before status has the request.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use catalog_rules::policies::PricedPlan;
use catalog_runtime::{ObjectKey, PerNamespace};
use parking_lot::Mutex;

use crate::queue::{Dependency, WorkQueue};

/// By the name of the instance.
pub type Reserved = BTreeMap<String, PricedPlan>;

pub struct Reservations {
    by_namespace: Mutex<HashMap<String, Reserved>>,
    locks: PerNamespace<tokio::sync::Mutex<()>>,
    queue: Arc<WorkQueue>,
}

/// While it is held, the namespace gets no other reservation. One may still be released.
pub struct NamespaceLock<'a> {
    reservations: &'a Reservations,
    namespace: &'a str,
    _guard: tokio::sync::OwnedMutexGuard<()>,
}

impl Reservations {
    pub fn new(queue: Arc<WorkQueue>) -> Self {
        Self { by_namespace: Mutex::default(), locks: PerNamespace::default(), queue }
    }

    /// Waits until no other order of the namespace is being checked.
    pub async fn lock<'a>(&'a self, namespace: &'a str) -> NamespaceLock<'a> {
        let _guard = self.locks.get_or_create(namespace, Default::default).lock_owned().await;
        NamespaceLock { reservations: self, namespace, _guard }
    }

    /// Requeues the instances that wait for room, if there was a reservation.
    pub fn release(&self, instance: &ObjectKey) {
        let (mut all, namespace) = (self.by_namespace.lock(), instance.namespace.as_deref().unwrap_or_default());
        let Some(reserved) = all.get_mut(namespace) else { return };
        if reserved.remove(&instance.name).is_some() {
            self.queue.notify([Dependency::Holdings(namespace).key()]);
        }
        if reserved.is_empty() {
            all.remove(namespace);
        }
    }
}

impl NamespaceLock<'_> {
    pub fn reserved(&self) -> Reserved {
        self.reservations.by_namespace.lock().get(self.namespace).cloned().unwrap_or_default()
    }

    pub fn reserve(self, instance: &str, plan: PricedPlan) {
        self.reservations.by_namespace.lock().entry(self.namespace.into()).or_default().insert(instance.into(), plan);
    }
}
