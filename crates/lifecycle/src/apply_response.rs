//! [`apply_response`]: from a broker's response to the new record. Each function handles one kind of call.

use std::ops::ControlFlow::{self, Break, Continue};
use std::time::Duration;

use crate::{
    AsyncUnbind, Call, Changes, DeletionStatus, Failure, FailureSource, Observed, Operation, OperationKind, Origin,
    PollState, Polling, Properties, Record, Refusal, RefusalCause, Response, Retry, Time,
};

/// After so many unclear responses to a fetch, a lost Secret is restored by a rotation instead.
const MAX_FETCH_ATTEMPTS: u32 = 5;
/// Some brokers answer the poll of a finished deletion with an error. After so many in a row the DELETE, which is
/// idempotent, is sent again.
const MAX_DELETION_POLL_ERRORS: u32 = 5;

/// Changes only `observed.record` and `observed.transient`.
pub fn apply_response<P: Properties>(observed: &mut Observed<P>, call: &Call<P>, response: Response) {
    // A revocation has a backoff of its own, and does not use up the early retry of the in-progress operation.
    observed.transient.retry_now &= call.operation_kind() == OperationKind::Revoke && !observed.desired.deleting;
    match (call, response) {
        (Call::Poll(kind), response) => on_poll(observed, *kind, response),
        (Call::PollRevocation(id), response) => on_revocation_poll(observed, id, response),
        (Call::Revoke(id), response) => on_revoke(observed, response, id),
        (Call::Fetch, response) => on_fetch(observed, response),
        (_, Response::Accepted { token, retry_after }) => start_polling(observed, call, token, retry_after),
        (Call::Create { repeat, delete_was_required, .. }, response) => {
            on_create(observed, response, *repeat, *delete_was_required)
        }
        (Call::Update { changes, repeat, .. }, response) => on_update(observed, response, *changes, *repeat),
        (Call::Rotate { repeat, .. }, response) => on_rotate(observed, response, *repeat),
        (Call::OrphanMitigation, response) => on_mitigation(observed, response),
        (Call::Delete, response) => on_delete(observed, response),
    }
}

fn start_polling<P: Properties>(
    observed: &mut Observed<P>,
    call: &Call<P>,
    token: Option<String>,
    wait: Option<Duration>,
) {
    let record = &mut observed.record;
    let properties = record.operation.take().and_then(|operation| operation.properties);
    let new_binding_id = if let Call::Rotate { id, .. } = call { Some(id.clone()) } else { None };
    let polling = Some(Polling { token });
    record.operation =
        Some(Operation { kind: call.operation_kind(), new_binding_id, properties, started: observed.now, polling });
    record.deletion = DeletionStatus::Required;
    observed.transient.poll = Some(next_poll(observed, observed.now, wait));
}

fn next_poll<P>(observed: &Observed<P>, started: Time, retry_after: Option<Duration>) -> PollState {
    let retry_policy = observed.desired.retry_policy;
    let due = observed.now + retry_policy.poll_interval(observed.now.since(started), retry_after, observed.jitter);
    PollState { due: due.min(retry_policy.polling_deadline(started)), last: Ok(String::new()), errors: 0 }
}

/// `Break` has the response with which the operation has ended; `Continue` says when to poll again.
fn evaluate_poll<P>(
    observed: &Observed<P>,
    kind: OperationKind,
    started: Time,
    previous: Option<PollState>,
    response: Response,
) -> ControlFlow<Response, PollState> {
    let (retry_policy, errors) =
        (observed.desired.retry_policy, previous.map_or(0, |poll| poll.errors).saturating_add(1));
    match response {
        Response::Done { .. } | Response::Failed { .. } => Break(response),
        // The broker no longer knows the operation, so the DELETE is sent again, to look for a 410.
        Response::Gone { .. } if kind.deletes() => Break(response),
        // The deadline is checked only after a poll, so that an operation that has just finished does not count as failed.
        _ if observed.now >= retry_policy.polling_deadline(started) => {
            let message = format!("the operation did not finish within {}s", retry_policy.polling_duration().as_secs());
            let failure = Failure { source: FailureSource::Broker, message };
            Break(Response::Failed { failure, usable: true, repeatable: true })
        }
        Response::InProgress { description, retry_after } => {
            Continue(PollState { last: Ok(description), ..next_poll(observed, started, retry_after) })
        }
        error if kind.deletes() && errors >= MAX_DELETION_POLL_ERRORS => Break(error),
        error => {
            let (failure, retry_after) = error.into_failure();
            Continue(PollState { last: Err(failure), errors, ..next_poll(observed, started, retry_after) })
        }
    }
}

