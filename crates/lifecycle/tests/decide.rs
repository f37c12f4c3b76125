//! The state diagram as `decide` sees it. Each row is one transition: what is observed, and the step that follows.

mod fixtures;

use std::time::Duration;

use catalog_lifecycle::OperationKind::{Create, Delete, OrphanMitigation, Revoke, Rotate, Update};
use catalog_lifecycle::*;
use fixtures::*;

macro_rules! table {
    ($($name:literal: $given:expr => $step:expr;)*) => {
        $(assert_eq!(decide(&$given.0), $step, $name);)*
    };
}

#[test]
fn creating() {
    let create = |repeat| Call::Create { properties: Plan::Small, repeat, delete_was_required: repeat };
    let sent = || new_instance().sending(Create).delete_required();
    let supplied = || new_instance().origin(Origin::Supplied);
    let refused = || new_instance().refused(RefusalCause::Refused, Some(Plan::Small));
    table! {
        "not resolved": new_instance().with(|it| it.resolved = None) => Step::Resolve;
        "plan is missing": new_instance().asks_for(None) => wait(State::Blocked(Create));
        "generated id": new_instance() => save_and_call(sent(), create(false));
        "supplied id, which needs no DELETE yet": supplied()
            => save_and_call(supplied().sending(Create), create(false));
        "interrupted": sent() => save_and_call(sent(), create(true));
        "interrupted, and the spec has changed": sent().asks_for(Some(Plan::Large)).new_generation()
            => save_and_call(sent(), create(true));
        "interrupted after the Secret was written": new_binding().sending(Create).secret(secret_with(OLD_ID))
            => record_of(new_binding().accepted());
        "polling after the Secret was written": new_binding().polling(Create).secret(secret_with(OLD_ID))
            => record_of(new_binding().accepted());
        "poll is due": new_instance().polling(Create) => call(Call::Poll(Create));
        "poll is not due": new_instance().polling(Create).next_poll_in(5) => wait_for(5, State::Polling(Create));
        "retry is not due": new_instance().retry_at(Some(in_seconds(5))) => wait_for(5, State::BackingOff(Create));
        "retry is due": new_instance().retry_at(Some(NOW)) => save_and_call(sent().retry_at(None), create(false));
        "retry is due with another request": sent().retry_at(Some(NOW)).asks_for(Some(Plan::Large))
            => record_of(sent().sending(OrphanMitigation).retry_at(None));
        "mitigating": sent().sending(OrphanMitigation) => call(Call::OrphanMitigation);
        "mitigating, and adopted": sent().sending(OrphanMitigation).origin(Origin::Adopted)
            => record_of(new_instance().delete_required());
        "refused": refused() => wait(State::Refused(Create));
        "refused, and the spec has changed": refused().new_generation()
            => record_of(new_instance().with(|it| it.record.observed_generation = 2));
        "refused, and the broker has changed": refused().with(|it| it.desired.broker_revision = Some("2".into()))
            => record_of(new_instance());
        "conflict, and adopted": new_instance().refused(RefusalCause::Conflict, None).origin(Origin::Adopted)
            => record_of(new_instance());
        "paused": new_instance().paused() => wait(State::Paused);
    }
}

#[test]
fn updating() {
    let update = || Call::Update { properties: Plan::Large, changes: PLAN_CHANGE, repeat: false };
    let edited = || ready_instance().new_generation().with(|it| it.record.observed_generation = 2);
    let large = Some(Plan::Large);
    let not_repeatable = || edited().refused(RefusalCause::NotRepeatable, large);
    let watching = || ready_instance().with(|it| it.desired.instance.watched_changes = PLAN_CHANGE);
    table! {
        "nothing has changed": ready_instance() => wait(State::Ready);
        "new generation": ready_instance().new_generation() => record_of(edited());
        "new generation, same request": edited() => record_of(edited().with(|it| it.record.reconciled_generation = 2));
        "new generation, new request": edited().asks_for(large) => save_and_call(edited().sending(Update), update());
        "unwatched source has changed": ready_instance().asks_for(large) => wait(State::Ready);
        "watched source has changed": watching().asks_for(large) => save_and_call(watching().sending(Update), update());
        "new generation during an update": ready_instance().polling(Update).new_generation()
            => call(Call::Poll(Update));
        "not repeatable, same request": not_repeatable().asks_for(large) => wait(State::Refused(Update));
        "not repeatable, another request": not_repeatable() => record_of(edited());
    }
}

