//! From a broker's answer to what is recorded.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use crate::{
    Answer, AsyncUnbind, Call, Cause, Changes, Debt, Failure, Observed, Operation, Origin, PollState, Polling,
    Properties, Record, Refusal, Retry, Source, Time, Verb,
};

/// After so many unclear answers to a fetch, a lost Secret is healed by a rotation.
const MAX_FETCH_ATTEMPTS: u32 = 5;
/// Some brokers answer the poll of a finished deletion with an error. After so many in a row the DELETE, which is
/// idempotent, is sent again.
const MAX_DELETION_POLL_ERRORS: u32 = 5;

/// Changes the record and the memory in `seen`, and nothing else.
pub fn absorb<P: Properties>(seen: &mut Observed<P>, call: &Call<P>, answer: Answer) {
    // A revocation has a backoff of its own, and does not use up the early retry of the in-progress operation.
    seen.memory.nudged &= call.verb() == Verb::Revoke && !seen.intent.deleting;
    match (call, answer) {
        (Call::Poll(verb), answer) => polled(seen, *verb, answer),
        (Call::PollRevocation(id), answer) => revocation_polled(seen, id, answer),
        (Call::Revoke(id), answer) => revoked(seen, answer, id),
        (Call::Fetch, answer) => fetched(seen, answer),
        (_, Answer::Accepted { token, retry_after }) => start_polling(seen, call, token, retry_after),
        (Call::Create { repeat, owed_before, .. }, answer) => created(seen, answer, *repeat, *owed_before),
        (Call::Update { changes, repeat, .. }, answer) => updated(seen, answer, *changes, *repeat),
        (Call::Rotate { repeat, .. }, answer) => rotated(seen, answer, *repeat),
        (Call::Mitigate, answer) => mitigated(seen, answer),
        (Call::Delete, answer) => deleted(seen, answer),
    }
}

fn start_polling<P: Properties>(seen: &mut Observed<P>, call: &Call<P>, token: Option<String>, wait: Option<Duration>) {
    let record = &mut seen.record;
    let properties = record.operation.take().and_then(|operation| operation.properties);
    let subject = if let Call::Rotate { id, .. } = call { Some(id.clone()) } else { None };
    let polling = Some(Polling { token });
    record.operation = Some(Operation { verb: call.verb(), subject, properties, started: seen.now, polling });
    record.debt = Debt::Owed;
    seen.memory.poll = Some(next_poll(seen, seen.now, wait));
}

fn next_poll<P>(seen: &Observed<P>, started: Time, asked: Option<Duration>) -> PollState {
    let limits = seen.intent.limits;
    let due = seen.now + limits.poll_interval(seen.now.since(started), asked, seen.jitter);
    PollState { due: due.min(limits.polling_deadline(started)), last: Ok(String::new()), errors: 0 }
}

/// `Break` has the answer with which the operation has ended; `Continue` says when to poll again.
fn judge_poll<P>(
    seen: &Observed<P>,
    verb: Verb,
    started: Time,
    previous: Option<PollState>,
    answer: Answer,
) -> ControlFlow<Answer, PollState> {
    let (limits, errors) = (seen.intent.limits, previous.map_or(0, |poll| poll.errors).saturating_add(1));
    match answer {
        Answer::Done { .. } | Answer::Failed { .. } => Break(answer),
        // The broker no longer knows the operation, so the DELETE is sent again, to look for a 410.
        Answer::Gone { .. } if verb.deletes() => Break(answer),
        // Checked only here, so that the broker is always asked once more before it is given up on.
        _ if seen.now >= limits.polling_deadline(started) => {
            let message = format!("the operation did not finish within {}s", limits.polling_duration().as_secs());
            let failure = Failure { source: Source::Broker, message };
            Break(Answer::Failed { failure, usable: true, repeatable: true })
        }
        Answer::InProgress { description, retry_after } => {
            Continue(PollState { last: Ok(description), ..next_poll(seen, started, retry_after) })
        }
        error if verb.deletes() && errors >= MAX_DELETION_POLL_ERRORS => Break(error),
        error => {
            let (failure, retry_after) = error.into_failure();
            Continue(PollState { last: Err(failure), errors, ..next_poll(seen, started, retry_after) })
        }
    }
}

