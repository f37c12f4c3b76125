//! Checks, before a first install, for objects from an earlier install.

use kube::{ResourceExt, api::DynamicObject};

use super::{facts::CLUSTER_ID, object::Id};
use crate::catalog::{Blocker, MANAGED_BY, Release};

/// More names would not fit in an Event.
const MAX_NAMED: usize = 10;

/// Whether Helm created this object, for the release that the operator is configured to adopt.
pub fn is_of_helm_release(object: &DynamicObject, release: &Release) -> bool {
    let label = |name| object.labels().get(name).map(String::as_str);
    let namespace = object.annotations().get("meta.helm.sh/release-namespace");
    label(MANAGED_BY) == Some("Helm")
        && label("app.kubernetes.io/instance") == Some(&release.name)
        && namespace.is_none_or(|namespace| *namespace == release.namespace)
}

/// Whether the operator neither waits for this object nor prunes it. An uninstall keeps the CRDs and the cluster id on
/// purpose, and users apply the chart's monitoring objects themselves.
pub fn is_kept(object: &DynamicObject) -> bool {
    let id = Id::of(object);
    id.is_crd()
        || (id.kind == "ConfigMap" && id.name == CLUSTER_ID)
        || object.labels().get("app.kubernetes.io/component").is_some_and(|component| component == "monitoring")
}

pub fn check(found: &[DynamicObject], release: &Release, adopt: bool) -> Option<Blocker> {
    let is_adopted = |object| adopt && is_of_helm_release(object, release);
    if found.iter().any(|object| is_adopted(object) && uses_external_certificate(object)) {
        let message = "under the operator the webhook issues its own certificate; first upgrade the Helm release \
                       without webhook.certificate.secretName and webhook.certificate.certManager";
        return Some(Blocker { reason: "CannotAdopt", message: message.into() });
    }
    let mut conflicts: Vec<_> = found.iter().filter(|object| !is_kept(object) && !is_adopted(object)).collect();
    if conflicts.is_empty() {
        return None;
    }

    let advice = if conflicts.iter().all(|object| is_of_helm_release(object, release)) {
        format!("Set spec.adoptHelmRelease to take over the Helm release {}", release.name)
    } else {
        "Delete them. To adopt a Helm release instead, install the operator in its namespace with releaseName set to \
         it, and set spec.adoptHelmRelease"
            .into()
    };
    // Deployments are named first, because they identify the earlier install best.
    conflicts.sort_by_key(|object| !Id::of(object).is_deployment());
    let mut names: Vec<_> = conflicts.iter().take(MAX_NAMED).map(|object| Id::of(object).to_string()).collect();
    if conflicts.len() > MAX_NAMED {
        names.push(format!("and {} more", conflicts.len() - MAX_NAMED));
    }
    let message = format!("waiting for what an earlier install left behind: {}. {advice}", names.join(", "));
    Some(Blocker { reason: "LeftoversFound", message })
}

fn uses_external_certificate(object: &DynamicObject) -> bool {
    let args = object.data["spec"]["template"]["spec"]["containers"][0]["args"].as_array();
    args.is_some_and(|args| args.contains(&"--cert-source=secret".into()))
}
