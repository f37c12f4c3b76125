//! What users, admins and other controllers do to the cluster.

use std::time::Duration;

use catalog_lifecycle::{Origin, SecretState, Time};
use fastrand::Rng;

use crate::cluster::Cluster;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Delete,
    /// Raise `spec.updateRequests` or `spec.rotateRequests`.
    RaiseRequests,
    Pause(bool),
    Abandon,
    RemoveFinalizer,
    /// A `kubectl replace` while no webhook is registered. It drops the finalizer, and may change the id.
    ReplaceWithoutWebhook(Option<&'static str>),
    /// A write that changes only the resourceVersion, as far as the controller is concerned.
    EditLabels,
    SetDependencyMissing(bool),
    SetSecretParameter(u8),
    ChangeBroker,

    SetPlan(u8),
    SetInlineParameter(u8),
    WatchParameters(bool),
    Retain(bool),
    Protect(bool),
    DeleteUnderDelay,
    Undelete,
    Adopt,
    SetLocalBindings(bool),
    SetSharedBinding(bool),
    AnnotateRevoke,

    DeleteSecret,
    EditSecretData,
    EditSecretMetadata,
    CreateForeignSecret,
    DeleteForeignSecret,
    RotateOnSchedule(bool),
    /// Raise `spec.revokeRequests` and, if true, `spec.rotateRequests` with it.
    Revoke(bool),
    SetSecretFormat(u8),
    /// If true, the pod is a workload's.
    StartPod(bool),
    EndOldestPod,
}

impl Action {
    pub fn random(is_binding: bool, rng: &mut Rng) -> Self {
        let (value, flag) = (rng.u8(..3), rng.bool());
        match (rng.u8(..if is_binding { 32 } else { 28 }), is_binding) {
            (0 | 1, _) => Action::Delete,
            (2..=4, _) => Action::RaiseRequests,
            (5, _) => Action::Pause(flag),
            (6, _) if value == 0 => Action::Abandon,
            (7, _) if flag => Action::RemoveFinalizer,
            (8, _) if flag => Action::ReplaceWithoutWebhook([None, Some(""), Some("wrong-id")][usize::from(value)]),
            (9, _) => Action::SetDependencyMissing(flag),
            (10, _) => Action::SetSecretParameter(value),
            (11, _) => Action::ChangeBroker,
            (12 | 13, false) => Action::SetPlan(value),
            (14..=16, false) => Action::SetInlineParameter(value),
            (17, false) => Action::WatchParameters(flag),
            (18, false) => Action::Retain(flag),
            (19, false) => Action::Protect(flag),
            (20, false) if value == 0 => Action::Adopt,
            (21, false) => Action::SetLocalBindings(value > 0),
            (22, false) => Action::SetSharedBinding(value > 0),
            (23, false) => Action::AnnotateRevoke,
            (24, false) => Action::DeleteUnderDelay,
            (25, false) => Action::Undelete,
            (12..=15, true) => Action::DeleteSecret,
            (16 | 17, true) => Action::EditSecretData,
            (18, true) => Action::EditSecretMetadata,
            (19, true) => Action::CreateForeignSecret,
            (20 | 21, true) => Action::RotateOnSchedule(flag),
            (22, true) => Action::Revoke(flag),
            (23, true) => Action::SetSecretFormat(value),
            (24..=28, true) => Action::StartPod(value > 0),
            (29, true) => Action::EndOldestPod,
            _ => Action::EditLabels,
        }
    }

    pub fn apply(self, cluster: &mut Cluster, now: Time) {
        let secret = &mut cluster.secret;
        match self {
            Action::Delete => cluster.delete(),
            Action::RaiseRequests => cluster.update_spec(|spec| spec.requests += 1),
            Action::Pause(paused) => cluster.update(|object| object.paused = paused),
            Action::Abandon => cluster.update(|object| object.abandon = true),
            Action::RemoveFinalizer => cluster.update(|object| object.has_finalizer = false),
            Action::ReplaceWithoutWebhook(id) => cluster.update(|object| {
                // The controller does not trust the mark of origin on an object that the webhook has not checked.
                (object.checked_by_webhook, object.origin) = (false, Origin::Supplied);
                (object.generation, object.has_finalizer) = (object.generation + 1, false);
                object.spec.external_id = id.unwrap_or(object.spec.external_id);
            }),
            Action::EditLabels => cluster.update(|_| ()),
            Action::SetDependencyMissing(is_missing) => cluster.dependency_is_missing = is_missing,
            Action::SetSecretParameter(value) => cluster.secret_parameter = value,
            Action::ChangeBroker => cluster.broker_revision += 1,

            Action::SetPlan(plan) => cluster.update_spec(|spec| spec.plan = plan),
            Action::SetInlineParameter(value) => cluster.update_spec(|spec| spec.inline_parameter = value),
            Action::WatchParameters(watches) => cluster.update_spec(|spec| spec.watches_parameters = watches),
            Action::Retain(retain) => cluster.update_spec(|spec| spec.retain = retain),
            Action::Protect(protected) => cluster.update(|object| object.protected = protected),
            Action::DeleteUnderDelay => cluster.update(|object| {
                if !object.deleting {
                    (object.generation, object.deleting) = (object.generation + 1, true);
                    object.kept_until = Some(now + Duration::from_secs(90));
                }
            }),
            Action::Undelete => cluster.update(|object| object.undelete = object.deleting),
            Action::Adopt => cluster.update(|object| object.origin = Origin::Adopted),
            Action::SetLocalBindings(exist) => cluster.has_local_bindings = exist,
            Action::SetSharedBinding(exists) => cluster.has_shared_binding = exists,
            Action::AnnotateRevoke => cluster.update(|object| object.has_revoke_annotation = true),

            Action::DeleteSecret => secret.replace(SecretState::Absent),
            Action::EditSecretData => {
                if let SecretState::Owned { id, expiry, .. } = secret.content.clone() {
                    secret.replace(SecretState::Owned { id, intact: false, expiry });
                }
            }
            Action::EditSecretMetadata if matches!(secret.content, SecretState::Owned { .. }) => {
                secret.set_metadata_is_stale(true)
            }
            Action::CreateForeignSecret => secret.replace(SecretState::NotOwned),
            Action::DeleteForeignSecret if secret.content == SecretState::NotOwned => {
                secret.replace(SecretState::Absent)
            }
            Action::EditSecretMetadata | Action::DeleteForeignSecret => {}
            Action::Revoke(rotates) => cluster.update_spec(|spec| {
                (spec.revoke_requests, spec.requests) = (spec.revoke_requests + 1, spec.requests + i64::from(rotates))
            }),
            Action::SetSecretFormat(format) => cluster.update_spec(|spec| spec.secret_format = format),
            Action::StartPod(is_managed) => cluster.workloads.start_pod(is_managed, secret.intact_id(), now),
            Action::EndOldestPod => cluster.workloads.end_oldest_pod(),
            Action::RotateOnSchedule(rotates) => {
                cluster.update_spec(|spec| spec.rotate_every = rotates.then_some(Duration::from_secs(45)))
            }
        }
    }
}
