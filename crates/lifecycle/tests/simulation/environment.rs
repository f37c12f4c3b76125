//! The models as the core sees them. This file stands in for the controller's caches and clients, and injects their
//! faults: before each effect a user may act, the API server may return an error, and the controller may crash.

use std::rc::Rc;
use std::time::Duration;

use catalog_lifecycle::{
    Call, Changes, Credentials, DeletionOutcome, Desired, DesiredBinding, DesiredInstance, Environment, Expiry,
    Failure, FailureSource, Observed, OperationKind, Outcome, Pods, Record, Resolved, Response, RevokeAnnotation,
    Rollouts, SecretState, State, Superseded, Time, TransientState, Write, WriteResult, reconcile,
};
use fastrand::Rng;
use futures::FutureExt;

use crate::broker::Request;
use crate::cluster::{Body, Cluster, EXTERNAL_ID, KEEP_OLD, Object, Secret};
use crate::history::History;

/// The fields are private to this file, so that no invariant can take the controller's word for anything.
#[derive(Clone, Debug, PartialEq)]
pub struct Status {
    record: Rc<Record<Body>>,
    /// The version of the Secret that is known to have the credentials in use.
    secret_version: Option<usize>,
}

impl Status {
    /// A new object has no status, so the controller takes a binding's ids from their annotation.
    pub fn initial(ids: &[String]) -> Self {
        let superseded = ids[1..].iter().map(|id| Superseded::new(id.clone(), None)).collect();
        let credentials = Credentials { id: ids[0].clone(), superseded, ..Credentials::default() };
        Self { record: Rc::new(Record { credentials, ..Record::default() }), secret_version: None }
    }
}

/// The state of the controller's process.
pub struct Controller {
    pub is_queued: bool,
    pub requeue_at: Option<Time>,
    transient: TransientState<Body>,
    /// The version of the object in the cache, which may be older than the controller's own writes.
    cached_version: usize,
    /// The version of the Secret in the cache. It may miss the writes of others, but `Environment::observe` must never
    /// miss the controller's own.
    cached_secret_version: usize,
    /// The version of the object that this reconcile last read or wrote.
    seen_version: usize,
    seen_secret: Secret,
    has_crashed: bool,
    generated_ids: u32,
}

impl Controller {
    pub fn new(cluster: &Cluster) -> Self {
        Self {
            is_queued: true,
            requeue_at: None,
            transient: TransientState::default(),
            cached_version: 0,
            cached_secret_version: 0,
            seen_version: 0,
            seen_secret: cluster.secret.clone(),
            has_crashed: false,
            generated_ids: 0,
        }
    }

    pub fn advance_caches_partly(&mut self, cluster: &Cluster, rng: &mut Rng) {
        self.cached_version = rng.usize(self.cached_version..cluster.versions.len());
        if rng.bool() {
            self.cached_secret_version = cluster.secret.resource_version;
        }
        self.transient.retry_now |= rng.u8(..20) == 0;
    }

    /// Brings the caches up to date, and returns whether the object is now in the work queue.
    pub fn receive_watch_events(&mut self, cluster: &Cluster) -> bool {
        let latest = (cluster.object().resource_version, cluster.secret.resource_version);
        self.is_queued |= (self.cached_version, self.cached_secret_version) != latest;
        (self.cached_version, self.cached_secret_version) = latest;
        self.is_queued
    }
}

/// A crash, or an error from the API server.
pub struct Interrupted;

impl History {
    pub fn reconcile(&mut self) {
        (self.controller.is_queued, self.controller.seen_version) = (false, self.controller.cached_version);
        self.checker.before_reconcile(&self.world);
        let mut transient = std::mem::take(&mut self.controller.transient);
        let outcome = reconcile(self, &mut transient).now_or_never().expect("the models never wait");
        self.controller.requeue_at = match outcome {
            Ok(Outcome::Requeue(until)) => until,
            Ok(Outcome::Gone) => None,
            Err(Interrupted) => Some(self.world.now),
        };
        self.trace(format_args!("requeue at {:?}", self.controller.requeue_at));
        if std::mem::take(&mut self.controller.has_crashed) {
            self.controller.is_queued = true;
        } else {
            self.controller.transient = transient;
        }
        if !self.controller.is_queued && self.has_seen_latest() {
            self.checker.when_idle(&self.world, self.controller.requeue_at);
        }
    }

    fn before_effect(&mut self) -> Result<(), Interrupted> {
        self.world.now = self.world.now + Duration::from_millis(self.rng.u64(..50));
        self.world.broker.finish_operations(self.world.now);
        if self.has_faults && !self.controller.has_crashed {
            match self.rng.u8(..40) {
                0 | 1 => {
                    self.cover(format_args!("crash"));
                    self.controller.has_crashed = true;
                }
                2 => {
                    self.cover(format_args!("API error"));
                    return Err(Interrupted);
                }
                3..=5 => self.act_at_random(),
                _ => {}
            }
        }
        if self.controller.has_crashed { Err(Interrupted) } else { Ok(()) }
    }

