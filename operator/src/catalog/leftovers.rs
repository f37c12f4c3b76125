//! Sorts what an earlier install left in the cluster.

use kube::{ResourceExt, api::DynamicObject};

use super::{CLUSTER_ID, MANAGED_BY, Release};
use crate::engine::{Gate, Id};

/// Names that fit an Event.
const MAX_NAMED: usize = 10;

/// Whether the chart made this object, for the release whose place the operator takes.
pub fn is_of_helm_release(object: &DynamicObject, release: &Release) -> bool {
    let label = |name| object.labels().get(name).map(String::as_str);
    let namespace = object.annotations().get("meta.helm.sh/release-namespace");
    label(MANAGED_BY) == Some("Helm")
        && label("app.kubernetes.io/instance") == Some(&release.name)
        && namespace.is_none_or(|namespace| *namespace == release.namespace)
}

/// A deletion keeps CRDs and the cluster id on purpose, like the certificate and the Lease, whose kinds are not looked
/// at. The chart's monitoring objects are the user's to apply.
pub fn is_kept(id: &Id, object: &DynamicObject) -> bool {
    id.is_definition()
        || (id.kind == "ConfigMap" && id.name == CLUSTER_ID)
        || object.labels().get("app.kubernetes.io/component").is_some_and(|component| component == "monitoring")
}

/// Closed while anything is in the way of a first install.
pub fn gate(found: &[(Id, DynamicObject)], release: &Release, adopt: bool) -> Gate {
    let is_adopted = |object| adopt && is_of_helm_release(object, release);
    if found.iter().any(|(_, object)| is_adopted(object) && serves_foreign_certificate(object)) {
        let message = "under the operator the webhook issues its own certificate; first upgrade the Helm release \
                       without webhook.certificate.secretName and webhook.certificate.certManager";
        return Gate::Closed { reason: "CannotAdopt", message: message.into() };
    }
    let mut leftovers: Vec<_> =
        found.iter().filter(|(id, object)| !is_kept(id, object) && !is_adopted(object)).collect();
    if leftovers.is_empty() {
        return Gate::Open;
    }

    let advice = if leftovers.iter().all(|(_, object)| is_of_helm_release(object, release)) {
        format!("Set spec.adoptHelmRelease to take over the Helm release {}", release.name)
    } else {
        "Delete them. To adopt a Helm release instead, install the operator in its namespace with releaseName set to \
         it, and set spec.adoptHelmRelease"
            .into()
    };
    // What runs says most about whose install it is.
    leftovers.sort_by_key(|(id, _)| !id.is_deployment());
    let mut names: Vec<_> = leftovers.iter().take(MAX_NAMED).map(|(id, _)| id.to_string()).collect();
    if leftovers.len() > MAX_NAMED {
        names.push(format!("and {} more", leftovers.len() - MAX_NAMED));
    }
    let message = format!("waiting for what an earlier install left behind: {}. {advice}", names.join(", "));
    Gate::Closed { reason: "LeftoversFound", message }
}

fn serves_foreign_certificate(object: &DynamicObject) -> bool {
    let args = object.data["spec"]["template"]["spec"]["containers"][0]["args"].as_array();
    args.is_some_and(|args| args.contains(&"--cert-source=secret".into()))
}
