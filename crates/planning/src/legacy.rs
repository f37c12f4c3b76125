//! Reads the status that the Go release stored. The controller rewrites it at the object's first reconcile.

use catalog_api::ConditionType::{Failed, OrphanMitigation, Ready};
use catalog_api::{
    Binding, DeletionStatus, Instance, InstanceStatus, Operation, Progress, Properties, Refusal, Retry, checksum,
};
use catalog_rules::offerings::Offer;

/// The Go release wrote no observedGeneration on its conditions.
fn is_from_go(progress: &Progress) -> bool {
    let conditions = &progress.conditions;
    let is_new = conditions.0.is_empty() && progress.reconciled_generation == 0 && progress.current_operation.is_none();
    !is_new && conditions.get(Ready).is_none_or(|ready| ready.observed_generation.is_none())
}

/// The Go release's bindings, and its oldest instances, have no observedGeneration.
pub fn observed_generation(progress: &Progress, generation: i64, has_operation: bool) -> i64 {
    match progress.observed_generation {
        Some(observed) if observed != 0 || !is_from_go(progress) => observed,
        _ if has_operation || progress.conditions.holds(Failed) => generation,
        _ => progress.reconciled_generation,
    }
}

/// The Go release gave up on a deletion after a week, and its oldest objects have no deletion status.
pub fn deletion_status(stored: DeletionStatus, progress: &Progress, exists: bool) -> DeletionStatus {
    match stored {
        DeletionStatus::Failed => DeletionStatus::Required,
        DeletionStatus::Unset if exists || progress.orphan_mitigation_in_progress => DeletionStatus::Required,
        stored => stored,
    }
}

/// The Go release kept the cause of an orphan mitigation only in a condition.
pub fn retry(progress: &Progress) -> Option<Retry> {
    let condition = progress.conditions.holding(OrphanMitigation).filter(|_| is_from_go(progress))?;
    Some(Retry {
        attempts: 1,
        since: condition.last_transition_time.clone(),
        last_error: condition.message.clone(),
        ..Retry::default()
    })
}

/// The Go release kept a refusal only in the condition `Failed`.
pub fn refusal(progress: &Progress) -> Option<Refusal> {
    let condition = progress.conditions.holding(Failed).filter(|_| is_from_go(progress))?;
    Some(Refusal { message: condition.message.clone(), ..Refusal::default() })
}

/// Whether the broker has the binding, or `None` if the Go release did not write its status. The Go release set
/// `externalProperties` before it had written the Secret, and left it set after a failure.
pub fn binding_exists(binding: &Binding) -> Option<bool> {
    let progress = Some(&binding.status.progress).filter(|progress| is_from_go(progress))?;
    let unfinished = progress.current_operation == Some(Operation::Bind) || progress.orphan_mitigation_in_progress;
    let failed = progress.conditions.holds(Failed) && !binding.is_deleting();
    Some(progress.conditions.is_ready() || (progress.external_properties.is_some() && !unfinished && !failed))
}

/// The instance's status with the requests that the Go release did not record, taken from the spec. `None` if nothing
/// is missing.
pub fn complete_instance_status(instance: &Instance, offer: Option<&Offer>) -> Option<InstanceStatus> {
    let (spec, stored) = (&instance.spec, &instance.status.progress);
    let lacks_plan = |sent: &Option<Box<Properties>>| sent.as_ref().is_some_and(|sent| sent.plan_id().is_empty());
    if !is_from_go(stored) && !lacks_plan(&stored.external_properties) && !lacks_plan(&stored.in_progress_properties) {
        return None;
    }
    let mut status = instance.status.clone();
    let progress = &mut status.progress;
    let from_spec = || {
        let parameter_checksum =
            spec.parameters.as_ref().and_then(|own| checksum::parameters(&own.parse())).unwrap_or_default();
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
