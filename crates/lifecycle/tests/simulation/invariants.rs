//! What must hold in every history. The [`Checker`] is shown each effect, and judges it by the broker's ledger and the
//! cluster alone. It cannot read the controller's record, so a wrong record cannot vouch for itself.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use catalog_lifecycle::{DeletionOutcome, OperationKind, Origin, Response, SecretState, State, Time, Write};

use crate::broker::{Exchange, Request};
use crate::cluster::{Body, EXTERNAL_ID, KEEP_OLD, Object};
use crate::history::World;
use crate::user::Action;
use Invariant::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Invariant {
    /// The broker keeps nothing that the object does not need, unless a user has asked for that or is told of it.
    NothingLeaks,
    NothingIsDeletedUnasked,
    FinalizerPrecedesCalls,
    /// A call goes to an id of this object, and is made only once the spec refers to its plan.
    CallsMatchTheSpec,
    NoCallWhilePaused,
    NoOperationsOverlap,
    /// Replaced credentials work for `keepOld`, counted from the write of the Secret.
    OverlapIsHonoured,
    /// With `waitForPods`, credentials that a running pod holds are revoked only past the limit, or when a user asks.
    PodsKeepTheirCredentials,
    /// When `keepOld` has passed, no other operation holds up the revocation.
    RevocationIsTimely,
    SecretHoldsWorkingCredentials,
    /// Once faults stop, the controller comes to rest with the broker and the cluster as the spec asks.
    EverythingSettles,
    /// An object rests in a state that waits for something only while that thing is missing.
    StallHasACause,
}

#[derive(Clone, Copy, Debug)]
pub struct Violation {
    pub invariant: Invariant,
    pub detail: &'static str,
}

#[derive(Default)]
pub struct Checker {
    /// The first one.
    pub violation: Option<Violation>,

    id_was_generated: bool,
    /// The ids that the broker had before the object was created.
    preexisting: BTreeSet<String>,
    /// The id that a restored binding was using when it was backed up.
    in_use_at_backup: String,
    has_been_ready: bool,
    rotation_was_asked_for: bool,
    /// A user has raised `spec.revokeRequests`, and the binding has not been Ready since.
    revocation_is_pending: bool,
    /// The ids that the broker was sent while a requested revocation had not been served.
    asked_to_revoke: BTreeSet<String>,
    /// Unlike a write that bypasses the webhook, this is not repaired until the next call.
    user_removed_finalizer_on_purpose: bool,

    /// The latest version of the object that the controller is bound to know: that at the start of the reconcile, at
    /// its last call, or at its last live read or write. No controller can know of a change that races with a call.
    known_version: usize,
    had_bindings_when_listed: bool,
    reconcile_started: Time,
    /// This reconcile has written the Secret, and has had no response.
    secret_write_is_unconfirmed: bool,

    /// The ids that applications may rely on. An id joins when the object is Ready with it, or when the controller
    /// replaces it in the Secret. That leaves out credentials that were written just before a crash and that a user
    /// then removed from the Secret, because nothing is left to tell the controller that they were delivered.
    relied_on: BTreeSet<String>,
    replaced: BTreeMap<String, Replacement>,
    /// The asynchronous operations that the broker has announced with a 202, by id.
    announced: BTreeMap<String, Announced>,
    /// The generation and the broker's revision at the last request that failed, and whether that was a 409.
    last_failure: Option<(i64, u32, bool)>,
}

struct Replacement {
    at: Time,
    /// The overlap starts when the controller knows that the Secret is written, which is by the next write of status.
    /// The exceptions are a pause, and the rest of a reconcile in which the response to that write was lost.
    overlap_ends_by: Option<Time>,
}

struct Announced {
    request: Request,
    at: Time,
    /// Status has been written since. Until then a crash may lose the 202, and the controller cannot wait for it.
    is_saved: bool,
}

impl Checker {
    pub fn new(world: &World) -> Self {
        let (object, preexisting) =
            (world.cluster.object(), BTreeSet::from_iter(world.broker.resources.keys().cloned()));
        Self {
            id_was_generated: object.origin == Origin::Generated,
            in_use_at_backup: object.annotated_ids[0].clone(),
            relied_on: preexisting.clone(),
            preexisting,
            ..Self::default()
        }
    }

