//! Makes the manifests for a spec. A test checks that they equal `helm template` with the same values.

use anyhow::Result;
use json_patch::merge;
use serde_json::{Value, json};

use super::{
    annotations::VALUES_SECTION,
    rendering::{Release, Rendering, is_empty},
    spec::ServiceCatalogSpec,
};

/// The field manager of every apply, the value of [`MANAGED_BY`], and the source of Events.
pub const MANAGER: &str = "catalog-operator";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub const VERSION_LABEL: &str = "app.kubernetes.io/version";

/// What the chart would look up in the cluster.
pub struct Facts {
    pub kubernetes_minor: u32,
    pub cluster_id_namespace: String,
}

pub fn manifests(
    rendering: Rendering,
    release: &Release,
    facts: &Facts,
    spec: &ServiceCatalogSpec,
) -> Result<Vec<Value>> {
    // Merging into an empty object drops the nulls of unset fields, which would otherwise erase defaults.
    let mut settings = json!({});
    merge(&mut settings, &serde_json::to_value(spec)?);

    let mut values = rendering.defaults.clone();
    merge(&mut values, &settings);
    values["controllerManager"]["clusterIdNamespace"] = json!(facts.cluster_id_namespace);
    if is_empty(&values["image"]) {
        values["image"] = json!(release.image);
    }

    let mut objects = rendering.render(&values, facts.kubernetes_minor)?;
    for object in &mut objects {
        set_labels(&mut object["metadata"], release);
        if object["kind"] == "Deployment" {
            set_labels(&mut object["spec"]["template"]["metadata"], release);
            configure_pods(object, &settings);
        }
    }
    Ok(objects)
}

fn set_labels(metadata: &mut Value, release: &Release) {
    metadata["labels"][MANAGED_BY] = json!(MANAGER);
    // A label value cannot contain the plus sign of a version's build metadata.
    metadata["labels"][VERSION_LABEL] = json!(release.version.replace('+', "_"));
}

/// Applies the settings that are Kubernetes structures, which a placeholder in a string cannot stand for.
fn configure_pods(deployment: &mut Value, settings: &Value) {
    let section = &settings[deployment["metadata"]["annotations"][VALUES_SECTION].as_str().unwrap_or_default()];
    merge_field(&mut deployment["spec"], "replicas", &section["replicas"]);

    let metadata = &mut deployment["spec"]["template"]["metadata"];
    // The chart's labels take precedence, because the selector has to match them.
    let chart_labels = metadata["labels"].clone();
    merge_field(metadata, "labels", &settings["podLabels"]);
    merge_field(metadata, "labels", &chart_labels);
    merge_field(metadata, "annotations", &section["annotations"]);

    let pod = &mut deployment["spec"]["template"]["spec"];
    for field in ["affinity", "imagePullSecrets", "nodeSelector", "priorityClassName", "securityContext", "tolerations"]
    {
        merge_field(pod, field, &settings[field]);
    }
    merge_field(pod, "nodeSelector", &section["nodeSelector"]);
    merge_field(&mut pod["containers"][0], "resources", &section["resources"]);
}

/// Merges as Helm merges values: maps key by key, and anything else as a whole. An empty setting counts as unset.
fn merge_field(parent: &mut Value, field: &str, setting: &Value) {
    if !is_empty(setting) {
        merge(&mut parent[field], setting);
    }
}
