//! The state diagram as `apply_response` sees it. Each row is one transition: the state in which a call was made, the
//! call, the broker's response, and the record that follows, together with any credentials that await their write.

mod fixtures;

use catalog_lifecycle::OperationKind::{Create, Delete, OrphanMitigation, Rotate, Update};
use catalog_lifecycle::*;
use fixtures::*;

macro_rules! table {
    ($($name:literal: $given:expr, $call:expr, $response:expr => $expected:expr;)*) => {$({
        let (mut actual, expected) = ($given.0, $expected.0);
        apply_response(&mut actual, &$call, $response);
        assert_eq!(actual.record, expected.record, $name);
        assert_eq!(actual.transient.pending_credentials, expected.transient.pending_credentials, $name);
    })*};
}

const DONE: Response = Response::Done { existed: false, credentials: false };
const CREDENTIALS: Response = Response::Done { existed: false, credentials: true };
const ACCEPTED: Response = Response::Accepted { token: None, retry_after: None };
const IN_PROGRESS: Response = Response::InProgress { description: String::new(), retry_after: None };
const SMALL: Option<Plan> = Some(Plan::Small);
const LARGE: Option<Plan> = Some(Plan::Large);

#[test]
fn creating_under_a_generated_id() {
    let first = Call::Create { properties: Plan::Small, repeat: false, delete_was_required: false };
    let again = Call::Create { properties: Plan::Small, repeat: true, delete_was_required: true };
    let poll = Call::Poll(Create);
    let sent = || new_instance().sending(Create).delete_required();
    let polling = || new_instance().polling(Create);
    let mitigating = || sent().sending(OrphanMitigation).retry_at(None);
    table! {
        "done": sent(), first, DONE => ready_instance();
        "done, with credentials": new_binding().sending(Create), first, CREDENTIALS
            => new_binding().accepted().pending_credentials(OLD_ID);
        "202": sent(), first, ACCEPTED => polling();
        "try later": sent(), first, try_later() => new_instance().backing_off();
        "try later, after a resend": sent(), again, try_later() => sent().backing_off();
        "try later, for the retry duration":
            sent().retry_at(None).with(|it| it.now = in_seconds(600)), first, try_later()
            => new_instance().refused(RefusalCause::TimedOut, SMALL);
        "refused": sent(), first, refused(true) => new_instance().refused(RefusalCause::Refused, SMALL);
        "refused, after a resend": sent(), again, refused(true) => mitigating().refused(RefusalCause::Refused, SMALL);
        "conflict": sent(), first, conflict() => new_instance().refused(RefusalCause::Conflict, SMALL);
        "conflict with its own request": sent(), again, conflict() => mitigating();
        "unclear": sent(), first, unclear() => mitigating();
        "poll: in progress": polling(), poll, IN_PROGRESS => polling();
        "poll: error": polling(), poll, try_later() => polling();
        "poll: succeeded": polling(), poll, DONE => ready_instance();
        "poll: failed": polling(), poll, failed(true) => mitigating();
        "mitigation: done": mitigating(), Call::OrphanMitigation, DONE
            => new_instance().delete_required().backing_off();
        "mitigation: 202": mitigating(), Call::OrphanMitigation, ACCEPTED => mitigating().polling(OrphanMitigation);
        "mitigation: error": mitigating(), Call::OrphanMitigation, unclear() => mitigating().with(|it| {
            let retry = it.record.retry.as_mut().unwrap();
            (retry.attempts, retry.due, retry.mitigation_error) = (2, Some(in_seconds(2)), Some(failure().message));
        });
    }
}

#[test]
fn creating_under_any_other_id() {
    let create = Call::Create { properties: Plan::Small, repeat: false, delete_was_required: false };
    let sent = || new_instance().origin(Origin::Supplied).sending(Create);
    table! {
        "done": sent(), create, DONE => ready_instance();
        "202, from which a DELETE is required": sent(), create, ACCEPTED => sent().polling(Create);
        "unclear, which is never mitigated": sent(), create, unclear() => sent().backing_off();
        "poll: failed": sent().polling(Create), Call::Poll(Create), failed(true)
            => sent().delete_required().backing_off();
        "conflict": sent(), create, conflict() => new_instance().refused(RefusalCause::Conflict, SMALL);
        "conflict, when adopted": sent().origin(Origin::Adopted), create, conflict() => ready_instance();
    }
}

#[test]
fn updating() {
    let update = Call::Update { properties: Plan::Large, changes: PLAN_CHANGE, repeat: false };
    let sent = || ready_instance().sending(Update);
    let updated = || ready_instance().with(|it| it.record.accepted = LARGE);
    let unconfirmed = || ready_instance().with(|it| it.record.unconfirmed = PLAN_CHANGE).backing_off();
    table! {
        "done": sent(), update, DONE => updated();
        "202": sent(), update, ACCEPTED => sent().polling(Update);
        "try later": sent(), update, try_later() => ready_instance().backing_off();
        "unclear": sent(), update, unclear() => unconfirmed();
        "refused": sent(), update, refused(true) => ready_instance().refused(RefusalCause::Refused, LARGE);
        "refused, and not repeatable": sent(), update, refused(false)
            => ready_instance().refused(RefusalCause::NotRepeatable, LARGE);
        "poll: succeeded": sent().polling(Update), Call::Poll(Update), DONE => updated();
        "poll: failed": sent().polling(Update), Call::Poll(Update), failed(true) => unconfirmed();
        "poll: failed, and unusable": sent().polling(Update), Call::Poll(Update), failed(false)
            => unconfirmed().with(|it| it.record.unusable = true);
    }
}

