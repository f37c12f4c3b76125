//! The id by which brokers know this cluster. They may key tenants on it, so it must never change by accident.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use catalog_runtime::{Change, Informer};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{ObjectMeta, PostParams};

use crate::context::Context;

const KEY: &str = "id";

/// Returns once the id is known. A changed id is used from then on, and a deleted ConfigMap is created again.
pub async fn follow(context: &Arc<Context>) {
    establish(context.clone()).await;
    let selector = format!("metadata.name={}", context.settings.cluster_id_configmap_name);
    let context = context.clone();
    Informer::new([api(&context)]).fields(&selector).spawn(move |change| match change {
        Change::Applied(stored) => drop(load(&context, &stored)),
        _ => drop(tokio::spawn(establish(context.clone()))),
    });
}

async fn establish(context: Arc<Context>) {
    let waits = ExponentialBuilder::new().with_max_delay(Duration::from_secs(10)).without_max_times();
    let attempts = (|| read_or_create(&context)).retry(waits);
    let _ = attempts.notify(|error, _| tracing::error!("cannot establish the cluster id: {error:#}")).await;
}

async fn read_or_create(context: &Context) -> anyhow::Result<()> {
    let (api, name) = (api(context), &context.settings.cluster_id_configmap_name);
    if let Some(stored) = api.get_opt(name).await? {
        return load(context, &stored);
    }
    let known = context.cluster_id.read().clone();
    let id = if known.is_empty() { uuid::Uuid::new_v4().to_string() } else { known };
    let new = ConfigMap {
        metadata: ObjectMeta { name: Some(name.clone()), ..ObjectMeta::default() },
        data: Some([(KEY.into(), id)].into()),
        ..ConfigMap::default()
    };
    load(context, &api.create(&PostParams::default(), &new).await?)
}

fn load(context: &Context, stored: &ConfigMap) -> anyhow::Result<()> {
    let name = &context.settings.cluster_id_configmap_name;
    let id = stored.data.as_ref().and_then(|data| data.get(KEY)).map_or("", |id| id.trim());
    anyhow::ensure!(
        !id.is_empty(),
        "ConfigMap {name} has no key {KEY:?}: set it, or delete the ConfigMap for a new id"
    );
    *context.cluster_id.write() = id.into();
    Ok(())
}

fn api(context: &Context) -> Api<ConfigMap> {
    let namespace = context.settings.cluster_id_configmap_namespace.as_ref().unwrap_or(&context.daemon.namespace);
    Api::namespaced(context.client().clone(), namespace)
}
