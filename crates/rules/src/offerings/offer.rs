//! One plan with its class and broker.

use std::sync::Arc;

use catalog_api::{Broker, Class, Instance, Plan, Style, names};

use crate::access::{Labels, allows};

#[derive(Clone, Debug)]
pub struct Offer {
    /// `None` if the class names a broker that is not listed.
    pub broker: Option<Arc<Broker>>,
    pub class: Arc<Class>,
    pub plan: Arc<Plan>,
}

pub fn is_bindable(class: &Class, plan: &Plan) -> bool {
    plan.spec.bindable.unwrap_or(class.spec.bindable)
}

/// Whether an instance can move away from `plan`.
pub fn is_updatable(class: &Class, plan: &Plan) -> bool {
    plan.spec.plan_updatable.unwrap_or(class.spec.plan_updatable)
}

impl Offer {
    pub fn is_bindable(&self) -> bool {
        is_bindable(&self.class, &self.plan)
    }

    pub fn is_retired(&self) -> bool {
        self.class.status.removed_from_broker_catalog || self.plan.status.removed_from_broker_catalog
    }

    /// Whether broker, class and plan all let a namespace with these labels order.
    pub fn is_open_to(&self, namespace: &Labels) -> bool {
        let broker = self.broker.as_ref().and_then(|broker| broker.spec.namespace_selector.as_ref());
        [broker, self.class.spec.namespace_selector.as_ref(), self.plan.spec.namespace_selector.as_ref()]
            .into_iter()
            .all(|selector| allows(selector, namespace))
    }

    /// Writes the refs, their labels and the broker's name; and the plan, in the class's style, if none is named.
    pub fn write_into(&self, instance: &mut Instance) {
        let (scope, spec) = (self.class.scope(), &mut instance.spec);
        if let (Some(style), None) = (spec.class_choice().map(|class| class.style), spec.plan_choice()) {
            spec.choose_plan(scope, style, plan_name(&self.plan, style));
        }
        spec.set_class_ref(scope, Some(self.class.name()));
        spec.set_plan_ref(scope, Some(self.plan.name()));
        spec.broker_name = self.class.broker_name().into();
        let labels = names::instance_labels(instance);
        instance.metadata.labels.get_or_insert_default().extend(labels);
    }
}

pub fn class_name(class: &Class, style: Style) -> &str {
    match style {
        Style::ExternalName => &class.spec.external_name,
        Style::ExternalId => &class.spec.external_id,
        Style::ObjectName => class.name(),
    }
}

pub fn plan_name(plan: &Plan, style: Style) -> &str {
    match style {
        Style::ExternalName => &plan.spec.external_name,
        Style::ExternalId => &plan.spec.external_id,
        Style::ObjectName => plan.name(),
    }
}