#[test]
fn delivering_and_rotating_credentials() {
    let lost = || ready_binding().secret(SecretState::Absent);
    let reformatted = || ready_binding().binding(|it| it.secret_format_is_stale = true);
    let rotating = || ready_binding().sending(Rotate).binding(|it| it.annotated_ids = "old,new".into());
    let every_minute = || ready_binding().binding(|it| it.rotate_every = Some(Duration::from_secs(60)));
    let rotate_again = Call::Rotate { id: NEW_ID.into(), properties: Plan::Small, repeat: true };
    table! {
        "bound": new_binding().accepted().pending_credentials(OLD_ID) => Step::WriteSecret;
        "first written": new_binding().accepted().secret(secret_with(OLD_ID)) => record_of(ready_binding());
        "in use": ready_binding() => wait(State::Ready);
        "Secret is lost, and can be fetched": lost().binding(|it| it.retrievable = true) => call(Call::Fetch);
        "Secret is lost, and cannot be fetched": lost() => Step::StartRotation(Plan::Small);
        "format is stale, and can be fetched": reformatted().binding(|it| it.retrievable = true) => call(Call::Fetch);
        "format is stale, and cannot be fetched": reformatted() => Step::StartRotation(Plan::Small);
        "Secret is someone else's": ready_binding().secret(SecretState::NotOwned) => wait(State::SecretNotOwned);
        "rotation is requested": ready_binding().binding(|it| it.rotate_requests = 1)
            => Step::StartRotation(Plan::Small);
        "rotation is scheduled": every_minute() => wait_for(60, State::Ready);
        "rotation is due": every_minute().with(|it| it.now = in_seconds(60)) => Step::StartRotation(Plan::Small);
        "rotation was refused": lost().refused(RefusalCause::Refused, None) => wait(State::Refused(Rotate));
        "rotation was interrupted": rotating() => save_and_call(rotating(), rotate_again);
        "new credentials are pending": rotating().pending_credentials(NEW_ID) => Step::WriteSecret;
        "new credentials are pending, and the Secret is someone else's":
            rotating().pending_credentials(NEW_ID).secret(SecretState::NotOwned) => wait(State::SecretNotOwned);
        "new credentials are written": rotating().secret(secret_with(NEW_ID))
            => record_of(just_rotated());
        "new credentials are written, and status still polls": rotating().polling(Rotate).secret(secret_with(NEW_ID))
            => record_of(just_rotated());
        "new credentials replace lost ones of a supplied id":
            rotating().secret(secret_with(NEW_ID)).origin(Origin::Supplied)
            => record_of(rotated_binding(None));
    }
}

#[test]
fn revoking_superseded_credentials() {
    let overdue = || rotated_binding(Some(NOW));
    let revoke = || call(Call::Revoke(OLD_ID.into()));
    let many = vec![Superseded::new(OLD_ID.into(), Some(in_seconds(5))); 32];
    let crowded = rotated_binding(None).with(|it| it.record.credentials.superseded = many);
    let crowded =
        crowded.binding(|it| (it.rotate_requests, it.annotated_ids) = (1, format!("new{}", ",old".repeat(32))));
    table! {
        "in the overlap": rotated_binding(Some(in_seconds(5))) => wait_for(5, State::Ready);
        "kept until a user asks": rotated_binding(None) => wait(State::Ready);
        "overlap has ended": overdue() => revoke();
        "overlap has ended, and a rotation is requested": overdue().binding(|it| it.rotate_requests = 1) => revoke();
        "overlap has ended, and the Secret is lost": overdue().secret(SecretState::Absent)
            => Step::StartRotation(Plan::Small);
        "unbind is asynchronous": overdue().polling_revocation() => call(Call::PollRevocation(OLD_ID.into()));
        "too many are left for a rotation": crowded => wait_for(5, State::WaitingForRevocations);
    }
}

