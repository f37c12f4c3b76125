//! Creating an instance or a binding, and updating an instance.

use std::ops::ControlFlow::{Break, Continue};

use super::{Decision, Flow, back_off, note, prepared, wanted, write_ahead};
use crate::{Call, Cause, Debt, Failure, Observed, Origin, Properties, Record, Retry, Source, State, Step, Verb};

pub(super) fn create<P: Properties>(seen: &Observed<P>) -> Decision<P> {
    let record = &seen.record;
    let ours = seen.intent.origin == Origin::Generated;
    // Only the bind's answer can have put them there. To ask again would risk mitigating credentials that are in use.
    if ours && record.operation.is_some() && seen.secret().delivers(&record.credentials.id) {
        return note(seen, Record::accept);
    }
    obey_refusal(seen, Verb::Create)?;
    back_off(seen, Verb::Create)?;
    let properties = match replay(seen)? {
        Some(sent) => sent,
        None => wanted(seen, Verb::Create)?,
    };

    let mut ahead = write_ahead(seen, Verb::Create, None, properties);
    let earlier = record.operation.as_ref().and_then(|operation| operation.properties.as_ref());
    if let Some(changes) = earlier.map(|earlier| earlier.changes_to(properties)).filter(|changes| changes.any()) {
        // The broker may have the earlier request, and would then answer this one with a conflict, or ignore it.
        if ours {
            return note(seen, |record| record.start_mitigation(seen.now));
        }
        ahead.unconfirmed = ahead.unconfirmed | changes;
    }
    if ours {
        ahead.debt = Debt::Owed;
    }
    let (repeat, owed_before) = (earlier.is_some(), record.debt == Debt::Owed);
    Break(Step::Call { call: Call::Create { properties: properties.clone(), repeat, owed_before }, ahead: Some(ahead) })
}

pub(super) fn update<P: Properties>(seen: &Observed<P>, accepted: &P) -> Decision<P> {
    let record = &seen.record;
    obey_refusal(seen, Verb::Update)?;
    let pending = record.reconciled_generation != record.observed_generation
        || record.operation.is_some()
        || record.retry.is_some()
        || record.unconfirmed.any();
    if !pending && !seen.intent.follows.any() {
        return Break(Step::Rest(State::Ready, None));
    }
    back_off(seen, Verb::Update)?;
    let replayed = replay(seen)?;
    if let Some(sent) = record.operation.as_ref().filter(|_| replayed.is_none()) {
        let doubt = sent.properties.as_ref().map(|sent| accepted.changes_to(sent)).unwrap_or_default();
        return note(seen, |record| (record.operation, record.unconfirmed) = (None, record.unconfirmed | doubt));
    }
    let properties = match replayed {
        Some(sent) => sent,
        None => wanted(seen, Verb::Update)?,
    };

    let changes = accepted.changes_to(properties) | record.unconfirmed;
    if !pending && !(changes & seen.intent.follows).any() {
        return Break(Step::Rest(State::Ready, None));
    }
    if !changes.any() {
        return note(seen, |record| {
            record.operation = None;
            record.settle();
        });
    }
    Break(Step::Call {
        call: Call::Update { properties: properties.clone(), changes, repeat: replayed.is_some() },
        ahead: Some(write_ahead(seen, Verb::Update, None, properties)),
    })
}

/// After a crash the same request is sent again, whatever the spec says by now: only that tells how it ended.
fn replay<P: Properties>(seen: &Observed<P>) -> Flow<P, Option<&P>> {
    let Some(operation) = seen.record.unanswered() else { return Continue(None) };
    if prepared(seen)?.replayable && operation.properties.is_some() {
        return Continue(operation.properties.as_ref());
    }
    note(seen, |record| {
        let failure = Failure { source: Source::Connection, message: "a restart cut the last attempt short".into() };
        let fresh = Retry { attempts: 0, since: seen.now, due: None, failure, mitigation_error: None };
        record.retry.get_or_insert(fresh).due = Some(seen.now);
    })
}

/// A refusal stands until there is something else to send.
fn obey_refusal<P: Properties>(seen: &Observed<P>, verb: Verb) -> Flow<P> {
    let Some(refusal) = &seen.record.refusal else { return Continue(()) };
    let outlives_spec = refusal.cause == Cause::NotRepeatable;
    if let Some(refused) = refusal.properties.as_ref().filter(|_| outlives_spec || seen.intent.follows.any()) {
        let changes = refused.changes_to(wanted(seen, verb)?);
        if (if outlives_spec { changes } else { changes & seen.intent.follows }).any() {
            return note(seen, |record| (record.refusal, record.retry) = (None, None));
        }
    }
    Break(Step::Rest(State::Refused(verb), None))
}
