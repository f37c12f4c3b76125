//! Between status and the core's record: parsed in one place, and written back in one place.

use catalog_api::ConditionType::{Failed, OrphanMitigation, Ready};
use catalog_api::{
    self as api, DeletionStatus, Progress, Properties, RefusalCause, RetryCause, SigningKey, checksum, whole_seconds,
};
use catalog_lifecycle::{
    Cause, Changes, Debt, Failure, Operation, Polling, Record, Refusal, Retry, Source, Time, Verb,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use serde_json::Value;

use super::{time, timestamp};

/// The properties of a request, as status shows them, and the keyed form of their checksum. Comparing that form finds
/// the same parameters equal whether or not some of them came from a Secret.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sent(pub Box<Properties>, String);

impl Sent {
    /// The checksum of secret parameters is keyed here, whether it is new or an earlier release stored it plain.
    pub fn new(mut properties: Box<Properties>, key: &SigningKey) -> Self {
        let keyed = checksum::keyed(&properties.parameter_checksum, key);
        if properties.has_secrets() {
            properties.parameter_checksum.clone_from(&keyed);
        }
        Self(properties, keyed)
    }
}

impl catalog_lifecycle::Properties for Sent {
    fn changes_to(&self, wanted: &Self) -> Changes {
        let (old, new) = (&self.0, &wanted.0);
        let mut shown =
            old.parameters.iter().flatten().filter_map(|(key, old)| Some((old, new.parameters.as_ref()?.get(key)?)));
        Changes {
            plan: old.plan_id() != new.plan_id(),
            parameters: self.1 != wanted.1
                || old.requests != new.requests
                || shown.any(|(old, new)| integers_differ(old, new)),
            maintenance: old.maintenance_version != new.maintenance_version,
        }
    }

    fn requests(&self) -> i64 {
        self.0.requests
    }
}

/// The checksum rounds to floats, and so misses a small change to a large integer.
fn integers_differ(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (Value::Object(old), _) => old.iter().any(|(key, old)| integers_differ(old, &new[key])),
        (Value::Array(old), _) => old.iter().enumerate().any(|(index, old)| integers_differ(old, &new[index])),
        _ => old.as_i64().zip(new.as_i64()).is_some_and(|(old, new)| old != new),
    }
}

/// The Go release gave its conditions no generation.
pub fn is_from_go(progress: &Progress) -> bool {
    let conditions = &progress.conditions;
    let unseen = conditions.0.is_empty() && progress.reconciled_generation == 0 && progress.current_operation.is_none();
    !unseen && conditions.get(Ready).is_none_or(|ready| ready.observed_generation.is_none())
}

/// What the status of either kind says beyond [`Progress`].
pub struct Particulars<'a> {
    pub generation: i64,
    pub deleting: bool,
    pub exists: bool,
    pub deletion: DeletionStatus,
    /// The id that a binding's operation is about, if not the one in use.
    pub subject: Option<&'a String>,
    pub checksum_key: &'a SigningKey,
}

pub fn read(progress: &Progress, own: &Particulars) -> Record<Sent> {
    let debt = match own.deletion {
        // The Go release gave up on a deletion after a week. The broker is still owed it.
        DeletionStatus::Required | DeletionStatus::Failed => Debt::Owed,
        DeletionStatus::Unset if own.exists || progress.orphan_mitigation_in_progress => Debt::Owed,
        DeletionStatus::Unset | DeletionStatus::NotRequired => Debt::None,
        DeletionStatus::Succeeded => Debt::Paid,
    };
    let operation = read_operation(progress, own, debt);
    // Bindings of the Go release, and its oldest instances, have no observedGeneration.
    let observed_generation = match progress.observed_generation {
        Some(observed) if observed != 0 || !is_from_go(progress) => observed,
        _ if operation.is_some() || progress.conditions.holds(Failed) => own.generation,
        _ => progress.reconciled_generation,
    };
    Record {
        observed_generation,
        reconciled_generation: progress.reconciled_generation,
        debt,
        accepted: own
            .exists
            .then(|| Sent::new(progress.external_properties.clone().unwrap_or_default(), own.checksum_key)),
        operation,
        retry: read_retry(progress),
        refusal: read_refusal(progress, own.checksum_key),
        ..Record::default()
    }
}

