//! Writes the changes to a broker's classes or plans.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Context as _, bail, ensure};
use catalog_api::Kind;
use catalog_rules::wording::{printable, quoted};
use futures::{StreamExt, stream};
use kube::api::PostParams;
use kube::core::ObjectMeta;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;
use serde_json::json;

use super::entry::{Change, Entry, EntrySpec, has_same_content};
use crate::cache::is_older;
use crate::context::Context;
use crate::writes;

pub const WRITES_AT_ONCE: usize = 8;
/// For an entry that others write too.
const ATTEMPTS: usize = 4;
const CACHE_DEADLINE: Duration = Duration::from_secs(10);

enum Applied {
    /// With this name and resourceVersion.
    Stored(String, String),
    Gone,
    /// The API server will never take it, for this reason.
    Refused(String),
}

/// Gives the entries that the API server will never take, each with why. One failure does not stop the rest.
///
/// Returns once the cache shows the writes. The next relist compares with the cache, and would not retire an entry
/// that is missing there, nor undo a change that it cannot see.
pub async fn all<Spec: EntrySpec>(
    context: &Context,
    namespace: Option<&str>,
    changes: Vec<Change<Spec>>,
) -> anyhow::Result<Vec<String>>
where
    Entry<Spec>: Kind + Resource + DeserializeOwned + Debug,
{
    let mut writes = stream::iter(changes).map(|change| one(context, change)).buffered(WRITES_AT_ONCE);
    let (mut refusals, mut failure, mut latest) = (Vec::new(), None, None::<(String, String)>);
    while let Some(applied) = writes.next().await {
        match applied {
            Ok(Applied::Stored(name, version)) if latest.as_ref().is_none_or(|(_, seen)| is_older(seen, &version)) => {
                latest = Some((name, version));
            }
            Ok(Applied::Stored(..) | Applied::Gone) => {}
            Ok(Applied::Refused(why)) => refusals.push(why),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    // A watch keeps the order of writes, so the latest stands for all.
    if let Some((name, version)) = latest {
        let cached = tokio::time::timeout(CACHE_DEADLINE, until_cached::<Spec>(context, namespace, &name, &version));
        cached.await.ok().with_context(|| format!("the API server has not shown {} as written", quoted(&name)))?;
    }
    failure.map_or(Ok(refusals), Err)
}

async fn until_cached<Spec: EntrySpec>(context: &Context, namespace: Option<&str>, name: &str, version: &str) {
    loop {
        let changed = context.offerings_changed.notified();
        let cached = Spec::find(&context.cache.read().offerings, namespace, name).cloned();
        if cached.is_some_and(|cached| !is_older(version_of(&cached.metadata), version)) {
            return;
        }
        changed.await;
    }
}

async fn one<Spec: EntrySpec>(context: &Context, mut change: Change<Spec>) -> anyhow::Result<Applied>
where
    Entry<Spec>: Kind + Resource + DeserializeOwned + Debug,
{
    let (api, name) = (change.entry().own_api(context.client()), change.entry().name().to_owned());
    let about = format!("{} {}", change.entry().kind_name(), quoted(&name));
    for _ in 0..ATTEMPTS {
        match write(&api, &change).await.with_context(|| about.clone())? {
            Some(Applied::Refused(why)) => return Ok(Applied::Refused(format!("{about}: {why}"))),
            Some(applied) => return Ok(applied),
            None => {}
        }
        let live = api.get_opt(&name).await.map_err(writes::plain).with_context(|| about.clone())?;
        ensure!(live.as_ref().is_none_or(|live| change.is_about(live)), "{about} was made by someone else");
        match change.onto(live) {
            Some(rebased) => change = rebased,
            None => return Ok(Applied::Gone),
        }
    }
    bail!("{about} keeps being changed by someone else")
}

/// `None` if what is stored is not what the change was worked out from.
async fn write<Spec: EntrySpec>(api: &Api<Entry<Spec>>, change: &Change<Spec>) -> anyhow::Result<Option<Applied>>
where
    Entry<Spec>: Kind + Resource + DeserializeOwned + Debug,
{
    let wanted = change.wanted();
    let written = match change.stored() {
        Some(stored) if has_same_content(stored, &wanted) => Some(stored.clone()),
        Some(stored) => {
            let values = [
                ("/spec", json!(wanted.spec)),
                ("/metadata/labels", json!(wanted.metadata.labels)),
                ("/metadata/ownerReferences", json!(wanted.metadata.owner_references)),
            ];
            writes::replace(api, &stored.metadata, &values).await?
        }
        None => match api.create(&PostParams::default(), &wanted).await {
            Ok(created) => Some(created),
            Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400 | 413 | 422) => {
                return Ok(Some(Applied::Refused(printable(&refusal.message, 300).to_string())));
            }
            Err(kube::Error::Api(refusal)) if refusal.is_already_exists() => None,
            Err(error) => return Err(writes::plain(error)),
        },
    };
    let written = match written {
        // They are merged, because the cache leaves out kubectl's annotation and replacing them all would drop it.
        Some(written) if written.admin_settings().annotations != wanted.admin_settings().annotations => {
            let changes = json!({ "metadata": { "annotations": wanted.metadata.annotations } });
            writes::merge(api, &written.metadata, changes).await?
        }
        written => written,
    };
    let written = match written {
        Some(written) if written.status != wanted.status => {
            writes::replace(api, &written.metadata, &[("/status", json!(wanted.status))]).await?
        }
        written => written,
    };
    Ok(written.map(|written| Applied::Stored(written.name().into(), version_of(&written.metadata).into())))
}

fn version_of(metadata: &ObjectMeta) -> &str {
    metadata.resource_version.as_deref().unwrap_or_default()
}
