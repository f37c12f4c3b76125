//! The parts of status that only a binding has.

use catalog_api::ConditionType::{OldCredentialsInUse, RestartingWorkloads, SharingWithdrawn};
use catalog_api::{BindingStatus, Conditions, CredentialsStatus, NameRef, Reason, RetiredCredentials};
use catalog_lifecycle::{Credentials, Observed, Record, State, WriteResult};
use catalog_planning::Request;
use catalog_planning::record::{self, from_stored, to_stored};
use jiff::Timestamp;

use super::BindingEnvironment;
use crate::common::conditions::{self, Severity, Summary};

const SHARING_WITHDRAWN: &str =
    "The instance is no longer shared with this namespace. The credentials are not rotated any more";

impl BindingEnvironment<'_> {
    pub(super) fn record(&self) -> Record<Request> {
        catalog_planning::binding::record(self.binding(), self.common.origin(), &self.common.checksum_key())
    }

    pub(super) async fn save(&mut self, observed: &Observed<Request>, state: State) -> anyhow::Result<WriteResult> {
        let is_short_wait = matches!(state, State::WaitingForPermit(_))
            || (matches!(state, State::Blocked(_)) && self.instance_is_about_to_be_ready());
        let stored = self.record();
        if is_short_wait && self.common.defer_status(observed, &stored) {
            return Ok(WriteResult::Unchanged);
        }
        let mut status = self.status_from(observed);
        let conditions = &mut status.progress.conditions;
        let summary = if state == State::Paused {
            conditions::set_paused(conditions, self.common.unreadable_blocker())
        } else {
            let summary = self.summary(observed, state);
            conditions::set(conditions, observed, &summary, has_working_credentials(observed).then(ready).as_ref());
            summary
        };
        let is_withdrawn = self.is_not_shared && observed.record.accepted.is_some();
        let is_newly_withdrawn = is_withdrawn && !conditions.holds(SharingWithdrawn);
        conditions.toggle(
            SharingWithdrawn,
            is_withdrawn.then_some((Reason::SharingWithdrawn, SHARING_WITHDRAWN)),
            Timestamp::now(),
        );
        self.set_workload_conditions(conditions, observed);
        let earlier = self.binding().status.progress.conditions.get(RestartingWorkloads);
        let stuck = self.rollouts.as_ref().filter(|report| report.reason() == Reason::RolloutStuck);
        let newly_stuck = stuck.map(|it| it.message.clone()).filter(|now| earlier.is_none_or(|it| it.message != *now));

        let result = self.common.save_status(status, observed, &summary).await?;
        if let Some(message) = newly_stuck.filter(|_| result == WriteResult::Written) {
            self.common.warning_event(Reason::RolloutStuck, &message);
        }
        if result == WriteResult::Written && is_newly_withdrawn {
            self.common.warning_event(Reason::SharingWithdrawn, SHARING_WITHDRAWN);
        }
        let (credentials, old_id) = (&observed.record.credentials, &stored.credentials.id);
        if result == WriteResult::Written && credentials.id != *old_id && !observed.desired.deleting {
            let is_shared = self.common.lookup.plan.as_ref().is_some_and(|plan| plan.traits().shared_credentials);
            let message = match credentials.find_superseded(old_id).is_some_and(|old| old.revoke_at.is_none()) {
                _ if is_shared => &format!("The Secret was written again, but {}", catalog_api::SHARED_CREDENTIALS),
                true => {
                    "The Secret has new credentials. The old ones may be in use elsewhere, so they keep working \
                     until you rotate or delete the binding"
                }
                false => "The Secret has new credentials",
            };
            self.common.normal_event(Reason::Rotated, message);
        }
        Ok(result)
    }

    /// A condition stays as it is while this reconcile has not looked at the pods or the workloads.
    fn set_workload_conditions(&self, conditions: &mut Conditions, observed: &Observed<Request>) {
        let now = Timestamp::now();
        if let Some(message) = self.old_credentials_in_use(observed) {
            conditions.toggle(OldCredentialsInUse, message.as_deref().map(|it| (Reason::WaitingForPods, it)), now);
        }
        let is_restarting = observed.record.credentials.restart.is_some() && !observed.desired.deleting;
        let is_new = observed.record.credentials.restart
            != from_stored(&self.binding().status.credentials.restart_pending_since);
        let cause = match &self.rollouts {
            _ if !is_restarting => None,
            _ if is_new => {
                Some((Reason::RolloutQueued, "The Secret has new credentials, and its workloads are restarted next"))
            }
            Some(report) => Some((report.reason(), report.message.as_str())),
            None => return,
        };
        conditions.toggle(RestartingWorkloads, cause, now);
    }

    /// Whether the instance's provision is about to be sent or is in flight, so that the binding is requeued shortly.
    fn instance_is_about_to_be_ready(&self) -> bool {
        self.instance.as_ref().is_some_and(|instance| {
            let progress = &instance.status.progress;
            let is_in_flight =
                progress.current_operation.is_some() && !progress.async_op_in_progress && progress.retry.is_none();
            !instance.is_provisioned() && !instance.is_deleting() && (is_in_flight || progress.conditions.0.is_empty())
        })
    }

    /// The status for the observed record, apart from the conditions.
    pub(super) fn status_from(&self, observed: &Observed<Request>) -> BindingStatus {
        let (binding, Credentials { id, issued, expiry, served_requests, served_revocations, restart, superseded }) =
            (self.binding(), &observed.record.credentials);
        let mut status = binding.status.clone();
        status.unbind_status = record::write(&observed.record, &mut status.progress, true);
        let retired = superseded.iter().map(|retired| RetiredCredentials {
            external_id: retired.id.clone(),
            revoke_at: to_stored(retired.revoke_at),
            replaced_at: to_stored(retired.replaced),
            restarted_at: to_stored(retired.restarted),
            attempts: retired.attempts.into(),
            last_error: retired.last_error.clone(),
            bind_failed: retired.bind_failed,
            operation_start_time: to_stored(retired.async_unbind.as_ref().map(|unbind| unbind.started)),
            last_operation: retired.async_unbind.as_ref().and_then(|unbind| unbind.token.clone()),
        });
        let secret = self.secret.as_ref().filter(|_| is_delivered(observed) && !self.has_stale_format);
        status.credentials = CredentialsStatus {
            external_id: (*id != binding.spec.external_id).then(|| id.clone()),
            issued_at: to_stored(*issued),
            renew_before: to_stored(expiry.renew_before),
            expires_at: to_stored(expiry.expires_at),
            rotate_requests: *served_requests,
            revoke_requests: *served_revocations,
            restart_pending_since: to_stored(*restart),
            operation_id: observed.record.rotation_id().cloned(),
            empty: self.has_empty_credentials(),
            retired: retired.collect(),
            secret_version: secret.and_then(|secret| secret.resource_version.clone()).unwrap_or_default(),
        };
        if is_delivered(observed) {
            status.binding = Some(NameRef::new(binding.secret_name()));
        }
        status
    }

    pub(super) fn has_empty_credentials(&self) -> bool {
        self.has_empty_credentials.unwrap_or(self.binding().status.credentials.empty)
    }

    fn summary(&self, observed: &Observed<Request>, state: State) -> Summary {
        let failed_revocation = observed.record.credentials.superseded.iter().find(|old| old.attempts > 0);
        conditions::summary(observed, state).unwrap_or_else(|| match (state, &self.common.blocker, failed_revocation) {
            (State::SecretNotOwned, ..) => (&self.secret_not_owned()).into(),
            (State::Blocked(_), Some(blocker), _) => blocker.into(),
            _ if !has_working_credentials(observed) => {
                Summary::new(Severity::Warning, Reason::RotationFailed, "The broker's credentials have expired already")
            }
            (.., Some(old)) => {
                let message = format!("Revoking old credentials failed, and is retried: {}", old.last_error);
                Summary::new(Severity::Warning, Reason::UnbindCallFailed, message)
            }
            _ => ready(),
        })
    }
}

/// While this holds the binding is Ready, even during a rotation or after a failed one.
fn has_working_credentials(observed: &Observed<Request>) -> bool {
    let has_expired = observed.record.credentials.expiry.expires_at.is_some_and(|expiry| expiry <= observed.now);
    is_delivered(observed) && !has_expired && !observed.desired.deleting
}

fn is_delivered(observed: &Observed<Request>) -> bool {
    let (binding, record) = (observed.desired.binding.as_ref(), &observed.record);
    record.accepted.is_some() && binding.is_some_and(|binding| binding.secret.contains(&record.credentials.id))
}

fn ready() -> Summary {
    Summary::new(Severity::Ready, Reason::InjectedBindResult, "Injected bind result")
}
