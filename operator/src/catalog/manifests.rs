//! Lays a spec over the chart's rendering. A test holds the result equal to `helm template` with the same values.

use std::collections::BTreeSet;

use anyhow::Result;
use json_patch::merge;
use serde_json::{Value, json};

use super::{MANAGED_BY, Release, Rendering, ServiceCatalogSpec};
use crate::engine::MANAGER;

/// Where a flag's value is in the spec. A server that lacks the flag in the rendering does not get it.
const FLAGS: &[(&str, &str)] = &[
    ("log-format", "/logFormat"),
    ("log-level", "/logLevel"),
    ("cascading-deletion", "/cascadingDeletionEnabled"),
    ("originating-identity", "/originatingIdentityEnabled"),
    ("require-adopt-for-supplied-ids", "/requireAdoptForSuppliedIDs"),
    ("cert-validity", "/webhook/certificate/validity"),
    ("broker-concurrency", "/controllerManager/brokerConcurrency"),
    ("broker-relist-interval", "/controllerManager/brokerRelistInterval"),
    ("drift-check-interval", "/controllerManager/driftCheckInterval"),
    ("operation-polling-maximum-backoff-duration", "/controllerManager/operationPollingMaximumBackoffDuration"),
    ("osb-api-preferred-version", "/controllerManager/osbApiPreferredVersion"),
    ("osb-api-request-timeout", "/controllerManager/osbApiRequestTimeout"),
    ("reconciliation-retry-duration", "/controllerManager/reconciliationRetryDuration"),
];
const DEFAULT_NO_PROXY: &str = "localhost,127.0.0.1,.svc,.cluster.local";
const SECRETS_ROLE: &str = "servicecatalog.k8s.io:controller-manager-secrets";
const CLUSTER_ID_ROLE: &str = "servicecatalog.k8s.io:cluster-info-configmap";

/// What the chart would look up in the cluster.
pub struct Facts {
    pub kubernetes_minor: u32,
    pub cluster_id_namespace: String,
}

pub fn manifests(release: &Release, facts: &Facts, spec: &ServiceCatalogSpec) -> Result<Vec<Value>> {
    // Merging into nothing drops the nulls of unset fields, which would otherwise erase defaults.
    let mut values = json!({});
    merge(&mut values, &serde_json::to_value(spec)?);
    let overlay = Overlay { release, facts, spec, values };

    let mut objects = Vec::new();
    for mut object in Rendering::objects(release, facts.kubernetes_minor)? {
        overlay.label(&mut object["metadata"]);
        match (object["kind"].as_str().unwrap_or_default(), object["metadata"]["name"].as_str().unwrap_or_default()) {
            ("Deployment", _) => overlay.deployment(&mut object),
            // It would hold up a node's drain for ever.
            ("PodDisruptionBudget", _) if overlay.values["webhook"]["replicas"] == 1 => continue,
            (_, CLUSTER_ID_ROLE) => object["metadata"]["namespace"] = json!(facts.cluster_id_namespace),
            (_, SECRETS_ROLE) if !overlay.watched().is_empty() => {
                let served: BTreeSet<_> = overlay.watched().iter().chain([&release.namespace]).collect();
                objects.extend(served.into_iter().map(|namespace| confined(&object, namespace)));
                continue;
            }
            _ => {}
        }
        objects.push(object);
    }
    Ok(objects)
}

struct Overlay<'a> {
    release: &'a Release,
    facts: &'a Facts,
    spec: &'a ServiceCatalogSpec,
    /// The fields of the spec that are set.
    values: Value,
}

