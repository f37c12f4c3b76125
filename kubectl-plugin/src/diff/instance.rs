//! The calls that applying one instance leads to.

use anyhow::Result;
use catalog_api::{Instance, InstanceStatus, Reason, SigningKey};
use catalog_lifecycle::{Call, Changes, Origin as IdOrigin, Record};
use catalog_planning::{
    Blocker, Order, Request, clock,
    instance::{self, sends_parameters, sent_version},
    legacy,
    prediction::{Prediction, predict},
};
use catalog_rules::{
    admission::WAITS_FOR_APPROVAL,
    cost::Money,
    offerings::Offer,
    parameters::{Parameters, defaults_for},
    policies::{Holding, PlanName, PricedPlan},
};
use k8s_openapi::jiff::Timestamp;

use super::{
    Applied, Predictor, api_version, desired,
    report::{Action, BrokerCall, FieldChange, Item},
    sources::When,
    store, with_outcome,
};
use crate::{
    cluster::CatalogKind,
    state::HasStatus,
    validation::{Origin, key},
};

/// What the last resolve found, beside the request.
#[derive(Default)]
struct Resolution {
    parameters: Parameters,
    approval_required_by: Vec<String>,
}

impl Predictor<'_> {
    /// `origin` is `None` for a stored instance that has no manifest.
    pub(super) async fn instance(&mut self, named: &Instance, origin: Option<&Origin>) -> Result<Item> {
        let (mut item, live) = (Item::about(named), self.environment.instances.get(&key(named)).cloned());
        let mut instance = named.clone();
        if let Some(origin) = origin {
            instance = match self.merged(live.as_ref(), origin).await? {
                Ok(merged) => merged,
                Err(refusal) => return Ok(item.stopped(Action::Refused, [refusal])),
            };
            item = item.with_findings(self.environment.admit_instance(&mut instance).await?);
            if item.action == Action::Refused {
                return Ok(item);
            }
            store(&mut instance, live.as_ref());
        }
        if instance.is_deleting() {
            item.warnings.push("it is being deleted, which an apply does not cancel; see `undelete`".into());
            return Ok(item);
        }
        let offer = self.environment.offerings.resolve(&instance, self.environment.labels_of(&instance));
        let mut status = legacy::complete_instance_status(live.as_ref().unwrap_or(&instance), offer.as_ref().ok())
            .unwrap_or(instance.status.clone());

        let (namespace, from) = (named.key().0, &instance.spec.parameters_from);
        let is_changed = live.as_ref().is_none_or(|live| live.spec != instance.spec);
        let needs_sources = is_changed
            || !instance.is_ready()
            || (instance.spec.watch_parameters_from_changes && self.sources.has_manifest_for(namespace, from));
        let mut checksum_key = SigningKey::default();
        if !needs_sources {
            self.record(instance, None);
            return Ok(item);
        } else if let Some(source) = self.sources.load(self.cluster, namespace, from).await? {
            self.record(instance, None);
            return Ok(item.with_unreadable_source(&source));
        } else if let Some((live, offer)) = live.as_ref().zip(offer.as_ref().ok()) {
            checksum_key = self.make_comparable(live, offer, &mut status, &mut item).await?;
        }

        let (prediction, resolution) = self.predict(&instance, &status, offer.map_err(Blocker::from), &checksum_key);
        let is_adopted = catalog_planning::origin(&instance, true) == IdOrigin::Adopted;
        let calls = prediction
            .calls
            .iter()
            .map(|(call, accepted)| describe(call, accepted.as_ref(), &resolution, &status, is_adopted));
        let calls: Vec<_> = calls.collect();
        if !calls.is_empty() {
            item.approval_required_by = resolution.approval_required_by;
            item.warnings.retain(|warning| !warning.contains(WAITS_FOR_APPROVAL));
            item.monthly_cost_change = self.cost_change(&instance);
        }
        let item = with_outcome(item.with_calls(calls), &prediction, is_changed);
        let is_sent = item.calls.iter().any(|call| call.operation != Action::Revoke);
        let sent = is_sent.then(|| self.environment.offerings.resolve(&instance, None).ok()).flatten();
        self.record(instance, sent.as_ref());
        Ok(item)
    }

    fn predict(
        &self,
        instance: &Instance,
        status: &InstanceStatus,
        offer: Result<Offer, Blocker>,
        checksum_key: &SigningKey,
    ) -> (Prediction, Resolution) {
        let (offerings, listed) = (&self.environment.offerings, offer.as_ref().ok());
        let broker = listed.and_then(|offer| offer.broker.as_deref());
        let (mut desired, api_version) = (desired(instance, broker, true), api_version(broker));
        let upgrade = listed.zip(status.progress.external_properties.as_deref());
        let upgrade = upgrade
            .and_then(|(offer, accepted)| instance::upgrade_available(offerings, &offer.class, accepted, api_version));
        desired.instance = instance::desired(instance, upgrade.is_some());

        let (origin, mut resolution) = (desired.origin, Resolution::default());
        let resolve = |record: &Record<Request>| {
            let offer = offer.as_ref().map_err(Blocker::clone)?;
            self.resolve(&Order { instance, offer, record, origin, api_version }, checksum_key, &mut resolution)
        };
        (predict(desired, instance::record(instance, status, checksum_key), clock::now(), resolve), resolution)
    }

    /// The controller's checks, in its order. A request that needs an approval is taken to get it.
    fn resolve(&self, order: &Order, checksum_key: &SigningKey, found: &mut Resolution) -> Result<Request, Blocker> {
        let (environment, Order { instance, offer, .. }) = (&self.environment, *order);
        let (spec, defaults) = (&instance.spec, defaults_for(instance, &offer.class, &offer.plan));
        let mut parameters = self.sources.merge(
            When::AfterApply,
            instance.key().0,
            &defaults,
            spec.parameters.as_ref(),
            &spec.parameters_from,
        )?;
        parameters.checksum_key = checksum_key.clone();
        let request = order.request(&parameters, None);
        order.check_plan(&environment.offerings, environment.labels_of(instance))?;
        if let Some(errors) =
            order.schema_check(&request).and_then(|check| check(&parameters, &environment.schemas).error_summary())
        {
            return Err(Blocker::stalled(Reason::ErrorWithParameters, errors));
        }
        let policies = environment.policies.of_namespace(environment.labels_of(instance));
        let plan = PlanName::of(&environment.offerings, offer);
        order.check_deadline(&policies, &plan, Timestamp::now())?;
        if order.is_limited(&policies, &plan) {
            order.limit_check(&policies, &environment.offerings)(&self.holdings_beside(instance))?;
        }
        let requiring = order.requiring_approval(&policies, &plan, &request);
        if !requiring.is_empty() && !self.is_approved(instance) {
            found.approval_required_by = requiring;
        }
        found.parameters = parameters;
        Ok(request)
    }

    /// Whether the stored instance has an approval that the broker has yet to carry out, and the apply keeps its request.
    fn is_approved(&self, instance: &Instance) -> bool {
        let request = |of: &Instance| {
            let spec = of.spec.clone();
            (
                spec.cluster_service_plan_ref,
                spec.service_plan_ref,
                spec.parameters,
                spec.parameters_from,
                spec.external_id,
            )
        };
        let live = self.environment.instances.get(&key(instance)).filter(|live| !live.is_ready());
        live.is_some_and(|live| {
            live.status.approval.as_ref().is_some_and(|approval| approval.is_approved())
                && request(live) == request(instance)
                && !self.sources.are_changed(live.key().0, &live.spec.parameters_from)
        })
    }

    fn holdings_beside(&self, instance: &Instance) -> Vec<Holding> {
        let is_other = |other: &&Instance| other.namespace() == instance.namespace() && other.name() != instance.name();
        let stored =
            self.environment.instances.values().filter(is_other).filter(|it| !self.applied.contains_key(&key(*it)));
        let applied = self.applied.values().filter(|it| is_other(&&it.instance)).map(|it| it.holding.clone());
        stored.map(|other| self.holding(other, None)).chain(applied).collect()
    }

    /// `sent` is the plan that the apply puts the instance on.
    fn holding(&self, instance: &Instance, sent: Option<&Offer>) -> Holding {
        let offerings = &self.environment.offerings;
        let plans = sent.map_or_else(
            || PricedPlan::possibly_at_broker(offerings, instance),
            |it| vec![PricedPlan::of(offerings, it)],
        );
        Holding { instance: instance.name().into(), plans: plans.into(), is_deleting: instance.is_deleting() }
    }

    fn record(&mut self, instance: Instance, sent: Option<&Offer>) {
        let (holding, is_provisioned) = (self.holding(&instance, sent), instance.is_provisioned() || sent.is_some());
        self.applied.insert(key(&instance), Applied { instance, holding, is_provisioned });
    }

    fn cost_change(&self, instance: &Instance) -> Money {
        let offerings = &self.environment.offerings;
        let mut change = offerings
            .resolve(instance, None)
            .map(|it| PricedPlan::of(offerings, &it).monthly_cost())
            .unwrap_or_default();
        if let Some(before) = PricedPlan::at_broker(offerings, instance).first().filter(|_| instance.is_provisioned()) {
            change.add(&before.monthly_cost(), -1.0);
        }
        change.0.retain(|_, amount| *amount != 0.0);
        change
    }
}

