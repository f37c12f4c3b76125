//! Which ClusterServicePolicies apply to a plan in a namespace, and what they ask for together.

mod limits;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use catalog_api::{Deprecation, GoDuration, PlanPattern, Policy};
use k8s_openapi::jiff::Timestamp;
pub use limits::{Holding, PricedPlan};

use crate::access::{Labels, allows};
use crate::offerings::{Offer, Offerings};
use crate::wording::{printable, quoted};

pub const MAX_DEPRECATION_MESSAGE_CHARS: usize = 500;

/// The policies of a cluster.
#[derive(Clone, Default)]
pub struct Policies(BTreeMap<String, Arc<Policy>>);

/// The policies that select one namespace, in the order of their names.
#[derive(Clone, Default)]
pub struct NamespacePolicies(Vec<Arc<Policy>>);

/// A plan as policies name it.
#[derive(Clone, Debug, PartialEq)]
pub struct PlanName {
    /// `None` if the class is no longer listed and its name is not known. It then counts as any class.
    pub class: Option<String>,
    pub plan: String,
}

/// A policy's deprecation of a plan. It displays as a sentence for the plan's users.
#[derive(Clone, Copy)]
pub struct Deprecated<'a> {
    pub policy: &'a str,
    pub plan: &'a PlanName,
    pub terms: &'a Deprecation,
}

impl Policies {
    /// Stores a policy or, with `None`, removes it. Returns whether that changes any rule.
    pub fn set(&mut self, name: &str, policy: Option<Arc<Policy>>) -> bool {
        let old = match policy.clone() {
            Some(policy) => self.0.insert(name.into(), policy),
            None => self.0.remove(name),
        };
        old.as_ref().map(|old| &old.spec) != policy.as_ref().map(|new| &new.spec)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// With no `labels`, as in offline validation, only the policies that have no selector apply.
    pub fn of_namespace(&self, labels: Option<&Labels>) -> NamespacePolicies {
        let selects = |policy: &&Arc<Policy>| {
            let selector = policy.spec.namespace_selector.as_ref();
            labels.map_or(selector.is_none(), |labels| allows(selector, labels))
        };
        NamespacePolicies(self.0.values().filter(selects).cloned().collect())
    }
}

impl FromIterator<Policy> for Policies {
    fn from_iter<I: IntoIterator<Item = Policy>>(policies: I) -> Self {
        Self(policies.into_iter().map(|policy| (policy.name().into(), Arc::new(policy))).collect())
    }
}

impl NamespacePolicies {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names of the policies that require an approval for the plan.
    pub fn requiring_approval(&self, plan: &PlanName) -> Vec<String> {
        self.covering(plan).filter(|policy| policy.spec.require_approval).map(|policy| policy.name().into()).collect()
    }

    /// The longest delay.
    pub fn deletion_delay(&self, plan: &PlanName) -> Option<GoDuration> {
        self.covering(plan).filter_map(|policy| policy.spec.deletion_delay.clone()).max_by_key(GoDuration::get)
    }

    /// The deprecation with the earliest deadline.
    pub fn deprecation<'a>(&'a self, plan: &'a PlanName) -> Option<Deprecated<'a>> {
        let all = self.covering(plan).filter_map(|policy| Some((policy.name(), policy.spec.deprecated.as_ref()?)));
        let (policy, terms) = all.min_by_key(|(_, terms)| terms.orders_end().unwrap_or(Timestamp::MAX))?;
        Some(Deprecated { policy, plan, terms })
    }

    fn covering<'a>(&'a self, plan: &'a PlanName) -> impl Iterator<Item = &'a Policy> {
        self.0.iter().map(Arc::as_ref).filter(|policy| covers(policy, plan))
    }
}

fn covers(policy: &Policy, plan: &PlanName) -> bool {
    policy.spec.plans.is_empty() || policy.spec.plans.iter().any(|pattern| plan.matches(pattern))
}

impl PlanName {
    pub fn new(class: &str, plan: &str) -> Self {
        Self { class: Some(class.into()), plan: plan.into() }
    }

    /// A copy of a class is subject to the policies of its original.
    pub fn of(offerings: &Offerings, offer: &Offer) -> Self {
        let Offer { class, plan, .. } = offerings.original(offer);
        Self::new(&class.spec.external_name, &plan.spec.external_name)
    }

    pub fn matches(&self, pattern: &PlanPattern) -> bool {
        self.class.as_ref().is_none_or(|class| *class == pattern.class)
            && (pattern.plan.is_empty() || pattern.plan == self.plan)
    }
}

impl Deprecated<'_> {
    pub fn is_past_deadline(&self, now: Timestamp) -> bool {
        self.terms.orders_end().is_some_and(|end| end <= now)
    }
}

impl fmt::Display for Deprecated<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Deprecation { message, replacement, deadline } = self.terms;
        let class = quoted(self.plan.class.as_deref().unwrap_or_default());
        write!(f, "plan {} of class {class} is deprecated by policy {}", quoted(&self.plan.plan), quoted(self.policy))?;
        if !deadline.is_empty() {
            write!(f, ", and takes no new orders after {}", printable(deadline, 40))?;
        }
        if !replacement.is_empty() {
            write!(f, "; use {} instead", quoted(replacement))?;
        }
        if !message.is_empty() {
            write!(f, " ({})", printable(message, MAX_DEPRECATION_MESSAGE_CHARS))?;
        }
        Ok(())
    }
}
