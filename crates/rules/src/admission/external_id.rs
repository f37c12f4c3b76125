//! The `externalID` of an instance or binding, and the annotation that records its origin.

use catalog_api::{DeletionStatus, GROUP, Kind, Object, Origin, Progress, Scope, keys};
use serde_json::{Value, json};

use super::{Access, Context, Verdict, add_finalizer, is_from_manifest};
use crate::wording::quoted;

const MAX_ID_BYTES: usize = 255;
const FIELD: &str = "spec.externalID";

/// The spec of an instance or binding.
pub(super) trait HasId {
    type Resource: Kind;

    fn id(&self) -> &str;
    fn set_id(&mut self, id: &str);
}

/// The status of an instance or binding.
pub(super) trait HasProgress {
    fn progress(&self) -> &Progress;
    fn deletion(&self) -> DeletionStatus;
    /// Whether it has been provisioned, or its Secret has been written.
    fn has_worked(&self) -> bool;
}

/// Whether no broker has been called, or all that it was sent has been refused or cleaned up. Any field may then
/// change. The controller saves a call in status before it makes it, so an update cannot overtake a call.
pub(super) fn has_nothing_at_broker<Spec, Status: HasProgress>(object: &Object<Spec, Status>) -> bool {
    let progress = object.status.progress();
    // Earlier releases recorded no target, and a restored object has lost its status.
    progress.target.is_none()
        && progress.current_operation.is_none()
        && progress.external_properties.is_none()
        && !progress.orphan_mitigation_in_progress
        && !progress.conditions.is_ready()
        && !object.status.has_worked()
        && !matches!(object.status.deletion(), DeletionStatus::Required | DeletionStatus::Failed)
        && object.origin() != Some(Origin::Restored)
}

pub(super) fn on_create<Spec: HasId, Status>(
    object: &mut Object<Spec, Status>,
    context: &Context,
    verdict: &mut Verdict,
) {
    generate_name(object, context);
    check_new_id(object, context, verdict);
}

fn check_new_id<Spec: HasId, Status>(object: &mut Object<Spec, Status>, context: &Context, verdict: &mut Verdict) {
    let origin = match (object.spec.id(), object.origin()) {
        ("", _) => Origin::Generated,
        (_, None) => Origin::Supplied,
        (_, Some(_)) => Origin::Restored,
    };
    set_annotation(object, keys::ORIGIN, Some(origin.into_str()));
    if origin != Origin::Restored {
        set_annotation(object, keys::CREDENTIAL_IDS, None);
        set_annotation(object, keys::FIRST_SECRET_FORMAT, None);
    }
    match origin {
        Origin::Generated if object.is_annotated(keys::ADOPT) => {
            verdict.findings.required(FIELD, "adopting needs the id that the service has at the broker");
        }
        Origin::Restored => {
            let why = format!("the annotation {} makes this a restore of an existing service", keys::ORIGIN);
            require_adopt(object, &why, "for a new service, remove it and externalID", verdict);
        }
        Origin::Supplied => require_right_to_id(object, context, verdict),
        Origin::Generated => {}
    }
    if origin == Origin::Generated {
        object.spec.set_id(context.fresh_id);
    }
    let id = object.spec.id();
    if let Err(unusable) = catalog_osb::check_id(id) {
        verdict.findings.invalid(FIELD, unusable.to_string());
    } else if id.len() > MAX_ID_BYTES || id.contains(char::is_control) {
        verdict.findings.invalid(FIELD, format!("must be at most {MAX_ID_BYTES} bytes, with no control character"));
    }
}

/// This is required again when a correction would send the id to another broker or instance.
pub(super) fn require_right_to_id<Spec: HasId, Status>(
    object: &Object<Spec, Status>,
    context: &Context,
    verdict: &mut Verdict,
) {
    if object.is_annotated(keys::ADOPT) {
        require_adopt_for_annotation(object, verdict);
    } else if context.settings.require_adopt_for_supplied_ids && object.origin() != Some(Origin::Generated) {
        let why = "an id that you supply may name an existing service";
        require_adopt(object, why, "leave it out to get a new one", verdict);
    }
}

