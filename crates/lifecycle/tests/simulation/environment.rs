//! The model as the core sees it. Before each effect a user may act, and the controller may crash.

use std::time::Duration;

use catalog_lifecycle::{
    Call, Changes, DeletionOutcome, Desired, DesiredBinding, Environment, Expiry, Failure, FailureSource, Observed,
    OperationKind, Origin, Record, Resolved, Response, RetryPolicy, SecretState, State, Time, WriteResult,
};

use crate::broker::Request;
use crate::cluster::Wish;
use crate::history::{History, ID};
use crate::{Bug, Invariant};

/// The pass ends: by a crash, or by an error from the API server.
pub struct Interrupted;

impl History {
    fn before_effect(&mut self) -> Result<(), Interrupted> {
        self.now = self.now + Duration::from_millis(self.dice.u64(..50));
        self.broker.finish_jobs(self.now);
        if self.stormy && !self.crashed {
            match self.dice.u8(..40) {
                0 | 1 => self.crashed = true,
                2 => return Err(Interrupted),
                3..=5 if !self.cluster.gone => self.meddle(),
                _ => {}
            }
        }
        if self.crashed { Err(Interrupted) } else { Ok(()) }
    }

    fn is_current(&self) -> bool {
        !self.cluster.gone && self.view.version == self.cluster.latest().version
    }

    /// A DELETE is judged by the version on which it was decided, which must have been the latest at the time.
    fn check_delete(&mut self, id: &str, call: &Call<Wish>) {
        let object = &self.last_live;
        let asked = object.deleting && !object.retain && !object.abandon;
        let replaced = object.record.credentials.id != id && object.record.credentials.issued.is_some();
        let precious = self.precious.iter().any(|precious| precious == id);
        let foreign = self.foreign && id == ID && object.origin != Origin::Adopted && !self.accepted_foreign;
        let restoring = object.origin == Origin::Adopted && object.record.credentials.issued.is_none() && !asked;
        let before_bindings = *call == Call::Delete && self.saw_bindings && object.record.accepted.is_some();
        if (precious && !asked && !replaced) || foreign || restoring || before_bindings || object.paused {
            self.broke(Invariant::NothingIsDeletedUnasked);
        }
        if matches!(&self.cluster.secret, SecretState::Owned { id: pending_credentials, .. } if pending_credentials == id)
        {
            self.broke(Invariant::NoSecretHoldsRevokedCredentials);
        }
    }

    fn send(&mut self, id: &str, request: Request, call: &Call<Wish>) -> Response {
        // The specification lets a DELETE cut a create short.
        let job = self.broker.resources.get(id).and_then(|resource| resource.job.as_ref());
        let overlaps =
            job.is_some_and(|job| job.known && !matches!((job.request, call), (Request::Put(_), Call::Delete)));
        if overlaps {
            self.broke(Invariant::NoOperationsOverlap);
        }
        if request == Request::Delete {
            self.check_delete(id, call);
        }
        let response = self.broker.send(id, request, self.now, &mut self.dice);
        self.accepted_foreign |= matches!(response, Response::Done { .. } | Response::Accepted { .. });
        self.just_accepted = matches!(response, Response::Accepted { .. }).then(|| id.to_owned());
        response
    }
}

impl Environment for History {
    type Properties = Wish;
    type Error = Interrupted;

    fn now(&self) -> Time {
        self.now
    }

    fn jitter(&mut self) -> f64 {
        self.dice.f64()
    }

    fn new_id(&mut self) -> String {
        self.ids += 1;
        format!("r{}", self.ids)
    }