fn on_poll<P: Properties>(observed: &mut Observed<P>, kind: OperationKind, response: Response) {
    let Some(operation) = &observed.record.operation else { return };
    let sent = observed.record.accepted.as_ref().zip(operation.properties.as_ref());
    let changes = sent.map(|(accepted, sent)| accepted.changes_to(sent)).unwrap_or_default();
    let previous = observed.transient.poll.take();
    let ended = match evaluate_poll(observed, kind, operation.started, previous, response) {
        Break(ended) => ended,
        Continue(next) => return observed.transient.poll = Some(next),
    };
    observed.record.operation.iter_mut().for_each(|operation| operation.polling = None);
    match kind {
        OperationKind::Create => on_create(observed, ended, true, true),
        OperationKind::Update => on_update(observed, ended, changes, true),
        OperationKind::Rotate => on_rotate(observed, ended, true),
        OperationKind::OrphanMitigation => on_mitigation(observed, ended),
        OperationKind::Delete => on_delete(observed, ended),
        // Neither is ever recorded as the in-progress operation.
        OperationKind::Revoke | OperationKind::Fetch => {}
    }
}

fn on_revocation_poll<P: Properties>(observed: &mut Observed<P>, id: &str, response: Response) {
    let Some(unbind) = observed.record.credentials.find_superseded(id).and_then(|it| it.async_unbind.as_ref()) else {
        return;
    };
    let previous = observed.transient.revocation_polls.remove(id);
    match evaluate_poll(observed, OperationKind::Revoke, unbind.started, previous, response) {
        Break(ended) => on_revoke(observed, ended, id),
        Continue(next) => drop(observed.transient.revocation_polls.insert(id.into(), next)),
    }
}

fn on_create<P: Properties>(observed: &mut Observed<P>, response: Response, repeat: bool, delete_was_required: bool) {
    let is_generated = observed.desired.origin == Origin::Generated;
    // Why the request must not be retried, whether it may have created something, and whether to delete that now.
    let (refused, may_exist, orphan) = match &response {
        Response::Done { existed, credentials } => {
            observed.record.accept();
            if !existed || observed.desired.binding.is_some() {
                observed.record.unconfirmed = Changes::NONE;
            }
            observed.transient.pending_credentials = credentials.then(|| observed.record.credentials.id.clone());
            return;
        }
        Response::Conflict(_) if observed.desired.origin == Origin::Adopted => {
            observed.record.accept();
            observed.record.unconfirmed = Changes::NONE;
            return;
        }
        // Under a generated id that has been sent before, the conflict can only be with this object's own earlier request.
        Response::Conflict(_) if is_generated && delete_was_required => (None, true, true),
        Response::Conflict(_) => (Some(RefusalCause::Conflict), repeat, false),
        Response::Refused { .. } => (Some(RefusalCause::Refused), repeat, false),
        Response::TryLater { .. } => (None, repeat, false),
        Response::Unclear { orphan, .. } => (None, true, *orphan),
        _ => (None, true, true),
    };
    give_up_or_retry(observed, response, refused);

    let record = &mut observed.record;
    let given_up = record.refusal.is_some();
    if !may_exist {
        record.operation = None;
        record.deletion = if delete_was_required { DeletionStatus::Required } else { DeletionStatus::NotRequired };
    } else if is_generated && (orphan || given_up) {
        record.start_mitigation(observed.now);
    } else if given_up {
        record.operation = None;
        record.unconfirmed = Changes { plan: true, parameters: true, maintenance: false };
    }
    if given_up && record.operation.is_none() {
        record.retry = None;
    }
}