fn polled<P: Properties>(seen: &mut Observed<P>, verb: Verb, answer: Answer) {
    let Some(operation) = &seen.record.operation else { return };
    let sent = seen.record.accepted.as_ref().zip(operation.properties.as_ref());
    let changes = sent.map(|(accepted, sent)| accepted.changes_to(sent)).unwrap_or_default();
    let previous = seen.memory.poll.take();
    let ended = match judge_poll(seen, verb, operation.started, previous, answer) {
        Break(ended) => ended,
        Continue(next) => return seen.memory.poll = Some(next),
    };
    seen.record.operation.iter_mut().for_each(|operation| operation.polling = None);
    match verb {
        Verb::Create => created(seen, ended, true, true),
        Verb::Update => updated(seen, ended, changes, true),
        Verb::Rotate => rotated(seen, ended, true),
        Verb::Mitigate => mitigated(seen, ended),
        Verb::Delete => deleted(seen, ended),
        // Neither is ever recorded as the in-progress operation.
        Verb::Revoke | Verb::Fetch => {}
    }
}

fn revocation_polled<P: Properties>(seen: &mut Observed<P>, id: &str, answer: Answer) {
    let Some(unbind) = seen.record.credentials.find_retired(id).and_then(|it| it.async_unbind.as_ref()) else { return };
    let previous = seen.memory.revocation_polls.remove(id);
    match judge_poll(seen, Verb::Revoke, unbind.started, previous, answer) {
        Break(ended) => revoked(seen, ended, id),
        Continue(next) => drop(seen.memory.revocation_polls.insert(id.into(), next)),
    }
}

fn created<P: Properties>(seen: &mut Observed<P>, answer: Answer, repeat: bool, owed_before: bool) {
    let ours = seen.intent.origin == Origin::Generated;
    let (refused, may_exist, orphan) = match &answer {
        Answer::Done { existed, credentials } => {
            seen.record.accept();
            if !existed || seen.intent.delivery.is_some() {
                seen.record.unconfirmed = Changes::NONE;
            }
            seen.memory.held = credentials.then(|| seen.record.credentials.id.clone());
            return;
        }
        Answer::Conflict(_) if seen.intent.origin == Origin::Claimed => {
            seen.record.accept();
            seen.record.unconfirmed = Changes::NONE;
            return;
        }
        // Only an earlier request of ours can be in the way of a generated id that has been sent before.
        Answer::Conflict(_) if ours && owed_before => (None, true, true),
        Answer::Conflict(_) => (Some(Cause::Conflict), repeat, false),
        Answer::Refused { .. } => (Some(Cause::Refused), repeat, false),
        Answer::Later { .. } => (None, repeat, false),
        Answer::Unclear { orphan, .. } => (None, true, *orphan),
        _ => (None, true, true),
    };
    give_up_or_retry(seen, answer, refused);

    let record = &mut seen.record;
    let given_up = record.refusal.is_some();
    if !may_exist {
        record.operation = None;
        record.debt = if owed_before { Debt::Owed } else { Debt::None };
    } else if ours && (orphan || given_up) {
        record.start_mitigation(seen.now);
    } else if given_up {
        record.operation = None;
        record.unconfirmed = Changes { plan: true, parameters: true, maintenance: false };
    }
    if given_up && record.operation.is_none() {
        record.retry = None;
    }
}