impl Overlay<'_> {
    fn watched(&self) -> &[String] {
        self.spec.watch_namespaces.as_deref().unwrap_or_default()
    }

    fn label(&self, metadata: &mut Value) {
        metadata["labels"][MANAGED_BY] = json!(MANAGER);
        // A label cannot hold the plus sign of a build.
        metadata["labels"]["app.kubernetes.io/version"] = json!(self.release.version.replace('+', "_"));
    }

    fn deployment(&self, deployment: &mut Value) {
        let is_controller = deployment["metadata"]["labels"]["app.kubernetes.io/component"] == "controller";
        let own = &self.values[if is_controller { "controllerManager" } else { "webhook" }];
        lay(&mut deployment["spec"], "replicas", &own["replicas"]);

        let metadata = &mut deployment["spec"]["template"]["metadata"];
        self.label(metadata);
        let ours = metadata["labels"].clone();
        lay(metadata, "labels", &self.values["podLabels"]);
        lay(metadata, "labels", &ours);
        lay(metadata, "annotations", &own["annotations"]);

        let pod = &mut deployment["spec"]["template"]["spec"];
        for field in
            ["affinity", "imagePullSecrets", "nodeSelector", "priorityClassName", "securityContext", "tolerations"]
        {
            lay(pod, field, &self.values[field]);
        }
        lay(pod, "nodeSelector", &own["nodeSelector"]);
        if is_controller {
            self.reach_brokers(pod);
        }

        let container = &mut pod["containers"][0];
        container["image"] = json!(self.release.image);
        lay(container, "image", &self.values["image"]);
        lay(container, "imagePullPolicy", &self.values["imagePullPolicy"]);
        lay(container, "resources", &own["resources"]);
        self.flags(&mut container["args"]);
        for url in self.spec.namespaced_broker_url_allow_list.iter().flatten() {
            push(&mut container["args"], json!(format!("--namespaced-broker-url={url}")));
        }
    }

    fn flags(&self, args: &mut Value) {
        for (flag, pointer) in FLAGS {
            match self.values.pointer(pointer) {
                Some(Value::String(text)) => set_flag(args, flag, text),
                Some(other) => set_flag(args, flag, other),
                None => {}
            }
        }
        set_flag(args, "cluster-id-configmap-namespace", &self.facts.cluster_id_namespace);
        if let Some(disabled) = self.spec.namespaced_service_broker_disabled {
            set_flag(args, "namespaced-brokers", !disabled);
        }
        if !self.watched().is_empty() {
            push(args, json!(format!("--watch-namespaces={}", self.watched().join(","))));
        }
    }

    /// The controller's proxy and extra certificates.
    fn reach_brokers(&self, pod: &mut Value) {
        let setting = |pointer| self.values.pointer(pointer).and_then(Value::as_str);
        let (http, https) = (setting("/proxy/httpProxy").unwrap_or(""), setting("/proxy/httpsProxy").unwrap_or(""));
        let mut env = Vec::new();
        if !(http.is_empty() && https.is_empty()) {
            let direct = setting("/proxy/noProxy").unwrap_or(DEFAULT_NO_PROXY);
            env.extend([("HTTPS_PROXY", https), ("HTTP_PROXY", http), ("NO_PROXY", direct)]);
        }
        if let Some(name) = setting("/extraCA/configMap").filter(|name| !name.is_empty()) {
            env.push(("SSL_CERT_DIR", "/etc/ssl/certs:/etc/extra-ca"));
            let mount = json!({"name": "extra-ca", "mountPath": "/etc/extra-ca", "readOnly": true});
            push(&mut pod["containers"][0]["volumeMounts"], mount);
            push(&mut pod["volumes"], json!({"name": "extra-ca", "configMap": {"name": name}}));
        }
        for (name, value) in env.into_iter().filter(|(_, value)| !value.is_empty()) {
            push(&mut pod["containers"][0]["env"], json!({"name": name, "value": value}));
        }
    }
}

/// A ClusterRole or its binding, as a Role or its binding in one namespace.
fn confined(object: &Value, namespace: &str) -> Value {
    let mut object = object.clone();
    object["metadata"]["namespace"] = json!(namespace);
    if object["kind"] == "ClusterRole" {
        object["kind"] = json!("Role");
    } else {
        object["kind"] = json!("RoleBinding");
        object["roleRef"]["kind"] = json!("Role");
    }
    object
}

/// Merges a setting into a field as Helm merges values: maps key by key, anything else whole. An empty one is unset.
fn lay(parent: &mut Value, field: &str, setting: &Value) {
    if ![json!(null), json!(""), json!([]), json!({})].contains(setting) {
        merge(&mut parent[field], setting);
    }
}

fn set_flag(args: &mut Value, flag: &str, value: impl std::fmt::Display) {
    let prefix = format!("--{flag}=");
    let is_flag = |arg: &&mut Value| arg.as_str().is_some_and(|arg| arg.starts_with(&prefix));
    if let Some(arg) = args.as_array_mut().into_iter().flatten().find(is_flag) {
        *arg = json!(format!("{prefix}{value}"));
    }
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}
