//! Applies the ClusterServicePolicies to an instance.

use std::collections::{BTreeMap, HashMap};

use catalog_api::{GoDuration, Instance, InstanceStatus, Reason, Time, keys};
use catalog_planning::{Blocker, Order, Request, approval, deletion_delay};
use catalog_rules::policies::{Holding, NamespacePolicies, PlanName, PricedPlan};
use catalog_runtime::ObjectKey;
use jiff::Timestamp;

use super::InstanceEnvironment;
use crate::cache::{Objects, State};
use crate::queue::Dependency;
use crate::reservations::Reserved;

impl InstanceEnvironment<'_> {
    /// This is the last check of a request, because it reserves the request's place under a limit.
    pub(super) fn check_policies(&mut self, order: &Order, request: &Request) -> Result<(), Blocker> {
        let (context, item) = (self.common.context, self.common.item);
        let cache = context.cache.read();
        let policies = cache.policies_of(self.common.namespace());
        if policies.is_empty() {
            return Ok(());
        }
        item.watch(Dependency::Policies);
        let plan = PlanName::of(&cache.offerings, order.offer);
        order.check_deadline(&policies, &plan, Timestamp::now())?;
        let requiring = order.requiring_approval(&policies, &plan, request);
        if !requiring.is_empty() {
            let status = approval::status(order, request, requiring, &context.signing_key());
            approval::check(order, self.approval.insert(Box::new(status)))?;
        }
        if !order.is_limited(&policies, &plan) {
            return Ok(());
        }
        // The cache stays locked, so each other instance shows either in it or among the reservations.
        context.reservations.reserve(&item.request.key, |reserved| {
            let checked = check_limits(order, &policies, &cache, &item.request.key, reserved);
            checked.inspect_err(|_| item.watch(Dependency::Holdings(self.common.namespace())))
        })
    }

    /// The message of the condition `Deprecated`.
    pub(super) fn deprecation(&self) -> Option<String> {
        let (cache, lookup) = (self.common.context.cache.read(), &self.common.lookup);
        let (class, plan) = lookup.class.as_ref().zip(lookup.plan.as_ref()).filter(|_| !cache.policies.is_empty())?;
        let plan = PlanName::new(&class.spec.external_name, &plan.spec.external_name);
        Some(format!("The {}", cache.policies_of(self.common.namespace()).deprecation(&plan)?))
    }

    /// Until when a deleted instance is kept at the broker.
    pub(super) fn kept_until(&self) -> Option<Time> {
        let instance = Some(self.instance()).filter(|instance| instance.is_deleting())?;
        let is_ended = instance.annotation(keys::DELETE_NOW)
            == Some(&instance.delete_now_signature(&self.common.context.signing_key()));
        deletion_delay::kept_until(instance, self.delay_by_policy(self.status()).as_ref()).filter(|_| !is_ended)
    }

    /// The longest deletion delay of the plans that `status` has at the broker.
    pub(super) fn delay_by_policy(&self, status: &InstanceStatus) -> Option<GoDuration> {
        let cache = self.common.context.cache.read();
        let policies = Some(cache.policies_of(self.common.namespace())).filter(|policies| !policies.is_empty())?;
        let plans =
            PricedPlan::at_broker(&cache.offerings, &Instance { status: status.clone(), ..self.instance().clone() });
        plans.iter().filter_map(|plan| policies.deletion_delay(&plan.name)).max_by_key(GoDuration::get)
    }
}

fn check_limits(
    order: &Order,
    policies: &NamespacePolicies,
    cache: &Objects,
    own: &ObjectKey,
    reserved: &Reserved,
) -> Result<PricedPlan, Blocker> {
    let namespace = own.namespace.as_deref().unwrap_or_default();
    if let Some(undeleted) = cache.undeletions().find(|it| it.instance.namespace == own.namespace) {
        let message = format!("the limits are checked once instance {} is undeleted", undeleted.instance.name);
        return Err(Blocker::waiting(Reason::LimitReached, message));
    }
    let (mut others, mut parsed) = (BTreeMap::new(), HashMap::new());
    for (key, cached) in cache.in_namespace::<Instance>(namespace) {
        if let Some(plans) = cached.summary.plans_at_broker {
            // Most instances have the same few plans, so only one of each is parsed.
            let plans = parsed
                .entry(plans)
                .or_insert_with(|| PricedPlan::possibly_at_broker(&cache.offerings, &cached.parse()));
            others.insert(&key.name, (plans.clone(), cached.summary.state == State::Deleting));
        }
    }
    for (name, plan) in reserved {
        others.entry(name).or_default().0.push(plan.clone());
    }
    others.remove(&own.name);
    let holding = |(name, (plans, is_deleting)): (&String, _)| Holding { instance: name.clone(), plans, is_deleting };
    order.check_limits(policies, &cache.offerings, &Vec::from_iter(others.into_iter().map(holding)))?;
    Ok(PricedPlan::of(&cache.offerings, order.offer))
}
