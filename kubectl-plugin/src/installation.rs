//! Finds the catalog's Deployments, and the status that the operator reports for them.

use anyhow::Result;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::PodSpec};
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};

use crate::cluster::{Cluster, status_of, unless_forbidden};

const OWN_LABEL: &str = "app.kubernetes.io/name=service-catalog";

/// The Deployments of the controller, the webhook and the built-in broker.
pub async fn deployments(cluster: &Cluster) -> Result<Vec<Deployment>> {
    Ok(cluster.api_everywhere::<Deployment>().list(&ListParams::default().labels(OWN_LABEL)).await?.items)
}

/// `None` if the user may not list Deployments everywhere.
pub async fn controller_namespace(cluster: &Cluster) -> Result<Option<String>> {
    let deployments = unless_forbidden(deployments(cluster).await)?.unwrap_or_default();
    Ok(component(&deployments, "controller").and_then(Deployment::namespace))
}

pub fn component<'a>(deployments: &'a [Deployment], name: &str) -> Option<&'a Deployment> {
    deployments.iter().find(|each| each.labels().get("app.kubernetes.io/component").is_some_and(|own| own == name))
}

pub fn version(deployment: &Deployment) -> &str {
    deployment.labels().get("app.kubernetes.io/version").map_or("unknown", String::as_str)
}

pub fn pod_spec(deployment: &Deployment) -> Option<&PodSpec> {
    deployment.spec.as_ref()?.template.spec.as_ref()
}

/// The value of one of a Deployment's `--name=value` arguments.
pub fn flag<'a>(deployment: &'a Deployment, name: &str) -> Option<&'a str> {
    let mut arguments = pod_spec(deployment)?.containers.iter().flat_map(|container| container.args.iter().flatten());
    arguments.find_map(|argument| argument.strip_prefix("--")?.strip_prefix(name)?.strip_prefix('='))
}

/// The Go release is one program, `service-catalog`, with the subcommand `controller-manager`.
pub fn runs_go_controller(pod: &PodSpec) -> bool {
    pod.containers.iter().any(|container| {
        let words = || container.command.iter().chain(&container.args).flatten();
        let is_go_marker = |word: &String| {
            ["service-catalog", "--broker-relist-interval", "--cluster-id-configmap"]
                .iter()
                .any(|marker| word.contains(marker))
        };
        words().any(|word| word == "controller-manager") && words().chain(&container.image).any(is_go_marker)
    })
}

/// The status of one `ServiceCatalog`.
pub struct OperatorStatus {
    pub is_healthy: bool,
    pub is_busy: bool,
    pub summary: String,
}

/// Empty if the chart was installed without the operator, because the kind is then not defined.
pub async fn operator_status(cluster: &Cluster) -> Result<Vec<OperatorStatus>> {
    let kind = GroupVersionKind::gvk("operator.servicecatalog.k8s.io", "v1alpha1", "ServiceCatalog");
    let api = cluster.dynamic_api(&ApiResource::from_gvk(&kind), None);
    match api.list(&ListParams::default()).await.map_err(anyhow::Error::from) {
        Err(error) if status_of(&error).is_some_and(|status| status.code == 404) => Ok(Vec::new()),
        list => Ok(list?.iter().map(OperatorStatus::read).collect()),
    }
}

impl OperatorStatus {
    fn read(object: &DynamicObject) -> Self {
        let status = &object.data["status"];
        let text = |field: &str| status[field].as_str().filter(|text| !text.is_empty());
        let mut conditions = status["conditions"].as_array().into_iter().flatten();
        let degraded = conditions.find(|condition| condition["type"] == "Degraded" && condition["status"] == "True");
        let phase = text("phase").unwrap_or("not yet seen by the operator");
        let is_healthy = phase == "Deployed" && degraded.is_none();

        let target = text("targetVersion").filter(|target| Some(*target) != text("observedVersion"));
        let versions =
            [("version", text("observedVersion")), ("target", target), ("operator", text("operatorVersion"))];
        let versions = versions.into_iter().filter_map(|(what, version)| Some(format!(", {what} {}", version?)));
        let why =
            degraded.and_then(|condition| condition["message"].as_str()).or(text("message")).filter(|_| !is_healthy);
        let summary = format!(
            "ServiceCatalog {} is {phase}{}{}{}",
            object.name_any(),
            if degraded.is_some() { " and Degraded" } else { "" },
            String::from_iter(versions),
            why.map(|why| format!(": {why}")).unwrap_or_default(),
        );
        Self { is_healthy, is_busy: degraded.is_none() && phase.ends_with("ing"), summary }
    }
}
