//! Derives an instance's or binding's conditions from its state. All are derived again at each write, so none goes stale.

use catalog_api::ConditionType::{self, Failed, Paused, Ready, Reconciling, Stalled};
use catalog_api::{ConditionStatus, Conditions, Reason, keys};
use catalog_lifecycle::OperationKind::{Create, Delete, Fetch, OrphanMitigation, Revoke, Rotate, Update};
use catalog_lifecycle::{FailureSource, Observed, OperationKind, RefusalCause, State};
use catalog_planning::{Blocker, Request};
use jiff::Timestamp;

/// The one reason and message from which the conditions, and any Event, are made.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub severity: Severity,
    pub reason: Reason,
    pub message: String,
}

/// Decides which conditions are true, and the type of the Event.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Severity {
    Ready,
    /// `Reconciling`, with no Event, because the state lasts only as long as one call.
    InFlight,
    /// `Reconciling`.
    Progressing,
    /// `Reconciling`, after a problem that may go away by itself.
    Warning,
    Stalled,
    /// `Stalled` and `Failed`, both with this reason.
    Failed(Reason),
}

impl Summary {
    pub fn new(severity: Severity, reason: Reason, message: impl Into<String>) -> Self {
        Self { severity, reason, message: message.into() }
    }
}

impl From<&Blocker> for Summary {
    fn from(Blocker { reason, message, needs_user_action }: &Blocker) -> Self {
        let severity = match reason {
            Reason::ErrorNonbindableServiceClass => Severity::Failed(*reason),
            Reason::ErrorInstanceNotReady | Reason::ServiceBindingsDeletion | Reason::WaitingForApproval => {
                Severity::Progressing
            }
            _ if *needs_user_action => Severity::Stalled,
            _ => Severity::Warning,
        };
        Self::new(severity, *reason, message)
    }
}

/// How one kind of operation is reported.
struct Wording {
    /// What messages call it.
    call: &'static str,
    sending: Reason,
    polling: Reason,
    error_response: Reason,
    no_response: Reason,
    refused: Reason,
}

fn wording(kind: OperationKind, is_binding: bool) -> Wording {
    use Reason::*;
    let (call, sending, polling, error_response) = match (kind, is_binding) {
        (Create, false) => ("provision", ProvisionRequestInFlight, Provisioning, ProvisionCallFailed),
        (Create, true) => ("bind", BindingRequestInFlight, Binding, BindCallFailed),
        (Update, _) => ("update", UpdateInstanceRequestInFlight, UpdatingInstance, UpdateInstanceCallFailed),
        (OrphanMitigation, false) => {
            ("clean-up", StartingInstanceOrphanMitigation, StartingInstanceOrphanMitigation, OrphanMitigationFailed)
        }
        (OrphanMitigation, true) => (
            "clean-up",
            ServiceBindingNeedsOrphanMitigation,
            ServiceBindingNeedsOrphanMitigation,
            OrphanMitigationFailed,
        ),
        (Delete, false) => ("deprovision", Deprovisioning, Deprovisioning, DeprovisionCallFailed),
        (Delete, true) => ("unbind", Unbinding, Unbinding, UnbindCallFailed),
        (Revoke, _) => ("unbind of old credentials", Unbinding, Unbinding, UnbindCallFailed),
        (Fetch, _) => ("fetch of the credentials", BindingRequestInFlight, Binding, FetchingBindingFailed),
        (Rotate, _) => ("rotation", Rotating, Rotating, RotationFailed),
    };
    let (no_response, refused) = match error_response {
        ProvisionCallFailed => (ErrorCallingProvision, ClusterServiceBrokerReturnedFailure),
        UpdateInstanceCallFailed => (ErrorCallingUpdateInstance, error_response),
        BindCallFailed => (error_response, ServiceBindingReturnedFailure),
        _ => (error_response, error_response),
    };
    Wording { call, sending, polling, error_response, no_response, refused }
}

