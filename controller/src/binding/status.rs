//! The part of status that only a binding has.

use catalog_api::ConditionType::Failed;
use catalog_api::{
    Binding, BindingStatus, CredentialsStatus, NameRef, Operation, Reason, RetiredCredentials, SigningKey, keys,
};
use catalog_lifecycle::{AsyncUnbind, Credentials, Expiry, Observed, Origin, Record, Retired, State, Verb};

use super::Pass;
use crate::managed::conditions::{self, Headline, Tone};
use crate::managed::record::{self, Particulars, Sent, from_stored, is_from_go, to_stored};

fn record(binding: &Binding, origin: Origin, checksum_key: &SigningKey) -> Record<Sent> {
    let (status, progress) = (&binding.status, &binding.status.progress);
    let exists = if is_from_go(progress) {
        // The Go release recorded a bind before its Secret was written, and kept the record after a failure.
        let unfinished = progress.current_operation == Some(Operation::Bind) || progress.orphan_mitigation_in_progress;
        let failed = progress.conditions.holds(Failed) && !binding.is_deleting();
        progress.conditions.is_ready() || (progress.external_properties.is_some() && !unfinished && !failed)
    } else {
        progress.external_properties.is_some()
    };
    let own = Particulars {
        generation: binding.generation(),
        deleting: binding.is_deleting(),
        exists,
        deletion: status.unbind_status,
        subject: status.credentials.operation_id.as_ref(),
        checksum_key,
    };
    let credentials = restored_credentials(binding, origin).unwrap_or_else(|| credentials(binding));
    let mut record = Record { credentials, ..record::read(progress, &own) };
    // Release 0.4.0 stored the unbind of old credentials as the binding's one in-progress operation.
    if let Some(unbind) = record.operation.take_if(|operation| operation.verb == Verb::Revoke) {
        for retired in record.credentials.retired.iter_mut().filter(|it| Some(&it.id) == unbind.subject.as_ref()) {
            retired.async_unbind =
                unbind.polling.clone().map(|it| AsyncUnbind { started: unbind.started, token: it.token });
        }
    }
    record
}

fn credentials(binding: &Binding) -> Credentials {
    let stored = &binding.status.credentials;
    let retired = stored.retired.iter().map(|retired| Retired {
        id: retired.external_id.clone(),
        revoke_at: from_stored(&retired.revoke_at),
        attempts: retired.attempts.try_into().unwrap_or_default(),
        last_error: retired.last_error.clone(),
        bind_failed: retired.bind_failed,
        async_unbind: from_stored(&retired.operation_start_time)
            .map(|started| AsyncUnbind { started, token: retired.last_operation.clone() }),
    });
    Credentials {
        id: binding.credentials_id().into(),
        issued: from_stored(&stored.issued_at),
        expiry: Expiry { renew_before: from_stored(&stored.renew_before), expires_at: from_stored(&stored.expires_at) },
        served_requests: stored.rotate_requests,
        retired: retired.collect(),
    }
}

/// Until its first write of status, a restored binding has its ids only in an annotation.
fn restored_credentials(binding: &Binding, origin: Origin) -> Option<Credentials> {
    let is_new = origin == Origin::Claimed && binding.status.progress.conditions.0.is_empty();
    let listed = binding.annotation(keys::CREDENTIAL_IDS).filter(|_| is_new)?;
    // The spec's own id is the only one that a user chose, and so the only one that can hold a comma.
    let own = binding.spec.external_id.as_str();
    let listed = if own.contains(',') { listed.replacen(own, "\0", 1) } else { listed.into() };
    let mut ids = listed.split(',').filter(|id| !id.is_empty()).map(|id| if id == "\0" { own } else { id }.to_owned());
    Some(Credentials {
        id: ids.next()?,
        retired: ids.map(|id| Retired::new(id, None)).collect(),
        ..Credentials::default()
    })
}

