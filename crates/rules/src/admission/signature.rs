//! How the controller tells an object that the webhook checked from one that was written while no webhook was
//! registered, as between `helm uninstall` and `helm install`.
//!
//! The webhook signs a digest of the fields whose values need permissions. The controller copies a verified digest into
//! status, which users cannot write, so an object stays checked even if the key is lost. Other fields are left out, so
//! that a later mutating webhook may set them.

use catalog_api::checksum;
use catalog_api::{AdmissionStatus, Conditions, Kind, Object, Progress, SigningKey, keys};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::external_id::set_annotation;
use super::{Context, Verdict};

/// A new object has no uid yet, so its signature holds for an object that is created within this many seconds. That
/// allows for clock skew, and keeps the signature in a backup from passing for that of a newly generated id.
const CREATION_WINDOW: u64 = 120;

/// A broker, an instance or a binding.
pub trait Signed: Kind {
    /// The digest of this is stored, so its form must not change.
    fn signed_fields(&self) -> Value;
    fn history(&self) -> History<'_>;
    /// Makes the requesting user responsible for the object, and requires all the permissions that a create would.
    fn check_in_full(&mut self, was_checked: bool, context: &Context, verdict: &mut Verdict);
}

/// What status says about earlier reconciles.
pub struct History<'a> {
    admission: Option<&'a AdmissionStatus>,
    /// The last generation that any controller reconciled; `None` if none has.
    reconciled: Option<i64>,
}

impl<'a> History<'a> {
    pub(super) fn new(admission: Option<&'a AdmissionStatus>, conditions: &Conditions, generation: i64) -> Self {
        // The Go release wrote conditions before it recorded any generation.
        Self { admission, reconciled: (!conditions.0.is_empty() || generation > 0).then_some(generation.max(1)) }
    }

    pub(super) fn of(progress: &'a Progress) -> Self {
        let generation = progress.observed_generation.unwrap_or_default().max(progress.reconciled_generation);
        Self::new(progress.admission.as_deref(), &progress.conditions, generation)
    }
}

pub struct Signer {
    pub key: SigningKey,
}

impl Signer {
    pub(super) fn on_admission<Spec: PartialEq, Status>(
        &self,
        object: &mut Object<Spec, Status>,
        old: Option<&Object<Spec, Status>>,
        context: &Context,
        verdict: &mut Verdict,
    ) where
        Object<Spec, Status>: Signed,
    {
        if context.is_controller() {
            return;
        }
        let authorizes = object.is_annotated(keys::AUTHORIZE);
        set_annotation(object, keys::AUTHORIZE, None);
        let Some(old) = old else {
            let signature = signature(object, &context.now.as_second().to_string(), &self.key);
            return set_annotation(object, keys::SIGNATURE, Some(&signature));
        };
        if !authorizes && object.spec == old.spec && object.signed_fields() == old.signed_fields() {
            return set_annotation(object, keys::SIGNATURE, old.annotation(keys::SIGNATURE));
        }
        let was_checked = is_checked(old, &self.key);
        if authorizes || !was_checked {
            object.check_in_full(was_checked, context, verdict);
        }
        let signature = signature(object, old.metadata.uid.as_deref().unwrap_or_default(), &self.key);
        set_annotation(object, keys::SIGNATURE, Some(&signature));
    }
}

/// Whether the webhook has checked the signed fields as they are now.
pub fn is_checked(object: &impl Signed, key: &SigningKey) -> bool {
    let (digest, history) = (digest(object), object.history());
    let (generation, is_deleting) =
        (object.meta().generation.unwrap_or_default(), object.meta().deletion_timestamp.is_some());
    let known_from_status = match history.admission {
        Some(admission) => admission.digest == digest,
        // Earlier releases signed nothing, so a spec that they reconciled counts. A deletion raises the generation too.
        None => history.reconciled.is_some_and(|seen| generation <= seen + i64::from(is_deleting)),
    };
    known_from_status || has_valid_signature(object, &digest, key)
}

pub fn digest(object: &impl Signed) -> String {
    let fields = json!({ "fields": object.signed_fields() });
    fields.as_object().and_then(checksum::parameters).unwrap_or_default()[..32].into()
}

