//! What the controller does about an object that was written while no webhook was registered.

use catalog_api::ConditionType::AdmissionBypassed;
use catalog_api::{AdmissionStatus, Broker, Conditions, Progress, Reason, keys};
use catalog_planning::Blocker;
use catalog_rules::admission::signature::{self, Signed};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::context::Context;

/// Records in status whether `object` has passed admission.
pub fn record(object: &impl Signed, is_checked: bool, admission: &mut AdmissionStatus, conditions: &mut Conditions) {
    // An earlier digest stays, so that undoing an unchecked edit makes the object a checked one again.
    if is_checked {
        admission.digest = signature::digest(object);
    }
    let message = (!is_checked).then(|| explanation(object));
    let cause = message.as_deref().map(|message| (Reason::AdmissionBypassed, message));
    conditions.toggle(AdmissionBypassed, cause, Timestamp::now());
}

/// The id that has been sent to the broker, if any. An edit that no webhook saw may have changed the id in the spec.
pub fn id_at_broker(progress: &Progress) -> Option<&str> {
    Some(progress.admission.as_ref()?.external_id.as_str()).filter(|id| !id.is_empty())
}

/// An unchecked broker is not called if it names an auth Secret, or if an allow list applies to its URL.
pub fn check_broker(context: &Context, broker: &Broker) -> Result<(), Blocker> {
    let allow_list = &context.settings.namespaced_broker_url;
    let needs_check = broker.auth_secret().is_some() || (broker.namespace().is_some() && !allow_list.is_empty());
    if needs_check && !signature::is_checked(broker, &context.signing_key()) {
        return Err(Blocker::stalled(Reason::AdmissionBypassed, explanation(broker)));
    }
    Ok(())
}

pub fn explanation(object: &impl Signed) -> String {
    format!(
        "This {} was written without the admission webhook's check, so no Secret or ConfigMap is read for it. To have \
         it checked against your permissions, run: {}",
        object.kind_name(),
        authorize_command(object)
    )
}

pub fn authorize_command(object: &impl Signed) -> String {
    let namespace = object.namespace().map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
    let (kind, name) = (object.kind_name().to_lowercase(), object.name_any());
    format!("kubectl annotate {kind} {name}{namespace} {}=true", keys::AUTHORIZE)
}
