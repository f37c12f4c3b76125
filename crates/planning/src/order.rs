//! The request that an instance's spec asks for, and the checks that it has to pass before it is sent. The webhook's
//! rules are applied again here, because the webhook admits what it cannot check yet.

use catalog_api::{Instance, Properties, Reason, UpgradePolicy, UserInfo};
use catalog_lifecycle::{Origin, Properties as _, Record};
use catalog_osb::ApiVersion;
use catalog_rules::Findings;
use catalog_rules::access::{Labels, why_not_shareable};
use catalog_rules::offerings::{Offer, Offerings};
use catalog_rules::parameters::{Parameters, Purpose};
use catalog_rules::policies::{Holding, NamespacePolicies, PlanName, PricedPlan};
use catalog_rules::schema::{Quote, Schemas};
use jiff::Timestamp;

use crate::{Blocker, Request};

/// An instance with the plan that its spec names.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub instance: &'a Instance,
    pub offer: &'a Offer,
    pub record: &'a Record<Request>,
    pub origin: Origin,
    pub api_version: ApiVersion,
}

impl Order<'_> {
    pub fn request(&self, parameters: &Parameters, user: Option<&UserInfo>) -> Request {
        let plan = &self.offer.plan;
        let mut properties = Properties {
            user_info: user.cloned(),
            requests: self.instance.spec.update_requests,
            maintenance_version: self.maintenance_version().into(),
            ..Properties::default()
        };
        properties.set_plan(plan.scope(), &plan.spec.external_id, &plan.spec.external_name);
        Request::with_parameters(parameters, properties)
    }

    /// The version that the instance runs once the request is carried out.
    pub fn maintenance_version(&self) -> &str {
        let offered =
            self.offer.plan.spec.maintenance_info.as_ref().filter(|_| self.api_version.has_maintenance_info());
        let (offered, asked) = (offered.map_or("", |info| &info.version), self.asked_version());
        let upgrades = self.instance.spec.upgrade_policy == Some(UpgradePolicy::Automatic) || asked == offered;
        match self.accepted() {
            // An adopted service may run any version, so none is sent unless the spec names the offered one.
            None if self.origin == Origin::Adopted && asked != offered => "",
            Some(accepted) if self.is_plan_of(accepted) && (!upgrades || offered.is_empty()) => {
                &accepted.maintenance_version
            }
            _ => offered,
        }
    }

    /// The version that the spec asks for, if the instance does not run it and the plan no longer offers it.
    pub fn withdrawn_version(&self) -> Option<&str> {
        let running = &self.accepted().filter(|accepted| self.is_plan_of(accepted))?.maintenance_version;
        Some(self.asked_version())
            .filter(|asked| !asked.is_empty() && asked != running && self.maintenance_version() == running)
    }

    /// Whether the instance's namespace may order the plan, or move to it.
    pub fn check_plan(&self, offerings: &Offerings, labels: Option<&Labels>) -> Result<(), Blocker> {
        let Self { instance, offer, .. } = *self;
        match self.accepted() {
            Some(accepted) => offerings.check_plan_change(instance, accepted.plan_id(), offer, labels)?,
            None if self.origin == Origin::Adopted => offerings.check_access(instance, offer, labels)?,
            None => {
                offerings.check_order(instance, offer, labels)?;
                let is_new_share = instance.spec.shared_with.is_some() && self.is_new_plan();
                if let Some(why) = why_not_shareable(&offer.class).filter(|_| is_new_share) {
                    return Err(Blocker::stalled(Reason::ClassNotShareable, why));
                }
            }
        }
        Ok(())
    }

    /// The check of the parameters against the plan's schema, if one is needed. It can be slow, so the caller runs it.
    pub fn schema_check(&self, request: &Request) -> Option<impl FnOnce(&Parameters, &Schemas) -> Findings + use<>> {
        let (plan, accepted) = (self.offer.plan.clone(), self.record.accepted.clone());
        let is_needed = match &accepted {
            Some(accepted) => accepted.changes_to(request).parameters || self.record.unconfirmed.parameters,
            // An adopted service exists already, so its parameters need not fit the schema for a new one.
            None => self.origin != Origin::Adopted,
        };
        is_needed.then_some(move |own: &Parameters, schemas: &Schemas| match accepted {
            Some(accepted) => own.check_update(schemas, &plan, &accepted.properties, Quote::Nothing).findings,
            None => own.check(schemas, &plan, Purpose::Create, Quote::Nothing),
        })
    }

    /// A service that is adopted or restored was ordered before, so the deadline does not apply to it.
    pub fn check_deadline(&self, policies: &NamespacePolicies, plan: &PlanName, now: Timestamp) -> Result<(), Blocker> {
        let is_new_order = self.is_new_plan() && (self.origin != Origin::Adopted || self.accepted().is_some());
        match policies.deprecation(plan).filter(|deprecated| is_new_order && deprecated.is_past_deadline(now)) {
            Some(deprecated) => Err(Blocker::stalled(Reason::PlanPastDeadline, deprecated.to_string())),
            None => Ok(()),
        }
    }

    /// The policies under which `request` needs an approval. An upgrade, or the same parameters again, need none.
    ///
    /// An adoption needs one too, because the broker creates a service under an id that it does not know.
    pub fn requiring_approval(&self, policies: &NamespacePolicies, plan: &PlanName, request: &Request) -> Vec<String> {
        let is_change = |accepted: &Request| accepted.changes_to(request).plan || accepted.has_other_values(request);
        if self.record.accepted.as_ref().is_none_or(is_change) { policies.requiring_approval(plan) } else { Vec::new() }
    }

    /// Whether the request has to be counted against a limit.
    pub fn is_limited(&self, policies: &NamespacePolicies, plan: &PlanName) -> bool {
        self.is_new_plan() && policies.has_limit_on(plan)
    }

    /// The check of the limits, given the other instances of the namespace. It can be slow, so the caller runs it.
    pub fn limit_check(
        &self,
        policies: &NamespacePolicies,
        offerings: &Offerings,
    ) -> impl FnOnce(&[Holding]) -> Result<(), Blocker> + use<> {
        let (wanted, own) = (PricedPlan::of(offerings, self.offer), PricedPlan::at_broker(offerings, self.instance));
        let policies = policies.clone();
        move |others| {
            policies.check_limits(&wanted, &own, others).map_err(|why| Blocker::stalled(Reason::LimitReached, why))
        }
    }

    /// Whether the broker neither has the plan for this instance nor is being sent it.
    fn is_new_plan(&self) -> bool {
        let mut sent = self.record.accepted.iter().chain(self.record.in_progress_properties());
        !sent.any(|sent| self.is_plan_of(&sent.properties))
    }

    fn is_plan_of(&self, sent: &Properties) -> bool {
        sent.plan_id() == self.offer.plan.spec.external_id
    }

    fn accepted(&self) -> Option<&Properties> {
        self.record.accepted.as_ref().map(|accepted| &*accepted.properties)
    }

    fn asked_version(&self) -> &str {
        self.instance.spec.maintenance_info.as_ref().map_or("", |info| &info.version)
    }
}
