//! From what was observed to the next step.

mod credentials;
mod deletion;
mod provisioning;
mod revocation;

use std::ops::ControlFlow::{self, Break, Continue};

use crate::{
    Call, Cause, Observed, Operation, Origin, Prepared, Properties, Record, Refusal, State, Step, Time, Verb, Write,
};

/// `Break` is the step to take; `?` returns it.
type Flow<P, T = ()> = ControlFlow<Step<P>, T>;
/// A rule that always ends in a step.
type Decision<P> = Flow<P, std::convert::Infallible>;

pub fn decide<P: Properties>(seen: &Observed<P>) -> Step<P> {
    match next(seen) {
        // Without the finalizer, deleting the object would leave behind whatever the call creates.
        Break(Step::Call { .. } | Step::BeginRotation(_)) if !seen.intent.has_finalizer => {
            Step::Write(Write::AddFinalizer)
        }
        Break(step) => step,
    }
}

fn next<P: Properties>(seen: &Observed<P>) -> Decision<P> {
    repair_unchecked_write(seen)?;
    if seen.intent.deleting {
        deletion::release_if_free(seen)?;
    }
    if seen.intent.paused {
        return Break(Step::Rest(State::Paused, None));
    }
    notice_changes(seen)?;
    if seen.intent.deleting {
        return deletion::wind_down(seen);
    }
    if let (Some(_), Some(delivery)) = (&seen.record.accepted, &seen.intent.delivery) {
        return credentials::maintain(seen, delivery);
    }
    poll(seen)?;
    match &seen.record.accepted {
        None if seen.record.verb() == Some(Verb::Mitigate) => deletion::mitigate(seen),
        None => provisioning::create(seen),
        Some(accepted) => provisioning::update(seen, accepted),
    }
}

/// A write that no webhook saw, such as a `kubectl replace`, may have dropped the finalizer or the id. A user who
/// removes the finalizer of a checked object means to, so that one gets it back only before a call.
fn repair_unchecked_write<P: Properties>(seen: &Observed<P>) -> Flow<P> {
    let Observed { intent, record, .. } = seen;
    let is_new_write = !intent.checked_by_webhook && intent.generation != record.observed_generation;
    if is_new_write && !intent.has_finalizer {
        return Break(Step::Write(Write::AddFinalizer));
    }
    if intent.has_wrong_id { Break(Step::Write(Write::SetExternalId)) } else { Continue(()) }
}

/// A new spec, or a change to the broker, lifts a refusal and resets the backoff. Adoption lifts a conflict and ends
/// an orphan mitigation.
fn notice_changes<P: Properties>(seen: &Observed<P>) -> Flow<P> {
    let Observed { intent, record, .. } = seen;
    // An operation is finished under the generation that asked for it, or its success would pass for the new spec's.
    let under_way = matches!(record.verb(), Some(Verb::Create | Verb::Update))
        && (record.is_polling() || record.unanswered().is_some());
    if intent.generation != record.observed_generation && (intent.deleting || !under_way) {
        return note(seen, |record| {
            record.observed_generation = intent.generation;
            retry_afresh(record, seen.now);
        });
    }
    if let Some(refusal) = record.refusal.as_ref().filter(|refusal| refusal.cause != Cause::NotRepeatable)
        && intent.broker_revision.is_some()
        && intent.broker_revision != refusal.broker_revision
    {
        return note(seen, |record| match &mut record.refusal {
            // Earlier releases recorded no revision, and an upgrade must not repeat their refused requests.
            Some(Refusal { broker_revision: unknown @ None, .. }) => unknown.clone_from(&intent.broker_revision),
            _ => retry_afresh(record, seen.now),
        });
    }
    if intent.origin == Origin::Claimed {
        if record.refusal.as_ref().is_some_and(|refusal| refusal.cause == Cause::Conflict) {
            return note(seen, |record| record.refusal = None);
        }
        if record.verb() == Some(Verb::Mitigate) && !record.is_polling() {
            return note(seen, |record| record.operation = None);
        }
    }
    Continue(())
}

fn retry_afresh<P>(record: &mut Record<P>, now: Time) {
    record.refusal.take_if(|refusal| refusal.cause != Cause::NotRepeatable);
    if let Some(retry) = &mut record.retry {
        (retry.attempts, retry.since) = (0, now);
        retry.due = retry.due.map(|_| now);
    }
}

fn poll<P: Properties>(seen: &Observed<P>) -> Flow<P> {
    let Some(verb) = seen.record.verb().filter(|_| seen.record.is_polling()) else { return Continue(()) };
    match seen.memory.poll.as_ref().map(|poll| poll.due) {
        Some(due) if due > seen.now => Break(Step::Rest(State::Polling(verb), Some(due))),
        _ => call(Call::Poll(verb)),
    }
}

fn back_off<P: Properties>(seen: &Observed<P>, verb: Verb) -> Flow<P> {
    match seen.record.retry_due() {
        Some(due) if due > seen.now && !seen.memory.nudged => Break(Step::Rest(State::BackingOff(verb), Some(due))),
        _ => Continue(()),
    }
}

fn prepared<P>(seen: &Observed<P>) -> Flow<P, &Prepared<P>> {
    seen.prepared.as_ref().map_or(Break(Step::Prepare), Continue)
}

fn wanted<P>(seen: &Observed<P>, verb: Verb) -> Flow<P, &P> {
    prepared(seen)?.wanted.as_ref().map_or(Break(Step::Rest(State::Blocked(verb), None)), Continue)
}

fn note<P: Properties, T>(seen: &Observed<P>, change: impl FnOnce(&mut Record<P>)) -> Flow<P, T> {
    let mut record = seen.record.clone();
    change(&mut record);
    Break(Step::Note(record))
}

fn call<P, T>(call: Call<P>) -> Flow<P, T> {
    Break(Step::Call { call, ahead: None })
}

/// The record to save before a call that can create or change something.
pub(crate) fn write_ahead<P: Properties>(
    seen: &Observed<P>,
    verb: Verb,
    subject: Option<String>,
    properties: &P,
) -> Record<P> {
    let mut record = seen.record.clone();
    record.operation =
        Some(Operation { verb, subject, properties: Some(properties.clone()), started: seen.now, polling: None });
    if let Some(retry) = &mut record.retry {
        retry.due = None;
    }
    record
}
