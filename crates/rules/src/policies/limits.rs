//! The limits on the number and the monthly cost of a namespace's instances.

use std::collections::HashMap;
use std::sync::Arc;

use catalog_api::{Aspect, Instance, Plan, Policy, Style};

use super::{NamespacePolicies, PlanName, covers};
use crate::cost::{self, Cost, Money};
use crate::offerings::{Offer, Offerings};
use crate::wording::{quoted, some_of};

const MAX_NAMED: usize = 10;
/// Amounts are rounded to a millionth, so a smaller excess comes from floating point.
const TOLERANCE: f64 = 1e-7;

/// A plan as limits count it. Its price is read only when a limit on cost asks for it.
#[derive(Clone, Debug, PartialEq)]
pub struct PricedPlan {
    pub name: PlanName,
    /// `None` if the plan is no longer listed.
    pub(super) listed: Option<Arc<Plan>>,
}

/// What one instance counts as. While it changes its plan it has two, and counts as the dearer.
#[derive(Clone, Debug, PartialEq)]
pub struct Holding {
    pub instance: String,
    /// Instances with the same plans can share the list.
    pub plans: Arc<[PricedPlan]>,
    pub is_deleting: bool,
}

impl PricedPlan {
    pub fn of(offerings: &Offerings, offer: &Offer) -> Self {
        let Offer { class, plan, .. } = offerings.original(offer);
        Self { name: PlanName::new(&class.spec.external_name, &plan.spec.external_name), listed: Some(plan) }
    }

    /// The plans that the broker has accepted for the instance, or has been sent.
    pub fn at_broker(offerings: &Offerings, instance: &Instance) -> Vec<Self> {
        let progress = &instance.status.progress;
        let accepted = progress.external_properties.iter().filter(|_| instance.is_provisioned());
        let class = offerings.resolve_class(instance, None).ok();
        let priced = accepted.chain(&progress.in_progress_properties).map(|sent| {
            let offer = class.and_then(|class| offerings.offer_of(offerings.plan_by_id(class, sent.plan_id())?));
            offer.map(|offer| Self::of(offerings, &offer)).unwrap_or_else(|| {
                let written = instance.spec.class_choice().filter(|class| class.style == Style::ExternalName);
                let class = class.map(|class| &*class.spec.external_name).or(written.map(|class| class.value));
                let name = PlanName { class: class.map(Into::into), plan: sent.plan_name().into() };
                Self { name, listed: None }
            })
        });
        priced.collect()
    }

    /// [`Self::at_broker`], and the plan that a call with an unclear result may have put the instance on.
    pub fn possibly_at_broker(offerings: &Offerings, instance: &Instance) -> Vec<Self> {
        let is_unclear = instance.status.unconfirmed.contains(&Aspect::Plan);
        let asked = is_unclear.then(|| offerings.resolve(instance, None).ok()).flatten();
        let asked = asked.map(|offer| Self::of(offerings, &offer));
        Self::at_broker(offerings, instance).into_iter().chain(asked).collect()
    }

    pub fn monthly_cost(&self) -> Money {
        self.listed.as_ref().and_then(|plan| Cost::monthly(&cost::costs(plan))).unwrap_or_default()
    }

    fn is_free(&self) -> bool {
        self.listed.as_deref().is_some_and(cost::is_free)
    }

    fn amount(&self, currency: &str) -> Option<f64> {
        self.monthly_cost().0.get(&currency.to_uppercase()).copied()
    }
}

/// One number that a policy bounds.
struct Limit<'a> {
    policy: &'a Policy,
    /// `None` for the number of instances.
    currency: Option<&'a str>,
    maximum: f64,
    /// The amounts that have been read, by the plan's address, since many instances are on few plans.
    amounts: HashMap<Option<*const Plan>, f64>,
}

impl NamespacePolicies {
    pub fn has_limit_on(&self, plan: &PlanName) -> bool {
        self.limits(plan).next().is_some()
    }