/// `None` for the states whose summary depends on the kind of object.
pub fn summary(observed: &Observed<Request>, state: State) -> Option<Summary> {
    // When a binding is deleted, the credentials in use are revoked along with the old ones.
    let wording = |kind| {
        let kind = if kind == Revoke && observed.desired.deleting { Delete } else { kind };
        wording(kind, observed.desired.binding.is_some())
    };
    Some(match state {
        State::Refused(kind) => refused(observed, &wording(kind))?,
        State::Polling(kind) => polling(observed, kind, &wording(kind)),
        // The last error is reported until an attempt succeeds.
        State::BackingOff(kind) | State::Calling(kind) | State::WaitingForPermit(kind) => {
            let wording = wording(kind);
            retrying(observed, kind, &wording).unwrap_or_else(|| {
                let is = if state == State::WaitingForPermit(kind) {
                    "is queued, because the broker is at its limit of concurrent calls"
                } else {
                    "is being sent"
                };
                let severity = if kind == OrphanMitigation { Severity::Warning } else { Severity::InFlight };
                Summary::new(
                    severity,
                    wording.sending,
                    format!("The {} {is}{}", wording.call, mitigation_cause(observed)),
                )
            })
        }
        State::Protected => {
            let message = format!(
                "The instance is being deleted, but is protected, so it is not deprovisioned. To keep the service, set \
                 spec.deletionPolicy to Retain; to delete it, remove the label {}",
                keys::PROTECTED
            );
            Summary::new(Severity::Stalled, Reason::DeletionBlockedByProtection, message)
        }
        State::WaitingForRevocations => {
            let message = "The rotation waits until some of the many old credentials are revoked";
            Summary::new(Severity::Warning, Reason::RotationFailed, message)
        }
        State::Ready
        | State::Paused
        | State::Blocked(_)
        | State::SecretNotOwned
        | State::WaitingForBindings
        | State::DeletionDelayed => {
            return None;
        }
    })
}

fn refused(observed: &Observed<Request>, wording: &Wording) -> Option<Summary> {
    let (refusal, call) = (observed.record.refusal.as_ref()?, wording.call);
    let (reason, what) = match refusal.cause {
        RefusalCause::Refused => (wording.refused, format!("The {call} was refused")),
        RefusalCause::NotRepeatable => {
            (wording.refused, format!("The {call} failed, and must not be repeated as it is"))
        }
        RefusalCause::TimedOut => {
            (Reason::ErrorReconciliationRetryTimeout, format!("The {call} has failed for too long"))
        }
        RefusalCause::Conflict => {
            (Reason::ExternalIDInUse, "The broker has something else under this externalID, which is left alone".into())
        }
    };
    Some(Summary::new(Severity::Failed(reason), wording.error_response, format!("{what}: {}", refusal.message)))
}

fn polling(observed: &Observed<Request>, kind: OperationKind, wording: &Wording) -> Summary {
    let (call, cause) = (wording.call, mitigation_cause(observed));
    let revocation_poll = observed.transient.revocation_polls.values().min_by_key(|poll| poll.last.is_ok());
    let poll = if kind == Revoke { revocation_poll } else { observed.transient.poll.as_ref() };
    let description = match poll.map(|poll| &poll.last) {
        Some(Err(failure)) => {
            let message =
                format!("It is not known how the {call} stands: {}{}", failure.message, abandon_hint(observed));
            return Summary::new(Severity::Warning, Reason::ErrorPollingLastOperation, message);
        }
        Some(Ok(description)) if !description.is_empty() => format!(" ({description})"),
        _ => String::new(),
    };
    let earlier = observed.record.retry.as_ref().filter(|_| cause.is_empty());
    let earlier = earlier.map(|retry| format!(". An earlier attempt failed: {}", retry.failure.message));
    let mut message = format!("The broker is working on the {call}{description}{cause}{}", earlier.unwrap_or_default());
    if observed.desired.deleting && matches!(kind, Update | Rotate) {
        message += ". The deletion waits until the broker reports that this has succeeded or failed";
    }
    Summary::new(Severity::Progressing, wording.polling, message)
}