fn read_operation(progress: &Progress, own: &Particulars, debt: Debt) -> Option<Operation<Sent>> {
    use api::Operation::{Bind, Deprovision, Provision, Unbind, Update};
    let polling = progress.async_op_in_progress;
    let verb = match (progress.current_operation, own.subject) {
        _ if progress.orphan_mitigation_in_progress => (!own.exists && debt == Debt::Owed).then_some(Verb::Mitigate)?,
        (Some(Bind), Some(_)) => Verb::Rotate,
        (Some(Unbind), Some(_)) => Verb::Revoke,
        (Some(Deprovision | Unbind), _) => (own.deleting || polling).then_some(Verb::Delete)?,
        (None, _) if !polling => return None,
        (None, _) if own.deleting && own.exists => Verb::Delete,
        (Some(Provision | Update | Bind) | None, _) if own.exists => Verb::Update,
        (Some(Provision | Update | Bind) | None, _) => Verb::Create,
    };
    let properties = progress.in_progress_properties.clone().or_else(|| (!verb.deletes()).then(Box::default));
    let ready_since = progress.conditions.get(Ready).and_then(|ready| ready.last_transition_time.as_ref());
    Some(Operation {
        verb,
        subject: own.subject.cloned(),
        properties: properties.map(|properties| Sent::new(properties, own.checksum_key)),
        started: progress.operation_start_time.as_ref().or(ready_since).map_or(Time(0), |start| time(start.0)),
        polling: polling.then(|| Polling { token: progress.last_operation.clone().filter(|token| !token.is_empty()) }),
    })
}

fn read_retry(progress: &Progress) -> Option<Retry> {
    let Some(retry) = &progress.retry else {
        // The Go release kept the cause of a mitigation only in a condition.
        let mitigation = progress.conditions.holding(OrphanMitigation).filter(|_| is_from_go(progress))?;
        return Some(Retry {
            attempts: 1,
            since: mitigation.last_transition_time.as_ref().map_or(Time(0), |since| time(since.0)),
            due: None,
            failure: Failure { source: Source::Broker, message: mitigation.message.clone() },
            mitigation_error: None,
        });
    };
    let source = match retry.cause {
        RetryCause::Broker => Source::Broker,
        RetryCause::Connection => Source::Connection,
        RetryCause::Secret => Source::Secret,
        RetryCause::Spec => Source::Spec,
    };
    Some(Retry {
        attempts: retry.attempts.try_into().unwrap_or_default(),
        since: retry.since.as_ref().map_or(Time(0), |since| time(since.0)),
        due: from_stored(&retry.next_attempt_time),
        failure: Failure { source, message: retry.last_error.clone() },
        mitigation_error: retry.mitigation_error.clone(),
    })
}

fn read_refusal(progress: &Progress, key: &SigningKey) -> Option<Refusal<Sent>> {
    let Some(refusal) = &progress.refusal else {
        let failed = progress.conditions.holding(Failed).filter(|_| is_from_go(progress))?;
        return Some(Refusal {
            cause: Cause::Refused,
            message: failed.message.clone(),
            properties: None,
            broker_revision: None,
        });
    };
    let cause = match refusal.cause {
        RefusalCause::Refused => Cause::Refused,
        RefusalCause::Conflict => Cause::Conflict,
        RefusalCause::NotRepeatable => Cause::NotRepeatable,
        RefusalCause::TimedOut => Cause::TimedOut,
    };
    Some(Refusal {
        cause,
        message: refusal.message.clone(),
        properties: refusal.properties.clone().map(|properties| Sent::new(properties, key)),
        broker_revision: refusal.broker_revision.clone(),
    })
}

/// Writes all of `progress` but its conditions and target, and gives the status of the deletion.
pub fn write(record: &Record<Sent>, progress: &mut Progress, is_binding: bool) -> DeletionStatus {
    let operation = record.operation.as_ref();
    progress.observed_generation = Some(record.observed_generation);
    progress.reconciled_generation = record.reconciled_generation;
    progress.external_properties = record.accepted.clone().map(|sent| sent.0);
    progress.current_operation = record.verb().map(|verb| match (verb, is_binding) {
        (Verb::Delete | Verb::Revoke, true) => api::Operation::Unbind,
        (_, true) => api::Operation::Bind,
        (Verb::Delete, false) => api::Operation::Deprovision,
        (Verb::Update, false) => api::Operation::Update,
        (_, false) => api::Operation::Provision,
    });
    progress.orphan_mitigation_in_progress = record.verb() == Some(Verb::Mitigate);
    progress.operation_start_time = operation.map(|operation| whole_seconds(timestamp(operation.started)));
    progress.in_progress_properties = operation.and_then(|operation| operation.properties.clone()).map(|sent| sent.0);
    progress.async_op_in_progress = record.is_polling();
    progress.last_operation = operation.and_then(|operation| operation.polling.as_ref()?.token.clone());
    progress.retry = record.retry.as_ref().map(|retry| api::Retry {
        attempts: retry.attempts.into(),
        since: Some(whole_seconds(timestamp(retry.since))),
        next_attempt_time: to_stored(retry.due),
        cause: match retry.failure.source {
            Source::Broker => RetryCause::Broker,
            Source::Connection => RetryCause::Connection,
            Source::Secret => RetryCause::Secret,
            Source::Spec => RetryCause::Spec,
        },
        last_error: retry.failure.message.clone(),
        mitigation_error: retry.mitigation_error.clone(),
    });
    progress.refusal = record.refusal.as_ref().map(|refusal| api::Refusal {
        cause: match refusal.cause {
            Cause::Refused => RefusalCause::Refused,
            Cause::Conflict => RefusalCause::Conflict,
            Cause::NotRepeatable => RefusalCause::NotRepeatable,
            Cause::TimedOut => RefusalCause::TimedOut,
        },
        message: refusal.message.clone(),
        properties: refusal.properties.clone().map(|sent| sent.0),
        broker_revision: refusal.broker_revision.clone(),
    });
    match record.debt {
        Debt::None => DeletionStatus::NotRequired,
        Debt::Owed => DeletionStatus::Required,
        Debt::Paid => DeletionStatus::Succeeded,
    }
}

