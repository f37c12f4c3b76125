//! Where an object's calls go: the broker, and its ids of the service, the plan and the instance.

use std::sync::Arc;

use catalog_api::{Broker, Class, Instance, Plan, Target};
use catalog_rules::offerings::Offer;

use crate::admission::id_at_broker;
use crate::context::Context;

/// A target, with those of its objects that are in the cache.
#[derive(Default)]
pub struct Lookup {
    pub target: Option<Target>,
    pub broker: Option<Arc<Broker>>,
    pub class: Option<Arc<Class>>,
    pub plan: Option<Arc<Plan>>,
}

pub fn of_offer(offer: &Offer) -> Target {
    Target {
        broker_name: offer.class.broker_name().into(),
        broker_namespace: offer.class.namespace().map(Into::into),
        service_id: offer.class.spec.external_id.clone(),
        plan_id: offer.plan.spec.external_id.clone(),
        instance_id: String::new(),
    }
}

/// Where the instance is now, with its id and its current plan. The spec is used if status has no target yet.
pub fn of_instance(context: &Context, instance: &Instance) -> Option<Target> {
    let progress = &instance.status.progress;
    let from_spec = || context.cache.read().offerings.resolve(instance, None).ok().as_ref().map(of_offer);
    let mut target = progress.target.clone().or_else(from_spec)?;
    if let Some(accepted) = progress.external_properties.as_ref().filter(|accepted| !accepted.plan_id().is_empty()) {
        target.plan_id = accepted.plan_id().into();
    }
    target.instance_id = id_at_broker(progress).unwrap_or(&instance.spec.external_id).into();
    Some(target)
}