#[test]
fn waiting_for_pods_and_restarting_workloads() {
    let (overlap, revoke) = (KEEP_OLD.as_secs() as i64, || call(Call::Revoke(OLD_ID.into())));
    let waiting =
        |seconds| just_rotated().binding(|it| it.wait_for_pods = Some(Duration::from_secs(100))).at(overlap + seconds);
    let restarting = |given: Given, rollouts: Option<Rollouts>| {
        let given = given.binding(|it| it.restart_workloads = true);
        given.with(|it| (it.record.credentials.restart, it.rollouts) = (Some(NOW), rollouts.map(|all| (NOW, all))))
    };
    let restarted_at = |given: Given, seconds| {
        given.with(|it| it.record.credentials.superseded[0].restarted = Some(in_seconds(seconds)))
    };
    let stuck =
        |seconds| restarted_at(restarting(waiting(seconds), Some(Rollouts::Stuck)), overlap + 50).oldest_pod(-5);
    let under_way = || restarting(just_rotated().at(3), Some(Rollouts::UnderWay(in_seconds(3))));
    let requested = || waiting(0).oldest_pod(-5).binding(|it| it.revoke_requests = 1);
    table! {
        "overlap has ended": waiting(0) => Step::ListPods { not_before: in_seconds(2) };
        "an older pod runs": waiting(0).oldest_pod(-5) => wait_for(overlap + 15, State::Ready);
        "a pod started within the margin": waiting(0).oldest_pod(1) => wait_for(overlap + 15, State::Ready);
        "only newer pods run": waiting(0).oldest_pod(2) => revoke();
        "limit is near": waiting(95).oldest_pod(-5) => wait_for(overlap + 100, State::Ready);
        "limit has passed": waiting(100).oldest_pod(-5) => revoke();
        "too early for a restart": restarting(just_rotated(), None) => wait_for(3, State::Ready);
        "restart is due": restarting(just_rotated().at(3), None) => Step::RestartWorkloads { replaced: NOW };
        "rollout has started": under_way() => record_of(restarted_at(under_way(), 3));
        "a blocked rollout has started at last": restarted_at(under_way(), 1) => record_of(restarted_at(under_way(), 3));
        "rollout is blocked, and no old credentials are left": restarting(ready_binding().at(3), Some(Rollouts::Blocked))
            => wait_for(63, State::Ready);
        "rollout is stuck, and no old credentials are left": restarting(ready_binding().at(3), Some(Rollouts::Stuck))
            => record_of(ready_binding());
        "rollout is queued past the limit": restarting(waiting(500), Some(Rollouts::Queued)).oldest_pod(-5)
            => wait_for(overlap + 515, State::Ready);
        "limit counts from the rollout": stuck(149) => wait_for(overlap + 150, State::Ready);
        "limit has passed since the rollout": stuck(150) => revoke();
        "revocation is requested": requested()
            => record_of(rotated_binding(Some(in_seconds(overlap))).with(|it| it.record.credentials.served_revocations = 1));
    }
}

#[test]
fn deleting() {
    use DeletionOutcome::*;
    let deleted = || ready_instance().deleted();
    let bound = || deleted().instance(|it| it.has_bindings = true);
    let rotated = || rotated_binding(None).deleted().secret(SecretState::Absent);
    let all_due = || {
        let in_use = Superseded::new(NEW_ID.into(), Some(NOW));
        let binding = rotated_binding(Some(NOW)).deleted().secret(SecretState::Absent);
        binding.with(|it| it.record.credentials.superseded.push(in_use))
    };
    table! {
        "never sent": new_instance().deleted() => Step::RemoveFinalizer(NeverSent);
        "never sent, and paused": new_instance().deleted().paused() => Step::RemoveFinalizer(NeverSent);
        "supplied id was never accepted": new_instance().origin(Origin::Supplied).sending(Create).deleted()
            => Step::RemoveFinalizer(NeverAccepted);
        "abandoned": deleted().with(|it| it.desired.abandon = true) => Step::RemoveFinalizer(Abandoned);
        "retained": deleted().instance(|it| it.retain = true) => Step::RemoveFinalizer(Retained);
        "retained, with bindings": bound().instance(|it| it.retain = true) => wait(State::WaitingForBindings);
        "protected": deleted().instance(|it| it.protected = true) => wait(State::Protected);
        "delayed": deleted().instance(|it| it.kept_until = Some(in_seconds(5))) => wait_for(5, State::DeletionDelayed);
        "delay has passed": deleted().instance(|it| it.kept_until = Some(NOW)) => call(Call::Delete);
        "delayed, with no data": new_instance().polling(Create).deleted().instance(|it| it.kept_until = Some(in_seconds(5)))
            => call(Call::Delete);
        "undeleted": bound().paused().instance(|it| it.undelete = true) => Step::RemoveFinalizer(Undeleted);
        "undeleted too late": deleted().polling(Delete).instance(|it| it.undelete = true) => call(Call::Poll(Delete));
        "paused": deleted().paused() => wait(State::Paused);
        "with bindings": bound() => wait(State::WaitingForBindings);
        "with bindings, cascading": bound().instance(|it| it.cascading_deletion = true)
            => wait_and_write(State::WaitingForBindings, Write::DeleteBindings);
        "with no bindings": deleted() => call(Call::Delete);
        "during an asynchronous create": new_instance().polling(Create).deleted() => call(Call::Delete);
        "during an asynchronous update": deleted().polling(Update) => call(Call::Poll(Update));
        "DELETE has failed": deleted().retry_at(Some(in_seconds(5))) => wait_for(5, State::BackingOff(Delete));
        "DELETE has succeeded": deleted().with(|it| it.record.deletion = DeletionStatus::Succeeded)
            => Step::RemoveFinalizer(Deleted);
        "binding with its Secret": ready_binding().deleted() => Step::DeleteSecret;
        "binding with someone else's Secret": ready_binding().deleted().secret(SecretState::NotOwned)
            => call(Call::Delete);
        "binding with several ids": rotated() => record_of(all_due());
        "binding with several ids, all due": all_due() => call(Call::Revoke(OLD_ID.into()));
        "binding with several ids, one being unbound": all_due().polling_revocation().with(|it| {
            it.record.credentials.superseded[1].async_unbind = Some(AsyncUnbind { started: NOW, token: None });
            it.transient.revocation_polls.extend([OLD_ID, NEW_ID].map(|id| (id.into(), poll_in(5))));
        }) => wait_for(5, State::Polling(Revoke));
    }
}