fn describe(
    call: &Call<Request>,
    accepted: Option<&Request>,
    found: &Resolution,
    status: &InstanceStatus,
    is_adopted: bool,
) -> BrokerCall {
    match (call, accepted) {
        (Call::Create { properties: Request { properties, .. }, .. }, _) => BrokerCall {
            operation: if is_adopted { Action::Adopt } else { Action::Provision },
            plan_id: properties.plan_id().into(),
            sends_parameters: !found.parameters.values.is_empty(),
            maintenance_version: Some(properties.maintenance_version.clone()).filter(|version| !version.is_empty()),
            changes: FieldChange::between(None, properties, false),
        },
        (Call::Update { properties: request, changes, .. }, Some(accepted)) => {
            let (before, after) = (&*accepted.properties, &*request.properties);
            let is_upgrade = *changes == Changes { maintenance: true, ..Changes::NONE };
            BrokerCall {
                operation: if is_upgrade { Action::Upgrade } else { Action::Update },
                plan_id: after.plan_id().into(),
                sends_parameters: sends_parameters(*changes, before, &found.parameters, !status.unconfirmed.is_empty()),
                maintenance_version: sent_version(*changes, after).map(Into::into),
                changes: FieldChange::between(Some(before), after, accepted.has_other_values(request)),
            }
        }
        _ => BrokerCall { operation: Action::Revoke, ..BrokerCall::default() },
    }
}
