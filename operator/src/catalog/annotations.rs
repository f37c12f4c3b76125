//! The annotations with which the chart tells the operator how to treat an object.

use kube::{ResourceExt, api::DynamicObject};

const STAGE: &str = "operator.servicecatalog.k8s.io/stage";
const RECREATE: &str = "operator.servicecatalog.k8s.io/recreate-on-immutable-field";
/// On a Deployment: the section of the spec that holds its replicas, resources, nodeSelector and annotations.
pub const VALUES_SECTION: &str = "operator.servicecatalog.k8s.io/values-section";
/// On a Deployment: the Secret with the certificate that its pods issue, and renew at start-up.
pub const CERTIFICATE_SECRET: &str = "operator.servicecatalog.k8s.io/certificate-secret";

const KINDS_WITH_DATA: [&str; 4] = ["CustomResourceDefinition", "ConfigMap", "Secret", "PersistentVolumeClaim"];

/// Objects are applied in ascending order of stage, and deleted in descending order.
pub fn stage(object: &DynamicObject) -> u32 {
    let default = match kind(object) {
        "CustomResourceDefinition" => 0,
        "Deployment" | "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => u32::MAX,
        _ => 10,
    };
    object.annotations().get(STAGE).and_then(|stage| stage.parse().ok()).unwrap_or(default)
}

/// Whether the object may be deleted and created again in order to change an immutable field.
pub fn may_recreate(manifest: &DynamicObject) -> bool {
    manifest.annotations().get(RECREATE).is_some_and(|value| value == "true")
        && !KINDS_WITH_DATA.contains(&kind(manifest))
}

fn kind(object: &DynamicObject) -> &str {
    object.types.as_ref().map_or("", |types| &types.kind)
}
