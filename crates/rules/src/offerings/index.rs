//! The secondary indexes of classes and plans.

use std::sync::Arc;

use catalog_api::{Class, Plan};
use catalog_runtime::{IndexKey, Indexed, Store};

/// The objects of one kind in one namespace, by object name.
pub(super) type ByName<T> = Store<Stored<T>, Box<str>>;

/// A newtype is needed because `Indexed` and the API types are both defined in other crates.
#[derive(Clone)]
pub(super) struct Stored<T>(pub Arc<T>);

#[derive(Hash)]
pub(super) enum By<'a> {
    Broker(&'a str),
    Class(&'a str),
    ClassExternalName(&'a str),
    ClassExternalId(&'a str),
    PlanExternalName { class: &'a str, name: &'a str },
    PlanExternalId { class: &'a str, id: &'a str },
}

impl Indexed for Stored<Class> {
    fn index_keys(&self) -> Vec<IndexKey> {
        let (broker, name, id) = (self.0.broker_name(), &self.0.spec.external_name, &self.0.spec.external_id);
        [By::Broker(broker), By::ClassExternalName(name), By::ClassExternalId(id)].map(IndexKey::of).into()
    }
}

impl Indexed for Stored<Plan> {
    fn index_keys(&self) -> Vec<IndexKey> {
        let (broker, class) = (self.0.broker_name(), self.0.class_name());
        let by_name = By::PlanExternalName { class, name: &self.0.spec.external_name };
        let by_id = By::PlanExternalId { class, id: &self.0.spec.external_id };
        [By::Broker(broker), By::Class(class), by_name, by_id].map(IndexKey::of).into()
    }
}

/// The matches are in the order of their object names.
pub(super) fn find<'a, T>(store: &'a ByName<T>, key: By) -> Vec<&'a Arc<T>>
where
    Stored<T>: Indexed,
{
    store.find(IndexKey::of(key)).map(|(_, stored)| &stored.0).collect()
}
