//! The part of status that only an instance has, and what the Go release left out of it.

use catalog_api::ConditionType::{Drifted, Ready};
use catalog_api::{
    Aspect, Class, Instance, InstanceStatus, Kind, MaintenanceInfo, Properties, ProvisionStatus, Reason, SigningKey,
    checksum,
};
use catalog_lifecycle::{Changes, Debt, Record};
use catalog_rules::offerings::Offer;
use jiff::Timestamp;

use super::Pass;
use crate::managed::conditions::{Headline, Tone};
use crate::managed::record::{self, Particulars, Sent, is_from_go};

pub fn record(instance: &Instance, status: &InstanceStatus, checksum_key: &SigningKey) -> Record<Sent> {
    let own = Particulars {
        generation: instance.generation(),
        deleting: instance.is_deleting(),
        exists: instance.is_provisioned(),
        deletion: status.deprovision_status,
        subject: None,
        checksum_key,
    };
    let has = |aspect| status.unconfirmed.contains(&aspect);
    Record {
        unconfirmed: Changes {
            plan: has(Aspect::Plan),
            parameters: has(Aspect::Parameters),
            maintenance: has(Aspect::Maintenance),
        },
        unusable: status.unusable,
        ..record::read(&status.progress, &own)
    }
}

/// Fills in what was sent, where the Go release did not record it. `None` if there is nothing to add.
pub fn complete(instance: &Instance, offer: Option<&Offer>) -> Option<InstanceStatus> {
    let (spec, stored) = (&instance.spec, &instance.status.progress);
    let lacks_plan = |sent: &Option<Box<Properties>>| sent.as_ref().is_some_and(|sent| sent.plan_id().is_empty());
    if !is_from_go(stored) && !lacks_plan(&stored.external_properties) && !lacks_plan(&stored.in_progress_properties) {
        return None;
    }
    let mut status = instance.status.clone();
    let progress = &mut status.progress;
    let from_spec = || {
        let parameter_checksum = spec.parameters.as_ref().and_then(checksum::parameters).unwrap_or_default();
        Box::new(Properties { parameters: spec.parameters.clone(), parameter_checksum, ..Properties::default() })
    };
    if instance.is_provisioned() {
        let accepted = progress.external_properties.get_or_insert_with(from_spec);
        if is_from_go(stored) && stored.reconciled_generation >= instance.generation() {
            accepted.requests = spec.update_requests;
        }
    }
    if progress.async_op_in_progress && !instance.is_deleting() {
        progress.in_progress_properties.get_or_insert_with(from_spec);
    }
    if let Some(sending) = progress.in_progress_properties.as_mut().filter(|_| is_from_go(stored)) {
        sending.requests = spec.update_requests;
    }
    for sent in progress.external_properties.iter_mut().chain(&mut progress.in_progress_properties) {
        if let Some(Offer { plan, .. }) = offer.filter(|_| sent.plan_id().is_empty()) {
            sent.set_plan(plan.scope(), &plan.spec.external_id, &plan.spec.external_name);
        }
    }
    Some(status)
}

/// An instance that is at rest says which operation brought it there.
pub fn ready(stored: &InstanceStatus, record: &Record<Sent>) -> Headline {
    let ready = stored.progress.conditions.holding(Ready).and_then(|ready| Reason::parse(&ready.reason));
    let was_provisioned = stored.provision_status == ProvisionStatus::Provisioned;
    let (reason, message) = match ready.map_or(was_provisioned, |reason| reason == Reason::InstanceUpdatedSuccessfully)
    {
        true => (Reason::InstanceUpdatedSuccessfully, "The instance was updated successfully"),
        false => (Reason::ProvisionedSuccessfully, "The instance was provisioned successfully"),
    };
    if record.unusable {
        let message = "The broker has said that the instance cannot be used until an update repairs it";
        return Headline::new(Tone::Stalled, Reason::UpdateInstanceCallFailed, message);
    }
    Headline::new(Tone::Ready, reason, message)
}

impl Pass<'_> {
    /// All of status but the conditions that tell the state.
    pub(super) fn status_from(&self, record: &Record<Sent>) -> InstanceStatus {
        let (spec, mut status) = (&self.instance().spec, self.status().clone());
        let accepted = record.accepted.as_ref().map(|sent| &*sent.0);
        if accepted.is_none() || status.progress.external_properties.as_deref() != accepted {
            status.progress.conditions.toggle(Drifted, None, Timestamp::now());
        }
        status.deprovision_status = record::write(record, &mut status.progress, false);
        status.provision_status = match (accepted, record.debt, status.provision_status) {
            (Some(_), ..) => ProvisionStatus::Provisioned,
            (None, Debt::Paid, _) | (None, _, ProvisionStatus::Provisioned) => ProvisionStatus::NotProvisioned,
            (None, _, stored) => stored,
        };
        let Changes { plan, parameters, maintenance } = record.unconfirmed;
        let aspects = [(plan, Aspect::Plan), (parameters, Aspect::Parameters), (maintenance, Aspect::Maintenance)];
        status.unconfirmed = aspects.into_iter().filter_map(|(is, aspect)| is.then_some(aspect)).collect();
        status.unusable = record.unusable;
        status.dashboard_url = self.dashboard_url.clone().or(status.dashboard_url);
        status.upgrade_available = self.upgrade_available(accepted);
        status.shared_bindings = self.bindings.shared();
        if let Some(class) = spec.class_choice() {
            status.user_specified_class_name = format!("{}/{}", Class::kind_in(class.scope), class.value);
        }
        status.user_specified_plan_name = spec.plan_choice().map_or("", |plan| plan.value).into();
        status
    }

    pub(super) fn upgrade_available(&self, accepted: Option<&Properties>) -> Option<MaintenanceInfo> {
        let (accepted, class) = (accepted?, self.subject.route.class.as_ref()?);
        let cache = self.subject.context.cache.read();
        let offered = cache.offerings.plan_by_id(class, accepted.plan_id())?.spec.maintenance_info.as_ref()?;
        let is_new = offered.version != accepted.maintenance_version && !offered.version.is_empty();
        (is_new && self.subject.api_version().has_maintenance_info()).then(|| offered.clone())
    }
}