fn retrying(observed: &Observed<Request>, kind: OperationKind, wording: &Wording) -> Option<Summary> {
    let retry = observed.record.retry.as_ref()?;
    let (reason, what, error) = match (kind, retry.failure.source) {
        (Revoke, _) if !observed.desired.deleting => return None,
        (OrphanMitigation, _) => (wording.error_response, wording.call, retry.mitigation_error.as_ref()?),
        (_, FailureSource::Spec) => {
            let message = format!("The credentials cannot be put in the Secret: {}", retry.failure.message);
            return Some(Summary::new(Severity::Stalled, Reason::ErrorInjectingBindResult, message));
        }
        (_, FailureSource::Secret) => (Reason::ErrorInjectingBindResult, "write of the Secret", &retry.failure.message),
        (_, FailureSource::Connection) => (wording.no_response, wording.call, &retry.failure.message),
        (_, FailureSource::Broker) => (wording.error_response, wording.call, &retry.failure.message),
    };
    let message =
        format!("The {what} failed, and is retried: {error}{}{}", mitigation_cause(observed), abandon_hint(observed));
    Some(Summary::new(Severity::Warning, reason, message))
}

fn mitigation_cause(observed: &Observed<Request>) -> String {
    let retry = observed.record.retry.as_ref().filter(|_| observed.record.operation_kind() == Some(OrphanMitigation));
    retry.map(|retry| format!(". It undoes an attempt that failed: {}", retry.failure.message)).unwrap_or_default()
}

fn abandon_hint(observed: &Observed<Request>) -> String {
    let hint = || {
        format!(
            ". If the broker is gone for good, the annotation {}=true finishes the deletion without it",
            keys::ABANDON
        )
    };
    observed.desired.deleting.then(hint).unwrap_or_default()
}

/// Sets the conditions from `summary`. A binding whose Secret has working credentials passes `still_ready`, which then
/// keeps `Ready` true whatever else is going on.
pub fn set(
    conditions: &mut Conditions,
    observed: &Observed<Request>,
    summary: &Summary,
    still_ready: Option<&Summary>,
) {
    let (now, message) = (Timestamp::now(), summary.message.as_str());
    let ready = still_ready.unwrap_or(summary);
    let status = match (ready.severity, ready.reason) {
        (Severity::Ready, _) => ConditionStatus::True,
        (_, Reason::DeprovisionCallFailed | Reason::UnbindCallFailed | Reason::OrphanMitigationFailed) => {
            ConditionStatus::Unknown
        }
        _ => ConditionStatus::False,
    };
    conditions.set(Ready, status, ready.reason, &ready.message, now);

    let (reconciling, stalled, failed) = match summary.severity {
        Severity::Ready => (None, None, None),
        Severity::InFlight | Severity::Progressing | Severity::Warning => (Some(summary.reason), None, None),
        Severity::Stalled => (None, Some(summary.reason), None),
        Severity::Failed(reason) => (None, Some(reason), still_ready.is_none().then_some(reason)),
    };
    for (type_, reason) in [(Reconciling, reconciling), (Stalled, stalled), (Failed, failed), (Paused, None)] {
        conditions.toggle(type_, reason.map(|reason| (reason, message)), now);
    }
    let cause = observed.record.retry.as_ref().map_or("", |retry| &retry.failure.message);
    let cause = (wording(Create, observed.desired.binding.is_some()).error_response, cause);
    conditions.toggle(
        ConditionType::OrphanMitigation,
        (observed.record.operation_kind() == Some(OrphanMitigation)).then_some(cause),
        now,
    );
}

/// The other conditions stay as they were, since nothing is done during a pause.
pub fn set_paused(conditions: &mut Conditions, unreadable: Option<Blocker>) -> Summary {
    if let Some(Blocker { reason, message, .. }) = unreadable {
        conditions.toggle(Stalled, Some((reason, &message)), Timestamp::now());
        if conditions.get(Ready).is_none() {
            conditions.set(Ready, ConditionStatus::False, reason, &message, Timestamp::now());
        }
        return Summary::new(Severity::Stalled, reason, message);
    }
    let message = format!("No calls are made while this object or its broker has the annotation {}", keys::PAUSED);
    conditions.toggle(Paused, Some((Reason::Paused, &message)), Timestamp::now());
    if conditions.get(Ready).is_none() {
        conditions.set(Ready, ConditionStatus::False, Reason::Paused, &message, Timestamp::now());
    }
    Summary::new(Severity::Progressing, Reason::Paused, message)
}
