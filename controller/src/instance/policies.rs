//! Applies the ClusterServicePolicies to an instance.

use std::collections::HashMap;
use std::sync::Arc;

use catalog_api::{GoDuration, Instance, InstanceStatus, Reason, Time, keys};
use catalog_planning::{Blocker, Order, Request, approval, deletion_delay};
use catalog_rules::policies::{Holding, NamespacePolicies, PlanName, PricedPlan};
use jiff::Timestamp;

use super::InstanceEnvironment;
use crate::blocker::Blocked;
use crate::cache::{Objects, State};
use crate::context::Context;
use crate::queue::Dependency;
use crate::reservations::Reserved;

impl InstanceEnvironment<'_> {
    /// This is the last check of a request, because it reserves the request's place under a limit.
    pub(super) async fn check_policies(&mut self, order: &Order<'_>, request: &Request) -> Result<(), Blocked> {
        let (context, item) = (self.common.context, self.common.item);
        let policies = context.cache.read().policies_of(self.common.namespace());
        if policies.is_empty() {
            return Ok(());
        }
        item.watch(Dependency::Policies);
        let plan = PlanName::of(&context.cache.read().offerings, order.offer);
        order.check_deadline(&policies, &plan, Timestamp::now())?;
        let requiring = order.requiring_approval(&policies, &plan, request);
        if !requiring.is_empty() {
            let status = approval::status(order, request, requiring, &context.signing_key());
            approval::check(order, self.approval.insert(Box::new(status)))?;
        }
        if !order.is_limited(&policies, &plan) || reserve(context, order, &policies).await.is_ok() {
            return Ok(());
        }
        // Only an instance that waits for room watches the others. It checks again, since room may have come meanwhile.
        item.watch(Dependency::Holdings(self.common.namespace()));
        reserve(context, order, &policies).await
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

/// Reserves the order's place under the limits, if there is one.
async fn reserve(context: &Context, order: &Order<'_>, policies: &NamespacePolicies) -> Result<(), Blocked> {
    let (namespace, name) = (order.instance.namespace().unwrap_or_default(), order.instance.name());
    let lock = context.reservations.lock(namespace).await;
    // A reservation is released after the cache shows its request, so in this order no instance is missed.
    let reserved = lock.reserved();
    let (holdings, check, wanted) = {
        let cache = context.cache.read();
        let wanted = PricedPlan::of(&cache.offerings, order.offer);
        (holdings(&cache, namespace)?, order.limit_check(policies, &cache.offerings), wanted)
    };
    let own_name = name.to_owned();
    let check = move || {
        let mut others = with_reserved(holdings, reserved);
        others.retain(|other| other.instance != own_name);
        check(&others)
    };
    context.blocking.run(namespace, 0, check).await.map_err(Blocked::ApiError)??;
    lock.reserve(name, wanted);
    Ok(())
}

/// The instances of the namespace that a broker may have.
fn holdings(cache: &Objects, namespace: &str) -> Result<Vec<Holding>, Blocker> {
    if let Some(undeleted) = cache.undeletions().find(|it| it.instance.namespace.as_deref() == Some(namespace)) {
        let message = format!("the limits are checked once instance {} is undeleted", undeleted.instance.name);
        return Err(Blocker::waiting(Reason::LimitReached, message));
    }
    // Most instances have the same few plans, so only one of each is parsed.
    let mut parsed = HashMap::<_, Arc<[PricedPlan]>>::new();
    let holdings = cache.in_namespace::<Instance>(namespace).filter_map(|(key, cached)| {
        let plans = parsed
            .entry(cached.summary.plans_at_broker?)
            .or_insert_with(|| PricedPlan::possibly_at_broker(&cache.offerings, &cached.parse()).into());
        let is_deleting = cached.summary.state == State::Deleting;
        Some(Holding { instance: key.name.clone(), plans: plans.clone(), is_deleting })
    });
    Ok(holdings.collect())
}

/// The result is in the order of the names.
fn with_reserved(mut holdings: Vec<Holding>, mut reserved: Reserved) -> Vec<Holding> {
    for holding in &mut holdings {
        if let Some(plan) = reserved.remove(&holding.instance) {
            holding.plans = holding.plans.iter().cloned().chain([plan]).collect();
        }
    }
    let new = |(instance, plan)| Holding { instance, plans: [plan].into(), is_deleting: false };
    holdings.extend(reserved.into_iter().map(new));
    holdings.sort_by(|a, b| a.instance.cmp(&b.instance));
    holdings
}
