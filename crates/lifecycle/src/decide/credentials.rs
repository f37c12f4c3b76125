//! Keeping working credentials in a bound binding's Secret: delivery, healing and rotation.

use std::ops::ControlFlow::{Break, Continue};

use super::{Decision, Flow, back_off, call, note, poll, prepared, revocation, wanted, write_ahead};
use crate::timing::earliest;
use crate::{Call, Delivery, Observed, Origin, Properties, Record, Retired, Secret, State, Step, Time, Verb};

/// Past this many credentials that await revocation, rotation waits.
const MAX_RETIRED: usize = 32;

pub(super) fn maintain<P: Properties>(seen: &Observed<P>, delivery: &Delivery) -> Decision<P> {
    let credentials = &seen.record.credentials;
    // An application with no credentials comes first; otherwise an overdue revocation does.
    if delivery.secret.delivers(&credentials.id) {
        revocation::start_due(seen)?;
    }
    let Break(step) = deliver(seen, delivery);
    let Step::Rest(state, until) = step else { return Break(step) };
    revocation::advance_due(seen)?;
    let state =
        if state == State::Ready && revocation::is_polling(seen) { State::Polling(Verb::Revoke) } else { state };
    let expiry = credentials.expiry.expires_at.filter(|expiry| *expiry > seen.now);
    Break(Step::Rest(state, [until, revocation::next_due(seen), expiry].into_iter().flatten().min()))
}

/// A broker may take days over a bind. A fetch changes nothing at the broker, so it does not wait for that.
fn poll_rotation<P: Properties>(seen: &Observed<P>, delivery: &Delivery) -> Flow<P> {
    let needs_refill = !delivery.secret.delivers(&seen.record.credentials.id) && delivery.secret != Secret::Foreign;
    if seen.record.is_polling() && needs_refill && back_off(seen, Verb::Fetch).is_continue() {
        refill(seen, delivery)?;
    }
    poll(seen)
}

/// Gets the credentials in use into the Secret, from memory or from the broker, if either has them.
fn refill<P: Properties>(seen: &Observed<P>, delivery: &Delivery) -> Flow<P> {
    let (id, memory) = (&seen.record.credentials.id, &seen.memory);
    if memory.held.as_ref() == Some(id) {
        back_off(seen, Verb::Fetch)?;
        return Break(Step::Store);
    }
    if !delivery.secret.delivers(id) && delivery.retrievable && !memory.unfetchable {
        back_off(seen, Verb::Fetch)?;
        return call(Call::Fetch);
    }
    Continue(())
}

fn deliver<P: Properties>(seen: &Observed<P>, delivery: &Delivery) -> Decision<P> {
    let record = &seen.record;
    poll_rotation(seen, delivery)?;
    finish_rotation(seen, delivery)?;
    if delivery.secret == Secret::Foreign {
        return Break(Step::Rest(State::SecretTaken, None));
    }
    refill(seen, delivery)?;
    if !delivery.secret.delivers(&record.credentials.id) {
        return rotate(seen);
    }
    if record.credentials.issued.is_none() {
        return note(seen, |record| issue(record, seen));
    }

    let due = next_rotation(record, delivery);
    if delivery.rotate_requests > record.credentials.served_requests || due.is_some_and(|due| due <= seen.now) {
        return rotate(seen);
    }
    if record.reconciled_generation != record.observed_generation || record.retry.is_some() || record.refusal.is_some()
    {
        return note(seen, Record::settle);
    }
    Break(Step::Rest(State::Ready, due))
}

/// When the user's schedule or the broker's expiry asks for new credentials.
fn next_rotation<P>(record: &Record<P>, delivery: &Delivery) -> Option<Time> {
    let issued = record.credentials.issued?;
    earliest(delivery.rotate_every.map(|every| issued + every), record.credentials.expiry.renewal(issued))
}

fn rotate<P: Properties>(seen: &Observed<P>) -> Decision<P> {
    if seen.record.refusal.is_some() {
        return Break(Step::Rest(State::Refused(Verb::Rotate), None));
    }
    back_off(seen, Verb::Rotate)?;
    if seen.record.credentials.retired.iter().filter(|retired| retired.revoke_at.is_some()).count() >= MAX_RETIRED {
        return Break(Step::Rest(State::WaitingForRevocations, None));
    }
    Break(Step::BeginRotation(wanted(seen, Verb::Rotate)?.clone()))
}

/// A rotation ends only when the Secret has the new credentials. Until then the old ones are those in use.
fn finish_rotation<P: Properties>(seen: &Observed<P>, delivery: &Delivery) -> Flow<P> {
    let Some(id) = seen.record.rotation_id() else { return Continue(()) };
    if delivery.secret.delivers(id) {
        return note(seen, |record| promote(record, seen, delivery, id));
    }
    back_off(seen, Verb::Rotate)?;
    if seen.memory.held.as_ref() == Some(id) {
        return Break(Step::Store);
    }
    match &prepared(seen)?.wanted {
        Some(properties) => Break(Step::Call {
            call: Call::Rotate { id: id.clone(), properties: properties.clone(), repeat: true },
            ahead: Some(write_ahead(seen, Verb::Rotate, Some(id.clone()), properties)),
        }),
        None => note(seen, |record| record.retire_subject(seen.revocation_of_unused())),
    }
}

/// Makes `id` the credentials in use, and schedules the revocation of the earlier ones.
fn promote<P: Properties>(record: &mut Record<P>, seen: &Observed<P>, delivery: &Delivery, id: &str) {
    let sent = record.operation.as_ref().and_then(|operation| operation.properties.as_ref());
    let was_asked_for = sent.is_some_and(|sent| sent.requests() > record.credentials.served_requests)
        || next_rotation(record, delivery).is_some_and(|due| due <= seen.now);
    let old = std::mem::replace(&mut record.credentials.id, id.into());
    // Credentials under an id that was not generated here may be in use outside the Secret. A rotation that only
    // replaces a lost Secret leaves them working.
    let was_generated_here = seen.intent.origin == Origin::Generated || old != delivery.external_id;
    let end_of_overlap = (!seen.is_being_restored()).then_some(seen.now + delivery.keep_old);
    record.credentials.retired.push(Retired::new(old, end_of_overlap.filter(|_| was_generated_here)));
    for retired in record.credentials.retired.iter_mut().filter(|_| was_asked_for) {
        retired.revoke_at = retired.revoke_at.or(end_of_overlap);
    }
    record.accept();
    issue(record, seen);
}

fn issue<P>(record: &mut Record<P>, seen: &Observed<P>) {
    record.credentials.issued = Some(seen.now);
    if let Secret::Ours { expiry, .. } = seen.secret() {
        record.credentials.expiry = *expiry;
    }
}
