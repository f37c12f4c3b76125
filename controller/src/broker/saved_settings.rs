//! Copies admins' settings into the broker's status, so that they outlast a class or plan that is deleted.

use catalog_api::{Broker, MAX_SAVED_SETTINGS_BYTES, OfferingKind, Reason, SavedSettings};
use catalog_rules::wording::{list, quoted};
use catalog_runtime::ObjectKey;
use kube::Resource;

use super::inheritance::snapshot;
use super::status;
use crate::context::Context;

/// Returns false if the broker has changed meanwhile, in which case it is requeued anyway.
pub async fn save_settings(context: &Context, broker: &Broker) -> anyhow::Result<bool> {
    // This reconcile may already have written the status, so the cache is ahead of `broker`.
    let cached = context.cache.read().broker(&ObjectKey::of(&broker.metadata)).cloned();
    let Some(broker) = cached.filter(|cached| cached.metadata.uid == broker.metadata.uid) else { return Ok(false) };
    let mut status = broker.status.clone();
    status.saved_settings = current_settings(context, &broker);
    Ok(status == broker.status || status::save(context, &broker, status).await?)
}

/// What `status.savedSettings` should hold now. An Event names what does not fit.
pub fn current_settings(context: &Context, broker: &Broker) -> Vec<SavedSettings> {
    let snapshot = snapshot(broker, &context.cache.read().offerings);
    let (saved, left_out) = snapshot.to_save();
    if !left_out.is_empty() {
        let names: Vec<_> = left_out.into_iter().map(describe).collect();
        let message = format!(
            "status.savedSettings is limited to {} KiB, so the settings of these are lost if they are deleted: {}. \
             Shorten their annotations or default parameters.",
            MAX_SAVED_SETTINGS_BYTES >> 10,
            list(&names)
        );
        context.daemon.events.warning(broker.object_ref(&broker.scope()), Reason::SettingsNotSaved.as_str(), &message);
    }
    saved
}

fn describe(entry: &SavedSettings) -> String {
    match entry.kind {
        OfferingKind::Class => format!("class {}", quoted(&entry.external_name)),
        OfferingKind::Plan => {
            format!("plan {} of {}", quoted(&entry.external_name), quoted(&entry.class_external_name))
        }
    }
}