fn on_update<P: Properties>(observed: &mut Observed<P>, response: Response, changes: Changes, repeat: bool) {
    // Why the request must not be retried, whether it may have changed something, and whether the instance still works.
    let (refused, may_have_changed, usable) = match &response {
        Response::Done { .. } => {
            observed.record.accept();
            observed.record.unconfirmed = Changes::NONE;
            return;
        }
        Response::Refused { usable, repeatable, .. } => {
            (Some(if *repeatable { RefusalCause::Refused } else { RefusalCause::NotRepeatable }), repeat, *usable)
        }
        Response::Conflict(_) | Response::Gone { .. } => (Some(RefusalCause::Refused), repeat, true),
        Response::Unclear { usable, repeatable, .. } | Response::Failed { usable, repeatable, .. } => {
            ((!repeatable).then_some(RefusalCause::NotRepeatable), true, *usable)
        }
        _ => (None, repeat, true),
    };
    give_up_or_retry(observed, response, refused);

    let record = &mut observed.record;
    record.operation = None;
    record.unusable |= !usable;
    if may_have_changed {
        record.unconfirmed = record.unconfirmed.union(changes);
    }
    if record.refusal.is_some() {
        record.retry = None;
    }
}

fn on_rotate<P: Properties>(observed: &mut Observed<P>, response: Response, repeat: bool) {
    if let Response::Done { credentials: true, .. } = response {
        observed.transient.pending_credentials =
            observed.record.operation.as_ref().and_then(|operation| operation.new_binding_id.clone());
        return;
    }
    let may_exist =
        repeat || !matches!(response, Response::Refused { .. } | Response::TryLater { .. } | Response::Conflict(_));
    // A binding that is being restored revokes nothing, so it retries under the same id rather than piling up new ones.
    let same_id_again =
        observed.is_being_restored() && matches!(response, Response::TryLater { .. } | Response::Unclear { .. });
    if let Response::Refused { failure, .. } = response {
        let (message, broker_revision) = (failure.message, observed.desired.broker_revision.clone());
        observed.record.refusal =
            Some(Refusal { cause: RefusalCause::Refused, message, properties: None, broker_revision });
        observed.record.retry = None;
    } else {
        retry_later(observed, response.into_failure());
    }
    if !may_exist {
        observed.record.operation = None;
    } else if !same_id_again {
        let revoke_at = observed.revocation_of_unused();
        observed.record.abort_rotation(revoke_at);
    }
}

fn on_fetch<P: Properties>(observed: &mut Observed<P>, response: Response) {
    let attempts = observed.record.retry.as_ref().map_or(0, |retry| retry.attempts);
    match response {
        Response::Done { credentials: true, .. } => {
            observed.transient.pending_credentials = Some(observed.record.credentials.id.clone())
        }
        Response::TryLater { .. } => return retry_later(observed, response.into_failure()),
        Response::Unclear { .. } if attempts < MAX_FETCH_ATTEMPTS => {
            return retry_later(observed, response.into_failure());
        }
        _ => observed.transient.unfetchable = true,
    }
    if let Some(retry) = &mut observed.record.retry {
        retry.due = Some(observed.now);
    }
}

fn on_mitigation<P: Properties>(observed: &mut Observed<P>, response: Response) {
    // Status keeps reporting the failure of the create, and gives that of the mitigation beside it.
    let cause = observed.record.retry.as_ref().map(|retry| retry.failure.clone());
    if !response.is_deleted() {
        let (failure, retry_after) = response.into_failure();
        let error = failure.message.clone();
        retry_later(observed, (cause.unwrap_or(failure), retry_after));
        observed.record.retry.iter_mut().for_each(|retry| retry.mitigation_error = Some(error.clone()));
        return;
    }
    // A DELETE stays required, because a create that timed out may still take effect after this one.
    let record = &mut observed.record;
    record.operation = None;
    record.retry.take_if(|_| record.refusal.is_some());
    if let Some(retry) = &mut record.retry {
        retry.due = Some(observed.now + observed.desired.retry_policy.backoff(retry.attempts, None, observed.jitter));
        retry.mitigation_error = None;
    }
}

