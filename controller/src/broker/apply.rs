//! Writes the changes to a broker's classes or plans.

use std::fmt::Debug;

use anyhow::{Context as _, bail, ensure};
use catalog_api::Kind;
use catalog_rules::wording::{printable, quoted};
use catalog_runtime::writes;
use futures::{StreamExt, stream};
use kube::Api;
use kube::api::PostParams;
use serde::de::DeserializeOwned;
use serde_json::json;
use serde_json::value::to_raw_value;

use super::entry::{Change, Entry, EntrySpec, has_same_content};
use crate::cache::Cached;
use crate::context::Context;

/// How often a write is tried when someone else keeps changing the class or plan.
const ATTEMPTS: usize = 4;

enum Applied<Spec> {
    Stored(Box<Entry<Spec>>),
    /// The API server will never accept the object, for this reason.
    Invalid(String),
}

/// Returns a message for each class or plan that the API server will never accept. One failure does not stop the rest.
pub async fn all<Spec: EntrySpec>(
    context: &Context,
    changes: Vec<Change<Spec>>,
    at_once: usize,
) -> anyhow::Result<Vec<String>>
where
    Entry<Spec>: Kind + Cached + DeserializeOwned + Debug,
{
    let results: Vec<_> = stream::iter(changes).map(|change| one(context, change)).buffered(at_once).collect().await;
    results.into_iter().filter_map(Result::transpose).collect()
}

async fn one<Spec: EntrySpec>(context: &Context, mut change: Change<Spec>) -> anyhow::Result<Option<String>>
where
    Entry<Spec>: Kind + Cached + DeserializeOwned + Debug,
{
    let (api, name) = (change.entry().own_api(context.client()), change.entry().name().to_owned());
    let about = format!("{} {}", change.entry().kind_name(), quoted(&name));
    for _ in 0..ATTEMPTS {
        match write(&api, &change).await.with_context(|| about.clone())? {
            Some(Applied::Invalid(why)) => return Ok(Some(format!("{about}: {why}"))),
            Some(Applied::Stored(written)) => {
                // The next relist compares the catalog with the cache, so the cache has to show this write.
                context.cache.write_through(*written);
                return Ok(None);
            }
            None => {}
        }
        let live = api.get_opt(&name).await.map_err(writes::api_error).with_context(|| about.clone())?;
        ensure!(live.as_ref().is_none_or(|live| change.is_same_offering(live)), "{about} was made by someone else");
        match change.rebase(live) {
            Some(rebased) => change = rebased,
            None => return Ok(None),
        }
    }
    bail!("{about} keeps being changed by someone else")
}

/// Returns `None` if the stored object is no longer the one that the change was computed from.
async fn write<Spec: EntrySpec>(api: &Api<Entry<Spec>>, change: &Change<Spec>) -> anyhow::Result<Option<Applied<Spec>>>
where
    Entry<Spec>: Kind + Cached + DeserializeOwned + Debug,
{
    let desired = change.desired();
    let written = match change.stored() {
        Some(stored) if has_same_content(stored, &desired) => Some(stored.clone()),
        Some(stored) => {
            let values = vec![
                ("/spec", to_raw_value(&desired.spec)?),
                ("/metadata/labels", to_raw_value(&desired.metadata.labels)?),
                ("/metadata/ownerReferences", to_raw_value(&desired.metadata.owner_references)?),
            ];
            writes::replace(api, &stored.metadata, values).await?
        }
        None => match api.create(&PostParams::default(), &desired).await {
            Ok(created) => Some(created),
            Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400 | 413 | 422) => {
                return Ok(Some(Applied::Invalid(printable(&refusal.message, 300).to_string())));
            }
            Err(kube::Error::Api(refusal)) if refusal.is_already_exists() => None,
            Err(error) => return Err(writes::api_error(error)),
        },
    };
    let written = match written {
        // They are merged, because the cache leaves out kubectl's annotation and replacing them all would drop it.
        Some(written) if written.admin_settings().annotations != desired.admin_settings().annotations => {
            let changes = json!({ "metadata": { "annotations": desired.metadata.annotations } });
            writes::merge(api, &written.metadata, changes).await?
        }
        written => written,
    };
    let written = match written {
        Some(written) if written.status != desired.status => {
            writes::replace_status(api, written.type_meta(), &written.metadata, &desired.status).await?
        }
        written => written,
    };
    Ok(written.map(|written| Applied::Stored(written.into())))
}
