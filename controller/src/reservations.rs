//! The plans that instances have been cleared for under a limit, and that are not yet in their status.
//!
//! Without them, two reconciles that run at once would both see the last free place. A restart may lose them, because
//! no broker is called before status has the request.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use catalog_rules::policies::PricedPlan;
use catalog_runtime::ObjectKey;
use parking_lot::Mutex;

use crate::queue::{Dependency, WorkQueue};

/// By the name of the instance.
pub type Reserved = BTreeMap<String, PricedPlan>;

pub struct Reservations {
    by_namespace: Mutex<HashMap<String, Reserved>>,
    queue: Arc<WorkQueue>,
}

impl Reservations {
    pub fn new(queue: Arc<WorkQueue>) -> Self {
        Self { by_namespace: Mutex::default(), queue }
    }

    /// Reserves the plan that `check` gives. No other reservation is made or released while `check` runs.
    pub fn reserve<E>(
        &self,
        instance: &ObjectKey,
        check: impl FnOnce(&Reserved) -> Result<PricedPlan, E>,
    ) -> Result<(), E> {
        let (mut all, namespace) = (self.by_namespace.lock(), instance.namespace.clone().unwrap_or_default());
        let plan = check(all.get(&namespace).unwrap_or(&Reserved::new()))?;
        all.entry(namespace).or_default().insert(instance.name.clone(), plan);
        Ok(())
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
