//! Deleting an instance or binding at the broker, and orphan mitigation.

use std::ops::ControlFlow::{Break, Continue};

use super::revocation;
use super::rules::{Decision, Rule, back_off, call, delete_secret, poll, update_record, wait};
use crate::time::earliest;
use crate::{
    Call, DeletionOutcome, DeletionStatus, Observed, OperationKind, Origin, Properties, State, Step, Superseded,
};

/// This rule comes before the one for a pause, because it needs no call to the broker.
pub(super) fn remove_finalizer_if_no_call_is_needed<P: Properties>(observed: &Observed<P>) -> Rule<P> {
    let Observed { desired, record, .. } = observed;
    let is_deprovisioning = record.is_polling() && record.operation_kind() == Some(OperationKind::Delete);
    let outcome = match record.deletion {
        DeletionStatus::Succeeded => DeletionOutcome::Deleted,
        DeletionStatus::NotRequired if desired.origin == Origin::Generated => DeletionOutcome::NeverSent,
        DeletionStatus::NotRequired => DeletionOutcome::NeverAccepted,
        DeletionStatus::Required if desired.instance.undelete && record.accepted.is_some() && !is_deprovisioning => {
            DeletionOutcome::Undeleted
        }
        DeletionStatus::Required if desired.abandon => DeletionOutcome::Abandoned,
        DeletionStatus::Required if desired.instance.retain && !waits_for_bindings(observed) && !is_deprovisioning => {
            DeletionOutcome::Retained
        }
        DeletionStatus::Required => return Continue(()),
    };
    Break(Step::RemoveFinalizer(outcome))
}

pub(super) fn finalize<P: Properties>(observed: &Observed<P>) -> Decision<P> {
    let record = &observed.record;
    if observed.desired.instance.protected
        && !(record.is_polling() && record.operation_kind() == Some(OperationKind::Delete))
    {
        return wait(State::Protected, None);
    }
    delete_secret(observed, |_| true)?;
    if !record.credentials.superseded.is_empty() || record.rotation_id().is_some() {
        return unbind_all(observed);
    }
    // A DELETE may interrupt an asynchronous create. If the broker refuses that, the create is polled between attempts.
    if record.operation_kind() == Some(OperationKind::Create) && record.is_polling() {
        return match (back_off(observed, OperationKind::Delete), poll(observed)) {
            (Continue(()), _) => call(Call::Delete),
            (_, Break(Step::Wait { state, until: due, .. })) => wait(state, earliest(due, record.retry_due())),
            _ => call(Call::Poll(OperationKind::Create)),
        };
    }
    poll(observed)?;
    if waits_for_bindings(observed) {
        return wait(State::WaitingForBindings, None);
    }
    // An instance that was never provisioned has no data to keep.
    let kept_until = observed.desired.instance.kept_until.filter(|_| record.accepted.is_some());
    if kept_until.is_some_and(|until| until > observed.now) {
        return wait(State::DeletionDelayed, kept_until);
    }
    back_off(observed, OperationKind::Delete)?;
    call(Call::Delete)
}

/// Deletes a binding that has several ids at the broker. The id in use joins the superseded ones, so that no unbind
/// waits for another. The deletion has succeeded when the last id is gone.
fn unbind_all<P: Properties>(observed: &Observed<P>) -> Decision<P> {
    let (record, credentials) = (&observed.record, &observed.record.credentials);
    if record.operation.is_some() && !record.is_polling() {
        return update_record(observed, |record| record.abort_rotation(Some(observed.now)));
    }
    let bind_is_running = record.is_polling() && record.rotation_id().is_none_or(|id| *id == credentials.id);
    if !bind_is_running && credentials.find_superseded(&credentials.id).is_none() {
        let in_use =
            Superseded { bind_failed: record.accepted.is_none(), ..Superseded::new(credentials.id.clone(), None) };
        return update_record(observed, |record| {
            record.credentials.superseded.push(in_use);
            record.credentials.superseded.iter_mut().for_each(|superseded| superseded.revoke_at = Some(observed.now));
        });
    }
    revocation::advance_due(observed)?;
    let (polling, poll_due) = match poll(observed) {
        Break(Step::Wait { state, until: due, .. }) => (state, due),
        Break(step) => return Break(step),
        Continue(()) => (State::Polling(OperationKind::Revoke), None),
    };
    let has_failed = credentials.superseded.iter().any(|superseded| superseded.async_unbind.is_none());
    let state = if has_failed { State::BackingOff(OperationKind::Revoke) } else { polling };
    wait(state, earliest(poll_due, revocation::next_due(observed)))
}

pub(super) fn mitigate<P: Properties>(observed: &Observed<P>) -> Decision<P> {
    delete_secret(observed, |_| true)?;
    back_off(observed, OperationKind::OrphanMitigation)?;
    call(Call::OrphanMitigation)
}

/// Bindings to an instance that was never provisioned are waiting for it, so waiting for them would be a deadlock.
fn waits_for_bindings<P>(observed: &Observed<P>) -> bool {
    observed.desired.instance.has_bindings && observed.record.accepted.is_some()
}
