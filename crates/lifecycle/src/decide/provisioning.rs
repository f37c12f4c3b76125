//! Creating an instance or a binding, and updating an instance.

use std::ops::ControlFlow::{Break, Continue};

use super::rules::{Decision, Rule, back_off, desired_request, resolved, update_record, wait, write_ahead};
use crate::{
    Call, DeletionStatus, Failure, FailureSource, Observed, OperationKind, Origin, Properties, Record, RefusalCause,
    Retry, State, Step,
};

/// If the Secret has the credentials, the bind succeeded before a crash. Sending or polling it again could fail, and
/// orphan mitigation would then revoke credentials that are in use.
pub(super) fn accept_delivered_bind<P: Properties>(observed: &Observed<P>) -> Rule<P> {
    let record = &observed.record;
    if observed.desired.origin == Origin::Generated
        && record.operation_kind() == Some(OperationKind::Create)
        && observed.secret().contains(&record.credentials.id)
    {
        return update_record(observed, Record::accept);
    }
    Continue(())
}

pub(super) fn create<P: Properties>(observed: &Observed<P>) -> Decision<P> {
    let record = &observed.record;
    let is_generated = observed.desired.origin == Origin::Generated;
    wait_while_refused(observed, OperationKind::Create)?;
    back_off(observed, OperationKind::Create)?;
    let properties = match request_to_resend(observed)? {
        Some(sent) => sent,
        None => desired_request(observed, OperationKind::Create)?,
    };

    let mut to_save = write_ahead(observed, OperationKind::Create, None, properties);
    let earlier = record.in_progress_properties();
    if let Some(changes) = earlier.map(|earlier| earlier.changes_to(properties)).filter(|changes| changes.any()) {
        // The broker may have the earlier request, and would then answer this one with a conflict, or ignore it.
        if is_generated {
            return update_record(observed, |record| record.start_mitigation(observed.now));
        }
        to_save.unconfirmed = to_save.unconfirmed.union(changes);
    }
    if is_generated {
        to_save.deletion = DeletionStatus::Required;
    }
    let (repeat, delete_was_required) = (earlier.is_some(), record.deletion == DeletionStatus::Required);
    Break(Step::Call {
        call: Call::Create { properties: properties.clone(), repeat, delete_was_required },
        write_ahead: Some(to_save),
    })
}

pub(super) fn update<P: Properties>(observed: &Observed<P>, accepted: &P) -> Decision<P> {
    let record = &observed.record;
    wait_while_refused(observed, OperationKind::Update)?;
    let pending = record.reconciled_generation != record.observed_generation
        || record.operation.is_some()
        || record.retry.is_some()
        || record.unconfirmed.any();
    if !pending && !observed.desired.instance.watched_changes.any() {
        return wait(State::Ready, None);
    }
    back_off(observed, OperationKind::Update)?;
    let resent = request_to_resend(observed)?;
    if let Some(sent) = record.operation.as_ref().filter(|_| resent.is_none()) {
        let unconfirmed = sent.properties.as_ref().map(|sent| accepted.changes_to(sent)).unwrap_or_default();
        return update_record(observed, |record| {
            (record.operation, record.unconfirmed) = (None, record.unconfirmed.union(unconfirmed))
        });
    }
    let properties = match resent {
        Some(sent) => sent,
        None => desired_request(observed, OperationKind::Update)?,
    };

    let changes = accepted.changes_to(properties).union(record.unconfirmed);
    if !pending && !changes.intersects(observed.desired.instance.watched_changes) {
        return wait(State::Ready, None);
    }
    if !changes.any() {
        return update_record(observed, |record| {
            record.operation = None;
            record.mark_reconciled();
        });
    }
    Break(Step::Call {
        call: Call::Update { properties: properties.clone(), changes, repeat: resent.is_some() },
        write_ahead: Some(write_ahead(observed, OperationKind::Update, None, properties)),
    })
}

/// After a crash the interrupted request is sent again, even if the spec has changed since, because only its response
/// tells how it ended. If it cannot be rebuilt, it counts as a failed attempt.
fn request_to_resend<P: Properties>(observed: &Observed<P>) -> Rule<P, Option<&P>> {
    let Some(operation) = observed.record.interrupted_operation() else { return Continue(None) };
    if resolved(observed)?.can_resend && operation.properties.is_some() {
        return Continue(operation.properties.as_ref());
    }
    update_record(observed, |record| {
        let failure = Failure {
            source: FailureSource::Connection,
            message: "a restart of the controller interrupted the last attempt".into(),
        };
        let fresh = Retry { attempts: 0, since: observed.now, due: None, failure, mitigation_error: None };
        record.retry.get_or_insert(fresh).due = Some(observed.now);
    })
}

/// A new spec lifts most refusals in `apply_changes`. This lifts one when the request itself has changed, as after a
/// change of a watched Secret, which is the only way out of a refusal that the broker called not repeatable.
fn wait_while_refused<P: Properties>(observed: &Observed<P>, kind: OperationKind) -> Rule<P> {
    let Some(refusal) = &observed.record.refusal else { return Continue(()) };
    let is_not_repeatable = refusal.cause == RefusalCause::NotRepeatable;
    if let Some(refused) =
        refusal.properties.as_ref().filter(|_| is_not_repeatable || observed.desired.instance.watched_changes.any())
    {
        let changes = refused.changes_to(desired_request(observed, kind)?);
        if changes.intersects(observed.desired.instance.watched_changes) || (is_not_repeatable && changes.any()) {
            return update_record(observed, |record| (record.refusal, record.retry) = (None, None));
        }
    }
    wait(State::Refused(kind), None)
}
