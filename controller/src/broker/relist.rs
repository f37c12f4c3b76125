//! One relist: fetch the catalog, compare it with the cache, and write the differences.

use std::collections::HashMap;
use std::sync::Arc;

use catalog_api::{Broker, Plan, Reason};
use catalog_osb::{Catalog, CatalogText};
use catalog_planning::Blocker;
use catalog_rules::catalog::limits::{IN_NAMESPACE, Size};
use catalog_rules::catalog::{Listing, convert_within};
use catalog_rules::offerings::Offerings;
use catalog_rules::parameters::{Purpose, schema_errors};
use catalog_runtime::{ObjectKey, reads};

use super::status::Relisted;
use super::write_turn::WriteTurn;
use super::{apply, auth_secret, diff};
use crate::admission;
use crate::broker_client::BrokerClients;
use crate::context::Context;

/// A catalog whose entries are larger on average is written one entry at a time, to spare the API server.
const MAX_ORDINARY_ENTRY_BYTES: usize = 64 << 10;
/// How much more memory than its text an ordinary catalog takes while it is converted.
const PARSED_PER_BYTE: usize = 8;

/// Returns `None` if the broker turns out to be deleted. `api_version` is set even if a later step fails.
pub async fn relist(
    context: &Arc<Context>,
    clients: &BrokerClients,
    broker: &Broker,
    api_version: &mut String,
) -> Result<Option<Relisted>, Blocker> {
    if let Some(field) = context.cache.read().unreadable_field::<Broker>(&ObjectKey::of(&broker.metadata)) {
        return Err(Blocker::unreadable("its", field));
    }
    admission::check_broker(context, broker)?;
    if let Some(secret) = broker.auth_secret().filter(|secret| context.watches_secrets_in(secret.namespace)) {
        auth_secret::add_finalizer(context, secret).await.map_err(not_synced)?;
    }
    let client = clients.get(broker).await?;
    let fetched = client.negotiate_catalog().await;
    let (text, version) = fetched.map_err(|error| Blocker::waiting(Reason::ErrorFetchingCatalog, error.message))?;
    *api_version = version.to_string();

    // The turn starts before the namespace's limit is checked, so that two catalogs cannot pass it together.
    let turn = WriteTurn::wait(context, broker).await;
    let cost = text.as_str().len() * PARSED_PER_BYTE;
    let mut listing = compute(context, broker, cost, move |broker, listed| convert(text, broker, listed)).await??;
    check_schemas(context, broker, &mut listing.plans).await?;
    let mut skipped: Vec<_> = listing.skipped.iter().map(ToString::to_string).collect();
    let has_large_entries = listing.size.bytes > listing.size.entries * MAX_ORDINARY_ENTRY_BYTES;
    let at_once = if has_large_entries { 1 } else { turn.concurrent_writes() };
    let changes = compute(context, broker, cost, |broker, listed| diff::changes(listing, broker, listed)).await?;

    // A foreground deletion of the broker deletes its classes and plans first, and the cache may show those deletions
    // before it shows the broker's. They must not be created again.
    let has_changes = !changes.classes.is_empty() || !changes.plans.is_empty();
    if has_changes && is_deleted(context, broker).await.map_err(not_synced)? {
        return Ok(None);
    }
    let write_all = async {
        let classes = apply::all(context, changes.classes, at_once).await;
        let plans = apply::all(context, changes.plans, at_once).await;
        Ok(classes?.into_iter().chain(plans?))
    };
    skipped.extend(turn.run(write_all).await.map_err(not_synced)?);
    Ok(Some(Relisted { skipped, auth_version: client.auth_version }))
}

fn convert(text: CatalogText, broker: &Broker, listed: &Offerings) -> Result<Listing, Blocker> {
    let catalog =
        Catalog::parse(text.as_str()).map_err(|why| Blocker::stalled(Reason::CatalogTooLarge, why.to_string()))?;
    drop(text);
    let allowed = Size::allowed(broker, listed);
    let listing = convert_within(catalog, broker, allowed).map_err(|findings| {
        Blocker::stalled(Reason::ErrorSyncingCatalog, findings.error_summary().unwrap_or_default())
    })?;
    if listing.size.exceeds(allowed) {
        let message = format!(
            "it does not fit: the ServiceBrokers of a namespace may list {} classes and plans of {} MiB in all; list less \
             with spec.catalogRestrictions",
            IN_NAMESPACE.entries,
            IN_NAMESPACE.bytes >> 20
        );
        return Err(Blocker::stalled(Reason::CatalogTooLarge, message));
    }
    Ok(listing)
}

/// Each plan is a computation of its own, so that a catalog of slow schemas takes turns with other work.
async fn check_schemas(context: &Arc<Context>, broker: &Broker, plans: &mut [Plan]) -> Result<(), Blocker> {
    let mut checked = HashMap::new();
    for plan in plans {
        let schemas = [Purpose::Create, Purpose::Update, Purpose::Bind].map(|purpose| purpose.schema(plan).cloned());
        if !checked.contains_key(&schemas) {
            let (shared, plan) = (context.clone(), plan.clone());
            let check = move || schema_errors(&shared.schemas, &plan);
            let errors = context.blocking.run(broker.namespace().unwrap_or_default(), 0, check).await;
            checked.insert(schemas.clone(), errors.map_err(not_synced)?);
        }
        plan.status.schema_errors.clone_from(&checked[&schemas]);
    }
    Ok(())
}

/// Runs `work` off the async threads, with what is listed in the broker's scope.
async fn compute<T: Send + 'static>(
    context: &Arc<Context>,
    broker: &Broker,
    cost: usize,
    work: impl FnOnce(&Broker, &Offerings) -> T + Send + 'static,
) -> Result<T, Blocker> {
    let (shared, owner) = (context.clone(), broker.clone());
    let work = move || {
        let listed = shared.cache.read().offerings.only(owner.namespace());
        work(&owner, &listed)
    };
    context.blocking.run(broker.namespace().unwrap_or_default(), cost, work).await.map_err(not_synced)
}

fn not_synced(error: anyhow::Error) -> Blocker {
    Blocker::waiting(Reason::ErrorSyncingCatalog, format!("{error:#}"))
}

async fn is_deleted(context: &Context, broker: &Broker) -> anyhow::Result<bool> {
    let live = reads::get(&broker.own_api(context.client()), broker.name()).await?.map(|live| live.object);
    Ok(live.is_none_or(|live| live.is_deleting() || live.metadata.uid != broker.metadata.uid))
}