    fn require(&mut self, invariant: Invariant, holds: bool, detail: &'static str) {
        if !holds {
            self.violation.get_or_insert(Violation { invariant, detail });
        }
    }
}

/// What the checker notes as the history goes on.
impl Checker {
    pub fn after_user_action(&mut self, world: &World, action: Action) {
        self.revocation_is_pending |= matches!(action, Action::Revoke(_));
        self.note_requested_revocations(world);
        self.rotation_was_asked_for |=
            matches!(action, Action::RaiseRequests | Action::Revoke(true) | Action::RotateOnSchedule(true));
        self.user_removed_finalizer_on_purpose |= action == Action::RemoveFinalizer;
    }

    /// A request covers what is replaced until the binding is Ready with every rotation that has been asked for.
    fn note_requested_revocations(&mut self, world: &World) {
        if self.revocation_is_pending {
            self.asked_to_revoke.extend(world.broker.resources.keys().cloned());
        }
    }

    pub fn before_reconcile(&mut self, world: &World) {
        self.after_live_access(world);
        (self.reconcile_started, self.secret_write_is_unconfirmed) = (world.now, false);
        self.announced.retain(|_, operation| operation.is_saved);
    }

    pub fn after_live_access(&mut self, world: &World) {
        self.known_version = world.cluster.object().resource_version;
    }

    pub fn after_listing_bindings(&mut self, world: &World) {
        self.had_bindings_when_listed = world.cluster.has_bindings();
    }

    pub fn after_response(&mut self, world: &World) {
        self.after_live_access(world);
        self.note_requested_revocations(world);
        let Exchange { id, request, response } = world.broker.ledger.last().expect("a request was made");
        let is_success = matches!(response, Response::Done { .. } | Response::Accepted { .. });
        if !is_success && !matches!(request, Request::Delete | Request::Fetch) {
            let is_conflict = matches!(response, Response::Conflict(_));
            self.last_failure = Some((world.cluster.object().generation, world.cluster.broker_revision, is_conflict));
        }
        if let Response::Accepted { .. } = response {
            self.announced.insert(id.clone(), Announced { request: *request, at: world.now, is_saved: false });
        } else if let (Request::Poll { .. }, Some(operation)) = (request, self.announced.get(id)) {
            // The controller may give up on an operation that outlasts the polling limit. It may also send a DELETE
            // again when its poll fails, because some brokers answer the poll of a finished deletion with an error.
            let limit = world.retry_policy.plan_polling_duration.unwrap_or(world.retry_policy.retry_duration);
            let has_ended = match response {
                Response::Done { .. } | Response::Failed { .. } => true,
                Response::InProgress { .. } => false,
                _ => operation.request == Request::Delete,
            };
            if has_ended || world.now.since(operation.at) >= limit {
                self.announced.remove(id);
            }
        }
    }

    pub fn after_status_write(&mut self, world: &World) {
        let (cluster, state) = (&world.cluster, world.cluster.object().state);
        self.announced.values_mut().for_each(|operation| operation.is_saved = true);
        if state == Some(State::Ready) {
            self.has_been_ready = true;
            let id = if cluster.is_binding { cluster.secret.intact_id() } else { Some(EXTERNAL_ID) };
            self.relied_on.extend(id.map(String::from));
            if std::mem::take(&mut self.revocation_is_pending) {
                id.map(|id| self.asked_to_revoke.remove(id));
            }
        }
        let is_delayed = state == Some(State::Paused) || self.secret_write_is_unconfirmed;
        if !is_delayed && cluster.secret.intact_id().is_some() {
            for replacement in self.replaced.values_mut() {
                replacement.overlap_ends_by.get_or_insert(world.now + KEEP_OLD);
            }
        }
    }
}

