//! Every DELETE that goes to a broker is decided here.

use std::ops::ControlFlow::{Break, Continue};

use super::{Decision, Flow, back_off, call, note, poll};
use crate::timing::earliest;
use crate::{Call, Credentials, Debt, Farewell, Observed, Origin, Properties, Retired, Secret, State, Step, Verb};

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
    eject(seen, |_| true)?;
    // A create may be cut short by a DELETE. If the broker will not have that, polling goes on between attempts.
    if record.verb() == Some(Verb::Create) && record.is_polling() {
        return match (back_off(seen, Verb::Delete), poll(seen)) {
            (Continue(()), _) => call(Call::Delete),
            (_, Break(Step::Rest(state, due))) => Break(Step::Rest(state, earliest(due, record.retry_due()))),
            _ => call(Call::Poll(Verb::Create)),
        };
    }
    poll(seen)?;
    if record.verb() == Some(Verb::Rotate) {
        return note(seen, |record| record.retire_subject(Some(seen.now)));
    }
    if waits_for_bindings(seen) {
        return Break(Step::Rest(State::WaitingForBindings, None));
    }
    back_off(seen, Verb::Delete)?;
    // The debt stands for all of a binding's ids, so one of them goes last, to settle it. One that the broker will not
    // unbind takes that place, or it would keep the credentials in use alive.
    match record.credentials.retired.iter().min_by_key(|retired| retired.attempts) {
        Some(retired) if retired.attempts > 0 => note(seen, |record| {
            let Credentials { id, retired, .. } = &mut record.credentials;
            let last = retired.remove(0).id;
            retired.push(Retired::new(std::mem::replace(id, last), Some(seen.now)));
        }),
        Some(retired) => call(Call::Revoke(retired.id.clone())),
        None => call(Call::Delete),
    }
}

pub(super) fn mitigate<P: Properties>(seen: &Observed<P>) -> Decision<P> {
    eject(seen, |_| true)?;
    back_off(seen, Verb::Mitigate)?;
    call(Call::Mitigate)
}

/// Revokes the old credentials whose overlap has ended.
pub(super) fn revoke_due<P: Properties>(seen: &Observed<P>) -> Flow<P> {
    let mut retired = seen.record.credentials.retired.iter();
    match retired.find(|retired| retired.revoke_at.is_some_and(|due| due <= seen.now)) {
        Some(due) if seen.record.operation.is_none() => {
            eject(seen, |id| id == due.id)?;
            call(Call::Revoke(due.id.clone()))
        }
        _ => Continue(()),
    }
}

/// A Secret goes before its credentials do, so that it never holds revoked ones.
fn eject<P>(seen: &Observed<P>, doomed: impl Fn(&str) -> bool) -> Flow<P> {
    match seen.secret() {
        Secret::Ours { id, .. } if doomed(id) => Break(Step::Eject),
        _ => Continue(()),
    }
}

/// Bindings to what never existed are themselves waiting, and must not hold it up in turn.
fn waits_for_bindings<P>(seen: &Observed<P>) -> bool {
    seen.intent.has_dependants && seen.record.accepted.is_some()
}