fn on_delete<P: Properties>(observed: &mut Observed<P>, response: Response) {
    let record = &mut observed.record;
    if response.is_deleted() {
        return finish_deletion(record);
    }
    if !record.is_polling() && record.operation_kind() != Some(OperationKind::Delete) {
        let properties = record.operation.take().and_then(|operation| operation.properties);
        record.operation = Some(Operation {
            kind: OperationKind::Delete,
            new_binding_id: None,
            properties,
            started: observed.now,
            polling: None,
        });
    }
    retry_later(observed, response.into_failure());
}

fn finish_deletion<P>(record: &mut Record<P>) {
    (record.deletion, record.accepted, record.operation, record.retry) = (DeletionStatus::Succeeded, None, None, None);
}

fn on_revoke<P: Properties>(observed: &mut Observed<P>, response: Response, id: &str) {
    if response.is_deleted() {
        return forget_credentials(&mut observed.record, id);
    }
    if let Response::Accepted { retry_after, .. } = response {
        observed.transient.revocation_polls.insert(id.into(), next_poll(observed, observed.now, retry_after));
    }
    let Some(superseded) = observed.record.credentials.find_superseded_mut(id) else { return };
    if let Response::Accepted { token, .. } = response {
        return superseded.async_unbind = Some(AsyncUnbind { started: observed.now, token });
    }
    let (failure, retry_after) = response.into_failure();
    superseded.async_unbind = None;
    superseded.attempts = superseded.attempts.saturating_add(1);
    superseded.revoke_at =
        Some(observed.now + observed.desired.retry_policy.backoff(superseded.attempts, retry_after, observed.jitter));
    superseded.last_error.clone_from(&failure.message);
    if observed.desired.deleting {
        retry_later(observed, (failure, retry_after));
    }
}

/// The id in use is revoked only when the binding is deleted. Another id then takes its place, until none is left.
fn forget_credentials<P: Properties>(record: &mut Record<P>, id: &str) {
    record.credentials.superseded.retain(|superseded| superseded.id != id);
    if record.credentials.id == id {
        match record.credentials.superseded.first().map(|superseded| &superseded.id).or(record.rotation_id()).cloned() {
            Some(remaining) => record.credentials.id = remaining,
            None => finish_deletion(record),
        }
    }
}

/// Counts a failed create or update, which is given up if it was refused or has failed for the retry duration.
fn give_up_or_retry<P: Properties>(observed: &mut Observed<P>, response: Response, refused: Option<RefusalCause>) {
    retry_later(observed, response.into_failure());
    let record = &mut observed.record;
    let Some(retry) = &record.retry else { return };
    let timed_out = observed.now.since(retry.since) >= observed.desired.retry_policy.retry_duration;
    record.refusal = refused.or(timed_out.then_some(RefusalCause::TimedOut)).map(|cause| Refusal {
        cause,
        message: retry.failure.message.clone(),
        properties: record.operation.as_ref().and_then(|operation| operation.properties.clone()),
        broker_revision: observed.desired.broker_revision.clone(),
    });
}

pub(crate) fn retry_later<P>(observed: &mut Observed<P>, (failure, retry_after): (Failure, Option<Duration>)) {
    let (attempts, since) = match &observed.record.retry {
        Some(retry) => (retry.attempts.saturating_add(1), retry.since),
        None => (1, observed.now),
    };
    let due = Some(observed.now + observed.desired.retry_policy.backoff(attempts, retry_after, observed.jitter));
    observed.record.retry = Some(Retry { attempts, since, due, failure, mitigation_error: None });
}

impl Response {
    fn into_failure(self) -> (Failure, Option<Duration>) {
        let unexpected = |message: &str| (Failure { source: FailureSource::Broker, message: message.into() }, None);
        match self {
            Response::TryLater { failure, retry_after } => (failure, retry_after),
            Response::Gone { failure, .. }
            | Response::Conflict(failure)
            | Response::Refused { failure, .. }
            | Response::Unclear { failure, .. }
            | Response::Failed { failure, .. } => (failure, None),
            Response::Done { .. } => unexpected("the broker's response had no credentials"),
            Response::Accepted { .. } | Response::InProgress { .. } => {
                unexpected("the broker's response did not fit the call")
            }
        }
    }
}
