//! One reconcile of one object: decide on a step, carry it out, and repeat until there is something to wait for.
//!
//! Two safety rules are enforced here, and nowhere else. A request that can create or change something at a broker is
//! saved in status before it is sent. And no broker is called on the basis of a cached object, which may be stale.

use std::time::Duration;

use crate::apply_response::{apply_response, retry_later};
use crate::decide::{decide, write_ahead};
use crate::observed::{Desired, Observed, Resolved, SecretState, TransientState};
use crate::properties::Properties;
use crate::record::{Failure, OperationKind, Record};
use crate::step::{Call, DeletionOutcome, Response, State, Step, Write};
use crate::time::Time;
use crate::workloads::{Pods, Rollouts};

/// After so many steps the object is requeued, to let others run. Only an object that keeps changing gets that far.
const MAX_STEPS: usize = 64;

/// One object, the cluster around it, and its broker. `observe`, `resolve` and `list_pods` only read.
#[allow(
    async_fn_in_trait,
    reason = "`reconcile` is only used with concrete types, whose futures show their own bounds"
)]
pub trait Environment {
    type Properties: Properties;
    type Error;

    fn now(&self) -> Time;
    /// A random number between 0 and 1.
    fn jitter(&mut self) -> f64;
    fn new_id(&mut self) -> String;

    /// The object as last read or written, or `live` from the API server. `None` if it is gone.
    ///
    /// The view of the Secret may be stale, but never older than this controller's last write or deletion of it.
    /// Otherwise a rotation whose credentials are already in the Secret could be aborted, and they would be revoked.
    async fn observe(&mut self, live: bool) -> Result<Option<Desired>, Self::Error>;
    /// The record in the object's status, as last read or written. Status rounds some of its times.
    fn stored(&self) -> Record<Self::Properties>;
    async fn resolve(&mut self, record: &Record<Self::Properties>) -> Result<Resolved<Self::Properties>, Self::Error>;
    /// Only a binding has pods and workloads.
    async fn list_pods(&mut self, _not_before: Time) -> Pods {
        Pods { listed: self.now(), oldest: None }
    }
    async fn restart_workloads(&mut self, _replaced: Time) -> Rollouts {
        Rollouts::Complete
    }

    /// Whether the broker can take a call now. If not, the object is requeued when it can.
    fn try_acquire_permit(&mut self) -> bool;
    /// The same, after a short wait, for an object whose permit expired before the reconcile came to its call.
    async fn regain_permit(&mut self) -> bool;
    async fn call(&mut self, call: &Call<Self::Properties>, record: &Record<Self::Properties>) -> Response;

    /// This and the following writes have the resourceVersion that was last read or written as their precondition.
    async fn save_status(
        &mut self,
        observed: &Observed<Self::Properties>,
        state: State,
    ) -> Result<WriteResult, Self::Error>;
    async fn write(&mut self, write: Write) -> Result<WriteResult, Self::Error>;
    /// Writes the pending credentials, which have this binding id, to the Secret.
    async fn write_secret(&mut self, id: &str) -> Result<SecretState, Failure>;
    async fn delete_secret(&mut self) -> Result<(), Self::Error>;
    async fn remove_finalizer(
        &mut self,
        observed: &Observed<Self::Properties>,
        outcome: DeletionOutcome,
    ) -> Result<WriteResult, Self::Error>;
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum WriteResult {
    Written,
    /// There was nothing to write, so the precondition was not checked.
    Unchanged,
    /// The object has changed since it was read.
    Conflict,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Outcome {
    Gone,
    /// Reconcile again when the object or a dependency changes, or at this time.
    Requeue(Option<Time>),
}

pub async fn reconcile<E: Environment>(
    environment: &mut E,
    transient: &mut TransientState<E::Properties>,
) -> Result<Outcome, E::Error> {
    let Some(desired) = environment.observe(false).await? else { return Ok(Outcome::Gone) };
    let stored = environment.stored();
    let unsaved = transient.unsaved.take().filter(|unsaved| unsaved.0 == stored);
    let record = unsaved.map_or_else(|| stored.clone(), |unsaved| unsaved.1);
    let observed = Observed {
        now: environment.now(),
        jitter: 0.0,
        desired,
        record,
        resolved: None,
        pods: None,
        rollouts: None,
        transient: std::mem::take(transient),
    };
    let mut reconciler =
        Reconciler { environment, observed, stored, freshness: Freshness::Cached, lacks_permit: false };

    let outcome = reconciler.run().await;
    let Reconciler { observed, stored, lacks_permit, .. } = reconciler;
    *transient = observed.transient;
    // The early retry is kept for the next reconcile if this one never got to make its call.
    transient.retry_now &= outcome.is_err() || lacks_permit;
    if observed.record != stored && !matches!(outcome, Ok(Outcome::Gone)) {
        transient.unsaved = Some(Box::new((stored, observed.record)));
    }
    outcome
}

/// How recent the observed object is known to be.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum Freshness {
    Cached,
    /// It was live before a call to the broker, or a wait for a permit. A user may have changed the spec since, but the
    /// record is still the latest, because only the controller writes status.
    StatusIsCurrent,
    /// It was just read from the API server, or written under a precondition.
    Live,
}

struct Reconciler<'a, E: Environment> {
    environment: &'a mut E,
    /// Its record may be newer than `stored`, so that several changes cost one write.
    observed: Observed<E::Properties>,
    stored: Record<E::Properties>,
    freshness: Freshness,
    lacks_permit: bool,
}