/// The checks of requests to the broker.
impl Checker {
    pub fn before_request(&mut self, world: &World, id: &str, request: Request, seen_version: usize) {
        // An instance may be polled from a stale cache. That saves a read for each poll, and changes nothing.
        let allows_stale = matches!(request, Request::Poll { .. }) && !world.cluster.is_binding;
        let object = &world.cluster.versions[if allows_stale { seen_version } else { self.known_version }];
        self.require(FinalizerPrecedesCalls, object.has_finalizer, "the object has no finalizer");
        self.require(NoCallWhilePaused, !object.paused, "the object is paused");
        let is_own_id = id == EXTERNAL_ID || id.starts_with("rotated-") || self.preexisting.contains(id);
        self.require(CallsMatchTheSpec, is_own_id, "the id is not the object's");

        match request {
            Request::Poll { .. } | Request::Fetch => return,
            Request::Delete => self.check_delete(world, object, id),
            Request::Put(_) if world.cluster.is_binding => {
                // A lost Secret comes first, because applications then have no credentials at all.
                let is_overdue = self.next_revocation(world).is_some_and(|due| due < self.reconcile_started);
                let is_held_up = is_overdue && world.cluster.secret.intact_id().is_some();
                self.require(RevocationIsTimely, !is_held_up, "a bind goes ahead of an overdue revocation");
            }
            Request::Put(_) | Request::Patch(..) => {
                let has_reference = object.spec.plan_reference == Some(object.spec.plan);
                self.require(CallsMatchTheSpec, has_reference, "the spec does not refer to its plan");
            }
        }

        let is_running = world.broker.resources.get(id).is_some_and(|resource| resource.operation.is_some());
        if let Some(running) = self.announced.get(id).filter(|operation| is_running && operation.is_saved) {
            // The specification lets a DELETE interrupt a create.
            let interrupts =
                object.deleting && matches!((running.request, request), (Request::Put(_), Request::Delete));
            self.require(NoOperationsOverlap, interrupts, "the broker is still working on this id");
        }
    }

    fn check_delete(&mut self, world: &World, object: &Object, id: &str) {
        let is_in_secret = matches!(&world.cluster.secret.content, SecretState::Owned { id: held, .. } if held == id);
        self.require(SecretHoldsWorkingCredentials, !is_in_secret, "the credentials in the Secret are revoked");

        let was_adopted = world.cluster.versions.iter().any(|version| version.origin == Origin::Adopted);
        let was_accepted = world.broker.ledger.iter().any(|exchange| match exchange.response {
            Response::Done { .. } | Response::Accepted { .. } => matches!(exchange.request, Request::Put(_)),
            Response::Conflict(_) => was_adopted,
            _ => false,
        });
        self.require(NothingIsDeletedUnasked, self.id_was_generated || was_accepted, "the id may be someone else's");

        if object.deleting {
            let is_kept = object.spec.retain || object.abandon || object.protected;
            self.require(NothingIsDeletedUnasked, !is_kept, "it is retained, abandoned or protected");
            let is_delayed = object.undelete || object.kept_until.is_some_and(|until| until > world.now);
            self.require(NothingIsDeletedUnasked, !(is_delayed && self.has_been_ready), "it is delayed or undeleted");
            return self.check_bindings_are_gone();
        }
        if !world.cluster.is_binding {
            let is_orphan = self.id_was_generated && object.origin != Origin::Adopted && !self.has_been_ready;
            return self.require(NothingIsDeletedUnasked, is_orphan, "the instance is not an orphan");
        }
        // A controller generated the id that a rotated binding was using at its backup, and its Secret had that id.
        let is_generated = match id {
            EXTERNAL_ID => self.id_was_generated,
            _ => !self.preexisting.contains(id) || id == self.in_use_at_backup,
        };
        let is_asked_for = self.asked_to_revoke.contains(id);
        let may_revoke = is_generated || self.rotation_was_asked_for || is_asked_for;
        self.require(NothingIsDeletedUnasked, may_revoke, "the credentials may be in use outside the Secret");
        if self.relied_on.contains(id) {
            let replaced_at = self.replaced.get(id).map(|replacement| replacement.at);
            let is_replaced = replaced_at.is_some() || is_asked_for;
            self.require(NothingIsDeletedUnasked, is_replaced, "the credentials have not been replaced");
            let has_ended = replaced_at.is_some_and(|at| at + KEEP_OLD <= world.now);
            self.require(OverlapIsHonoured, has_ended || is_asked_for, "keepOld has not passed");
            // A lost Secret is not replaced while the most superseded credentials are left, so no rollout could start.
            let ids: BTreeSet<_> = world.broker.ledger.iter().map(|it| &it.id).chain(&self.preexisting).collect();
            let may_be_full = ids.len() > catalog_lifecycle::MAX_SUPERSEDED;
            let can_roll_out = !may_be_full || world.cluster.secret.intact_id().is_some();
            let is_protected =
                replaced_at.is_some_and(|at| world.cluster.workloads.protects(id, at, can_roll_out, world.now));
            self.require(PodsKeepTheirCredentials, !is_protected || is_asked_for, "a running pod holds them");
        }
    }

