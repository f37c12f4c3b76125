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
use index::{By, ByName, class_keys, find, plan_keys};
pub use offer::{Offer, class_name, is_bindable, is_updatable, plan_name};

/// A clone is cheap. A change to it copies the indexes of one namespace, if another clone still has them.
#[derive(Clone, Default)]
pub struct Offerings {
    /// Cluster-scoped objects are under the empty name.
    by_namespace: BTreeMap<String, Arc<ScopeStore>>,
}

#[derive(Clone, Default)]
struct ScopeStore {
    brokers: BTreeMap<String, Arc<Broker>>,
    classes: ByName<Class>,
    plans: ByName<Plan>,
}

/// Each change returns the object that it replaced or removed.
impl Offerings {
    pub fn insert_broker(&mut self, broker: impl Into<Arc<Broker>>) -> Option<Arc<Broker>> {
        let broker = broker.into();
        self.change(broker.namespace(), |store| store.brokers.insert(broker.name().into(), broker.clone()))
    }

    pub fn insert_class(&mut self, class: impl Into<Arc<Class>>) -> Option<Arc<Class>> {
        let class = class.into();
        self.change(class.namespace(), |store| store.classes.set(class.name().into(), Some(class.clone()), class_keys))
    }

    pub fn insert_plan(&mut self, plan: impl Into<Arc<Plan>>) -> Option<Arc<Plan>> {
        let plan = plan.into();
        self.change(plan.namespace(), |store| store.plans.set(plan.name().into(), Some(plan.clone()), plan_keys))
    }

    pub fn remove_broker(&mut self, namespace: Option<&str>, name: &str) -> Option<Arc<Broker>> {
        self.change(namespace, |store| store.brokers.remove(name))
    }

    pub fn remove_class(&mut self, namespace: Option<&str>, name: &str) -> Option<Arc<Class>> {
        self.change(namespace, |store| store.classes.set(name.into(), None, class_keys))
    }

    pub fn remove_plan(&mut self, namespace: Option<&str>, name: &str) -> Option<Arc<Plan>> {
        self.change(namespace, |store| store.plans.set(name.into(), None, plan_keys))
    }

    /// A copy of one scope alone.
    pub fn only(&self, namespace: Option<&str>) -> Self {
        let scope = self.by_namespace.get_key_value(namespace.unwrap_or_default());
        Self { by_namespace: scope.map(|(name, store)| (name.clone(), store.clone())).into_iter().collect() }
    }

    fn change<T>(&mut self, namespace: Option<&str>, change: impl FnOnce(&mut ScopeStore) -> T) -> T {
        let namespace = namespace.unwrap_or_default();
        let store = Arc::make_mut(self.by_namespace.entry(namespace.into()).or_default());
        let outcome = change(store);
        if store.brokers.is_empty() && store.classes.is_empty() && store.plans.is_empty() {
            self.by_namespace.remove(namespace);
        }
        outcome
    }
}

/// Lookups. Lists are in the order of object names, and include retired entries.
impl Offerings {
    pub fn broker(&self, namespace: Option<&str>, name: &str) -> Option<&Arc<Broker>> {
        self.store(namespace).brokers.get(name)
    }

    pub fn class(&self, namespace: Option<&str>, name: &str) -> Option<&Arc<Class>> {
        self.store(namespace).classes.get(&name.into())
    }

    pub fn plan(&self, namespace: Option<&str>, name: &str) -> Option<&Arc<Plan>> {
        self.store(namespace).plans.get(&name.into())
    }

    /// Covers every namespace, cluster-scoped objects first. So do [`Self::classes`] and [`Self::plans`].
    pub fn brokers(&self) -> impl Iterator<Item = &Arc<Broker>> {
        self.by_namespace.values().flat_map(|store| store.brokers.values())
    }

    pub fn classes(&self) -> impl Iterator<Item = &Arc<Class>> {
        self.by_namespace.values().flat_map(|store| store.classes.values())
    }

    pub fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.by_namespace.values().flat_map(|store| store.plans.values())
    }

    pub fn brokers_in(&self, namespace: Option<&str>) -> impl Iterator<Item = &Arc<Broker>> {
        self.store(namespace).brokers.values()
    }

    pub fn classes_of_broker(&self, namespace: Option<&str>, broker: &str) -> Vec<&Arc<Class>> {
        find(&self.store(namespace).classes, By::Broker(broker))
    }

    pub fn plans_of_broker(&self, namespace: Option<&str>, broker: &str) -> Vec<&Arc<Plan>> {
        find(&self.store(namespace).plans, By::Broker(broker))
    }

    pub fn plans_of(&self, class: &Class) -> Vec<&Arc<Plan>> {
        find(&self.store(class.namespace()).plans, By::Class(class.name()))
    }

    pub fn class_by_id(&self, namespace: Option<&str>, broker: &str, external_id: &str) -> Option<&Arc<Class>> {
        let classes = find(&self.store(namespace).classes, By::ClassExternalId(external_id));
        let of_broker = classes.into_iter().filter(|class| class.broker_name() == broker);
        // A copy from `kubectl catalog create class` has the id of its original.
        of_broker.min_by_key(|class| !class.is_from_catalog(external_id, broker))
    }

    /// The classes with this external name, in any namespace.
    pub fn classes_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Arc<Class>> {
        self.by_namespace.values().flat_map(move |store| find(&store.classes, By::ClassExternalName(name)))
    }

    /// The listed class that `class` is, or is a copy of.
    pub fn original_class(&self, class: &Class) -> Option<&Arc<Class>> {
        self.class_by_id(class.namespace(), class.broker_name(), &class.spec.external_id)
    }

    /// Whether the class is not a copy of another.
    pub fn is_original(&self, class: &Class) -> bool {
        self.original_class(class).is_none_or(|original| original.name() == class.name())
    }

    /// The same plan in the class that `offer`'s is a copy of, if it is one.
    pub fn original(&self, offer: &Offer) -> Offer {
        let class = self.original_class(&offer.class);
        let plan = class.and_then(|class| self.plan_by_id(class, &offer.plan.spec.external_id));
        class.zip(plan).map_or_else(|| offer.clone(), |(class, plan)| self.offer(class, plan))
    }

    pub fn plan_by_id(&self, class: &Class, external_id: &str) -> Option<&Arc<Plan>> {
        let key = By::PlanExternalId { class: class.name(), id: external_id };
        find(&self.store(class.namespace()).plans, key).first().copied()
    }

    /// A plan with its class and broker; `None` while the class is not listed.
    pub fn offer_of(&self, plan: &Arc<Plan>) -> Option<Offer> {
        Some(self.offer(self.class(plan.namespace(), plan.class_name())?, plan))
    }

    fn offer(&self, class: &Arc<Class>, plan: &Arc<Plan>) -> Offer {
        let broker = self.broker(class.namespace(), class.broker_name()).cloned();
        Offer { broker, class: class.clone(), plan: plan.clone() }
    }

    fn store(&self, namespace: Option<&str>) -> &ScopeStore {
        static EMPTY: LazyLock<ScopeStore> = LazyLock::new(ScopeStore::default);
        self.by_namespace.get(namespace.unwrap_or_default()).map_or(&EMPTY, |store| store)
    }
}