#[test]
fn fetching_and_rotating_credentials() {
    let rotate = Call::Rotate { id: NEW_ID.into(), properties: Plan::Small, repeat: false };
    let sent = || ready_binding().sending(Rotate);
    let unused = Superseded { bind_failed: true, ..Superseded::new(NEW_ID.into(), Some(NOW)) };
    let aborted = || ready_binding().with(|it| it.record.credentials.superseded.push(unused.clone())).backing_off();
    let being_restored = || new_binding().accepted().origin(Origin::Adopted).sending(Rotate);
    table! {
        "fetch: done": ready_binding(), Call::Fetch, CREDENTIALS => ready_binding().pending_credentials(OLD_ID);
        "fetch: try later": ready_binding(), Call::Fetch, try_later() => ready_binding().backing_off();
        "fetch: no credentials": ready_binding(), Call::Fetch, DONE => ready_binding();
        "done": sent(), rotate, CREDENTIALS => sent().pending_credentials(NEW_ID);
        "202": sent(), rotate, ACCEPTED => sent().polling(Rotate);
        "try later": sent(), rotate, try_later() => ready_binding().backing_off();
        "refused": sent(), rotate, refused(true) => ready_binding().refused(RefusalCause::Refused, None);
        "unclear": sent(), rotate, unclear() => aborted();
        "unclear, while being restored": being_restored(), rotate, unclear() => being_restored().backing_off();
        "poll: succeeded": sent().polling(Rotate), Call::Poll(Rotate), CREDENTIALS
            => sent().pending_credentials(NEW_ID);
        "poll: failed": sent().polling(Rotate), Call::Poll(Rotate), failed(true) => aborted();
    }
}

#[test]
fn revoking_superseded_credentials() {
    let (revoke, poll) = (Call::Revoke(OLD_ID.into()), Call::PollRevocation(OLD_ID.into()));
    let due = || rotated_binding(Some(NOW));
    let revoked = || due().with(|it| it.record.credentials.superseded.clear());
    let retrying = || {
        rotated_binding(Some(in_seconds(1))).with(|it| {
            let old = &mut it.record.credentials.superseded[0];
            (old.attempts, old.last_error) = (1, failure().message);
        })
    };
    table! {
        "done": due(), revoke, DONE => revoked();
        "410": due(), revoke, gone(true) => revoked();
        "404": due(), revoke, gone(false) => retrying();
        "202": due(), revoke, ACCEPTED => due().polling_revocation();
        "poll: in progress": due().polling_revocation(), poll, IN_PROGRESS => due().polling_revocation();
        "poll: succeeded": due().polling_revocation(), poll, DONE => revoked();
        "poll: failed": due().polling_revocation(), poll, failed(true) => retrying();
        "done, for the id in use of a deleted binding": due().deleted(), Call::Revoke(NEW_ID.into()), DONE
            => due().with(|it| it.record.credentials.id = OLD_ID.into());
    }
}

#[test]
fn deleting() {
    let deleted = || ready_instance().deleted();
    let polling = || deleted().polling(Delete);
    let creating = || new_instance().polling(Create).deleted();
    let succeeded =
        || deleted().with(|it| (it.record.deletion, it.record.accepted) = (DeletionStatus::Succeeded, None));
    let with_no_body = |given: Given| given.with(|it| it.record.operation.as_mut().unwrap().properties = None);
    let retrying = || deleted().sending(Delete).backing_off();
    table! {
        "done": deleted(), Call::Delete, DONE => succeeded();
        "410": deleted(), Call::Delete, gone(true) => succeeded();
        "404": deleted(), Call::Delete, gone(false) => with_no_body(retrying());
        "refused, which is not final": deleted(), Call::Delete, refused(true) => with_no_body(retrying());
        "202": deleted(), Call::Delete, ACCEPTED => with_no_body(polling());
        "try later, during an asynchronous create": creating(), Call::Delete, try_later() => creating().backing_off();
        "poll: in progress": polling(), Call::Poll(Delete), IN_PROGRESS => polling();
        "poll: 410": polling(), Call::Poll(Delete), gone(true) => succeeded();
        "poll: 404": polling(), Call::Poll(Delete), gone(false) => retrying();
        "poll: failed": polling(), Call::Poll(Delete), failed(true) => retrying();
    }
}

impl Given {
    /// The first attempt has just failed.
    fn backing_off(self) -> Self {
        self.retry_at(Some(in_seconds(1)))
    }
}

fn try_later() -> Response {
    Response::TryLater { failure: failure(), retry_after: None }
}

fn refused(repeatable: bool) -> Response {
    Response::Refused { failure: failure(), usable: true, repeatable }
}

fn failed(usable: bool) -> Response {
    Response::Failed { failure: failure(), usable, repeatable: true }
}

fn unclear() -> Response {
    Response::Unclear { failure: failure(), orphan: true, usable: true, repeatable: true }
}

fn conflict() -> Response {
    Response::Conflict(failure())
}

fn gone(for_certain: bool) -> Response {
    Response::Gone { for_certain, failure: failure() }
}
