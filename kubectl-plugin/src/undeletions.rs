//! The undeletions that the controller has begun and not finished.

use anyhow::Result;
use catalog_api::{Undeletion, keys};
use k8s_openapi::api::core::v1::Secret;
use kube::api::ListParams;

use crate::{
    cluster::{Cluster, unless_forbidden},
    installation,
};

/// Those of one namespace, or of all. It is empty for a user who may not read the controller's Secrets.
pub async fn list(cluster: &Cluster, namespace: Option<&str>) -> Result<Vec<Undeletion>> {
    let Some(own) = installation::controller_namespace(cluster).await? else { return Ok(Vec::new()) };
    let selector = namespace.map_or(keys::UNDELETION.into(), |namespace| format!("{}={namespace}", keys::UNDELETION));
    let secrets =
        unless_forbidden(cluster.api_in::<Secret>(&own).list(&ListParams::default().labels(&selector)).await)?;
    Ok(secrets.iter().flatten().filter_map(|secret| Undeletion::from_secret(secret).ok()).collect())
}
