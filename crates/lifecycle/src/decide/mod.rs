//! [`decide`]: from the observed state to the next step. [`rules`] explains how to read these functions.

mod credentials;
mod deletion;
mod pods;
mod provisioning;
mod restart;
mod revocation;
mod rules;

use std::ops::ControlFlow::{Break, Continue};

use crate::{
    Observed, OperationKind, Origin, Properties, Record, Refusal, RefusalCause, RevokeAnnotation, State, Step, Time,
    Write,
};
pub use pods::{Hold, hold};
pub use rules::write_ahead;
use rules::{Decision, Rule, poll, update_record, wait};

pub fn decide<P: Properties>(observed: &Observed<P>) -> Step<P> {
    let Break(step) = next(observed);
    match step {
        // Without the finalizer, deleting the object would leave behind whatever the call creates.
        Step::Call { .. } | Step::StartRotation(_) if !observed.desired.has_finalizer => {
            Step::Write(Write::AddFinalizer)
        }
        Step::Wait { state, until, .. } => Step::Wait { state, until, then: write_after_status(observed, state) },
        step => step,
    }
}

fn next<P: Properties>(observed: &Observed<P>) -> Decision<P> {
    repair_unchecked_write(observed)?;
    write_related_objects(observed)?;
    if observed.desired.deleting {
        deletion::remove_finalizer_if_no_call_is_needed(observed)?;
    }
    if observed.desired.paused {
        return wait(State::Paused, None);
    }
    apply_changes(observed)?;
    if observed.desired.deleting {
        return deletion::finalize(observed);
    }
    if let (Some(_), Some(binding)) = (&observed.record.accepted, &observed.desired.binding) {
        return credentials::maintain(observed, binding);
    }
    provisioning::accept_delivered_bind(observed)?;
    poll(observed)?;
    match &observed.record.accepted {
        None if observed.record.operation_kind() == Some(OperationKind::OrphanMitigation) => {
            deletion::mitigate(observed)
        }
        None => provisioning::create(observed),
        Some(accepted) => provisioning::update(observed, accepted),
    }
}

/// A write that no webhook saw, such as a `kubectl replace`, may have dropped the finalizer or the id. A user who
/// removes the finalizer of a checked object does so on purpose, so there it is added back only before a call.
fn repair_unchecked_write<P: Properties>(observed: &Observed<P>) -> Rule<P> {
    let Observed { desired, record, .. } = observed;
    let is_new_write = !desired.checked_by_webhook && desired.generation != record.observed_generation;
    if is_new_write && !desired.has_finalizer {
        return Break(Step::Write(Write::AddFinalizer));
    }
    if desired.has_wrong_id { Break(Step::Write(Write::SetExternalId)) } else { Continue(()) }
}

/// These writes involve no broker, so they are made even while the object is paused.
fn write_related_objects<P: Properties>(observed: &Observed<P>) -> Rule<P> {
    let desired = &observed.desired;
    if !desired.deleting && desired.binding.as_ref().is_some_and(|binding| binding.secret_metadata_is_stale) {
        return Break(Step::Write(Write::RepairSecretMetadata));
    }
    match desired.instance.revoke_annotation {
        Some(RevokeAnnotation::Pending) => Break(Step::Write(Write::RevokeBindings)),
        // If the annotation stayed, it would delete a later binding of the same name.
        Some(RevokeAnnotation::Done) => Break(Step::Write(Write::RemoveRevokeAnnotation)),
        None => Continue(()),
    }
}

/// These writes come after that of status, so that status is saved even if they fail.
fn write_after_status<P: Properties>(observed: &Observed<P>, state: State) -> Option<Write> {
    let desired = &observed.desired;
    if state == State::WaitingForBindings && desired.instance.cascading_deletion {
        return Some(Write::DeleteBindings);
    }
    let (binding, ids) = (desired.binding.as_ref().filter(|_| !desired.deleting)?, observed.record.binding_ids());
    (ids.join(",") != binding.annotated_ids).then_some(Write::AnnotateBindingIds(ids))
}

/// A new spec, or a change to the broker, lifts a refusal and resets the backoff. Adoption lifts a conflict and ends
/// an orphan mitigation.
fn apply_changes<P: Properties>(observed: &Observed<P>) -> Rule<P> {
    let Observed { desired, record, .. } = observed;
    // An in-flight operation finishes under its own generation. Otherwise its success would be reported for the new spec.
    let is_in_flight = matches!(record.operation_kind(), Some(OperationKind::Create | OperationKind::Update))
        && (record.is_polling() || record.interrupted_operation().is_some());
    if desired.generation != record.observed_generation && (desired.deleting || !is_in_flight) {
        return update_record(observed, |record| {
            record.observed_generation = desired.generation;
            reset_backoff(record, observed.now);
        });
    }
    if let Some(refusal) = record.refusal.as_ref().filter(|refusal| refusal.cause != RefusalCause::NotRepeatable)
        && desired.broker_revision.is_some()
        && desired.broker_revision != refusal.broker_revision
    {
        return update_record(observed, |record| match &mut record.refusal {
            // Earlier releases recorded no revision, and an upgrade must not repeat their refused requests.
            Some(Refusal { broker_revision: unknown @ None, .. }) => unknown.clone_from(&desired.broker_revision),
            _ => reset_backoff(record, observed.now),
        });
    }
    if desired.origin == Origin::Adopted {
        if record.refusal.as_ref().is_some_and(|refusal| refusal.cause == RefusalCause::Conflict) {
            return update_record(observed, |record| record.refusal = None);
        }
        if record.operation_kind() == Some(OperationKind::OrphanMitigation) && !record.is_polling() {
            return update_record(observed, |record| record.operation = None);
        }
    }
    Continue(())
}

fn reset_backoff<P>(record: &mut Record<P>, now: Time) {
    record.refusal.take_if(|refusal| refusal.cause != RefusalCause::NotRepeatable);
    if let Some(retry) = &mut record.retry {
        (retry.attempts, retry.since) = (0, now);
        retry.due = retry.due.map(|_| now);
    }
}