    /// A write may take effect even though its response is lost.
    fn after_write(&mut self) -> Result<WriteResult, Interrupted> {
        self.before_effect().map(|()| WriteResult::Written)
    }

    fn seen(&self) -> &Object {
        &self.world.cluster.versions[self.controller.seen_version]
    }

    fn has_seen_latest(&self) -> bool {
        !self.world.cluster.is_gone && self.controller.seen_version == self.world.cluster.object().resource_version
    }

    /// Writes the object, with the resourceVersion that was last seen as the precondition.
    fn update_object(&mut self, change: impl FnOnce(&mut Cluster)) -> WriteResult {
        if !self.has_seen_latest() {
            self.cover(format_args!("conflict"));
            return WriteResult::Conflict;
        }
        change(&mut self.world.cluster);
        self.controller.seen_version = self.world.cluster.object().resource_version;
        self.checker.after_live_access(&self.world);
        WriteResult::Written
    }

    /// The Secret is read only if its cached version is not the one that status knows to be right.
    fn observe_secret(&mut self) {
        let (status, actual) = (&self.seen().status, &self.world.cluster.secret);
        let resource_version = self.controller.cached_secret_version;
        let is_same_spec = status.record.observed_generation == self.seen().generation;
        let secret = if status.secret_version == Some(resource_version) && is_same_spec {
            let Credentials { id, expiry, .. } = &status.record.credentials;
            let content = SecretState::Owned { id: id.clone(), intact: true, expiry: *expiry };
            Secret { resource_version, content, metadata_is_stale: false, format: self.seen().spec.secret_format }
        } else {
            actual.clone()
        };
        self.controller.seen_secret = secret;
        if !self.has_seen_latest_secret() {
            self.cover(format_args!("stale Secret"));
        }
    }

    fn has_seen_latest_secret(&self) -> bool {
        self.controller.seen_secret.resource_version == self.world.cluster.secret.resource_version
    }

    fn update_secret(&mut self, change: impl FnOnce(&mut Secret)) {
        change(&mut self.world.cluster.secret);
        self.controller.seen_secret = self.world.cluster.secret.clone();
        self.controller.cached_secret_version = self.world.cluster.secret.resource_version;
    }

    fn desired(&self) -> Desired {
        let (cluster, object, secret) = (&self.world.cluster, self.seen(), &self.controller.seen_secret);
        let revocation = if cluster.has_shared_binding { RevokeAnnotation::Pending } else { RevokeAnnotation::Done };
        Desired {
            generation: object.generation,
            origin: object.origin,
            deleting: object.deleting,
            has_finalizer: object.has_finalizer,
            checked_by_webhook: object.checked_by_webhook,
            has_wrong_id: object.spec.external_id != EXTERNAL_ID,
            paused: object.paused,
            abandon: object.abandon,
            retry_policy: self.world.retry_policy,
            broker_revision: Some(cluster.broker_revision.to_string()),
            instance: DesiredInstance {
                retain: object.spec.retain,
                protected: object.protected,
                kept_until: object.kept_until,
                undelete: object.undelete,
                has_bindings: cluster.has_bindings(),
                cascading_deletion: cluster.cascading_deletion && !cluster.is_binding,
                watched_changes: Changes { parameters: object.spec.watches_parameters, ..Changes::NONE },
                revoke_annotation: object.has_revoke_annotation.then_some(revocation),
            },
            binding: cluster.is_binding.then(|| DesiredBinding {
                external_id: object.spec.external_id.into(),
                secret: secret.content.clone(),
                secret_metadata_is_stale: secret.metadata_is_stale,
                secret_format_is_stale: secret.format != object.spec.secret_format,
                retrievable: self.bindings_are_retrievable,
                rotate_requests: object.spec.requests,
                rotate_every: object.spec.rotate_every,
                keep_old: KEEP_OLD,
                wait_for_pods: cluster.workloads.wait_for_pods,
                restart_workloads: cluster.workloads.are_restarted,
                revoke_requests: object.spec.revoke_requests,
                annotated_ids: object.annotated_ids.join(","),
            }),
        }
    }