fn updated<P: Properties>(seen: &mut Observed<P>, answer: Answer, changes: Changes, repeat: bool) {
    let (refused, may_have_changed, usable) = match &answer {
        Answer::Done { .. } => {
            seen.record.accept();
            seen.record.unconfirmed = Changes::NONE;
            return;
        }
        Answer::Refused { usable, repeatable, .. } => {
            (Some(if *repeatable { Cause::Refused } else { Cause::NotRepeatable }), repeat, *usable)
        }
        Answer::Conflict(_) | Answer::Gone { .. } => (Some(Cause::Refused), repeat, true),
        Answer::Unclear { usable, repeatable, .. } | Answer::Failed { usable, repeatable, .. } => {
            ((!repeatable).then_some(Cause::NotRepeatable), true, *usable)
        }
        _ => (None, repeat, true),
    };
    give_up_or_retry(seen, answer, refused);

    let record = &mut seen.record;
    record.operation = None;
    record.unusable |= !usable;
    if may_have_changed {
        record.unconfirmed = record.unconfirmed | changes;
    }
    if record.refusal.is_some() {
        record.retry = None;
    }
}

fn rotated<P: Properties>(seen: &mut Observed<P>, answer: Answer, repeat: bool) {
    if let Answer::Done { credentials: true, .. } = answer {
        seen.memory.held = seen.record.operation.as_ref().and_then(|operation| operation.subject.clone());
        return;
    }
    let may_exist = repeat || !matches!(answer, Answer::Refused { .. } | Answer::Later { .. } | Answer::Conflict(_));
    // What is not revoked would pile up, so a restore asks under the same id for as long as that can work.
    let same_id_again = seen.is_being_restored() && matches!(answer, Answer::Later { .. } | Answer::Unclear { .. });
    if let Answer::Refused { failure, .. } = answer {
        let (message, broker_revision) = (failure.message, seen.intent.broker_revision.clone());
        seen.record.refusal = Some(Refusal { cause: Cause::Refused, message, properties: None, broker_revision });
        seen.record.retry = None;
    } else {
        retry_later(seen, answer.into_failure());
    }
    if !may_exist {
        seen.record.operation = None;
    } else if !same_id_again {
        let revoke_at = seen.revocation_of_unused();
        seen.record.retire_subject(revoke_at);
    }
}

fn fetched<P: Properties>(seen: &mut Observed<P>, answer: Answer) {
    let attempts = seen.record.retry.as_ref().map_or(0, |retry| retry.attempts);
    match answer {
        Answer::Done { credentials: true, .. } => seen.memory.held = Some(seen.record.credentials.id.clone()),
        Answer::Later { .. } => return retry_later(seen, answer.into_failure()),
        Answer::Unclear { .. } if attempts < MAX_FETCH_ATTEMPTS => return retry_later(seen, answer.into_failure()),
        _ => seen.memory.unfetchable = true,
    }
    if let Some(retry) = &mut seen.record.retry {
        retry.due = Some(seen.now);
    }
}

fn mitigated<P: Properties>(seen: &mut Observed<P>, answer: Answer) {
    // The error that led here stays the one on show.
    let cause = seen.record.retry.as_ref().map(|retry| retry.failure.clone());
    if !answer.is_deleted() {
        let (failure, retry_after) = answer.into_failure();
        let error = failure.message.clone();
        retry_later(seen, (cause.unwrap_or(failure), retry_after));
        seen.record.retry.iter_mut().for_each(|retry| retry.mitigation_error = Some(error.clone()));
        return;
    }
    // The debt stays: a request that timed out may yet take effect, after this DELETE.
    let record = &mut seen.record;
    record.operation = None;
    record.retry.take_if(|_| record.refusal.is_some());
    if let Some(retry) = &mut record.retry {
        retry.due = Some(seen.now + seen.intent.limits.backoff(retry.attempts, None, seen.jitter));
        retry.mitigation_error = None;
    }
}

fn deleted<P: Properties>(seen: &mut Observed<P>, answer: Answer) {
    let record = &mut seen.record;
    if answer.is_deleted() {
        return finish_deletion(record);
    }
    if !record.is_polling() && record.verb() != Some(Verb::Delete) {
        let properties = record.operation.take().and_then(|operation| operation.properties);
        record.operation =
            Some(Operation { verb: Verb::Delete, subject: None, properties, started: seen.now, polling: None });
    }
    retry_later(seen, answer.into_failure());
}

