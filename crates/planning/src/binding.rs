//! A binding in the state machine's terms.

use catalog_api::{Binding, Instance, RawObject, SigningKey, keys};
use catalog_lifecycle::{
    AsyncUnbind, Credentials, DesiredBinding, Expiry, OperationKind, Origin, Record, SecretState, Superseded,
};

use crate::record::{self, KindSpecific, from_stored};
use crate::{Request, legacy};

pub fn record(binding: &Binding, origin: Origin, checksum_key: &SigningKey) -> Record<Request> {
    let status = &binding.status;
    let own = KindSpecific {
        generation: binding.generation(),
        deleting: binding.is_deleting(),
        exists: legacy::binding_exists(binding).unwrap_or(status.progress.external_properties.is_some()),
        deletion: status.unbind_status,
        operation_id: status.credentials.operation_id.as_ref(),
        checksum_key,
    };
    let is_newly_restored = origin == Origin::Adopted && status.progress.conditions.0.is_empty();
    let restored = is_newly_restored.then(|| credentials_from_annotation(binding)).flatten();
    let credentials = restored.unwrap_or_else(|| credentials_from_status(binding));
    let mut record = Record { credentials, ..record::read(&status.progress, &own) };
    // Release 0.4.0 stored the unbind of superseded credentials as the binding's in-progress operation.
    if let Some(unbind) = record.operation.take_if(|operation| operation.kind == OperationKind::Revoke) {
        for old in record.credentials.superseded.iter_mut().filter(|old| Some(&old.id) == own.operation_id) {
            old.async_unbind =
                unbind.polling.clone().map(|polling| AsyncUnbind { started: unbind.started, token: polling.token });
        }
    }
    record
}

/// `retrievable` is whether the broker returns existing credentials. The Secret is taken to match the spec.
pub fn desired(binding: &Binding, secret: SecretState, retrievable: bool) -> DesiredBinding {
    DesiredBinding {
        external_id: binding.spec.external_id.clone(),
        secret,
        secret_metadata_is_stale: false,
        secret_format_is_stale: false,
        retrievable,
        rotate_requests: binding.spec.rotate_requests,
        rotate_every: binding.rotation_interval(),
        keep_old: binding.rotation_overlap(),
        wait_for_pods: binding.wait_for_pods(),
        restart_workloads: binding.restarts_workloads(),
        revoke_requests: binding.spec.revoke_requests,
        annotated_ids: binding.annotation(keys::CREDENTIAL_IDS).unwrap_or(&binding.spec.external_id).into(),
    }
}

/// The parameters that the instance's owner has fixed for this binding, which then replace the binding's own.
pub fn fixed_parameters<'a>(binding: &Binding, instance: &'a Instance) -> Option<&'a RawObject> {
    instance.spec.shared_binding_parameters.as_ref().filter(|_| instance.namespace() != binding.namespace())
}

fn credentials_from_status(binding: &Binding) -> Credentials {
    let stored = &binding.status.credentials;
    let superseded = stored.retired.iter().map(|retired| Superseded {
        id: retired.external_id.clone(),
        revoke_at: from_stored(&retired.revoke_at),
        replaced: from_stored(&retired.replaced_at),
        restarted: from_stored(&retired.restarted_at),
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
        served_revocations: stored.revoke_requests,
        restart: from_stored(&stored.restart_pending_since),
        superseded: superseded.collect(),
    }
}

/// Until its first write of status, a restored binding has its ids only in an annotation.
fn credentials_from_annotation(binding: &Binding) -> Option<Credentials> {
    let (listed, own) = (binding.annotation(keys::CREDENTIAL_IDS)?, binding.spec.external_id.as_str());
    // Only the id in the spec can contain a comma, since the others are generated. It is masked while the list is split.
    let listed = if own.contains(',') { listed.replacen(own, "\0", 1) } else { listed.into() };
    let mut ids = listed.split(',').filter(|id| !id.is_empty()).map(|id| if id == "\0" { own } else { id }.to_owned());
    Some(Credentials {
        id: ids.next()?,
        superseded: ids.map(|id| Superseded::new(id, None)).collect(),
        ..Credentials::default()
    })
}