    /// The id in the URL of a call, and the request.
    fn request_for(&self, call: &Call<Body>, record: &Record<Body>) -> (String, Request) {
        let in_use = &record.credentials.id;
        let (id, request) = match call {
            Call::Create { properties, .. } => (in_use, Request::Put(*properties)),
            Call::Update { properties, changes, .. } => (in_use, Request::Patch(*properties, *changes)),
            Call::Rotate { id, properties, .. } => (id, Request::Put(*properties)),
            Call::OrphanMitigation | Call::Delete => (in_use, Request::Delete),
            Call::Revoke(id) => (id, Request::Delete),
            Call::Fetch => (in_use, Request::Fetch),
            Call::PollRevocation(id) => (id, Request::Poll { fetches: false }),
            Call::Poll(kind) => {
                let fetches = matches!(kind, OperationKind::Create | OperationKind::Rotate);
                (record.rotation_id().unwrap_or(in_use), Request::Poll { fetches })
            }
        };
        // The controller takes the object's own id from the spec, so a wrong one there would reach the broker.
        (if id == EXTERNAL_ID { self.seen().spec.external_id } else { id }.into(), request)
    }
}

impl Environment for History {
    type Properties = Body;
    type Error = Interrupted;

    fn now(&self) -> Time {
        self.world.now
    }

    fn jitter(&mut self) -> f64 {
        self.rng.f64()
    }

    fn new_id(&mut self) -> String {
        self.cover(format_args!("StartRotation"));
        self.controller.generated_ids += 1;
        format!("rotated-{}", self.controller.generated_ids)
    }

    async fn observe(&mut self, live: bool) -> Result<Option<Desired>, Interrupted> {
        self.before_effect()?;
        if live {
            self.controller.seen_version = self.world.cluster.object().resource_version;
            self.checker.after_live_access(&self.world);
        }
        let (version, latest) = (self.controller.seen_version, self.world.cluster.object().resource_version);
        self.cover(format_args!("observe {} (version {version})", if version == latest { "latest" } else { "stale" }));
        if self.seen().deleting && !self.seen().has_finalizer {
            return Ok(None);
        }
        self.observe_secret();
        self.checker.after_listing_bindings(&self.world);
        Ok(Some(self.desired()))
    }

    fn stored(&self) -> Record<Body> {
        Record::clone(&self.seen().status.record)
    }

    async fn resolve(&mut self, record: &Record<Body>) -> Result<Resolved<Body>, Interrupted> {
        self.before_effect()?;
        self.cover(format_args!("Resolve"));
        let (cluster, spec) = (&self.world.cluster, &self.seen().spec);
        let is_blocked = cluster.dependency_is_missing || self.controller.seen_secret.content == SecretState::NotOwned;
        let sent = record.operation.as_ref().and_then(|operation| operation.properties);
        Ok(Resolved {
            request: (!is_blocked).then(|| cluster.body_for(spec)),
            can_resend: sent.is_some_and(|sent| sent.secret_parameter == cluster.secret_parameter),
            references_are_stale: !cluster.is_binding && spec.plan_reference != Some(spec.plan),
        })
    }

    async fn list_pods(&mut self, _: Time) -> Pods {
        if self.before_effect().is_err() {
            return Pods::unknown(self.world.now);
        }
        self.cover(format_args!("ListPods"));
        Pods { listed: self.world.now, oldest: self.world.cluster.workloads.oldest() }
    }

    async fn restart_workloads(&mut self, replaced: Time) -> Rollouts {
        let has_slot = self.before_effect().is_ok() && (!self.has_faults || self.rng.u8(..4) == 0);
        let cluster = &mut self.world.cluster;
        let rollouts = cluster.workloads.restart(replaced, has_slot, cluster.secret.intact_id(), self.world.now);
        self.cover(format_args!("rollouts {rollouts:?}"));
        rollouts
    }

    fn try_acquire_permit(&mut self) -> bool {
        !self.has_faults || self.rng.u8(..20) > 0
    }

    async fn regain_permit(&mut self) -> bool {
        let is_regained = self.rng.bool() && self.before_effect().is_ok();
        self.controller.is_queued |= !is_regained;
        is_regained
    }

    async fn call(&mut self, call: &Call<Body>, record: &Record<Body>) -> Response {
        // A call cannot return an API error, so that counts as a crash. After a crash no later effect takes place.
        if self.before_effect().is_err() {
            self.controller.has_crashed = true;
            return Response::InProgress { description: String::new(), retry_after: None };
        }
        let (id, request) = self.request_for(call, record);
        self.cover(format_args!("call {call:?} ({id})"));
        self.checker.before_request(&self.world, &id, request, self.controller.seen_version);
        let response = self.world.broker.handle(&id, request, self.world.now, &mut self.rng);
        self.cover(format_args!("response {response:?}"));
        self.checker.after_response(&self.world);
        response
    }