    /// The bindings of an instance that was never Ready are waiting for it, so it need not wait for them.
    fn check_bindings_are_gone(&mut self) {
        let has_bindings = self.had_bindings_when_listed && self.has_been_ready;
        self.require(NothingIsDeletedUnasked, !has_bindings, "the instance still has bindings");
    }

    /// The earliest end of an overlap whose credentials were generated here and have not been sent a DELETE.
    fn next_revocation(&self, world: &World) -> Option<Time> {
        // Pods and rollouts may rightly delay it. That it is made in the end is checked once the object has settled.
        if world.cluster.workloads.may_delay_revocation() {
            return None;
        }
        let was_sent = |id: &str| world.broker.ledger.iter().any(|it| it.request == Request::Delete && it.id == id);
        let waiting = self.replaced.iter().filter(|(id, _)| !self.is_kept_until_asked(world, id) && !was_sent(id));
        waiting.filter_map(|(_, replacement)| replacement.overlap_ends_by).min()
    }

    fn is_kept_until_asked(&self, world: &World, id: &str) -> bool {
        self.preexisting.contains(id) || (id == EXTERNAL_ID && world.cluster.object().origin != Origin::Generated)
    }

    /// The controller has seen the latest version, and will do nothing before `requeue_at`.
    pub fn when_idle(&mut self, world: &World, requeue_at: Option<Time>) {
        let object = world.cluster.object();
        if let Some(due) = self.next_revocation(world).filter(|_| !object.paused && !object.deleting) {
            // A reconcile that has taken many steps yields to other objects for a second.
            let latest = due.max(world.now + Duration::from_secs(1));
            let is_scheduled = requeue_at.is_some_and(|at| at <= latest);
            self.require(RevocationIsTimely, is_scheduled, "no reconcile is scheduled for the end of an overlap");
        }
    }
}

/// The checks of writes to the cluster.
impl Checker {
    pub fn before_write(&mut self, world: &World, write: &Write, seen_version: usize) {
        // A write to another object cannot have this one's version as its precondition, so the version seen counts.
        let object = &world.cluster.versions[seen_version];
        let (is_asked_for, detail) = match write {
            Write::DeleteBindings => (
                object.deleting && !object.protected && world.cluster.cascading_deletion,
                "bindings are deleted with no cascading deletion",
            ),
            Write::RevokeBindings => (object.has_revoke_annotation, "bindings are revoked with no annotation"),
            _ => return,
        };
        self.require(NothingIsDeletedUnasked, is_asked_for, detail);
    }

    pub fn before_secret_write(&mut self, world: &World, id: &str, expires: bool) {
        let works = world.broker.resources.get(id).is_some_and(|resource| resource.works());
        self.require(SecretHoldsWorkingCredentials, works, "revoked credentials are written to the Secret");
        let goes_back = self.replaced.contains_key(id) && world.cluster.secret.intact_id().is_some();
        self.require(SecretHoldsWorkingCredentials, !goes_back, "the Secret goes back to replaced credentials");

        // An expiry is the broker's way to ask for a rotation.
        self.rotation_was_asked_for |= expires;
        self.relied_on.extend(world.cluster.secret.intact_id().filter(|held| *held != id).map(String::from));
        for old in &self.relied_on {
            self.replaced.entry(old.clone()).or_insert(Replacement { at: world.now, overlap_ends_by: None });
        }
        self.replaced.remove(id);
        self.secret_write_is_unconfirmed = true;
    }

