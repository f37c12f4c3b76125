//! Deleting an instance or binding at the broker, and orphan mitigation.

use std::ops::ControlFlow::{Break, Continue};

use super::{Decision, Flow, back_off, call, note, poll, revocation};
use crate::timing::earliest;
use crate::{Call, Debt, Farewell, Observed, Origin, Properties, Retired, Secret, State, Step, Verb};

/// Lets a deleted object go, if that takes no call.
pub(super) fn release_if_free<P: Properties>(seen: &Observed<P>) -> Flow<P> {
    let Observed { intent, record, .. } = seen;
    let past_rescue = record.is_polling() && record.verb() == Some(Verb::Delete);
    let farewell = match record.debt {
        Debt::Paid => Farewell::Deleted,
        Debt::None if intent.origin == Origin::Generated => Farewell::Clean,
        Debt::None => Farewell::Unclaimed,
        Debt::Owed if intent.abandon => Farewell::Abandoned,
        Debt::Owed if intent.retain && !waits_for_bindings(seen) && !past_rescue => Farewell::Retained,
        Debt::Owed => return Continue(()),
    };
    Break(Step::Release(farewell))
}

pub(super) fn wind_down<P: Properties>(seen: &Observed<P>) -> Decision<P> {
    let record = &seen.record;
    if seen.intent.protected && !(record.is_polling() && record.verb() == Some(Verb::Delete)) {
        return Break(Step::Rest(State::Protected, None));
    }
    eject(seen, |_| true)?;
    if !record.credentials.retired.is_empty() || record.rotation_id().is_some() {
        return unbind_all(seen);
    }
    // A create may be cut short by a DELETE. If the broker will not have that, polling goes on between attempts.
    if record.verb() == Some(Verb::Create) && record.is_polling() {
        return match (back_off(seen, Verb::Delete), poll(seen)) {
            (Continue(()), _) => call(Call::Delete),
            (_, Break(Step::Rest(state, due))) => Break(Step::Rest(state, earliest(due, record.retry_due()))),
            _ => call(Call::Poll(Verb::Create)),
        };
    }
    poll(seen)?;
    if waits_for_bindings(seen) {
        return Break(Step::Rest(State::WaitingForBindings, None));
    }
    back_off(seen, Verb::Delete)?;
    call(Call::Delete)
}

/// Deletes a binding that has several ids at the broker. The id in use is retired like the others, so that no unbind
/// waits for another, and the deletion has succeeded when the last one is gone.
fn unbind_all<P: Properties>(seen: &Observed<P>) -> Decision<P> {
    let (record, credentials) = (&seen.record, &seen.record.credentials);
    if record.operation.is_some() && !record.is_polling() {
        return note(seen, |record| record.retire_subject(Some(seen.now)));
    }
    let is_being_bound = record.is_polling() && record.rotation_id().is_none_or(|id| *id == credentials.id);
    if !is_being_bound && credentials.find_retired(&credentials.id).is_none() {
        let in_use = Retired { bind_failed: record.accepted.is_none(), ..Retired::new(credentials.id.clone(), None) };
        return note(seen, |record| {
            record.credentials.retired.push(in_use);
            record.credentials.retired.iter_mut().for_each(|retired| retired.revoke_at = Some(seen.now));
        });
    }
    revocation::advance_due(seen)?;
    let (polling, poll_due) = match poll(seen) {
        Break(Step::Rest(state, due)) => (state, due),
        Break(step) => return Break(step),
        Continue(()) => (State::Polling(Verb::Revoke), None),
    };
    let has_failed = credentials.retired.iter().any(|retired| retired.async_unbind.is_none());
    let state = if has_failed { State::BackingOff(Verb::Revoke) } else { polling };
    Break(Step::Rest(state, earliest(poll_due, revocation::next_due(seen))))
}

pub(super) fn mitigate<P: Properties>(seen: &Observed<P>) -> Decision<P> {
    eject(seen, |_| true)?;
    back_off(seen, Verb::Mitigate)?;
    call(Call::Mitigate)
}

/// A Secret goes before its credentials do, so that it never holds revoked ones.
pub(super) fn eject<P>(seen: &Observed<P>, doomed: impl Fn(&str) -> bool) -> Flow<P> {
    match seen.secret() {
        Secret::Ours { id, .. } if doomed(id) => Break(Step::Eject),
        _ => Continue(()),
    }
}

/// Bindings to what never existed are themselves waiting, and must not hold it up in turn.
fn waits_for_bindings<P>(seen: &Observed<P>) -> bool {
    seen.intent.has_dependants && seen.record.accepted.is_some()
}
