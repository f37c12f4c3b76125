//! Writes on condition that an object is still as it was seen.

use std::fmt::Debug;

use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::core::ObjectMeta;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::watches::slim;

/// Replaces whole values, given by JSON pointer. `None` if the object has changed or is gone.
///
/// A JSON patch, because a merge patch would drop the nulls in parameters and schemas.
pub async fn replace<K>(api: &Api<K>, seen: &ObjectMeta, values: &[(&str, Value)]) -> anyhow::Result<Option<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let precondition = ("/metadata/resourceVersion", json!(seen.resource_version));
    let steps = values.iter().chain([&precondition]);
    let steps = steps.map(|(path, value)| json!({ "op": "add", "path": path, "value": value }));
    let patch = Patch::<()>::Json(serde_json::from_value::<json_patch::Patch>(steps.collect())?);
    let (name, options) = (seen.name.as_deref().unwrap_or_default(), PatchParams::default());
    let written = match values {
        [("/status", _)] => api.patch_status(name, &options, &patch).await,
        _ => api.patch(name, &options, &patch).await,
    };
    Ok(unless_stale(written)?.map(slimmed))
}

/// Merges `changes` into the object. `None` if it has changed or is gone.
pub async fn merge<K>(api: &Api<K>, seen: &ObjectMeta, mut changes: Value) -> anyhow::Result<Option<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    changes["metadata"]["resourceVersion"] = json!(seen.resource_version);
    let name = seen.name.as_deref().unwrap_or_default();
    Ok(unless_stale(api.patch(name, &PatchParams::default(), &Patch::Merge(changes)).await)?.map(slimmed))
}

pub async fn add_finalizer<K>(api: &Api<K>, seen: &ObjectMeta, finalizer: &str) -> anyhow::Result<Option<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let all: Vec<_> = seen.finalizers.iter().flatten().map(String::as_str).chain([finalizer]).collect();
    merge(api, seen, json!({ "metadata": { "finalizers": all } })).await
}

pub async fn remove_finalizer<K>(api: &Api<K>, seen: &ObjectMeta, finalizer: &str) -> anyhow::Result<Option<K>>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let others: Vec<_> = seen.finalizers.iter().flatten().filter(|other| *other != finalizer).collect();
    merge(api, seen, json!({ "metadata": { "finalizers": others } })).await
}

/// Whether it is deleted now. False if it has changed.
pub async fn delete<K>(api: &Api<K>, seen: &ObjectMeta) -> anyhow::Result<bool>
where
    K: Resource + Clone + DeserializeOwned + Debug,
{
    let preconditions = Preconditions { uid: seen.uid.clone(), resource_version: seen.resource_version.clone() };
    let options = DeleteParams::default().preconditions(preconditions);
    match api.delete(seen.name.as_deref().unwrap_or_default(), &options).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(true),
        outcome => Ok(unless_stale(outcome)?.is_some()),
    }
}

fn unless_stale<T>(outcome: kube::Result<T>) -> anyhow::Result<Option<T>> {
    match outcome {
        Ok(written) => Ok(Some(written)),
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(None),
        Err(error) => Err(plain(error)),
    }
}

/// The API server's own words, without the dump of its whole answer.
pub fn plain(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::anyhow!(status.message),
        other => other.into(),
    }
}

pub fn slimmed<K: Resource>(mut object: K) -> K {
    slim(object.meta_mut());
    object
}