    pub fn after_confirmed_secret_write(&mut self) {
        self.secret_write_is_unconfirmed = false;
    }

    pub fn before_secret_deletion(&mut self, world: &World) {
        let is_in_use = world.cluster.secret.intact_id().is_some();
        let is_asked_for = world.cluster.object().deleting;
        self.require(NothingIsDeletedUnasked, is_asked_for || !is_in_use, "a Secret that is in use is deleted");
    }

    pub fn after_finalizer_removal(&mut self, world: &World, outcome: DeletionOutcome) {
        let (object, mut left) = (world.cluster.object(), world.broker.resources.keys());
        let is_justified = match outcome {
            DeletionOutcome::NeverSent | DeletionOutcome::Deleted => left.next().is_none(),
            DeletionOutcome::Retained => object.spec.retain,
            DeletionOutcome::Abandoned => object.abandon,
            DeletionOutcome::Undeleted => object.undelete,
            // A crash may lose the broker's acceptance of a supplied id. The outcome's Event then names what is left.
            DeletionOutcome::NeverAccepted => {
                !self.has_been_ready && left.all(|id| self.is_kept_until_asked(world, id))
            }
        };
        self.require(NothingLeaks, is_justified, "the finalizer is removed while the broker has something");
        if outcome == DeletionOutcome::Retained {
            self.check_bindings_are_gone();
        }
    }
}

/// The checks of an object that has come to rest, with no faults.
impl Checker {
    pub fn when_looping(&mut self) {
        self.require(EverythingSettles, false, "the controller never comes to rest");
    }

    pub fn when_settled(&mut self, world: &World) {
        let (cluster, object) = (&world.cluster, world.cluster.object());
        let has_foreign_secret = cluster.secret.content == SecretState::NotOwned;
        let has_cause = match object.state {
            Some(State::Ready) => true,
            Some(State::Paused) => object.paused,
            Some(State::Blocked(_)) => !object.deleting && (cluster.dependency_is_missing || has_foreign_secret),
            Some(State::SecretNotOwned) => !object.deleting && has_foreign_secret,
            Some(State::Refused(_)) => !object.deleting && self.refusal_still_applies(world),
            Some(State::Protected) => object.deleting && object.protected,
            Some(State::WaitingForBindings) => object.deleting && cluster.has_bindings() && !cluster.cascading_deletion,
            // These wait for the controller's own next step, and none is scheduled.
            Some(State::WaitingForPermit(_) | State::Calling(_) | State::Polling(_) | State::BackingOff(_))
            | Some(State::WaitingForRevocations | State::DeletionDelayed)
            | None => false,
        };
        self.require(StallHasACause, has_cause, "the reported state waits for nothing");

        self.require(EverythingSettles, object.spec.external_id == EXTERNAL_ID, "the spec has a wrong id");
        self.require(EverythingSettles, !object.has_revoke_annotation, "the annotation `revoke` is still there");
        let needs_repair = !object.checked_by_webhook && !self.user_removed_finalizer_on_purpose;
        self.require(EverythingSettles, object.has_finalizer || !needs_repair, "a dropped finalizer is not put back");
        if object.state == Some(State::Ready) {
            self.require(EverythingSettles, !object.deleting, "a deleted object is Ready");
            if cluster.is_binding { self.check_ready_binding(world) } else { self.check_ready_instance(world) }
        }
        if !object.deleting {
            self.require(EverythingSettles, !cluster.secret.metadata_is_stale, "the Secret's metadata is stale");
            let is_annotated = world.broker.resources.keys().all(|id| object.annotated_ids.contains(id));
            self.require(NothingLeaks, is_annotated, "a backup would miss an id");
            self.check_nothing_is_spare(world);
        }
    }

