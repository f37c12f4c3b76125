//! Runs the state machine ahead, to list the calls that it would make if the broker carried each of them out.

use std::time::Duration;

use catalog_api::Object;
use catalog_lifecycle::{
    Call, Desired, DesiredInstance, Expiry, Observed, OperationKind, Pods, Record, Resolved, Response, RetryPolicy,
    Rollouts, SecretState, State, Step, Time, TransientState, Write, apply_response, decide, write_ahead,
};

use crate::{Blocker, Request, origin};

/// A binding takes a few steps for each of its superseded credentials.
const MAX_STEPS: usize = 256;

pub struct Prediction {
    /// Each call that is not a poll, with the last request that the broker had accepted before it.
    pub calls: Vec<(Call<Request>, Option<Request>)>,
    /// The state in which the object then stays.
    pub state: State,
    /// Why, if that is [`State::Blocked`].
    pub blocker: Option<Blocker>,
    pub record: Record<Request>,
}

/// An admitted object that is not being deleted. The caller adds what only an instance or a binding has.
pub fn desired<Spec, Status>(object: &Object<Spec, Status>, can_be_adopted: bool) -> Desired {
    // No call fails in a prediction, so these durations decide nothing.
    let hour = Duration::from_secs(3600);
    Desired {
        generation: object.generation(),
        origin: origin(object, can_be_adopted),
        deleting: false,
        has_finalizer: true,
        checked_by_webhook: true,
        has_wrong_id: false,
        paused: false,
        abandon: false,
        retry_policy: RetryPolicy { retry_duration: hour, max_backoff: hour, plan_polling_duration: None },
        broker_revision: None,
        instance: DesiredInstance::default(),
        binding: None,
    }
}

/// `resolve` does for a record what the controller does in [`Step::Resolve`]. Backoff is skipped, but no other time
/// passes, so a scheduled rotation or revocation is listed only if it is due at `now`.
pub fn predict(
    desired: Desired,
    record: Record<Request>,
    now: Time,
    mut resolve: impl FnMut(&Record<Request>) -> Result<Request, Blocker>,
) -> Prediction {
    let mut transient = TransientState::default();
    transient.retry_now = true;
    let mut observed =
        Observed { now, jitter: 0.0, desired, record, resolved: None, pods: None, rollouts: None, transient };
    let (mut calls, mut blocker, mut state) = (Vec::new(), None, State::Ready);
    for _ in 0..MAX_STEPS {
        let (call, saved) = match decide(&observed) {
            Step::Call { call, write_ahead } => (call, write_ahead),
            Step::StartRotation(properties) => {
                let id = format!("rotation-{}", calls.len());
                let saved = write_ahead(&observed, OperationKind::Rotate, Some(id.clone()), &properties);
                (Call::Rotate { id, properties, repeat: false }, Some(saved))
            }
            Step::Resolve => {
                let request = resolve(&observed.record);
                blocker = request.as_ref().err().cloned();
                observed.resolved =
                    Some(Resolved { request: request.ok(), can_resend: true, references_are_stale: false });
                continue;
            }
            Step::Wait { state: last, .. } => {
                state = last;
                break;
            }
            Step::RemoveFinalizer(_) => break,
            step => {
                carry_out(step, &mut observed);
                continue;
            }
        };
        // A request that is in flight now is not caused by the change that is being predicted.
        let is_under_way = observed.record.interrupted_operation().is_some() && calls.is_empty();
        if !is_under_way && !matches!(call, Call::Poll(_) | Call::PollRevocation(_)) {
            calls.push((call.clone(), observed.record.accepted.clone()));
        }
        observed.record = saved.unwrap_or(observed.record);
        let response = Response::Done { existed: false, credentials: observed.desired.binding.is_some() };
        apply_response(&mut observed, &call, response);
        (observed.resolved, observed.transient.retry_now) = (None, true);
    }
    Prediction {
        calls,
        state,
        blocker: blocker.filter(|_| matches!(state, State::Blocked(_))),
        record: observed.record,
    }
}

/// Gives a step that makes no call the effect that it has in a cluster.
fn carry_out(step: Step<Request>, observed: &mut Observed<Request>) {
    let (desired, now) = (&mut observed.desired, observed.now);
    match (step, &mut desired.binding) {
        (Step::UpdateRecord(record), _) => observed.record = record,
        (Step::ListPods { not_before }, _) => {
            observed.pods = Some(Pods { listed: not_before.max(now), oldest: None });
        }
        (Step::RestartWorkloads { replaced }, _) => observed.rollouts = Some((replaced, Rollouts::Complete)),
        (Step::Write(Write::AddFinalizer), _) => desired.has_finalizer = true,
        (Step::WriteSecret, Some(binding)) => {
            let id = observed.transient.pending_credentials.take().unwrap_or_default();
            binding.secret = SecretState::Owned { id, intact: true, expiry: Expiry::default() };
            (binding.secret_format_is_stale, observed.record.retry) = (false, None);
        }
        (Step::DeleteSecret, Some(binding)) => binding.secret = SecretState::Absent,
        _ => {}
    }
}
