//! Conditions, derived afresh from the state at each write, so that none can go stale.

use catalog_api::ConditionType::{Failed, OrphanMitigation, Paused, Ready, Reconciling, Stalled};
use catalog_api::{ConditionStatus, Conditions, Reason, keys};
use catalog_lifecycle::{Cause, Observed, Source, State, Verb};
use jiff::Timestamp;

use super::Obstacle;
use super::record::Sent;

/// What an object has to say.
#[derive(Clone, Debug, PartialEq)]
pub struct Headline {
    pub tone: Tone,
    pub reason: Reason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Tone {
    Ready,
    /// A call is under way. It is too short-lived for an Event.
    Busy,
    Progress,
    /// Something is wrong, and may come right by itself.
    Trouble,
    Stalled,
    /// Stalled, with this reason on the condition `Failed`.
    Failed(Reason),
}

impl Headline {
    pub fn new(tone: Tone, reason: Reason, message: impl Into<String>) -> Self {
        Self { tone, reason, message: message.into() }
    }
}

impl From<&Obstacle> for Headline {
    fn from(Obstacle { reason, message, needs_a_person }: &Obstacle) -> Self {
        let tone = match reason {
            Reason::ErrorNonbindableServiceClass => Tone::Failed(*reason),
            Reason::ErrorInstanceNotReady | Reason::ServiceBindingsDeletion => Tone::Progress,
            _ if *needs_a_person => Tone::Stalled,
            _ => Tone::Trouble,
        };
        Self::new(tone, *reason, message)
    }
}

/// The words for one verb on one kind.
struct Words {
    call: &'static str,
    sending: Reason,
    polling: Reason,
    answered: Reason,
    unanswered: Reason,
    refused: Reason,
}

fn words(verb: Verb, is_binding: bool) -> Words {
    use Reason::*;
    let (call, sending, polling, answered) = match (verb, is_binding) {
        (Verb::Create, false) => ("provision", ProvisionRequestInFlight, Provisioning, ProvisionCallFailed),
        (Verb::Create, true) => ("bind", BindingRequestInFlight, Binding, BindCallFailed),
        (Verb::Update, _) => ("update", UpdateInstanceRequestInFlight, UpdatingInstance, UpdateInstanceCallFailed),
        (Verb::Mitigate, false) => {
            ("clean-up", StartingInstanceOrphanMitigation, StartingInstanceOrphanMitigation, OrphanMitigationFailed)
        }
        (Verb::Mitigate, true) => (
            "clean-up",
            ServiceBindingNeedsOrphanMitigation,
            ServiceBindingNeedsOrphanMitigation,
            OrphanMitigationFailed,
        ),
        (Verb::Delete, false) => ("deprovision", Deprovisioning, Deprovisioning, DeprovisionCallFailed),
        (Verb::Delete, true) => ("unbind", Unbinding, Unbinding, UnbindCallFailed),
        (Verb::Revoke, _) => ("unbind of old credentials", Unbinding, Unbinding, UnbindCallFailed),
        (Verb::Fetch, _) => ("fetch of the credentials", BindingRequestInFlight, Binding, FetchingBindingFailed),
        (Verb::Rotate, _) => ("rotation", Rotating, Rotating, RotationFailed),
    };
    let (unanswered, refused) = match answered {
        ProvisionCallFailed => (ErrorCallingProvision, ClusterServiceBrokerReturnedFailure),
        UpdateInstanceCallFailed => (ErrorCallingUpdateInstance, answered),
        BindCallFailed => (answered, ServiceBindingReturnedFailure),
        _ => (answered, answered),
    };
    Words { call, sending, polling, answered, unanswered, refused }
}

/// `None` for the states that each kind words by itself.
pub fn headline(seen: &Observed<Sent>, state: State) -> Option<Headline> {
    // When a binding is deleted, the credentials in use are revoked along with the old ones.
    let words = |verb| {
        let verb = if verb == Verb::Revoke && seen.intent.deleting { Verb::Delete } else { verb };
        words(verb, seen.intent.delivery.is_some())
    };
    Some(match state {
        State::Refused(verb) => refused(seen, &words(verb))?,
        State::Polling(verb) => polling(seen, verb, &words(verb)),
        // The last error stays on show until an attempt works.
        State::BackingOff(verb) | State::Calling(verb) | State::Queued(verb) => {
            let words = words(verb);
            failing(seen, verb, &words).unwrap_or_else(|| {
                let is =
                    if state == State::Queued(verb) { "waits its turn: the broker is slow" } else { "is being sent" };
                let tone = if verb == Verb::Mitigate { Tone::Trouble } else { Tone::Busy };
                Headline::new(tone, words.sending, format!("The {} {is}{}", words.call, cause_of_mitigation(seen)))
            })
        }
        State::Protected => {
            let message = format!(
                "The instance is being deleted, but is protected, so it is not deprovisioned. To keep the service, set \
                 spec.deletionPolicy to Retain; to delete it, remove the label {}",
                keys::PROTECTED
            );
            Headline::new(Tone::Stalled, Reason::DeletionBlockedByProtection, message)
        }
        State::WaitingForRevocations => {
            let message = "The rotation waits until some of the many old credentials are revoked";
            Headline::new(Tone::Trouble, Reason::RotationFailed, message)
        }
        State::Ready | State::Paused | State::Blocked(_) | State::SecretTaken | State::WaitingForBindings => {
            return None;
        }
    })
}

fn refused(seen: &Observed<Sent>, words: &Words) -> Option<Headline> {
    let (refusal, call) = (seen.record.refusal.as_ref()?, words.call);
    let (reason, what) = match refusal.cause {
        Cause::Refused => (words.refused, format!("The {call} was refused")),
        Cause::NotRepeatable => (words.refused, format!("The {call} failed, and must not be repeated as it is")),
        Cause::TimedOut => (Reason::ErrorReconciliationRetryTimeout, format!("The {call} has failed for too long")),
        Cause::Conflict => {
            (Reason::ExternalIDInUse, "The broker has something else under this externalID, which is left alone".into())
        }
    };
    Some(Headline::new(Tone::Failed(reason), words.answered, format!("{what}: {}", refusal.message)))
}

fn polling(seen: &Observed<Sent>, verb: Verb, words: &Words) -> Headline {
    let (call, cause) = (words.call, cause_of_mitigation(seen));
    let revocation_poll = seen.memory.revocation_polls.values().min_by_key(|poll| poll.last.is_ok());
    let poll = if verb == Verb::Revoke { revocation_poll } else { seen.memory.poll.as_ref() };
    let description = match poll.map(|poll| &poll.last) {
        Some(Err(failure)) => {
            let message = format!("It is not known how the {call} stands: {}{}", failure.message, way_out(seen));
            return Headline::new(Tone::Trouble, Reason::ErrorPollingLastOperation, message);
        }
        Some(Ok(description)) if !description.is_empty() => format!(" ({description})"),
        _ => String::new(),
    };
    let earlier = seen.record.retry.as_ref().filter(|_| cause.is_empty());
    let earlier = earlier.map(|retry| format!(". An earlier attempt failed: {}", retry.failure.message));
    let message = format!("The broker is working on the {call}{description}{cause}{}", earlier.unwrap_or_default());
    Headline::new(Tone::Progress, words.polling, message)
}

fn failing(seen: &Observed<Sent>, verb: Verb, words: &Words) -> Option<Headline> {
    let retry = seen.record.retry.as_ref()?;
    let (reason, what, error) = match (verb, retry.failure.source) {
        (Verb::Revoke, _) if !seen.intent.deleting => return None,
        (Verb::Mitigate, _) => (words.answered, words.call, retry.mitigation_error.as_ref()?),
        (_, Source::Spec) => {
            let message = format!("The credentials cannot be put in the Secret: {}", retry.failure.message);
            return Some(Headline::new(Tone::Stalled, Reason::ErrorInjectingBindResult, message));
        }
        (_, Source::Secret) => (Reason::ErrorInjectingBindResult, "write of the Secret", &retry.failure.message),
        (_, Source::Connection) => (words.unanswered, words.call, &retry.failure.message),
        (_, Source::Broker) => (words.answered, words.call, &retry.failure.message),
    };
    let message = format!("The {what} failed, and is retried: {error}{}{}", cause_of_mitigation(seen), way_out(seen));
    Some(Headline::new(Tone::Trouble, reason, message))
}

fn cause_of_mitigation(seen: &Observed<Sent>) -> String {
    let retry = seen.record.retry.as_ref().filter(|_| seen.record.verb() == Some(Verb::Mitigate));
    retry.map(|retry| format!(". It undoes an attempt that failed: {}", retry.failure.message)).unwrap_or_default()
}

fn way_out(seen: &Observed<Sent>) -> String {
    let hint = || {
        format!(
            ". If the broker is gone for good, the annotation {}=true finishes the deletion without it",
            keys::ABANDON
        )
    };
    seen.intent.deleting.then(hint).unwrap_or_default()
}

/// Shows `headline`. With `serving`, which a binding has while its Secret is good, `Ready` stays true regardless.
pub fn show(conditions: &mut Conditions, seen: &Observed<Sent>, headline: &Headline, serving: Option<&Headline>) {
    let (now, message) = (Timestamp::now(), headline.message.as_str());
    let ready = serving.unwrap_or(headline);
    let status = match (ready.tone, ready.reason) {
        (Tone::Ready, _) => ConditionStatus::True,
        (_, Reason::DeprovisionCallFailed | Reason::UnbindCallFailed | Reason::OrphanMitigationFailed) => {
            ConditionStatus::Unknown
        }
        _ => ConditionStatus::False,
    };
    conditions.set(Ready, status, ready.reason, &ready.message, now);

    let (reconciling, stalled, failed) = match headline.tone {
        Tone::Ready => (None, None, None),
        Tone::Busy | Tone::Progress | Tone::Trouble => (Some(headline.reason), None, None),
        Tone::Stalled => (None, Some(headline.reason), None),
        Tone::Failed(reason) => (None, Some(reason), serving.is_none().then_some(reason)),
    };
    for (type_, reason) in [(Reconciling, reconciling), (Stalled, stalled), (Failed, failed), (Paused, None)] {
        conditions.toggle(type_, reason.map(|reason| (reason, message)), now);
    }
    let cause = seen.record.retry.as_ref().map_or("", |retry| &retry.failure.message);
    let cause = (words(Verb::Create, seen.intent.delivery.is_some()).answered, cause);
    conditions.toggle(OrphanMitigation, (seen.record.verb() == Some(Verb::Mitigate)).then_some(cause), now);
}

/// Everything else stays as it was, since nothing is learnt or done during a pause.
pub fn show_pause(conditions: &mut Conditions) -> Headline {
    let message = format!("No calls are made while this object or its broker has the annotation {}", keys::PAUSED);
    conditions.toggle(Paused, Some((Reason::Paused, &message)), Timestamp::now());
    if conditions.get(Ready).is_none() {
        conditions.set(Ready, ConditionStatus::False, Reason::Paused, &message, Timestamp::now());
    }
    Headline::new(Tone::Progress, Reason::Paused, message)
}
