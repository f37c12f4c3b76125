//! Restores an auth Secret that was deleted with its broker, and is kept only by a finalizer until the broker is gone.

use anyhow::{Context, Result, ensure};
use catalog_api::{Broker, keys};
use k8s_openapi::api::core::v1::Secret;
use kube::{
    ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde_json::json;

use super::new_metadata;
use crate::{cluster::Cluster, terminal};

/// The broker's auth Secret, if it is being deleted.
pub async fn if_terminating(cluster: &Cluster, broker: &Broker) -> Result<Option<Secret>> {
    let Some(used) = broker.auth_secret() else { return Ok(None) };
    let secret = cluster.api_in::<Secret>(used.namespace).get_opt(used.name).await?;
    Ok(secret.filter(|secret| secret.metadata.deletion_timestamp.is_some()))
}

/// Recreates the terminating Secret. If someone else has recreated it meanwhile, that one is kept.
pub async fn restore(cluster: &Cluster, saved: &Secret) -> Result<()> {
    let (namespace, name) = (saved.namespace().unwrap_or_default(), saved.name_any());
    let api = cluster.api_in::<Secret>(&namespace);
    let secret = Secret { metadata: new_metadata(&saved.metadata), ..saved.clone() };
    let cannot_create = || format!("cannot create the auth Secret {namespace}/{name} again");
    if let Some(live) = api.get_opt(&name).await? {
        if live.metadata.deletion_timestamp.is_none() {
            return Ok(());
        }
        let others: Vec<_> =
            live.finalizers().iter().filter(|one| *one != keys::AUTH_SECRET_FINALIZER).cloned().collect();
        ensure!(
            others.is_empty(),
            "the auth Secret {namespace}/{name} has finalizers that have to be removed first: {}",
            others.join(", ")
        );
        super::check_creatable(&api, &secret).await.with_context(cannot_create)?;
        let patch = json!({"metadata": {"finalizers": null, "resourceVersion": live.resource_version()}});
        api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await?;
    }
    api.create(&PostParams::default(), &secret).await.with_context(cannot_create)?;
    terminal::info(format!("The auth Secret {namespace}/{name} was deleted too, and is created again."));
    Ok(())
}