    async fn observe(&mut self, live: bool) -> Result<Option<Desired>, Interrupted> {
        self.before_effect()?;
        let cluster = &self.cluster;
        if live {
            if cluster.gone {
                return Ok(None);
            }
            self.last_live = cluster.latest().clone();
        }
        let fresh = live && self.bug != Some(Bug::StaleLiveReads);
        self.view = if fresh { cluster.latest() } else { &cluster.versions[cluster.cached] }.clone();
        self.saw_bindings = cluster.has_bindings;
        self.log(format_args!("observe live={live} v{}", self.view.version));
        let object = &self.view;
        Ok(Some(Desired {
            generation: object.generation,
            origin: if self.bug == Some(Bug::OriginIgnored) { Origin::Generated } else { object.origin },
            deleting: object.deleting,
            has_finalizer: true,
            checked_by_webhook: true,
            has_wrong_id: false,
            paused: object.paused,
            abandon: object.abandon,
            retain: object.retain,
            protected: false,
            has_bindings: cluster.has_bindings,
            watched_changes: Changes { parameters: object.watches_source, ..Changes::NONE },
            retry_policy: RetryPolicy {
                retry_duration: Duration::from_secs(if self.stormy { 150 } else { 86_400 }),
                max_backoff: Duration::from_secs(60),
                plan_polling_duration: self.polling_limit.filter(|_| self.stormy),
            },
            broker_revision: Some(cluster.broker_generation.to_string()),
            binding: cluster.is_binding.then(|| DesiredBinding {
                external_id: ID.into(),
                secret: cluster.secret.clone(),
                retrievable: self.retrievable,
                rotate_requests: object.wish.requests,
                rotate_every: object.rotate_every,
                keep_old: Duration::from_secs(30),
            }),
        }))
    }

    async fn prepare(&mut self, record: &Record<Wish>) -> Result<Option<Resolved<Wish>>, Interrupted> {
        self.before_effect()?;
        let sourced = self.cluster.sourced;
        let sent = record.operation.as_ref().and_then(|operation| operation.properties);
        let possible = !self.cluster.obstructed && self.cluster.secret != SecretState::NotOwned;
        Ok(Some(Resolved {
            request: possible.then_some(Wish { sourced, ..self.view.wish }),
            can_resend: sent.is_some_and(|sent| sent.sourced == sourced),
        }))
    }

    async fn save(&mut self, observed: &Observed<Wish>, state: State) -> Result<WriteResult, Interrupted> {
        self.before_effect()?;
        if observed.record == self.view.record && self.view.state == Some(state) {
            return Ok(WriteResult::Unchanged);
        }
        if !self.is_current() {
            return Ok(WriteResult::Conflict);
        }
        let mut record = observed.record.clone();
        match (self.bug, &mut record.operation) {
            (Some(Bug::NoWriteAhead), _) if matches!(state, State::Calling(_)) => {
                self.view.record = record;
                return Ok(WriteResult::Written);
            }
            (Some(Bug::PollingForgotten), Some(operation)) => operation.polling = None,
            _ => {}
        }
        self.log(format_args!("save {state:?} {record:?}"));
        // Once it gives up on an operation, the controller is free to start another.
        let unbinds =
            |id: &str| observed.record.credentials.find_superseded(id).is_some_and(|it| it.async_unbind.is_some());
        let (polling, just_accepted) = (observed.record.is_polling(), self.just_accepted.take());
        for (id, resource) in &mut self.broker.resources {
            if let Some(job) = &mut resource.job {
                let is_recorded = if job.request == Request::Delete
                    && observed.record.operation_kind() == Some(OperationKind::Rotate)
                {
                    unbinds(id)
                } else {
                    polling || unbinds(id)
                };
                job.known |= is_recorded && just_accepted.as_ref() == Some(id);
            }
        }
        self.cluster.write(|object| (object.record, object.state) = (record, Some(state)));
        self.view = self.cluster.latest().clone();
        self.last_live = self.view.clone();
        if self.view.record.accepted.is_some() {
            self.precious.push(self.view.record.credentials.id.clone());
        }
        // The write may have arrived even though its answer does not.
        self.before_effect().map(|()| WriteResult::Written)
    }

    async fn write(&mut self, write: catalog_lifecycle::Write) -> Result<(), Interrupted> {
        unreachable!("the model's object is always checked by the webhook, and needs no {write:?}")
    }

    fn stored(&self) -> Record<Wish> {
        self.view.record.clone()
    }

    fn try_acquire_permit(&mut self) -> bool {
        let free = !self.stormy || self.dice.u8(..20) > 0;
        self.woken |= !free;
        free
    }