pub fn from_stored(stored: &Option<MicroTime>) -> Option<Time> {
    stored.as_ref().map(|stored| time(stored.0))
}

pub fn to_stored(time: Option<Time>) -> Option<MicroTime> {
    time.map(|time| MicroTime(timestamp(time)))
}

#[cfg(test)]
mod tests {
    use catalog_lifecycle::Properties as _;
    use serde_json::json;

    use super::*;

    fn sent(parameters: Value) -> Sent {
        let parameters = parameters.as_object().cloned().unwrap();
        let parameter_checksum = api::checksum::parameters(&parameters).unwrap_or_default();
        Sent::new(
            Box::new(Properties { parameters: Some(parameters), parameter_checksum, ..Properties::default() }),
            &SigningKey::default(),
        )
    }

    #[test]
    fn a_change_that_the_checksum_rounds_away_is_a_change_but_another_spelling_is_none() {
        let changed = |old, new| sent(old).changes_to(&sent(new)).parameters;
        assert!(changed(json!({"a": [{"n": 9007199254740992_i64}]}), json!({"a": [{"n": 9007199254740993_i64}]})));
        assert!(!changed(json!({"n": 1}), json!({"n": 1.0})));
    }

    /// The simulation keeps records as they are. This shows that status does too.
    #[test]
    fn a_record_survives_the_trip_through_status() {
        let mut dice = fastrand::Rng::with_seed(7);
        for _ in 0..2_000 {
            let (is_binding, exists, polling) = (dice.bool(), dice.bool(), dice.bool());
            let verbs: &[_] = match (is_binding, exists) {
                (_, false) => &[Verb::Create, Verb::Mitigate, Verb::Delete],
                (false, true) => &[Verb::Update, Verb::Delete],
                (true, true) => &[Verb::Rotate, Verb::Revoke, Verb::Delete],
            };
            let verb = verbs[dice.usize(..verbs.len())];
            let subject = matches!(verb, Verb::Rotate | Verb::Revoke).then(|| "other".to_owned());
            let source = [Source::Broker, Source::Connection, Source::Secret, Source::Spec][dice.usize(..4)];
            let cause = [Cause::Refused, Cause::Conflict, Cause::NotRepeatable, Cause::TimedOut][dice.usize(..4)];
            let record = Record {
                observed_generation: dice.i64(1..4),
                reconciled_generation: dice.i64(0..2),
                debt: if verb == Verb::Create && dice.bool() { Debt::None } else { Debt::Owed },
                accepted: exists.then(|| sent(json!({"n": 1}))),
                operation: dice.bool().then(|| Operation {
                    verb,
                    subject: subject.clone(),
                    properties: Some(sent(json!({"n": 2}))),
                    started: Time(5_000),
                    polling: polling.then(|| Polling { token: dice.bool().then(|| "a/b".into()) }),
                }),
                retry: dice.bool().then(|| Retry {
                    attempts: 3,
                    since: Time(1_000),
                    due: dice.bool().then_some(Time(9_123)),
                    failure: Failure { source, message: "no".into() },
                    mitigation_error: dice.bool().then(|| "nor this".into()),
                }),
                refusal: dice.bool().then(|| Refusal {
                    cause,
                    message: "never".into(),
                    properties: Some(sent(json!({}))),
                    broker_revision: dice.bool().then(|| "2".into()),
                }),
                ..Record::default()
            };
            let mut progress = Progress::default();
            let deletion = write(&record, &mut progress, is_binding);
            let stored = serde_json::from_value(json!(progress)).unwrap();
            let own = Particulars {
                generation: 9,
                deleting: true,
                exists,
                deletion,
                subject: subject.as_ref(),
                checksum_key: &SigningKey::default(),
            };
            assert_eq!(read(&stored, &own), record);
        }
    }
}
