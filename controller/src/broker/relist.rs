//! One relist: fetch the catalog, compare it with the cache, and write the differences.

use std::sync::Arc;

use catalog_api::{Broker, Reason};
use catalog_rules::Findings;
use catalog_rules::catalog::convert;
use catalog_runtime::writes::api_error;

use super::status::Relisted;
use super::{apply, auth_secret, diff};
use crate::admission;
use crate::blocker::Blocker;
use crate::broker_client::BrokerClients;
use crate::context::Context;

/// Returns `None` if the broker turns out to be deleted. `api_version` is set even if a later step fails.
pub async fn relist(
    context: &Arc<Context>,
    clients: &BrokerClients,
    broker: &Broker,
    api_version: &mut String,
) -> Result<Option<Relisted>, Blocker> {
    let not_synced = |error: anyhow::Error| Blocker::waiting(Reason::ErrorSyncingCatalog, format!("{error:#}"));
    admission::check_broker(context, broker)?;
    if let Some(secret) = broker.auth_secret().filter(|secret| context.watches_secrets_in(secret.namespace)) {
        auth_secret::add_finalizer(context, secret).await.map_err(not_synced)?;
    }
    let client = clients.get(broker).await?;
    let fetched = client.negotiate_catalog().await;
    let (catalog, version) = fetched.map_err(|error| Blocker::waiting(Reason::ErrorFetchingCatalog, error.message))?;
    *api_version = version.to_string();

    // This runs on a blocking thread, because comparing thousands of plans and compiling their schemas takes seconds.
    let (shared, owner) = (context.clone(), broker.clone());
    let compared = tokio::task::spawn_blocking(move || {
        let listing = convert(catalog, &owner)?;
        let skipped: Vec<_> = listing.skipped.iter().map(ToString::to_string).collect();
        let offerings = shared.cache.read().offerings.only(owner.namespace());
        Ok((diff::changes(listing, &owner, &offerings, &shared.schemas), skipped))
    });
    let invalid = |findings: Findings| {
        Blocker::stalled(Reason::ErrorSyncingCatalog, findings.error_summary().unwrap_or_default())
    };
    let (changes, mut skipped) = compared.await.map_err(|panic| not_synced(panic.into()))?.map_err(invalid)?;
    // A foreground deletion of the broker deletes its classes and plans first, and the cache may show those deletions
    // before it shows the broker's. They must not be created again.
    let has_changes = !changes.classes.is_empty() || !changes.plans.is_empty();
    if has_changes && is_deleted(context, broker).await.map_err(not_synced)? {
        return Ok(None);
    }
    let classes = apply::all(context, changes.classes).await;
    let plans = apply::all(context, changes.plans).await;
    skipped.extend(classes.map_err(not_synced)?.into_iter().chain(plans.map_err(not_synced)?));
    Ok(Some(Relisted { skipped, auth_version: client.auth_version }))
}

async fn is_deleted(context: &Context, broker: &Broker) -> anyhow::Result<bool> {
    let live = broker.own_api(context.client()).get_opt(broker.name()).await.map_err(api_error)?;
    Ok(live.is_none_or(|live| live.is_deleting() || live.metadata.uid != broker.metadata.uid))
}