#[test]
fn writing_to_the_cluster() {
    let unfinalized = |given: Given| given.with(|it| it.desired.has_finalizer = false);
    let revoking = |state| ready_instance().instance(|it| it.revoke_annotation = Some(state));
    table! {
        "no finalizer before a call": unfinalized(new_instance()) => Step::Write(Write::AddFinalizer);
        "no finalizer, on purpose": unfinalized(ready_instance()) => wait(State::Ready);
        "no finalizer after an unchecked write":
            unfinalized(ready_instance()).new_generation().with(|it| it.desired.checked_by_webhook = false)
            => Step::Write(Write::AddFinalizer);
        "wrong id": ready_instance().with(|it| it.desired.has_wrong_id = true) => Step::Write(Write::SetExternalId);
        "stale references": new_instance().with(|it| it.resolved.as_mut().unwrap().references_are_stale = true)
            => Step::Write(Write::SetReferences);
        "bindings to revoke": revoking(RevokeAnnotation::Pending) => Step::Write(Write::RevokeBindings);
        "bindings are revoked": revoking(RevokeAnnotation::Done) => Step::Write(Write::RemoveRevokeAnnotation);
        "stale Secret metadata, even while paused":
            ready_binding().paused().binding(|it| it.secret_metadata_is_stale = true)
            => Step::Write(Write::RepairSecretMetadata);
        "ids are not annotated": rotated_binding(None).binding(|it| it.annotated_ids = OLD_ID.into())
            => wait_and_write(State::Ready, Write::AnnotateBindingIds(vec![NEW_ID.into(), OLD_ID.into()]));
    }
}

fn just_rotated() -> Given {
    rotated_binding(Some(NOW + KEEP_OLD)).with(|it| it.record.credentials.superseded[0].replaced = Some(NOW))
}

impl Given {
    fn at(self, seconds: i64) -> Self {
        self.with(|it| it.now = in_seconds(seconds))
    }

    fn oldest_pod(self, created: i64) -> Self {
        self.with(|it| it.pods = Some(Pods { listed: it.now, oldest: Some(in_seconds(created)) }))
    }

    fn asks_for(self, request: Option<Plan>) -> Self {
        self.with(|it| it.resolved.as_mut().unwrap().request = request)
    }

    fn new_generation(self) -> Self {
        self.with(|it| it.desired.generation += 1)
    }

    fn paused(self) -> Self {
        self.with(|it| it.desired.paused = true)
    }

    fn instance(self, change: impl FnOnce(&mut DesiredInstance)) -> Self {
        self.with(|it| change(&mut it.desired.instance))
    }

    fn next_poll_in(self, seconds: i64) -> Self {
        self.with(|it| it.transient.poll = Some(poll_in(seconds)))
    }
}

fn poll_in(seconds: i64) -> PollState {
    PollState { due: in_seconds(seconds), last: Ok(String::new()), errors: 0 }
}

fn record_of(expected: Given) -> Step<Plan> {
    Step::UpdateRecord(expected.0.record)
}

fn call(call: Call<Plan>) -> Step<Plan> {
    Step::Call { call, write_ahead: None }
}

fn save_and_call(saved: Given, call: Call<Plan>) -> Step<Plan> {
    Step::Call { call, write_ahead: Some(saved.0.record) }
}

fn wait(state: State) -> Step<Plan> {
    Step::Wait { state, until: None, then: None }
}

fn wait_for(seconds: i64, state: State) -> Step<Plan> {
    Step::Wait { state, until: Some(in_seconds(seconds)), then: None }
}

fn wait_and_write(state: State, write: Write) -> Step<Plan> {
    Step::Wait { state, until: None, then: Some(write) }
}
