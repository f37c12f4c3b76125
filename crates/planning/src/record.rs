//! Converts between an object's status and the state machine's [`Record`].

use catalog_api::ConditionType::Ready;
use catalog_api::{self as api, Progress, RetryCause, SigningKey, whole_seconds};
use catalog_lifecycle::{
    DeletionStatus, Failure, FailureSource, Operation, OperationKind, Polling, Record, Refusal, RefusalCause, Retry,
    Time,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;

use crate::Request;
use crate::clock::{time, timestamp};
use crate::legacy;

/// What [`read`] needs from outside [`Progress`], which the two kinds keep in different places.
pub struct KindSpecific<'a> {
    pub generation: i64,
    pub deleting: bool,
    /// The broker has the instance or binding.
    pub exists: bool,
    pub deletion: api::DeletionStatus,
    /// A binding's `status.credentials.operationID`.
    pub operation_id: Option<&'a String>,
    pub checksum_key: &'a SigningKey,
}

pub fn read(progress: &Progress, own: &KindSpecific) -> Record<Request> {
    let deletion = match legacy::deletion_status(own.deletion, progress, own.exists) {
        api::DeletionStatus::Required => DeletionStatus::Required,
        api::DeletionStatus::Succeeded => DeletionStatus::Succeeded,
        _ => DeletionStatus::NotRequired,
    };
    let operation = read_operation(progress, own, deletion);
    Record {
        observed_generation: legacy::observed_generation(progress, own.generation, operation.is_some()),
        reconciled_generation: progress.reconciled_generation,
        deletion,
        accepted: own
            .exists
            .then(|| Request::new(progress.external_properties.clone().unwrap_or_default(), own.checksum_key)),
        operation,
        retry: progress.retry.clone().or_else(|| legacy::retry(progress)).map(read_retry),
        refusal: progress
            .refusal
            .clone()
            .or_else(|| legacy::refusal(progress))
            .map(|it| read_refusal(it, own.checksum_key)),
        ..Record::default()
    }
}

/// The API has fewer kinds of operation than the record, so the other fields of status tell them apart.
fn read_operation(progress: &Progress, own: &KindSpecific, deletion: DeletionStatus) -> Option<Operation<Request>> {
    use api::Operation::{Bind, Deprovision, Provision, Unbind, Update};
    let polling = progress.async_op_in_progress;
    let kind = match (progress.current_operation, own.operation_id) {
        _ if progress.orphan_mitigation_in_progress => {
            (!own.exists && deletion == DeletionStatus::Required).then_some(OperationKind::OrphanMitigation)?
        }
        (Some(Bind), Some(_)) => OperationKind::Rotate,
        (Some(Unbind), Some(_)) => OperationKind::Revoke,
        (Some(Deprovision | Unbind), _) => (own.deleting || polling).then_some(OperationKind::Delete)?,
        (None, _) if !polling => return None,
        (None, _) if own.deleting && own.exists => OperationKind::Delete,
        (Some(Provision | Update | Bind) | None, _) if own.exists => OperationKind::Update,
        (Some(Provision | Update | Bind) | None, _) => OperationKind::Create,
    };
    let properties = progress.in_progress_properties.clone().or_else(|| (!kind.deletes()).then(Box::default));
    let ready_since = progress.conditions.get(Ready).and_then(|ready| ready.last_transition_time.as_ref());
    Some(Operation {
        kind,
        new_binding_id: own.operation_id.cloned(),
        properties: properties.map(|properties| Request::new(properties, own.checksum_key)),
        started: progress.operation_start_time.as_ref().or(ready_since).map_or(Time(0), |start| time(start.0)),
        polling: polling.then(|| Polling { token: progress.last_operation.clone().filter(|token| !token.is_empty()) }),
    })
}

fn read_retry(retry: api::Retry) -> Retry {
    let source = match retry.cause {
        RetryCause::Broker => FailureSource::Broker,
        RetryCause::Connection => FailureSource::Connection,
        RetryCause::Secret => FailureSource::Secret,
        RetryCause::Spec => FailureSource::Spec,
    };
    Retry {
        attempts: retry.attempts.try_into().unwrap_or_default(),
        since: retry.since.map_or(Time(0), |since| time(since.0)),
        due: from_stored(&retry.next_attempt_time),
        failure: Failure { source, message: retry.last_error },
        mitigation_error: retry.mitigation_error,
    }
}

fn read_refusal(refusal: api::Refusal, key: &SigningKey) -> Refusal<Request> {
    let cause = match refusal.cause {
        api::RefusalCause::Refused => RefusalCause::Refused,
        api::RefusalCause::Conflict => RefusalCause::Conflict,
        api::RefusalCause::NotRepeatable => RefusalCause::NotRepeatable,
        api::RefusalCause::TimedOut => RefusalCause::TimedOut,
    };
    let properties = refusal.properties.map(|properties| Request::new(properties, key));
    Refusal { cause, message: refusal.message, properties, broker_revision: refusal.broker_revision }
}

