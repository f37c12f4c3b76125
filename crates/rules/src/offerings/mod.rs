//! The brokers, classes and plans of a cluster, and what an instance may order from them.
//!
//! Throughout, `namespace` is `None` for the cluster-scoped kinds.

mod error;
mod existing;
mod index;
mod offer;
mod resolve;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use catalog_api::{Broker, Class, Plan};
pub use error::ResolveError;
use index::{By, Index};
pub use offer::{Offer, class_name, is_bindable, is_updatable, plan_name};

/// A clone shares the objects and copies the indexes.
#[derive(Clone, Default)]
pub struct Offerings {
    /// By namespace; the cluster's is under the empty name.
    shelves: BTreeMap<String, Shelf>,
}

#[derive(Clone, Default)]
struct Shelf {
    brokers: BTreeMap<String, Arc<Broker>>,
    classes: Index<Class>,
    plans: Index<Plan>,
}

/// Each change returns the object that it replaced or removed.
impl Offerings {
    pub fn insert_broker(&mut self, broker: impl Into<Arc<Broker>>) -> Option<Arc<Broker>> {
        let broker = broker.into();
        self.change(broker.namespace(), |shelf| shelf.brokers.insert(broker.name().into(), broker.clone()))
    }

    pub fn insert_class(&mut self, class: impl Into<Arc<Class>>) -> Option<Arc<Class>> {
        let class = class.into();
        self.change(class.namespace(), |shelf| shelf.classes.insert(class.name(), class.clone()))
    }

    pub fn insert_plan(&mut self, plan: impl Into<Arc<Plan>>) -> Option<Arc<Plan>> {
        let plan = plan.into();
        self.change(plan.namespace(), |shelf| shelf.plans.insert(plan.name(), plan.clone()))
    }

    pub fn remove_broker(&mut self, namespace: Option<&str>, name: &str) -> Option<Arc<Broker>> {
        self.change(namespace, |shelf| shelf.brokers.remove(name))
    }

    pub fn remove_class(&mut self, namespace: Option<&str>, name: &str) -> Option<Arc<Class>> {
        self.change(namespace, |shelf| shelf.classes.remove(name))
    }

    pub fn remove_plan(&mut self, namespace: Option<&str>, name: &str) -> Option<Arc<Plan>> {
        self.change(namespace, |shelf| shelf.plans.remove(name))
    }

    /// A copy of one scope alone.
    pub fn only(&self, namespace: Option<&str>) -> Self {
        Self { shelves: [(namespace.unwrap_or_default().into(), self.shelf(namespace).clone())].into() }
    }

    fn change<T>(&mut self, namespace: Option<&str>, change: impl FnOnce(&mut Shelf) -> T) -> T {
        let namespace = namespace.unwrap_or_default();
        let shelf = self.shelves.entry(namespace.into()).or_default();
        let outcome = change(shelf);
        if shelf.brokers.is_empty() && shelf.classes.is_empty() && shelf.plans.is_empty() {
            self.shelves.remove(namespace);
        }
        outcome
    }
}

/// Lookups. Lists are in the order of object names, and include retired entries.
impl Offerings {
    pub fn broker(&self, namespace: Option<&str>, name: &str) -> Option<&Arc<Broker>> {
        self.shelf(namespace).brokers.get(name)
    }

    pub fn class(&self, namespace: Option<&str>, name: &str) -> Option<&Arc<Class>> {
        self.shelf(namespace).classes.get(name)
    }

    pub fn plan(&self, namespace: Option<&str>, name: &str) -> Option<&Arc<Plan>> {
        self.shelf(namespace).plans.get(name)
    }

    /// Of every scope, the cluster's first. So are [`Self::classes`] and [`Self::plans`].
    pub fn brokers(&self) -> impl Iterator<Item = &Arc<Broker>> {
        self.shelves.values().flat_map(|shelf| shelf.brokers.values())
    }

    pub fn classes(&self) -> impl Iterator<Item = &Arc<Class>> {
        self.shelves.values().flat_map(|shelf| shelf.classes.all())
    }

    pub fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.shelves.values().flat_map(|shelf| shelf.plans.all())
    }

    pub fn classes_of_broker(&self, namespace: Option<&str>, broker: &str) -> Vec<&Arc<Class>> {
        self.shelf(namespace).classes.find(By::Broker(broker))
    }

    pub fn plans_of_broker(&self, namespace: Option<&str>, broker: &str) -> Vec<&Arc<Plan>> {
        self.shelf(namespace).plans.find(By::Broker(broker))
    }

    pub fn plans_of(&self, class: &Class) -> Vec<&Arc<Plan>> {
        self.shelf(class.namespace()).plans.find(By::Class(class.name()))
    }

    pub fn class_by_id(&self, namespace: Option<&str>, broker: &str, external_id: &str) -> Option<&Arc<Class>> {
        let classes = self.shelf(namespace).classes.find(By::ExternalId("", external_id));
        classes.into_iter().find(|class| class.broker_name() == broker)
    }

    pub fn plan_by_id(&self, class: &Class, external_id: &str) -> Option<&Arc<Plan>> {
        self.shelf(class.namespace()).plans.find(By::ExternalId(class.name(), external_id)).first().copied()
    }

    /// A plan with its class and broker; `None` while the class is not listed.
    pub fn offer_of(&self, plan: &Arc<Plan>) -> Option<Offer> {
        Some(self.offer(self.class(plan.namespace(), plan.class_name())?, plan))
    }

    fn offer(&self, class: &Arc<Class>, plan: &Arc<Plan>) -> Offer {
        let broker = self.broker(class.namespace(), class.broker_name()).cloned();
        Offer { broker, class: class.clone(), plan: plan.clone() }
    }

    fn shelf(&self, namespace: Option<&str>) -> &Shelf {
        static EMPTY: LazyLock<Shelf> = LazyLock::new(Shelf::default);
        self.shelves.get(namespace.unwrap_or_default()).unwrap_or(&EMPTY)
    }
}
