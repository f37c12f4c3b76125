//! Checks that the CRDs are installed and that the controller and the webhook run.

use std::collections::BTreeSet;

use anyhow::Result;
use catalog_api::{API_VERSION, Directory, Kind, Policy, Scope, Template, crd};
use k8s_openapi::{
    api::{apps::v1::Deployment, coordination::v1::Lease, core::v1::Pod},
    jiff::{SignedDuration, Timestamp},
};
use kube::ResourceExt;

use super::{Finding, Health, pods};
use crate::{
    cluster::Cluster,
    installation::{self, runs_go_controller},
    views::relative,
};

const LEASE: &str = "service-catalog-controller-manager";
/// Long enough to tolerate clock skew between this machine and the cluster.
const STALE_LEASE: SignedDuration = SignedDuration::from_mins(1);

pub async fn kubernetes(cluster: &Cluster) -> Result<Option<Finding>> {
    Ok(Some(Health::Ok.because(cluster.client.apiserver_version().await?.git_version)))
}

pub async fn api(cluster: &Cluster) -> Result<Option<Finding>> {
    let served = match cluster.client.list_api_group_resources(API_VERSION).await {
        Err(kube::Error::Api(status)) if status.code == 404 => {
            let advice = "Install the Helm chart, or check that this is the context you mean.";
            return Ok(Some(Health::Failed.because("Service Catalog is not installed").with([advice.into()])));
        }
        served => served?.resources,
    };
    let definitions = Vec::from_iter(crd::all());
    let kinds = definitions.iter().filter_map(|definition| definition["spec"]["names"]["kind"].as_str());
    // Release 0.4.0 has none of these, and works without them.
    let later = [Template::kind_in, Policy::kind_in, Directory::kind_in].map(|kind| kind(Scope::Cluster));
    let kinds = kinds.filter(|kind| !later.contains(kind));
    let missing: Vec<_> = kinds.filter(|kind| served.iter().all(|resource| resource.kind != *kind)).collect();
    Ok(Some(match missing.is_empty() {
        true => Health::Ok.because(format!("{API_VERSION} is served")),
        false => Health::Failed.because(format!("these kinds are not defined: {}", missing.join(", "))),
    }))
}

pub async fn operator(cluster: &Cluster) -> Result<Option<Finding>> {
    let mut all = installation::operator_status(cluster).await?;
    all.sort_by_key(|status| (status.is_healthy, status.is_busy));
    let mut all = all.into_iter();
    Ok(all.next().map(|worst| {
        let severity = if worst.is_busy { Health::Warning } else { Health::Failed };
        if worst.is_healthy { Health::Ok } else { severity }.because(worst.summary).with(all.map(|other| other.summary))
    }))
}

pub async fn replicas(cluster: &Cluster, deployments: &[Deployment], component: &str) -> Finding {
    let Some(deployment) = installation::component(deployments, component) else {
        return Health::Failed.because(format!("no Deployment of this release runs the {component}"));
    };
    let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
    let status = deployment.status.clone().unwrap_or_default();
    let ready = status.ready_replicas.unwrap_or(0);
    let summary = format!("{ready} of {wanted} ready, version {}", installation::version(deployment));
    let finding = match ready {
        0 => Health::Failed.because(summary),
        _ if ready < wanted => Health::Warning.because(summary),
        // The old pods of a rolling update stay ready for as long as a new one fails.
        _ if status.unavailable_replicas > Some(0) => Health::Warning.because(summary + ", but a rollout is waiting"),
        _ => return Health::Ok.because(summary),
    };
    finding.with(pods::explain(cluster, deployment).await)
}

fn logs_hint(deployment: &Deployment) -> String {
    format!("See: kubectl logs deployment/{} -n {}", deployment.name_any(), deployment.namespace().unwrap_or_default())
}

pub async fn controller(cluster: &Cluster, deployments: &[Deployment]) -> Result<Option<Finding>> {
    let finding = replicas(cluster, deployments, "controller").await;
    let Some(deployment) =
        installation::component(deployments, "controller").filter(|_| finding.health != Health::Failed)
    else {
        return Ok(Some(finding));
    };
    let leases = cluster.api_in::<Lease>(&deployment.namespace().unwrap_or_default());
    let renewed = leases.get_opt(LEASE).await?.and_then(|lease| Some(lease.spec?.renew_time?.0));
    Ok(Some(match renewed {
        Some(renewed) if Timestamp::now().duration_since(renewed) < STALE_LEASE => finding,
        _ => {
            let when = renewed.map_or("never".into(), relative);
            Health::Failed
                .because(format!("no replica holds the leader Lease; it was last renewed {when}"))
                .with([logs_hint(deployment)])
        }
    }))
}

pub async fn go_release(cluster: &Cluster) -> Result<Option<Finding>> {
    let deployments = cluster.api_everywhere::<Deployment>().list(&Default::default()).await?.items;
    let is_go = |deployment: &&Deployment| installation::pod_spec(deployment).is_some_and(runs_go_controller);
    let is_wanted = |deployment: &&Deployment| deployment.spec.as_ref().and_then(|spec| spec.replicas) != Some(0);
    let mut running = Vec::from_iter(deployments.iter().filter(is_go).filter(is_wanted).map(|deployment| {
        let (name, namespace) = (deployment.name_any(), deployment.namespace().unwrap_or_default());
        format!("Deployment {namespace}/{name}. Stop it: kubectl scale deployment/{name} -n {namespace} --replicas=0")
    }));

    // A pod can keep running after its Deployment is scaled down, for example on an unreachable node.
    let controllers = deployments.iter().filter(is_go).chain(installation::component(&deployments, "controller"));
    for namespace in BTreeSet::from_iter(controllers.filter_map(ResourceExt::namespace)) {
        let pods = cluster.api_in::<Pod>(&namespace).list(&Default::default()).await?;
        let has_ended = |pod: &Pod| {
            matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Succeeded" | "Failed"))
        };
        let go = pods.iter().filter(|pod| pod.spec.as_ref().is_some_and(runs_go_controller) && !has_ended(pod));
        running.extend(go.map(|pod| format!("Pod {namespace}/{}", pod.name_any())));
    }
    let summary = "a Go controller still runs; beside this release's, both would call the brokers";
    Ok((!running.is_empty()).then(|| Health::Failed.because(summary).with(running)))
}