pub(super) fn on_update<Spec: HasId, Status: HasProgress>(
    object: &mut Object<Spec, Status>,
    old: &Object<Spec, Status>,
    context: &Context,
    verdict: &mut Verdict,
) {
    if old.has_finalizer() && (is_from_manifest(object) || object.spec.id().is_empty() && !old.spec.id().is_empty()) {
        add_finalizer(object);
    }
    set_annotation(object, keys::ORIGIN, old.annotation(keys::ORIGIN));
    if context.is_controller() {
        return;
    }
    set_annotation(object, keys::CREDENTIAL_IDS, old.annotation(keys::CREDENTIAL_IDS));
    if object.spec.id().is_empty() {
        object.spec.set_id(old.spec.id());
    } else if object.spec.id() != old.spec.id() && has_nothing_at_broker(old) {
        set_annotation(object, keys::ORIGIN, None);
        return check_new_id(object, context, verdict);
    } else if object.spec.id() != old.spec.id() {
        let message =
            format!("cannot change from {}, the id at the broker; leave it out to keep it", quoted(old.spec.id()));
        verdict.findings.forbidden(FIELD, message);
    }
    if object.is_annotated(keys::ADOPT) && !old.is_annotated(keys::ADOPT) {
        require_adopt_for_annotation(object, verdict);
    }
}

/// The fields that decide whether the object may use, and delete, the id at the broker.
pub(super) fn signed_fields<Spec: HasId, Status>(object: &Object<Spec, Status>) -> Value {
    json!([object.spec.id(), object.origin().map(<&str>::from), object.is_annotated(keys::ADOPT)])
}

/// For an object that was stored without admission, whose annotations may be forged.
pub(super) fn on_first_check<Spec: HasId, Status>(object: &mut Object<Spec, Status>, verdict: &mut Verdict) {
    set_annotation(object, keys::ORIGIN, Some(Origin::Supplied.into_str()));
    if object.is_annotated(keys::ADOPT) {
        require_adopt_for_annotation(object, verdict);
    }
}

/// The API server would generate the name only after this hook, which needs it for `secretName` and for claims.
fn generate_name<Spec, Status>(object: &mut Object<Spec, Status>, context: &Context) {
    if let Some(prefix) = object.metadata.generate_name.as_ref().filter(|_| object.name().is_empty()) {
        let suffix = context.fresh_id.chars().filter(char::is_ascii_alphanumeric).take(8);
        object.metadata.name = Some(prefix.chars().take(55).chain(suffix).collect());
    }
}

fn require_adopt_for_annotation<Spec: HasId, Status>(object: &Object<Spec, Status>, verdict: &mut Verdict) {
    let why = format!("the annotation {} takes over an existing service", keys::ADOPT);
    require_adopt(object, &why, "ask an admin of the namespace", verdict);
}

fn require_adopt<Spec: HasId, Status>(object: &Object<Spec, Status>, why: &str, remedy: &str, verdict: &mut Verdict) {
    let (verb, resource) = (keys::ADOPT_VERB, Spec::Resource::plural_in(Scope::Namespaced));
    let namespace = object.namespace().unwrap_or_default().into();
    let access = Access { verb, group: GROUP, resource, namespace, name: object.name().into() };
    verdict.require_access(access, FIELD, format!("{why}, and you lack the verb \"{verb}\" on {resource}; {remedy}"));
}

pub(super) fn set_annotation<Spec, Status>(object: &mut Object<Spec, Status>, key: &str, value: Option<&str>) {
    match (value, &mut object.metadata.annotations) {
        (Some(value), annotations) => annotations.get_or_insert_default().insert(key.into(), value.into()),
        (None, annotations) => annotations.as_mut().and_then(|annotations| annotations.remove(key)),
    };
}
