//! Small rules that the others are built from.
//!
//! A rule returns `Break(step)` if it applies, and `Continue` if it does not. So `rule(observed)?;` reads as "take this
//! rule's step if it has one", and the order of the lines in a function is the priority of its rules.

use std::ops::ControlFlow::{self, Break, Continue};

use crate::{
    Call, Observed, Operation, OperationKind, Properties, Record, Resolved, SecretState, State, Step, Time, Write,
};

pub(super) type Rule<P, T = ()> = ControlFlow<Step<P>, T>;
/// A rule that always applies.
pub(super) type Decision<P> = Rule<P, std::convert::Infallible>;

/// While the in-progress operation is asynchronous, polls it or waits for the next poll.
pub(super) fn poll<P: Properties>(observed: &Observed<P>) -> Rule<P> {
    let Some(kind) = observed.record.operation_kind().filter(|_| observed.record.is_polling()) else {
        return Continue(());
    };
    match observed.transient.poll.as_ref().map(|poll| poll.due) {
        Some(due) if due > observed.now => wait(State::Polling(kind), Some(due)),
        _ => call(Call::Poll(kind)),
    }
}

/// Waits until the next attempt is due.
pub(super) fn back_off<P: Properties>(observed: &Observed<P>, kind: OperationKind) -> Rule<P> {
    match observed.record.retry_due() {
        Some(due) if due > observed.now && !observed.transient.retry_now => wait(State::BackingOff(kind), Some(due)),
        _ => Continue(()),
    }
}

/// Gives the resolved request, once it has been resolved and the spec refers to its class and plan.
pub(super) fn resolved<P>(observed: &Observed<P>) -> Rule<P, &Resolved<P>> {
    match &observed.resolved {
        None => Break(Step::Resolve),
        Some(resolved) if resolved.references_are_stale => Break(Step::Write(Write::SetReferences)),
        Some(resolved) => Continue(resolved),
    }
}

/// Gives the request that the spec asks for, or waits while something blocks it.
pub(super) fn desired_request<P>(observed: &Observed<P>, kind: OperationKind) -> Rule<P, &P> {
    resolved(observed)?.request.as_ref().map_or(wait(State::Blocked(kind), None), Continue)
}

pub(super) fn update_record<P: Properties, T>(
    observed: &Observed<P>,
    change: impl FnOnce(&mut Record<P>),
) -> Rule<P, T> {
    let mut record = observed.record.clone();
    change(&mut record);
    Break(Step::UpdateRecord(record))
}

pub(super) fn call<P, T>(call: Call<P>) -> Rule<P, T> {
    Break(Step::Call { call, write_ahead: None })
}

/// The record to save before a call that can create or change something.
pub fn write_ahead<P: Properties>(
    observed: &Observed<P>,
    kind: OperationKind,
    new_binding_id: Option<String>,
    properties: &P,
) -> Record<P> {
    let mut record = observed.record.clone();
    record.operation = Some(Operation {
        kind,
        new_binding_id,
        properties: Some(properties.clone()),
        started: observed.now,
        polling: None,
    });
    if let Some(retry) = &mut record.retry {
        retry.due = None;
    }
    record
}

pub(super) fn wait<P, T>(state: State, until: Option<Time>) -> Rule<P, T> {
    Break(Step::Wait { state, until, then: None })
}

/// The Secret is deleted before its credentials are revoked, so that it never holds revoked credentials.
pub(super) fn delete_secret<P>(observed: &Observed<P>, is_being_revoked: impl Fn(&str) -> bool) -> Rule<P> {
    match observed.secret() {
        SecretState::Owned { id, .. } if is_being_revoked(id) => Break(Step::DeleteSecret),
        _ => Continue(()),
    }
}