/// The value of the signature annotation. `holder` is the object's uid, or for a new object the time in seconds.
pub fn signature(object: &impl Signed, holder: &str, key: &SigningKey) -> String {
    format!("{holder}.{}", key.sign(&message(object, holder, &digest(object))))
}

fn has_valid_signature(object: &impl Signed, digest: &str, key: &SigningKey) -> bool {
    let Some((holder, tag)) = object.annotations().get(keys::SIGNATURE).and_then(|value| value.split_once('.')) else {
        return false;
    };
    let created = object.meta().creation_timestamp.as_ref().map(|created| created.0.as_second());
    let is_of_creation =
        holder.parse().ok().zip(created).is_some_and(|(at, created)| created.abs_diff(at) <= CREATION_WINDOW);
    (is_of_creation || object.meta().uid.as_deref() == Some(holder))
        && key.verify(&message(object, holder, digest), tag)
}

fn message<'a>(object: &'a impl Signed, holder: &'a str, digest: &'a str) -> [&'a str; 6] {
    let metadata = object.meta();
    // The API server names a broker that has only a generateName after admission.
    let name = metadata.generate_name.as_deref().filter(|prefix| !prefix.is_empty()).or(metadata.name.as_deref());
    let namespace = metadata.namespace.as_deref().unwrap_or_default();
    ["admission", object.kind_name(), namespace, name.unwrap_or_default(), holder, digest]
}

#[cfg(test)]
mod tests {
    use catalog_api::Instance;

    use super::*;

    fn instance(changes: Value) -> Instance {
        let mut object = json!({
            "metadata": {"name": "db", "namespace": "shop", "uid": "u1", "generation": 2, "creationTimestamp": "1970-01-01T01:00:00Z"},
            "spec": {"externalID": "id", "userInfo": {"username": "alice"}},
        });
        for (path, value) in changes.as_object().unwrap() {
            *path.split('.').fold(&mut object, |at, key| &mut at[key]) = value.clone();
        }
        serde_json::from_value(object).unwrap()
    }

    #[test]
    fn a_signature_holds_only_for_the_object_and_the_fields_that_were_signed() {
        let key = SigningKey::new("key");
        for (holder, changes, checked) in [
            ("u1", json!({}), true),
            ("3590", json!({}), true),
            ("u1", json!({"spec.parameters": {"size": 2}}), true),
            ("u2", json!({}), false),
            ("60", json!({}), false),
            ("3590", json!({"metadata.namespace": "other"}), false),
            ("3590", json!({"metadata.name": "other"}), false),
            ("u1", json!({"spec.externalID": "other"}), false),
            ("u1", json!({"spec.userInfo.username": "admin"}), false),
            ("u1", json!({"spec.parametersFrom": [{"secretKeyRef": {"name": "s", "key": "k"}}]}), false),
            ("u1", json!({"metadata.annotations": {keys::ORIGIN: "generated"}}), false),
            ("u1", json!({"metadata.annotations": {keys::ADOPT: "true"}}), false),
        ] {
            let mut stored = instance(changes.clone());
            set_annotation(&mut stored, keys::SIGNATURE, Some(&signature(&instance(json!({})), holder, &key)));
            assert_eq!(is_checked(&stored, &key), checked, "{holder} {changes}");
            assert!(!is_checked(&stored, &SigningKey::new("another key")));
        }
    }

    #[test]
    fn with_no_signature_status_decides() {
        let digest = digest(&instance(json!({})));
        let deleted = "1970-01-01T02:00:00Z";
        for (changes, checked) in [
            (json!({}), false),
            (json!({"status.observedGeneration": -1, "metadata.generation": 1}), false),
            (json!({"status.admission.digest": digest}), true),
            (json!({"status.admission.digest": digest, "spec.externalID": "other"}), false),
            (json!({"status.admission.digest": "", "status.observedGeneration": 2}), false),
            (json!({"status.observedGeneration": 2}), true),
            (json!({"status.observedGeneration": 1}), false),
            (json!({"status.observedGeneration": 1, "metadata.deletionTimestamp": deleted}), true),
        ] {
            assert_eq!(is_checked(&instance(changes.clone()), &SigningKey::new("key")), checked, "{changes}");
        }
    }
}