    async fn call(&mut self, call: &Call<Wish>, record: &Record<Wish>) -> Response {
        // A call cannot fail for the API server's sake, and after a crash its answer goes nowhere.
        if self.before_effect().is_err() {
            self.crashed = true;
            return Response::InProgress { description: String::new(), retry_after: None };
        }
        let own = record.credentials.id.as_str();
        let is_lost = self.view.record.credentials.issued.is_some() && !self.cluster.secret.contains(own);
        self.met.insert(match call {
            Call::Create { .. } if self.foreign && self.view.origin == Origin::Adopted => "adoption",
            Call::Create { .. } => "create",
            Call::Update { .. } => "update",
            Call::Fetch if is_lost => "healing by a fetch",
            Call::Fetch => "fetch",
            Call::Rotate { .. } if is_lost => "healing by a rotation",
            Call::Rotate { .. } => "rotation",
            Call::Revoke(_) => "revocation",
            Call::OrphanMitigation => "mitigation",
            Call::Delete => "delete",
            Call::Poll(_) => "poll",
            Call::PollRevocation(_) => "poll of a revocation",
        });
        let response = match call {
            Call::Create { properties, .. } => self.send(own, Request::Put(*properties), call),
            Call::Update { properties, changes, .. } => self.send(own, Request::Patch(*properties, *changes), call),
            Call::Rotate { id, properties, .. } => self.send(id, Request::Put(*properties), call),
            Call::OrphanMitigation | Call::Delete => self.send(own, Request::Delete, call),
            Call::Revoke(id) => self.send(id, Request::Delete, call),
            Call::Fetch => self.broker.fetch(own, &mut self.dice),
            Call::PollRevocation(id) => {
                if let Some(job) = self.broker.resources.get_mut(id).and_then(|resource| resource.job.as_mut()) {
                    job.known = false;
                }
                self.broker.poll(id, false, &mut self.dice)
            }
            Call::Poll(kind) => {
                let operation = record.operation.as_ref().expect("only an operation is polled");
                let id = operation.new_binding_id.as_deref().unwrap_or(own);
                let limit = self.polling_limit.unwrap_or(Duration::from_secs(150));
                // Past its limit, or where a poll says 404, an operation is given up and another may start.
                let may_give_up = self.now.since(operation.started) >= limit || kind.deletes();
                if let Some(job) = self.broker.resources.get_mut(id).and_then(|resource| resource.job.as_mut()) {
                    job.known &= !may_give_up;
                }
                self.broker.poll(id, matches!(kind, OperationKind::Create | OperationKind::Rotate), &mut self.dice)
            }
        };
        self.log(format_args!("call {call:?} -> {response:?}"));
        response
    }

    async fn store(&mut self, id: &str) -> Result<SecretState, Failure> {
        if self.before_effect().is_err() || self.cluster.secret == SecretState::NotOwned {
            return Err(Failure { source: FailureSource::Secret, message: String::new() });
        }
        self.log(format_args!("store {id}"));
        self.cluster.secret = SecretState::Owned { id: id.into(), intact: true, expiry: Expiry::default() };
        self.woken = true;
        let usable = |job: &Option<crate::broker::Job>| job.as_ref().is_none_or(|job| job.request != Request::Delete);
        if !self.broker.resources.get(id).is_some_and(|resource| resource.complete && usable(&resource.job)) {
            self.broke(Invariant::NoSecretHoldsRevokedCredentials);
        }
        Ok(self.cluster.secret.clone())
    }

    async fn delete_secret(&mut self) -> Result<(), Interrupted> {
        self.before_effect()?;
        self.log(format_args!("eject"));
        if self.cluster.secret != SecretState::NotOwned && self.bug != Some(Bug::SecretLeftBehind) {
            self.cluster.secret = SecretState::Absent;
        }
        Ok(())
    }

    async fn release(&mut self, _: &Observed<Wish>, outcome: DeletionOutcome) -> Result<WriteResult, Interrupted> {
        self.before_effect()?;
        if !self.is_current() {
            return Ok(WriteResult::Conflict);
        }
        self.log(format_args!("release {outcome:?}"));
        self.cluster.gone = true;
        self.outcome = Some(outcome);
        self.met.insert(match outcome {
            DeletionOutcome::NeverSent => "never sent",
            DeletionOutcome::Deleted => "deleted",
            DeletionOutcome::Retained => "retained",
            DeletionOutcome::Abandoned => "abandoned",
            DeletionOutcome::NeverAccepted => "never claimed",
        });
        Ok(WriteResult::Written)
    }
}
