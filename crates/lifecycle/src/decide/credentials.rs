//! Keeping working credentials in a bound binding's Secret: delivery, healing and rotation.

use std::ops::ControlFlow::{Break, Continue};

use super::deletion::revoke_due;
use super::{Decision, Flow, back_off, call, note, prepared, wanted, write_ahead};
use crate::timing::earliest;
use crate::{Call, Delivery, Observed, Properties, Record, Retired, Secret, State, Step, Time, Verb};

/// Past this many credentials that await revocation, rotation waits.
const MAX_RETIRED: usize = 32;

pub(super) fn maintain<P: Properties>(seen: &Observed<P>, delivery: &Delivery) -> Decision<P> {
    let credentials = &seen.record.credentials;
    // An application with no credentials comes first; otherwise what is overdue does.
    if delivery.secret.delivers(&credentials.id) {
        revoke_due(seen)?;
    }
    let Break(step) = deliver(seen, delivery);
    let Step::Rest(state, until) = step else { return Break(step) };
    revoke_due(seen)?;
    let upcoming = credentials.retired.iter().map(|retired| retired.revoke_at).chain([credentials.expiry.expires_at]);
    Break(Step::Rest(state, earliest(until, upcoming.flatten().filter(|time| *time > seen.now).min())))
}

/// A broker may take days over an unbind. A fetch changes nothing there, so it need not wait as a rotation must.
pub(super) fn heal_during_revocation<P: Properties>(seen: &Observed<P>) -> Flow<P> {
    let record = &seen.record;
    let Some(delivery) = seen.intent.delivery.as_ref().filter(|_| record.verb() == Some(Verb::Revoke)) else {
        return Continue(());
    };
    let id = &record.credentials.id;
    if delivery.secret.delivers(id) || delivery.secret == Secret::Foreign || back_off(seen, Verb::Fetch).is_break() {
        return Continue(());
    }
    refill(seen, delivery)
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
    finish_rotation(seen, delivery)?;
    if delivery.secret == Secret::Foreign {
        return Break(Step::Rest(State::SecretTaken, None));
    }
    refill(seen, delivery)?;
    if !delivery.secret.delivers(&record.credentials.id) {
        return rotate(seen);
    }
    let Some(issued) = record.credentials.issued else { return note(seen, |record| issue(record, seen)) };

    let scheduled = delivery.rotate_every.map(|every| issued + every);
    let due = earliest(scheduled, record.credentials.expiry.renewal(issued));
    if delivery.rotate_requests > record.credentials.served_requests || due.is_some_and(|due| due <= seen.now) {
        return rotate(seen);
    }
    if record.reconciled_generation != record.observed_generation || record.retry.is_some() || record.refusal.is_some()
    {
        return note(seen, Record::settle);
    }
    Break(Step::Rest(State::Ready, due))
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
    let Some(id) = seen.record.operation.as_ref().and_then(|operation| operation.subject.as_ref()) else {
        return Continue(());
    };
    if delivery.secret.delivers(id) {
        return note(seen, |record| promote(record, seen, id, seen.now + delivery.keep_old));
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

fn promote<P: Properties>(record: &mut Record<P>, seen: &Observed<P>, id: &str, end_of_overlap: Time) {
    let old = std::mem::replace(&mut record.credentials.id, id.into());
    record.credentials.retired.push(Retired::new(old, None));
    if !seen.is_being_restored() {
        for retired in &mut record.credentials.retired {
            retired.revoke_at.get_or_insert(end_of_overlap);
        }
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
