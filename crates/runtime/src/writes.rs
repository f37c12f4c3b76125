//! Writes with a resourceVersion precondition, so that nothing is written on the basis of a stale read.

use std::fmt::Debug;

use kube::Api;
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::core::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Replaces whole values, given by JSON pointer. `None` if the object has changed or is gone.
///
/// This is a JSON patch, because a merge patch would drop the nulls inside free-form values.
pub async fn replace<K: Clone + DeserializeOwned + Debug>(
    api: &Api<K>,
    seen: &ObjectMeta,
    values: &[(&str, Value)],
) -> anyhow::Result<Option<K>> {
    let precondition = ("/metadata/resourceVersion", json!(seen.resource_version));
    let steps = values.iter().chain([&precondition]);
    let steps = steps.map(|(path, value)| json!({ "op": "add", "path": path, "value": value }));
    let patch = Patch::<()>::Json(serde_json::from_value::<json_patch::Patch>(steps.collect())?);
    let (name, options) = (seen.name.as_deref().unwrap_or_default(), PatchParams::default());
    let written = match values {
        [("/status", _)] => api.patch_status(name, &options, &patch).await,
        _ => api.patch(name, &options, &patch).await,
    };
    unless_stale(written)
}

/// Merges `changes` into the object. `None` if it has changed or is gone.
pub async fn merge<K: Clone + DeserializeOwned + Debug>(
    api: &Api<K>,
    seen: &ObjectMeta,
    mut changes: Value,
) -> anyhow::Result<Option<K>> {
    changes["metadata"]["resourceVersion"] = json!(seen.resource_version);
    let name = seen.name.as_deref().unwrap_or_default();
    unless_stale(api.patch(name, &PatchParams::default(), &Patch::Merge(changes)).await)
}

pub async fn add_finalizer<K: Clone + DeserializeOwned + Debug>(
    api: &Api<K>,
    seen: &ObjectMeta,
    finalizer: &str,
) -> anyhow::Result<Option<K>> {
    let all: Vec<_> = seen.finalizers.iter().flatten().map(String::as_str).chain([finalizer]).collect();
    merge(api, seen, json!({ "metadata": { "finalizers": all } })).await
}

pub async fn remove_finalizer<K: Clone + DeserializeOwned + Debug>(
    api: &Api<K>,
    seen: &ObjectMeta,
    finalizer: &str,
) -> anyhow::Result<Option<K>> {
    let others: Vec<_> = seen.finalizers.iter().flatten().filter(|other| *other != finalizer).collect();
    merge(api, seen, json!({ "metadata": { "finalizers": others } })).await
}

/// Returns false if the object has changed, and so was not deleted.
pub async fn delete<K: Clone + DeserializeOwned + Debug>(api: &Api<K>, seen: &ObjectMeta) -> anyhow::Result<bool> {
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
        Err(error) => Err(api_error(error)),
    }
}

/// The API server's message, without kube's dump of the whole response.
pub fn api_error(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow::anyhow!(status.message),
        other => other.into(),
    }
}
