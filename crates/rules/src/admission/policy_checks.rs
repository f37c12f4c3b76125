//! Checks an instance against the ClusterServicePolicies. The controller checks again, and its answer is the one that
//! counts, because two orders can be admitted at the same moment.

use std::collections::HashMap;
use std::sync::Arc;

use catalog_api::{Instance, Scope, keys};

use super::plan_checks::exists_already;
use super::summary::InstanceSummary;
use super::{Context, Verdict};
use crate::Findings;
use crate::offerings::Offer;
use crate::policies::{Holding, NamespacePolicies, PlanName, PricedPlan};
use crate::wording::quoted_list;

/// `kubectl catalog diff` drops the warning with this text, because it can tell exactly whether a change will wait.
pub const WAITS_FOR_APPROVAL: &str = "a new plan or new parameters wait for approval";

pub(super) fn check(instance: &Instance, old: Option<&Instance>, context: &Context, verdict: &mut Verdict) {
    let policies = context.policies.of_namespace(context.namespace_labels);
    if policies.is_empty() || instance.is_deleting() || !verdict.findings.errors.is_empty() {
        return;
    }
    let Ok(offer) = context.offerings.resolve(instance, context.namespace_labels) else { return };
    let (name, field) = (PlanName::of(context.offerings, &offer), plan_field(instance));
    let had = old.map(|old| PricedPlan::at_broker(context.offerings, old)).unwrap_or_default();
    let moves = old.is_none_or(|old| InstanceSummary::of(old).plan != InstanceSummary::of(instance).plan);
    let is_new_order = moves && had.iter().all(|plan| plan.name != name);
    let is_restored = exists_already(instance) && had.is_empty();

    let mut found = Findings::default();
    match policies.deprecation(&name) {
        Some(deprecated) if is_new_order && !is_restored && deprecated.is_past_deadline(context.now) => {
            found.forbidden(&field, deprecated.to_string());
        }
        Some(deprecated) => found.warn(&field, deprecated),
        None => {}
    }
    if is_new_order && policies.has_limit_on(&name) {
        let wanted = PricedPlan::of(context.offerings, &offer);
        match policies.check_limits(&wanted, &had, &holdings(instance, context)) {
            // A restore would lose the object, and with it the id of a service that exists.
            Err(why) if is_restored => found.warn(&field, format!("the instance waits, because {why}")),
            Err(why) => found.forbidden(&field, why),
            Ok(()) => policies.unpriced(&wanted).into_iter().for_each(|warning| found.warn(&field, warning)),
        }
    }
    if found.errors.is_empty() {
        let parameters = |of: &Instance| (of.spec.parameters.clone(), of.spec.parameters_from.clone());
        let approvers = policies.requiring_approval(&name);
        if !approvers.is_empty() && (is_new_order || old.is_some_and(|old| parameters(old) != parameters(instance))) {
            let message = format!("{WAITS_FOR_APPROVAL}, by policy {}", quoted_list(approvers));
            found.warn("spec", message);
        }
        if is_new_order {
            check_deletion_delay(&offer, &name, &policies, context, &mut found);
        }
    }
    verdict.findings.extend(found);
}

/// The namespace's other instances, each on the plan that its spec names.
fn holdings(instance: &Instance, context: &Context) -> Vec<Holding> {
    let others = (context.instances_in_namespace)().into_iter().filter(|(name, _)| name != instance.name());
    let mut by_plan = HashMap::<_, Arc<[PricedPlan]>>::new();
    let holding = |(name, summary): (String, InstanceSummary)| {
        let plans = by_plan.entry(summary.plan.clone()).or_insert_with(|| {
            let offer = summary.offer(instance.namespace().unwrap_or_default(), context.offerings);
            offer.iter().map(|offer| PricedPlan::of(context.offerings, offer)).collect()
        });
        Holding { instance: name, plans: plans.clone(), is_deleting: summary.deleting }
    };
    others.map(holding).collect()
}

fn check_deletion_delay(
    offer: &Offer,
    name: &PlanName,
    policies: &NamespacePolicies,
    context: &Context,
    found: &mut Findings,
) {
    if policies.deletion_delay(name).is_some() && context.is_lost_with_namespace(offer) {
        let message = format!(
            "this service runs in the instance's namespace, so the deletion delay cannot save its data if the namespace \
             is deleted; label the namespace {}=true",
            keys::PROTECTED
        );
        found.warn("spec", message);
    }
}

fn plan_field(instance: &Instance) -> String {
    let fallback = catalog_api::InstanceSpec::plan_field(Scope::Cluster, catalog_api::Style::ExternalName);
    format!("spec.{}", instance.spec.plan_choice().map_or(fallback, |plan| plan.field))
}
