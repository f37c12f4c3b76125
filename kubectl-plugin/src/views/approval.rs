//! Requests that wait for approval.

use catalog_api::{ApprovalState, ApprovalStatus, Instance, Properties, REDACTED};
use catalog_lifecycle::Origin;
use catalog_rules::cost::price;
use serde_json::{Value, json};

use super::{difference, identity, namespace_cell, relative, sources_page, table};
use crate::{
    catalog::Catalog,
    terminal::{Color, Page, Text},
};

pub fn list(instances: &[Instance], catalog: &Catalog) -> Page {
    let rows: Vec<_> = instances.iter().filter_map(|it| Some((it, it.status.approval.as_deref()?))).collect();
    let kind = |instance: &Instance| if instance.is_provisioned() { "change" } else { "order" };
    table(
        &rows,
        &[
            ("NAME", true, &|(instance, _)| instance.name().into()),
            ("NAMESPACE", true, &|(instance, _)| namespace_cell(instance)),
            ("KIND", true, &|(instance, _)| kind(instance).into()),
            ("CLASS", true, &|(instance, _)| catalog.class_name(instance).into()),
            ("PLAN", true, &|(instance, _)| catalog.plan_name(instance).into()),
            ("STATE", true, &|(_, approval)| format!("{:?}", approval.state).into()),
            ("REQUEST", true, &|(_, approval)| (&approval.request_id).into()),
            ("REQUESTED BY", true, &|(_, approval)| requester(approval).into()),
        ],
    )
}

/// All that an approval is for.
pub fn request(instance: &Instance, approval: &ApprovalStatus, catalog: &Catalog) -> Page {
    let mut page = identity(Color::Bold.of(instance.name()), instance.namespace());
    page.field("Class", catalog.class_name(instance));
    page.field("Plan", approval.request.as_deref().map_or("", Properties::plan_name));
    page.field("Broker", catalog.broker_name(instance));
    let is_adopted = catalog_planning::origin(instance, true) == Origin::Adopted && !instance.is_provisioned();
    let taken_over = Color::Yellow.of(if is_adopted { " (takes over what the broker has under this id)" } else { "" });
    page.field("ID", Text::from(&instance.spec.external_id) + taken_over);
    page.field("Requested by", requester(approval));
    page.field("Request", &approval.request_id);
    page.field("Policy", approval.policies.join(", "));
    page.field_if("Decision", decision(approval));
    let accepted = instance.status.progress.external_properties.as_deref().filter(|_| instance.is_provisioned());
    let [before, after] = [accepted, approval.request.as_deref()].map(|it| fields(it, instance, catalog));
    let mut changes = difference::between(&before, &after);
    if approval.request.as_ref().is_some_and(|request| request.has_secrets()) {
        let remark = if accepted.is_some() { "may have changed. The" } else { "are not shown. The" };
        changes.line(format!(
            "Values marked {REDACTED} come from Secrets, and {remark} decision is for their present content."
        ));
    }
    page.section(if accepted.is_some() { "Change" } else { "Order" }, changes);
    page.section("Parameters from", sources_page(&instance.spec.parameters_from));
    page
}

/// Who decided, when and why.
pub fn decision(approval: &ApprovalStatus) -> Option<Text> {
    let (color, word) = match approval.state {
        ApprovalState::Pending => return None,
        ApprovalState::Approved => (Color::Green, "approved"),
        ApprovalState::Denied => (Color::Red, "denied"),
    };
    let when = approval.decided_at.as_ref().map(|at| format!(" {}", relative(at.0))).unwrap_or_default();
    let why = if approval.reason.is_empty() { String::new() } else { format!(": {}", approval.reason) };
    Some(color.of(word) + format!(" by {}{when}{why}", approval.decided_by))
}

fn requester(approval: &ApprovalStatus) -> &str {
    approval.request.as_ref().and_then(|request| request.user_info.as_ref()).map_or("", |user| &user.username)
}

fn fields(properties: Option<&Properties>, instance: &Instance, catalog: &Catalog) -> Value {
    let mut fields = crate::fields::of_request(properties);
    let mut plans = catalog.class_of(instance).into_iter().flat_map(|class| catalog.plans_of(class));
    if let Some(plan) = properties.and_then(|sent| plans.find(|plan| plan.spec.external_id == sent.plan_id())) {
        fields["cost"] = json!(price(plan));
    }
    fields
}