/// `Some` ends the reconcile, and `None` goes on to the next step.
type StepResult<E> = Result<Option<Outcome>, <E as Environment>::Error>;

impl<E: Environment> Reconciler<'_, E> {
    async fn run(&mut self) -> Result<Outcome, E::Error> {
        for _ in 0..MAX_STEPS {
            self.observed.now = self.environment.now();
            self.observed.jitter = self.environment.jitter();
            if let Some(outcome) = self.execute(decide(&self.observed)).await? {
                return Ok(outcome);
            }
        }
        Ok(Outcome::Requeue(Some(self.observed.now + Duration::from_secs(1))))
    }

    async fn execute(&mut self, step: Step<E::Properties>) -> StepResult<E> {
        let status_is_current = self.freshness >= Freshness::StatusIsCurrent;
        match step {
            Step::UpdateRecord(record) => self.observed.record = record,
            Step::Resolve => self.observed.resolved = Some(self.environment.resolve(&self.observed.record).await?),
            Step::ListPods { not_before } => self.observed.pods = Some(self.environment.list_pods(not_before).await),
            // A stale cache is safe, because a workload's annotation shows whether it has been restarted since.
            Step::RestartWorkloads { replaced } => {
                self.observed.rollouts = Some((replaced, self.environment.restart_workloads(replaced).await));
            }
            Step::StartRotation(properties) => {
                let id = self.environment.new_id();
                let record = write_ahead(&self.observed, OperationKind::Rotate, Some(id.clone()), &properties);
                return self.call(Call::Rotate { id, properties, repeat: false }, Some(record)).await;
            }
            Step::Call { call, write_ahead } => return self.call(call, write_ahead).await,
            Step::Write(write) => {
                let result = self.environment.write(write).await?;
                return self.observe_again(result == WriteResult::Conflict).await;
            }
            // A stale cache is safe when the binding is being deleted, because a deletion timestamp is never removed.
            Step::DeleteSecret if self.observed.desired.deleting || status_is_current => {
                self.environment.delete_secret().await?;
                self.set_secret(SecretState::Absent);
            }
            Step::WriteSecret if status_is_current => self.write_secret().await,
            Step::DeleteSecret | Step::WriteSecret => return self.observe_again(true).await,
            Step::RemoveFinalizer(outcome) => {
                return match self.environment.remove_finalizer(&self.observed, outcome).await? {
                    WriteResult::Conflict => self.observe_again(true).await,
                    _ => Ok(Some(Outcome::Gone)),
                };
            }
            Step::Wait { state, until, then } => return self.wait(state, until, then).await,
        }
        Ok(None)
    }

    async fn wait(&mut self, state: State, until: Option<Time>, then: Option<Write>) -> StepResult<E> {
        if self.save_status(state).await? == WriteResult::Conflict {
            return self.observe_again(true).await;
        }
        if let Some(write) = then {
            // A conflict needs no handling, because the change that caused it requeues the object.
            self.environment.write(write).await?;
        }
        Ok(Some(Outcome::Requeue(until)))
    }

    async fn call(&mut self, call: Call<E::Properties>, write_ahead: Option<Record<E::Properties>>) -> StepResult<E> {
        let (kind, is_poll) = (call.operation_kind(), matches!(call, Call::Poll(_) | Call::PollRevocation(_)));
        if !self.environment.try_acquire_permit() {
            if !self.environment.regain_permit().await {
                self.lacks_permit = true;
                let state = if is_poll { State::Polling(kind) } else { State::WaitingForPermit(kind) };
                return self.wait(state, None, None).await;
            }
            // The spec may have changed during the wait, or the broker been paused, so the call is decided again.
            self.freshness = self.freshness.min(Freshness::StatusIsCurrent);
            return self.observe_again(false).await;
        }

        // One write does two jobs: the record survives a crash, and its precondition proves that the object is current.
        let before = self.observed.record.clone();
        if let Some(record) = write_ahead {
            self.observed.record = record;
        }
        if self.must_save_before(&call) {
            let result = self.save_status(if is_poll { State::Polling(kind) } else { State::Calling(kind) }).await;
            if !matches!(result, Ok(WriteResult::Written | WriteResult::Unchanged)) {
                self.observed.record = before;
                result?;
                return self.observe_again(true).await;
            }
        }
        // An instance may be polled from a stale cache, because saving the result would then fail its precondition. A
        // binding may not, because its poll also fetches credentials, which a broker may return only once.
        let allows_stale = is_poll && self.observed.desired.binding.is_none();
        if self.freshness < Freshness::Live && !allows_stale {
            self.observed.record = before;
            return self.observe_again(true).await;
        }

        let response = self.environment.call(&call, &self.observed.record).await;
        self.freshness = self.freshness.min(Freshness::StatusIsCurrent);
        self.observed.now = self.environment.now();
        self.observed.resolved = None;
        apply_response(&mut self.observed, &call, response);
        Ok(None)
    }

    /// A DELETE for a deleted object is not saved first, because the deletion timestamp already records the intent.
    fn must_save_before(&self, call: &Call<E::Properties>) -> bool {
        let (record, stored) = (&self.observed.record, &self.stored);
        match call {
            Call::Delete => record.operation != stored.operation || record.credentials != stored.credentials,
            _ => record != stored,
        }
    }

    async fn write_secret(&mut self) {
        let Some(id) = self.observed.transient.pending_credentials.clone() else { return };
        self.observed.transient.retry_now = false;
        match self.environment.write_secret(&id).await {
            Ok(secret) => {
                self.set_secret(secret);
                (self.observed.transient.pending_credentials, self.observed.transient.unfetchable) = (None, false);
                self.observed.record.retry = None;
            }
            Err(failure) => retry_later(&mut self.observed, (failure, None)),
        }
    }

    fn set_secret(&mut self, secret: SecretState) {
        if let Some(binding) = &mut self.observed.desired.binding {
            (binding.secret, binding.secret_metadata_is_stale, binding.secret_format_is_stale) = (secret, false, false);
        }
    }

    async fn save_status(&mut self, state: State) -> Result<WriteResult, E::Error> {
        let result = self.environment.save_status(&self.observed, state).await?;
        if result != WriteResult::Conflict {
            self.stored = self.environment.stored();
            self.observed.record.clone_from(&self.stored);
        }
        if result == WriteResult::Written {
            self.freshness = Freshness::Live;
        }
        Ok(result)
    }

    /// Changes to the record that are not yet saved, such as a broker's response, are kept unless status has changed.
    async fn observe_again(&mut self, live: bool) -> StepResult<E> {
        let Some(desired) = self.environment.observe(live).await? else { return Ok(Some(Outcome::Gone)) };
        let record = self.environment.stored();
        if record != self.stored {
            self.observed.record.clone_from(&record);
            self.stored = record;
        }
        (self.observed.desired, self.observed.resolved) = (desired, None);
        if live {
            self.freshness = Freshness::Live;
        }
        Ok(None)
    }
}