    /// Checks that an instance that has `own` now may take `wanted`. Only what adds to a number is refused, so an
    /// instance above a lowered limit can still be changed.
    pub fn check_limits(&self, wanted: &PricedPlan, own: &[PricedPlan], others: &[Holding]) -> Result<(), String> {
        for mut limit in self.limits(&wanted.name) {
            let needed = limit.share_of(std::slice::from_ref(wanted));
            let users = others.iter().map(|other| (other, limit.share_of(&other.plans)));
            let users: Vec<_> = users.filter(|(_, share)| *share > 0.0).collect();
            let used: f64 = users.iter().map(|(_, share)| share).sum();
            if needed > limit.share_of(own) && used + needed > limit.maximum + TOLERANCE {
                return Err(limit.explain(wanted, needed, used, &users));
            }
        }
        Ok(())
    }

    /// A warning for each limit on cost that cannot count the plan, because the catalog has no price in its currency.
    pub fn unpriced(&self, plan: &PricedPlan) -> Vec<String> {
        let warning = |limit: Limit| {
            let currency = limit.currency.filter(|currency| !plan.is_free() && plan.amount(currency).is_none())?;
            Some(format!(
                "the catalog gives plan {} no monthly price in {}, so the cost limit of policy {} counts it as free",
                quoted(&plan.name.plan),
                currency.to_uppercase(),
                quoted(limit.policy.name())
            ))
        };
        self.limits(&plan.name).filter_map(warning).collect()
    }

    fn limits<'a>(&'a self, plan: &'a PlanName) -> impl Iterator<Item = Limit<'a>> {
        self.covering(plan).flat_map(|policy| {
            let count = policy.spec.max_instances.map(|maximum| (None, maximum as f64));
            let costs = policy.spec.max_monthly_cost.iter().map(|(currency, maximum)| (Some(&**currency), *maximum));
            count.into_iter().chain(costs).map(move |(currency, maximum)| Limit {
                policy,
                currency,
                maximum,
                amounts: HashMap::new(),
            })
        })
    }
}

impl Limit<'_> {
    fn share_of(&mut self, plans: &[PricedPlan]) -> f64 {
        let share = |plan: &PricedPlan| {
            let Some(currency) = self.currency else { return 1.0 };
            let known = self.amounts.entry(plan.listed.as_ref().map(Arc::as_ptr));
            *known.or_insert_with(|| plan.amount(currency).unwrap_or(0.0))
        };
        plans.iter().filter(|plan| covers(self.policy, &plan.name)).map(share).fold(0.0, f64::max)
    }

    fn explain(&self, wanted: &PricedPlan, needed: f64, used: f64, users: &[(&Holding, f64)]) -> String {
        let (policy, plan) = (quoted(self.policy.name()), quoted(&wanted.name.plan));
        let money = |amount| self.currency.map(|currency| Money::of(currency, amount).to_string());
        let user = |(holding, share): &(&Holding, f64)| {
            let remarks = money(*share).into_iter().chain(holding.is_deleting.then(|| "being deleted".into()));
            match Vec::from_iter(remarks).join(", ") {
                remarks if remarks.is_empty() => holding.instance.clone(),
                remarks => format!("{} ({remarks})", holding.instance),
            }
        };
        let (by, remedy) = match users {
            [] => (String::new(), "choose another plan, or ask the platform team for a higher limit"),
            _ => (
                format!(": {}", some_of(users.iter().map(user), MAX_NAMED)),
                "delete one, choose another plan, or ask the platform team for a higher limit",
            ),
        };
        match [self.maximum, needed, used].map(money) {
            [Some(maximum), Some(needed), Some(used)] => format!(
                "policy {policy} allows this namespace {maximum} a month; plan {plan} costs {needed}, and other \
                 instances use {used}{by}; {remedy}"
            ),
            _ => {
                let noun = if self.maximum == 1.0 { "instance" } else { "instances" };
                let which = if self.policy.spec.plans.is_empty() { "" } else { " of the plans that it names" };
                let (maximum, used) = (self.maximum, users.len());
                format!(
                    "policy {policy} allows this namespace {maximum} {noun}{which}, and it has {used}{by}; {remedy}"
                )
            }
        }
    }
}