fn finish_deletion<P>(record: &mut Record<P>) {
    (record.debt, record.accepted, record.operation, record.retry) = (Debt::Paid, None, None, None);
}

fn revoked<P: Properties>(seen: &mut Observed<P>, answer: Answer, id: &str) {
    if answer.is_deleted() {
        return forget_credentials(&mut seen.record, id);
    }
    if let Answer::Accepted { retry_after, .. } = answer {
        seen.memory.revocation_polls.insert(id.into(), next_poll(seen, seen.now, retry_after));
    }
    let Some(retired) = seen.record.credentials.find_retired_mut(id) else { return };
    if let Answer::Accepted { token, .. } = answer {
        return retired.async_unbind = Some(AsyncUnbind { started: seen.now, token });
    }
    let (failure, retry_after) = answer.into_failure();
    retired.async_unbind = None;
    retired.attempts = retired.attempts.saturating_add(1);
    retired.revoke_at = Some(seen.now + seen.intent.limits.backoff(retired.attempts, retry_after, seen.jitter));
    retired.last_error.clone_from(&failure.message);
    if seen.intent.deleting {
        retry_later(seen, (failure, retry_after));
    }
}

/// The id in use is revoked only when the binding is deleted. Another id then takes its place, until none is left.
fn forget_credentials<P: Properties>(record: &mut Record<P>, id: &str) {
    record.credentials.retired.retain(|retired| retired.id != id);
    if record.credentials.id == id {
        match record.credentials.retired.first().map(|retired| &retired.id).or(record.rotation_id()).cloned() {
            Some(remaining) => record.credentials.id = remaining,
            None => finish_deletion(record),
        }
    }
}

/// Counts a failed create or update, which is given up if it was refused or has failed for the retry duration.
fn give_up_or_retry<P: Properties>(seen: &mut Observed<P>, answer: Answer, refused: Option<Cause>) {
    retry_later(seen, answer.into_failure());
    let record = &mut seen.record;
    let Some(retry) = &record.retry else { return };
    let timed_out = seen.now.since(retry.since) >= seen.intent.limits.retry_duration;
    record.refusal = refused.or(timed_out.then_some(Cause::TimedOut)).map(|cause| Refusal {
        cause,
        message: retry.failure.message.clone(),
        properties: record.operation.as_ref().and_then(|operation| operation.properties.clone()),
        broker_revision: seen.intent.broker_revision.clone(),
    });
}

pub(crate) fn retry_later<P>(seen: &mut Observed<P>, (failure, asked): (Failure, Option<Duration>)) {
    let (attempts, since) = match &seen.record.retry {
        Some(retry) => (retry.attempts.saturating_add(1), retry.since),
        None => (1, seen.now),
    };
    let due = Some(seen.now + seen.intent.limits.backoff(attempts, asked, seen.jitter));
    seen.record.retry = Some(Retry { attempts, since, due, failure, mitigation_error: None });
}

impl Answer {
    fn is_deleted(&self) -> bool {
        matches!(self, Answer::Done { .. } | Answer::Gone { for_certain: true, .. })
    }

    fn into_failure(self) -> (Failure, Option<Duration>) {
        let unexpected = |message: &str| (Failure { source: Source::Broker, message: message.into() }, None);
        match self {
            Answer::Later { failure, retry_after } => (failure, retry_after),
            Answer::Gone { failure, .. }
            | Answer::Conflict(failure)
            | Answer::Refused { failure, .. }
            | Answer::Unclear { failure, .. }
            | Answer::Failed { failure, .. } => (failure, None),
            Answer::Done { .. } => unexpected("the broker's answer had no credentials"),
            Answer::Accepted { .. } | Answer::InProgress { .. } => {
                unexpected("the broker's answer did not fit the call")
            }
        }
    }
}
