//! What is read alike from an instance and a binding, or from their broker.

use catalog_api::{self as api, Broker, Object, keys};
use catalog_lifecycle::Origin;
use catalog_osb::ApiVersion;

/// For an object that the webhook has checked. Only an instance `can_be_adopted` by an annotation.
pub fn origin<Spec, Status>(object: &Object<Spec, Status>, can_be_adopted: bool) -> Origin {
    match object.origin() {
        _ if object.is_annotated(keys::ADOPT) && can_be_adopted => Origin::Adopted,
        Some(api::Origin::Generated) => Origin::Generated,
        Some(api::Origin::Restored) => Origin::Adopted,
        Some(api::Origin::Supplied) | None => Origin::Supplied,
    }
}

/// The version in the broker's spec, else the one that was negotiated with it.
pub fn known_api_version(broker: &Broker) -> Option<ApiVersion> {
    broker.spec.api_version.parse().or_else(|_| broker.status.api_version.parse()).ok()
}
