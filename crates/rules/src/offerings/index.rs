//! The secondary indexes of classes and plans.

use std::sync::Arc;

use catalog_api::{Class, Plan};
use catalog_runtime::{IndexKey, Store};

/// The objects of one kind in one namespace, by object name.
pub(super) type ByName<T> = Store<Arc<T>, Box<str>>;

#[derive(Hash)]
pub(super) enum By<'a> {
    Broker(&'a str),
    Class(&'a str),
    ClassExternalName(&'a str),
    ClassExternalId(&'a str),
    PlanExternalName { class: &'a str, name: &'a str },
    PlanExternalId { class: &'a str, id: &'a str },
}

pub(super) fn class_keys(class: &Arc<Class>) -> Vec<IndexKey> {
    let (broker, name, id) = (class.broker_name(), &class.spec.external_name, &class.spec.external_id);
    [By::Broker(broker), By::ClassExternalName(name), By::ClassExternalId(id)].map(IndexKey::of).into()
}

pub(super) fn plan_keys(plan: &Arc<Plan>) -> Vec<IndexKey> {
    let (broker, class) = (plan.broker_name(), plan.class_name());
    let by_name = By::PlanExternalName { class, name: &plan.spec.external_name };
    let by_id = By::PlanExternalId { class, id: &plan.spec.external_id };
    [By::Broker(broker), By::Class(class), by_name, by_id].map(IndexKey::of).into()
}

/// The matches are in the order of their object names.
pub(super) fn find<'a, T>(store: &'a ByName<T>, key: By) -> Vec<&'a Arc<T>> {
    store.find(IndexKey::of(key)).map(|(_, object)| object).collect()
}
