//! ClusterServicePolicy.

use std::collections::BTreeSet;
use std::time::Duration;

use catalog_api::{Deprecation, PlanPattern, Policy, PolicySpec};

use super::{Admit, Context, Verdict, fields};
use crate::Findings;
use crate::offerings::Offerings;
use crate::policies::{MAX_DEPRECATION_MESSAGE_CHARS, PlanName, Policies, PricedPlan};
use crate::wording::{did_you_mean, nearest, quoted};

const MAX_PLANS: usize = 1000;
const MAX_CURRENCIES: usize = 16;
const MAX_WARNINGS: usize = 10;

impl Admit for Policy {
    fn admit(&mut self, old: Option<&Self>, context: &Context) -> Verdict {
        let mut verdict = Verdict::default();
        verdict.check_changes(&self.spec, old.map(|old| &old.spec), check_fields);
        if verdict.findings.errors.is_empty() && old.is_none_or(|old| old.spec != self.spec) {
            let mut warnings = check_against_catalog(self, context.offerings).warnings;
            warnings.truncate(MAX_WARNINGS);
            verdict.findings.warnings.extend(warnings);
        }
        verdict
    }
}

fn check_fields(spec: &PolicySpec) -> Findings {
    let mut found = Findings::default();
    fields::selector(&mut found, "spec.namespaceSelector", spec.namespace_selector.as_ref());
    fields::duration(&mut found, "spec.deletionDelay", spec.deletion_delay.as_ref(), Duration::from_secs(1));
    if spec.plans.len() > MAX_PLANS {
        found.invalid(
            "spec.plans",
            format!("must have at most {MAX_PLANS} entries; name a class to mean all its plans"),
        );
    } else if let Some(index) = spec.plans.iter().position(|pattern| pattern.class.is_empty()) {
        found.required(format!("spec.plans[{index}].class"), "is required; for every class, leave out spec.plans");
    }
    if spec.max_instances.is_some_and(|maximum| maximum < 0) {
        found.invalid("spec.maxInstances", "must not be negative; for no limit, leave it out");
    }
    check_costs(spec, &mut found);
    if let Some(deprecation) = &spec.deprecated {
        check_deprecation(deprecation, spec, &mut found);
    }
    let scope = PolicySpec {
        namespace_selector: spec.namespace_selector.clone(),
        plans: spec.plans.clone(),
        ..Default::default()
    };
    if *spec == scope {
        found.warn(
            "spec",
            "has no effect without maxInstances, maxMonthlyCost, requireApproval, deletionDelay or deprecated",
        );
    }
    found
}

fn check_costs(spec: &PolicySpec, found: &mut Findings) {
    const FIELD: &str = "spec.maxMonthlyCost";
    if spec.max_monthly_cost.len() > MAX_CURRENCIES {
        return found.invalid(FIELD, format!("must have at most {MAX_CURRENCIES} currencies"));
    }
    let mut seen = BTreeSet::new();
    for (currency, amount) in &spec.max_monthly_cost {
        if currency.is_empty() || currency.len() > 32 || !currency.chars().all(char::is_alphanumeric) {
            found.invalid(FIELD, format!("{} is not a currency as catalogs write it, such as usd", quoted(currency)));
        } else if !seen.insert(currency.to_uppercase()) {
            found.duplicate(FIELD, format!("has {} twice, in different letter cases; keep one", quoted(currency)));
        } else if *amount < 0.0 {
            found.invalid(format!("{FIELD}.{currency}"), "must not be negative");
        }
    }
}

fn check_deprecation(deprecation: &Deprecation, spec: &PolicySpec, found: &mut Findings) {
    if !deprecation.deadline.is_empty() && deprecation.orders_end().is_none() {
        let deadline = quoted(&deprecation.deadline);
        let message =
            format!("{deadline} is neither a date such as 2027-06-01 nor a time such as 2027-06-01T12:00:00Z");
        found.invalid("spec.deprecated.deadline", message);
    }
    if deprecation.message.chars().count() > MAX_DEPRECATION_MESSAGE_CHARS {
        found.invalid("spec.deprecated.message", format!("must be at most {MAX_DEPRECATION_MESSAGE_CHARS} characters"));
    }
    if spec.plans.is_empty() {
        found.warn("spec.deprecated", "without spec.plans, this deprecates every plan of every class");
    }
}

/// Warns where the policy will not do what it seems to. It is admitted, because the catalog may be listed later.
pub fn check_against_catalog(policy: &Policy, offerings: &Offerings) -> Findings {
    let (spec, mut found) = (&policy.spec, Findings::default());
    for (index, pattern) in spec.plans.iter().enumerate() {
        if let Some(why) = why_unmatched(pattern, offerings) {
            found.warn(format!("spec.plans[{index}]"), format!("{why}, so this entry applies to nothing"));
        }
    }
    let everywhere = PolicySpec { namespace_selector: None, ..spec.clone() };
    let alone = Policies::from_iter([Policy::new(policy.name(), None, everywhere)]).of_namespace(None);
    let cluster_plans = offerings.plans().take_while(|plan| plan.namespace().is_none());
    for offer in cluster_plans.filter_map(|plan| offerings.offer_of(plan)).filter(|offer| !offer.is_retired()) {
        let name = PlanName::of(offerings, &offer);
        if alone.has_limit_on(&name) {
            let unpriced = alone.unpriced(&PricedPlan::of(offerings, &offer));
            unpriced.into_iter().for_each(|warning| found.warn("spec.maxMonthlyCost", warning));
        }
        if alone.deletion_delay(&name).is_some() && offer.plan.traits().deleted_with_namespace {
            let message = format!(
                "class {} runs in its instance's namespace, so the delay cannot save its data from the deletion of that \
                 namespace; set spec.namespace on its template, or protect the namespaces",
                quoted(&offer.class.spec.external_name)
            );
            found.warn("spec.deletionDelay", message);
        }
    }
    let mut seen = BTreeSet::new();
    found.warnings.retain(|warning| seen.insert(warning.clone()));
    found
}

fn why_unmatched(pattern: &PlanPattern, offerings: &Offerings) -> Option<String> {
    let is_original = |class: &&_| offerings.is_original(class);
    let originals = || offerings.classes().map(AsRef::as_ref).filter(is_original);
    let classes: Vec<_> = offerings.classes_named(&pattern.class).map(AsRef::as_ref).filter(is_original).collect();
    if classes.is_empty() {
        let hint = did_you_mean(nearest(&pattern.class, originals().map(|class| &*class.spec.external_name)));
        return Some(format!("no broker offers a class {}{hint}", quoted(&pattern.class)));
    }
    let plans = || classes.iter().flat_map(|class| offerings.plans_of(class)).map(|plan| &*plan.spec.external_name);
    let is_listed = pattern.plan.is_empty() || plans().any(|plan| plan == pattern.plan);
    (!is_listed).then(|| {
        let hint = did_you_mean(nearest(&pattern.plan, plans()));
        format!("class {} has no plan {}{hint}", quoted(&pattern.class), quoted(&pattern.plan))
    })
}
