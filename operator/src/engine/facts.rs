//! Looks up in the cluster what Helm would look up when it renders the chart.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};

use super::object::parse_version;
use crate::catalog::{Facts, ServiceCatalogSpec};

/// The ConfigMap that holds the cluster id.
pub const CLUSTER_ID: &str = "cluster-info";

pub async fn look_up(client: &Client, namespace: &str, spec: &ServiceCatalogSpec) -> Result<Facts> {
    let version = client.apiserver_version().await.context("cannot ask for the version of Kubernetes")?;
    let minor = parse_version(&version.git_version).map_err(anyhow::Error::msg)?.minor;
    let cluster_id_namespace = match spec.controller_manager.as_ref().and_then(|own| own.cluster_id_namespace.clone()) {
        Some(configured) => configured,
        // The Go controller kept the cluster id in `default`, and brokers may key their records by that id.
        None if !has_cluster_id(client, namespace).await? && has_cluster_id(client, "default").await? => {
            "default".into()
        }
        None => namespace.into(),
    };
    Ok(Facts { kubernetes_minor: minor.try_into()?, cluster_id_namespace })
}

async fn has_cluster_id(client: &Client, namespace: &str) -> Result<bool> {
    let found = Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(CLUSTER_ID).await;
    let data = found.context("cannot look for the cluster id")?.and_then(|config_map| config_map.data);
    Ok(data.is_some_and(|data| data.contains_key("id")))
}
