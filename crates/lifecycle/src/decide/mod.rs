//! From what was observed to the next step.

mod credentials;
mod deletion;
mod provisioning;

use std::ops::ControlFlow::{self, Break, Continue};

use crate::{Call, Cause, Observed, Operation, Origin, Prepared, Properties, Record, State, Step, Verb};

/// `Break` is the step to take; `?` returns it.
type Flow<P, T = ()> = ControlFlow<Step<P>, T>;
/// A rule that always ends in a step.
type Decision<P> = Flow<P, std::convert::Infallible>;

pub fn decide<P: Properties>(seen: &Observed<P>) -> Step<P> {
    let Break(step) = next(seen);
    step
}

fn next<P: Properties>(seen: &Observed<P>) -> Decision<P> {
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
    credentials::heal_during_revocation(seen)?;
    poll(seen)?;
    match (&seen.record.accepted, &seen.intent.delivery) {
        (None, _) if seen.record.verb() == Some(Verb::Mitigate) => deletion::mitigate(seen),
        (None, _) => provisioning::create(seen),
        (Some(accepted), None) => provisioning::update(seen, accepted),
        (Some(_), Some(delivery)) => credentials::maintain(seen, delivery),
    }
}

/// A new spec lifts a refusal and starts the backoff afresh; adoption lifts a conflict and ends a mitigation.
fn notice_changes<P: Properties>(seen: &Observed<P>) -> Flow<P> {
    let Observed { intent, record, .. } = seen;
    // An operation is finished under the generation that asked for it, or its success would pass for the new spec's.
    let under_way = matches!(record.verb(), Some(Verb::Create | Verb::Update))
        && (record.is_polling() || record.unanswered().is_some());
    if intent.generation != record.observed_generation && (intent.deleting || !under_way) {
        return note(seen, |record| {
            record.observed_generation = intent.generation;
            record.refusal.take_if(|refusal| refusal.cause != Cause::NotRepeatable);
            if let Some(retry) = &mut record.retry {
                (retry.attempts, retry.since) = (0, seen.now);
                retry.due = retry.due.map(|_| seen.now);
            }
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

fn poll<P: Properties>(seen: &Observed<P>) -> Flow<P> {
    let Some(verb) = seen.record.verb().filter(|_| seen.record.is_polling()) else { return Continue(()) };
    match seen.memory.poll_due {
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
