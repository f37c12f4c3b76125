//! The owner reference, labels and annotations of a binding's Secret. Nothing here does I/O.

use catalog_api::{Binding, Kind, Origin, keys};
use catalog_lifecycle::{Expiry, SecretState};
use catalog_planning::clock::time;
use catalog_rules::credentials::{Data, SecretFormat};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde_json::json;
use sha2::{Digest, Sha256};

/// What the annotations of the binding's own Secret say about its data.
pub fn state(secret: &Secret, binding: &Binding) -> SecretState {
    let annotation = |key| secret.annotations().get(key);
    let limit = |key| annotation(key).and_then(|text| text.parse::<Timestamp>().ok()).map(time);
    SecretState::Owned {
        id: credentials_id(secret, binding).into(),
        intact: is_intact(secret),
        expiry: Expiry { renew_before: limit(keys::SECRET_RENEW_BEFORE), expires_at: limit(keys::SECRET_EXPIRES_AT) },
    }
}

pub fn credentials_id<'a>(secret: &'a Secret, binding: &'a Binding) -> &'a str {
    secret.annotations().get(keys::SECRET_CREDENTIALS).map_or(binding.credentials_id(), |id| id)
}

/// The owner reference decides. Where a restore or an edit has lost it, the annotation with the binding's id does.
pub fn is_owned_by(secret: &Secret, binding: &Binding) -> bool {
    let owner = secret.owner_references().iter().find(|owner| owner.controller == Some(true));
    // A new binding with a generated id cannot have had a Secret before. Any other may be a restored one.
    let may_reclaim = binding.origin() != Some(Origin::Generated) || binding.status.binding.is_some();
    let has_same_id = secret.annotations().get(keys::SECRET_BINDING) == Some(&binding.spec.external_id);
    let is_ownerless = owner.is_none_or(|owner| owner.kind == binding.kind_name() && owner.name == binding.name());
    owner.is_some_and(|owner| Some(&owner.uid) == binding.metadata.uid.as_ref())
        || (may_reclaim && has_same_id && is_ownerless)
}

/// What the Secret was written for. One from an earlier release does not say, but then its binding does, if edited.
pub fn written_format(metadata: &ObjectMeta, binding: &Binding) -> SecretFormat {
    let own = metadata.annotations.as_ref().and_then(|annotations| annotations.get(keys::SECRET_FORMAT));
    let recorded = own.map(String::as_str).or(binding.annotation(keys::FIRST_SECRET_FORMAT));
    recorded.and_then(SecretFormat::parse).unwrap_or_else(|| SecretFormat::of(&binding.spec))
}

pub fn set_format(metadata: &mut ObjectMeta, format: &SecretFormat) {
    metadata.annotations.get_or_insert_default().insert(keys::SECRET_FORMAT.into(), format.to_annotation());
}

/// `metadata` with the binding as its owner, and with the template's labels and annotations in place of earlier ones.
pub fn with_owner_and_template(metadata: &ObjectMeta, binding: &Binding) -> ObjectMeta {
    let written = written_format(metadata, binding);
    let mut metadata = metadata.clone();
    for (stored, keys) in [(&mut metadata.labels, &written.labels), (&mut metadata.annotations, &written.annotations)] {
        stored.iter_mut().for_each(|stored| keys.iter().for_each(|key| drop(stored.remove(key))));
    }
    let format = SecretFormat { data: written.data.clone(), ..SecretFormat::of(&binding.spec) };
    if format != written {
        set_format(&mut metadata, &format);
    }
    let owner =
        binding.controller_owner_ref(&()).map(|owner| OwnerReference { block_owner_deletion: Some(true), ..owner });
    let owners = metadata.owner_references.get_or_insert_default();
    if !owners.iter().any(|existing| Some(&existing.uid) == binding.metadata.uid.as_ref()) {
        owners.retain(|existing| existing.controller != Some(true));
        owners.extend(owner);
    }
    if let Some(template) = &binding.spec.secret_template {
        for (stored, wanted) in
            [(&mut metadata.labels, &template.labels), (&mut metadata.annotations, &template.annotations)]
        {
            if !wanted.is_empty() {
                stored.get_or_insert_default().extend(wanted.clone());
            }
        }
    }
    metadata
}

/// Records whose the Secret is, which credentials it has, and the checksum by which an edit of its data shows.
pub fn annotate(metadata: &mut ObjectMeta, binding: &Binding, id: &str, data: Option<&Data>) {
    metadata.annotations.get_or_insert_default().extend([
        (keys::SECRET_BINDING.into(), binding.spec.external_id.clone()),
        (keys::SECRET_CREDENTIALS.into(), id.into()),
        (keys::SECRET_CHECKSUM.into(), checksum(data)),
    ]);
}

pub fn is_intact(secret: &Secret) -> bool {
    secret.annotations().get(keys::SECRET_CHECKSUM) == Some(&checksum(secret.data.as_ref()))
}

pub fn checksum(data: Option<&Data>) -> String {
    hex::encode(Sha256::digest(json!(data.unwrap_or(&Data::new())).to_string()))
}