/// Every id that the broker may have, the one in use first.
pub fn ids(record: &Record<Sent>) -> Vec<String> {
    let retired = record.credentials.retired.iter().map(|retired| &retired.id);
    let others = retired.chain(record.rotation_id()).filter(|id| **id != record.credentials.id);
    [&record.credentials.id].into_iter().chain(others).cloned().collect()
}

/// `Some` while the Secret has working credentials, whatever else is going on.
pub fn serving(seen: &Observed<Sent>) -> Option<Headline> {
    let credentials = &seen.record.credentials;
    let has_expired = credentials.expiry.expires_at.is_some_and(|expiry| expiry <= seen.now);
    (is_delivered(seen) && !has_expired && !seen.intent.deleting).then(ready)
}

fn is_delivered(seen: &Observed<Sent>) -> bool {
    let in_secret = seen.intent.delivery.as_ref().is_some_and(|it| it.secret.delivers(&seen.record.credentials.id));
    in_secret && seen.record.accepted.is_some()
}

fn ready() -> Headline {
    Headline::new(Tone::Ready, Reason::InjectedBindResult, "Injected bind result")
}

impl Pass<'_> {
    pub(super) fn record(&self) -> Record<Sent> {
        record(self.binding(), self.subject.origin(), &self.subject.checksum_key())
    }

    /// All of status but its conditions.
    pub(super) fn status_from(&self, seen: &Observed<Sent>) -> BindingStatus {
        let (binding, Credentials { id, issued, expiry, served_requests, retired }) =
            (self.binding(), &seen.record.credentials);
        let mut status = binding.status.clone();
        status.unbind_status = record::write(&seen.record, &mut status.progress, true);
        let retired = retired.iter().map(|retired| RetiredCredentials {
            external_id: retired.id.clone(),
            revoke_at: to_stored(retired.revoke_at),
            attempts: retired.attempts.into(),
            last_error: retired.last_error.clone(),
            bind_failed: retired.bind_failed,
            operation_start_time: to_stored(retired.async_unbind.as_ref().map(|unbind| unbind.started)),
            last_operation: retired.async_unbind.as_ref().and_then(|unbind| unbind.token.clone()),
        });
        let secret = self.secret.as_ref().filter(|_| is_delivered(seen));
        status.credentials = CredentialsStatus {
            external_id: (*id != binding.spec.external_id).then(|| id.clone()),
            issued_at: to_stored(*issued),
            renew_before: to_stored(expiry.renew_before),
            expires_at: to_stored(expiry.expires_at),
            rotate_requests: *served_requests,
            operation_id: seen.record.rotation_id().cloned(),
            empty: self.has_empty_credentials(),
            retired: retired.collect(),
            secret_version: secret.and_then(|secret| secret.resource_version.clone()).unwrap_or_default(),
        };
        if is_delivered(seen) {
            status.binding = Some(NameRef::new(binding.secret_name()));
        }
        status
    }

    pub(super) fn has_empty_credentials(&self) -> bool {
        self.has_empty_credentials.unwrap_or(self.binding().status.credentials.empty)
    }

    pub(super) fn headline(&self, seen: &Observed<Sent>, state: State) -> Headline {
        let failed_revocation = seen.record.credentials.retired.iter().find(|retired| retired.attempts > 0);
        conditions::headline(seen, state).unwrap_or_else(|| match (state, &self.subject.obstacle, failed_revocation) {
            (State::SecretTaken, ..) => (&self.secret_is_taken()).into(),
            (State::Blocked(_), Some(obstacle), _) => obstacle.into(),
            _ if serving(seen).is_none() => {
                Headline::new(Tone::Trouble, Reason::RotationFailed, "The broker's credentials have expired already")
            }
            (.., Some(retired)) => {
                let message = format!("Revoking old credentials failed, and is retried: {}", retired.last_error);
                Headline::new(Tone::Trouble, Reason::UnbindCallFailed, message)
            }
            _ => ready(),
        })
    }
}