    /// A refusal lasts until the spec, the broker or a watched parameter changes. If the broker has called an update
    /// not repeatable, it lasts until the request changes.
    fn refusal_still_applies(&self, world: &World) -> bool {
        let (cluster, object, ledger) = (&world.cluster, world.cluster.object(), &world.broker.ledger);
        let Some((index, sent)) = ledger.iter().enumerate().rev().find_map(|(index, it)| match it.request {
            Request::Put(body) | Request::Patch(body, _) => Some((index, body)),
            _ => None,
        }) else {
            return false;
        };
        let is_not_repeatable = ledger[index..].iter().any(|exchange| match exchange.response {
            Response::Refused { repeatable, .. }
            | Response::Failed { repeatable, .. }
            | Response::Unclear { repeatable, .. } => !repeatable,
            _ => false,
        });
        let nothing_has_changed = self.last_failure.is_some_and(|(generation, revision, is_conflict)| {
            (generation, revision) == (object.generation, cluster.broker_revision)
                && !(is_conflict && object.origin == Origin::Adopted)
                && (!object.spec.watches_parameters || sent.secret_parameter == cluster.secret_parameter)
        });
        nothing_has_changed || (is_not_repeatable && sent == cluster.body_for(&object.spec))
    }

    fn check_ready_instance(&mut self, world: &World) {
        let (cluster, object) = (&world.cluster, world.cluster.object());
        let matches_spec = world.broker.resources.get(EXTERNAL_ID).is_some_and(|instance| {
            let mut wanted = cluster.body_for(&object.spec);
            if !object.spec.watches_parameters {
                wanted = Body { secret_parameter: instance.body.secret_parameter, ..wanted };
            }
            // An adopted instance is taken as it is. So is one that a broker with no conflicts passed off as new.
            let is_taken_as_it_is = cluster.versions.iter().any(|version| version.origin == Origin::Adopted)
                || (!self.preexisting.is_empty() && world.broker.ignores_conflicts);
            instance.works() && (is_taken_as_it_is || instance.body.is_same_service(&wanted))
        });
        self.require(EverythingSettles, matches_spec, "the instance is Ready, but the broker has something else");
    }

    fn check_ready_binding(&mut self, world: &World) {
        let id = world.cluster.secret.intact_id().unwrap_or_default();
        let works = world.broker.resources.get(id).is_some_and(|binding| binding.works());
        self.require(SecretHoldsWorkingCredentials, works, "the binding is Ready with no working credentials");
        let has_format = world.cluster.secret.format == world.cluster.object().spec.secret_format;
        self.require(EverythingSettles, has_format, "the Secret does not follow the spec");
        self.require(EverythingSettles, world.cluster.workloads.are_current(id), "a workload was never restarted");
        let requests = world.cluster.object().spec.requests;
        let is_latest =
            |it: &Exchange| it.id == id && matches!(it.request, Request::Put(body) if body.requests == requests);
        self.require(EverythingSettles, world.broker.ledger.iter().any(is_latest), "a rotation was never made");
    }

    fn check_nothing_is_spare(&mut self, world: &World) {
        let needed = match world.cluster.object().state {
            // A pause holds up every cleanup.
            Some(State::Paused) => return,
            Some(State::Refused(OperationKind::Create)) => 0,
            // No workload is restarted while the Secret lacks the credentials, and the old ones wait for that.
            _ if world.cluster.workloads.are_restarted && world.cluster.secret.intact_id().is_none() => return,
            // A rotation keeps both the old and the new credentials until it can write the Secret.
            Some(State::SecretNotOwned) => 2,
            _ => 1,
        };
        // A restored binding revokes nothing until it has been Ready, not even what its failed rotations have left.
        let is_restored_binding = world.cluster.is_binding && world.cluster.versions[0].origin == Origin::Adopted;
        let held = world.broker.resources.keys().filter(|id| !self.is_kept_until_asked(world, id)).count();
        self.require(NothingLeaks, held <= needed || is_restored_binding, "the broker has an id that is not needed");
    }

    /// A rotation that a user asks for also revokes the credentials that were kept until then.
    pub fn after_requested_rotation(&mut self, world: &World) {
        let only_one_is_left = world.cluster.is_gone || world.broker.resources.len() == 1;
        self.require(NothingLeaks, only_one_is_left, "old credentials outlast a requested rotation");
    }

    /// Leaks are judged when the controller removes the finalizer. If a user has removed it, a deletion gives the
    /// controller no chance to clean up.
    pub fn at_end(&mut self, world: &World) {
        self.require(EverythingSettles, world.cluster.is_gone, "the deletion never finishes");
    }
}
