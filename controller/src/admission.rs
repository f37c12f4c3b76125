//! What the controller does about an object that was written while no webhook was registered.

use catalog_api::ConditionType::AdmissionBypassed;
use catalog_api::{AdmissionStatus, Conditions, Kind, Object, Reason, keys};
use catalog_rules::admission::signature::{self, Signed};
use jiff::Timestamp;

/// Records in status whether `object` has passed admission.
pub fn record<Spec, Status>(
    object: &Object<Spec, Status>,
    is_checked: bool,
    admission: &mut AdmissionStatus,
    conditions: &mut Conditions,
) where
    Object<Spec, Status>: Signed,
{
    // An earlier digest stays, so that undoing an unchecked edit makes the object a checked one again.
    if is_checked {
        admission.digest = signature::digest(object);
    }
    let message = (!is_checked).then(|| explanation(object));
    let cause = message.as_deref().map(|message| (Reason::AdmissionBypassed, message));
    conditions.toggle(AdmissionBypassed, cause, Timestamp::now());
}

pub fn explanation<Spec, Status>(object: &Object<Spec, Status>) -> String
where
    Object<Spec, Status>: Kind,
{
    format!(
        "This {} was written without the admission webhook's check, so no Secret or ConfigMap is read for it. To have \
         it checked against your permissions, run: {}",
        object.kind_name(),
        authorize_command(object)
    )
}

pub fn authorize_command<Spec, Status>(object: &Object<Spec, Status>) -> String
where
    Object<Spec, Status>: Kind,
{
    let namespace = object.namespace().map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
    format!(
        "kubectl annotate {} {}{namespace} {}=true",
        object.kind_name().to_lowercase(),
        object.name(),
        keys::AUTHORIZE
    )
}
