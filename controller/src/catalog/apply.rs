//! Writes the changes to a broker's classes or plans.

use std::fmt::Debug;

use anyhow::Context as _;
use catalog_api::Kind;
use catalog_rules::wording::{printable, quoted};
use futures::{StreamExt, stream};
use kube::Resource;
use kube::api::PostParams;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::diff::{Change, Entry, EntrySpec};
use crate::context::Context;
use crate::writes;

pub const WRITES_AT_ONCE: usize = 8;

/// Gives the entries that the API server will never take, each with why. One failure does not stop the rest.
pub async fn all<Spec: EntrySpec>(context: &Context, changes: Vec<Change<Spec>>) -> anyhow::Result<Vec<String>>
where
    Entry<Spec>: Kind + Resource + DeserializeOwned + Debug,
{
    let writes = stream::iter(changes).map(|change| one(context, change)).buffered(WRITES_AT_ONCE);
    writes.collect::<Vec<_>>().await.into_iter().filter_map(Result::transpose).collect()
}

async fn one<Spec: EntrySpec>(context: &Context, change: Change<Spec>) -> anyhow::Result<Option<String>>
where
    Entry<Spec>: Kind + Resource + DeserializeOwned + Debug,
{
    let Change { stored, wanted, rewrites } = change;
    let api = wanted.own_api(context.client());
    let about = || format!("{} {}", wanted.kind_name(), quoted(wanted.name()));
    let changed_meanwhile = || format!("{} was changed by someone else", about());
    let (metadata, status) = match stored {
        Some(stored) if !rewrites => (stored.metadata.clone(), stored.status.clone()),
        Some(stored) => {
            let values = [
                ("/spec", json!(wanted.spec)),
                ("/metadata/labels", json!(wanted.metadata.labels)),
                ("/metadata/ownerReferences", json!(wanted.metadata.owner_references)),
            ];
            let written = writes::replace(&api, &stored.metadata, &values).await.with_context(about)?;
            let written = written.with_context(changed_meanwhile)?;
            (written.metadata, written.status)
        }
        None => match api.create(&PostParams::default(), &wanted).await {
            Ok(created) => (created.metadata, created.status),
            Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400 | 413 | 422) => {
                return Ok(Some(format!("{}: {}", about(), printable(&refusal.message, 300))));
            }
            // The cache may not show yet what the last relist made.
            Err(kube::Error::Api(refusal)) if refusal.is_already_exists() => {
                let existing = api.get(wanted.name()).await.map_err(writes::plain).with_context(about)?;
                anyhow::ensure!(existing.spec == wanted.spec, changed_meanwhile());
                (existing.metadata, existing.status)
            }
            Err(error) => return Err(writes::plain(error).context(about())),
        },
    };
    if status != wanted.status {
        let written = writes::replace(&api, &metadata, &[("/status", json!(wanted.status))]).await;
        written.with_context(about)?.with_context(changed_meanwhile)?;
    }
    Ok(None)
}
