//! The class and plan of an instance that exists at its broker, whatever has happened to the catalog since.

use std::sync::Arc;

use catalog_api::{Class, ClassSpec, Instance, Plan, PlanSpec, Style, names};

use super::resolve::could_be_named;
use super::{Offer, Offerings};

impl Offerings {
    /// The class under which the broker serves a plan now. That is the class with `service_id`, unless that service
    /// has left the catalog and another has taken over the plan, as when a broker gives a service a new id.
    pub fn current_class(
        &self,
        namespace: Option<&str>,
        broker: &str,
        service_id: &str,
        plan_id: &str,
    ) -> Option<&Arc<Class>> {
        let recorded = self.class_by_id(namespace, broker, service_id);
        let is_current = |class: &&Arc<Class>| {
            !class.status.removed_from_broker_catalog || self.plan_by_id(class, plan_id).is_some()
        };
        let successor = || {
            let mut classes = self.classes_of_broker(namespace, broker).into_iter();
            classes.find(|class| self.plan_by_id(class, plan_id).is_some())
        };
        recorded.filter(is_current).or_else(successor).or(recorded)
    }

    /// Builds a placeholder from status for a class or plan that is no longer listed. It has no schemas, so only the
    /// broker validates parameters. `None` if the instance is not provisioned, or its spec asks for another plan.
    pub(super) fn offer_from_status(&self, instance: &Instance) -> Option<Offer> {
        let (spec, progress) = (&instance.spec, &instance.status.progress);
        let (target, accepted) = (progress.target.as_ref()?, progress.external_properties.as_ref()?);
        let (scope, namespace, broker) = (target.scope(), target.broker_namespace.as_deref(), &target.broker_name);
        let is_object_name = |name: &str| could_be_named(name, accepted.plan_id(), broker);
        let is_named = spec.plan_choice().is_none_or(|plan| match plan.style {
            Style::ExternalName => plan.value == accepted.plan_name(),
            Style::ExternalId => plan.value == accepted.plan_id(),
            Style::ObjectName => is_object_name(plan.value),
        });
        if !spec.plan_ref(scope).map_or(is_named, is_object_name) {
            return None;
        }

        let object_name = |reference: Option<&str>, id: &str| reference.map_or(names::object_name(id), Into::into);
        let class = self.resolve_class(instance, None).ok().cloned().unwrap_or_else(|| {
            let external_name = spec.class_choice().map_or("", |class| class.value).into();
            let own = ClassSpec {
                external_id: target.service_id.clone(),
                external_name,
                bindable: true,
                ..ClassSpec::default()
            };
            let mut class = Class::new(&object_name(spec.class_ref(scope), &target.service_id), namespace, own);
            class.set_broker_name(broker);
            Arc::new(class)
        });
        let own = PlanSpec {
            external_id: accepted.plan_id().into(),
            external_name: accepted.plan_name().into(),
            ..PlanSpec::default()
        };
        let mut plan = Plan::new(&object_name(spec.plan_ref(scope), accepted.plan_id()), namespace, own);
        plan.set_broker_name(broker);
        plan.set_class_name(class.name());
        plan.status.removed_from_broker_catalog = true;
        Some(self.offer(&class, &Arc::new(plan)))
    }
}