    async fn save_status(&mut self, observed: &Observed<Body>, state: State) -> Result<WriteResult, Interrupted> {
        self.before_effect()?;
        let (record, secret, seen) = (&observed.record, &self.controller.seen_secret, self.seen());
        let is_right = secret.content.contains(&record.credentials.id)
            && !secret.metadata_is_stale
            && secret.format == seen.spec.secret_format;
        let secret_version = is_right.then_some(secret.resource_version);
        if (&*seen.status.record, seen.status.secret_version, seen.state) == (record, secret_version, Some(state)) {
            return Ok(WriteResult::Unchanged);
        }
        // The environment never sees this step, but nothing else raises the observed generation.
        if record.observed_generation != seen.status.record.observed_generation {
            self.cover(format_args!("UpdateRecord"));
        }
        let status = Status { record: Rc::new(record.clone()), secret_version };
        let save = |object: &mut Object| (object.status, object.state) = (status, Some(state));
        if self.update_object(|cluster| cluster.update(save)) == WriteResult::Conflict {
            return Ok(WriteResult::Conflict);
        }
        self.cover(format_args!("report {state:?} ({record:?})"));
        self.checker.after_status_write(&self.world);
        self.after_write()
    }

    async fn write(&mut self, write: Write) -> Result<WriteResult, Interrupted> {
        self.before_effect()?;
        self.cover(format_args!("write {write:?}"));
        self.checker.before_write(&self.world, &write, self.controller.seen_version);
        let result = match write {
            Write::AddFinalizer => self.update_object(|cluster| cluster.update(|object| object.has_finalizer = true)),
            Write::SetExternalId => {
                self.update_object(|cluster| cluster.update_spec(|spec| spec.external_id = EXTERNAL_ID))
            }
            Write::SetReferences => {
                self.update_object(|cluster| cluster.update_spec(|spec| spec.plan_reference = Some(spec.plan)))
            }
            Write::RemoveRevokeAnnotation => {
                self.update_object(|cluster| cluster.update(|object| object.has_revoke_annotation = false))
            }
            Write::AnnotateBindingIds(ids) => {
                self.update_object(|cluster| cluster.update(|object| object.annotated_ids = ids))
            }
            Write::DeleteBindings | Write::RevokeBindings => {
                self.world.cluster.has_local_bindings &= write != Write::DeleteBindings;
                (self.world.cluster.has_shared_binding, self.controller.is_queued) = (false, true);
                WriteResult::Written
            }
            Write::RepairSecretMetadata if !self.has_seen_latest_secret() => WriteResult::Conflict,
            Write::RepairSecretMetadata => {
                self.update_secret(|secret| secret.set_metadata_is_stale(false));
                WriteResult::Written
            }
        };
        if result == WriteResult::Written { self.after_write() } else { Ok(result) }
    }

    async fn write_secret(&mut self, id: &str) -> Result<SecretState, Failure> {
        let failure = || Failure { source: FailureSource::Secret, message: String::new() };
        self.before_effect().map_err(|Interrupted| failure())?;
        if self.world.cluster.secret.content == SecretState::NotOwned {
            return Err(failure());
        }
        // Credentials expire only during the faults, because a binding that keeps renewing them would never settle.
        let expires_at = (self.has_faults && self.rng.u8(..10) == 0).then(|| self.world.now + Duration::from_secs(60));
        let content =
            SecretState::Owned { id: id.into(), intact: true, expiry: Expiry { renew_before: None, expires_at } };
        self.cover(format_args!("WriteSecret ({id}, expires at {expires_at:?})"));
        self.checker.before_secret_write(&self.world, id, expires_at.is_some());
        let (format, seen_before) = (self.seen().spec.secret_format, self.controller.seen_secret.clone());
        self.update_secret(|secret| {
            secret.format = format;
            secret.replace(content.clone());
        });
        if self.after_write().is_err() {
            // Without the response, the reconcile goes on with the resourceVersion that it had as its precondition.
            self.controller.seen_secret = seen_before;
            return Err(failure());
        }
        self.checker.after_confirmed_secret_write();
        Ok(content)
    }

    async fn delete_secret(&mut self) -> Result<(), Interrupted> {
        self.before_effect()?;
        if !self.has_seen_latest_secret() && self.world.cluster.secret.content != SecretState::Absent {
            return Err(Interrupted);
        }
        self.cover(format_args!("DeleteSecret"));
        self.checker.before_secret_deletion(&self.world);
        self.update_secret(|secret| secret.replace(SecretState::Absent));
        self.after_write().map(drop)
    }

    async fn remove_finalizer(
        &mut self,
        _: &Observed<Body>,
        outcome: DeletionOutcome,
    ) -> Result<WriteResult, Interrupted> {
        self.before_effect()?;
        let result = self.update_object(|cluster| cluster.update(|object| object.has_finalizer = false));
        if result == WriteResult::Written {
            self.cover(format_args!("RemoveFinalizer {outcome:?}"));
            self.checker.after_finalizer_removal(&self.world, outcome);
        }
        Ok(result)
    }
}