/// Writes the record into `progress`, and returns the deletion status, which each kind keeps in a field of its own.
pub fn write(record: &Record<Request>, progress: &mut Progress, is_binding: bool) -> api::DeletionStatus {
    let operation = record.operation.as_ref();
    progress.observed_generation = Some(record.observed_generation);
    progress.reconciled_generation = record.reconciled_generation;
    progress.external_properties = record.accepted.clone().map(|sent| sent.properties);
    progress.current_operation = record.operation_kind().map(|kind| match (kind, is_binding) {
        (OperationKind::Delete | OperationKind::Revoke, true) => api::Operation::Unbind,
        (_, true) => api::Operation::Bind,
        (OperationKind::Delete, false) => api::Operation::Deprovision,
        (OperationKind::Update, false) => api::Operation::Update,
        (_, false) => api::Operation::Provision,
    });
    progress.orphan_mitigation_in_progress = record.operation_kind() == Some(OperationKind::OrphanMitigation);
    progress.operation_start_time = operation.map(|operation| whole_seconds(timestamp(operation.started)));
    progress.in_progress_properties =
        operation.and_then(|operation| operation.properties.clone()).map(|sent| sent.properties);
    progress.async_op_in_progress = record.is_polling();
    progress.last_operation = operation.and_then(|operation| operation.polling.as_ref()?.token.clone());
    progress.retry = record.retry.as_ref().map(|retry| api::Retry {
        attempts: retry.attempts.into(),
        since: Some(whole_seconds(timestamp(retry.since))),
        next_attempt_time: to_stored(retry.due),
        cause: match retry.failure.source {
            FailureSource::Broker => RetryCause::Broker,
            FailureSource::Connection => RetryCause::Connection,
            FailureSource::Secret => RetryCause::Secret,
            FailureSource::Spec => RetryCause::Spec,
        },
        last_error: retry.failure.message.clone(),
        mitigation_error: retry.mitigation_error.clone(),
    });
    progress.refusal = record.refusal.as_ref().map(|refusal| api::Refusal {
        cause: match refusal.cause {
            RefusalCause::Refused => api::RefusalCause::Refused,
            RefusalCause::Conflict => api::RefusalCause::Conflict,
            RefusalCause::NotRepeatable => api::RefusalCause::NotRepeatable,
            RefusalCause::TimedOut => api::RefusalCause::TimedOut,
        },
        message: refusal.message.clone(),
        properties: refusal.properties.clone().map(|sent| sent.properties),
        broker_revision: refusal.broker_revision.clone(),
    });
    match record.deletion {
        DeletionStatus::NotRequired => api::DeletionStatus::NotRequired,
        DeletionStatus::Required => api::DeletionStatus::Required,
        DeletionStatus::Succeeded => api::DeletionStatus::Succeeded,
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
    use serde_json::json;

    use super::*;
    use crate::request::tests::sent;

    /// The simulation stores records without converting them, so this checks that the conversion loses nothing.
    #[test]
    fn a_record_survives_the_trip_through_status() {
        let mut dice = fastrand::Rng::with_seed(7);
        for _ in 0..2_000 {
            let (is_binding, exists, polling) = (dice.bool(), dice.bool(), dice.bool());
            let kinds: &[_] = match (is_binding, exists) {
                (_, false) => &[OperationKind::Create, OperationKind::OrphanMitigation, OperationKind::Delete],
                (false, true) => &[OperationKind::Update, OperationKind::Delete],
                (true, true) => &[OperationKind::Rotate, OperationKind::Revoke, OperationKind::Delete],
            };
            let kind = kinds[dice.usize(..kinds.len())];
            let subject = matches!(kind, OperationKind::Rotate | OperationKind::Revoke).then(|| "other".to_owned());
            let source = [FailureSource::Broker, FailureSource::Connection, FailureSource::Secret, FailureSource::Spec]
                [dice.usize(..4)];
            let cause =
                [RefusalCause::Refused, RefusalCause::Conflict, RefusalCause::NotRepeatable, RefusalCause::TimedOut]
                    [dice.usize(..4)];
            let record = Record {
                observed_generation: dice.i64(1..4),
                reconciled_generation: dice.i64(0..2),
                deletion: if kind == OperationKind::Create && dice.bool() {
                    DeletionStatus::NotRequired
                } else {
                    DeletionStatus::Required
                },
                accepted: exists.then(|| sent(json!({"n": 1}))),
                operation: dice.bool().then(|| Operation {
                    kind,
                    new_binding_id: subject.clone(),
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
            let own = KindSpecific {
                generation: 9,
                deleting: true,
                exists,
                deletion,
                operation_id: subject.as_ref(),
                checksum_key: &SigningKey::default(),
            };
            assert_eq!(read(&stored, &own), record);
        }
    }
}
