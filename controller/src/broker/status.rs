//! Writes a broker's status and Events.

use catalog_api::ConditionType::{Failed, Ready, Reconciling, Stalled};
use catalog_api::{Broker, BrokerStatus, ConditionStatus, Reason, whole_seconds};
use catalog_planning::Blocker;
use catalog_rules::admission::signature;
use catalog_rules::wording::list;
use catalog_runtime::writes;
use jiff::Timestamp;
use kube::Resource;

use crate::context::Context;
use crate::{admission, legacy};

/// How many skipped entries status names.
const MAX_SKIPPED_NAMED: usize = 50;

pub struct Relisted {
    /// The entries and fields of the catalog that are not listed, each with the reason.
    pub skipped: Vec<String>,
    /// The resourceVersion of the auth Secret that was used.
    pub auth_version: String,
}

/// An Event is sent only when the message changes.
pub fn report_relist(
    context: &Context,
    broker: &Broker,
    status: &mut BrokerStatus,
    outcome: Result<Relisted, Blocker>,
) {
    let (now, events, regarding) = (Timestamp::now(), &context.daemon.events, broker.object_ref(&broker.scope()));
    let stored_message = broker.status.conditions.get(Ready).map(|ready| &ready.message);
    status.observed_generation = Some(broker.generation());
    match outcome {
        Ok(Relisted { mut skipped, auth_version }) => {
            let mut message = "Successfully fetched catalog entries from broker.".to_owned();
            if !skipped.is_empty() {
                message += &format!(" Skipped {}: {}", skipped.len(), list(&skipped));
            }
            match (stored_message == Some(&message), skipped.is_empty()) {
                (true, _) => {}
                (false, true) => events.normal(regarding, Reason::FetchedCatalog.as_str(), &message),
                (false, false) => events.warning(regarding, Reason::CatalogEntriesSkipped.as_str(), &message),
            }
            skipped.truncate(MAX_SKIPPED_NAMED);
            status.conditions.set(Ready, ConditionStatus::True, Reason::FetchedCatalog, &message, now);
            [Reconciling, Stalled, Failed].into_iter().for_each(|type_| status.conditions.toggle(type_, None, now));
            (status.skipped_entries, status.auth_secret_version) = (skipped, auth_version);
            status.reconciled_generation = broker.generation();
            status.last_catalog_retrieval_time = Some(whole_seconds(now));
            status.operation_start_time = None;
        }
        Err(mut blocker) => {
            blocker.message = format!("Error getting the broker's catalog: {}", blocker.message);
            if stored_message != Some(&blocker.message) {
                tracing::warn!(reason = blocker.reason.as_str(), "{}", blocker.message);
                events.warning(regarding, blocker.reason.as_str(), &blocker.message);
            }
            blocker.reason = legacy::broker_condition_reason(blocker.reason);
            set_not_ready(status, &blocker);
            status.operation_start_time.get_or_insert(whole_seconds(now));
        }
    }
    status.conditions.observe(broker.generation());
}

pub fn set_not_ready(status: &mut BrokerStatus, blocker: &Blocker) {
    let (now, cause) = (Timestamp::now(), (blocker.reason, blocker.message.as_str()));
    status.conditions.set(Ready, ConditionStatus::False, cause.0, cause.1, now);
    status.conditions.toggle(Reconciling, (!blocker.needs_user_action).then_some(cause), now);
    status.conditions.toggle(Stalled, blocker.needs_user_action.then_some(cause), now);
}

/// Returns false if the broker has changed meanwhile, in which case it is requeued anyway.
pub async fn save(context: &Context, broker: &Broker, mut status: BrokerStatus) -> anyhow::Result<bool> {
    let is_checked = signature::is_checked(broker, &context.signing_key());
    admission::record(broker, is_checked, status.admission.get_or_insert_default(), &mut status.conditions);
    status.last_condition_state = status.conditions.summary().into();
    status.warning = status.conditions.warning();
    if status == broker.status {
        return Ok(true);
    }
    let api = broker.own_api(context.client());
    let Some(written) = writes::replace_status(&api, broker.type_meta(), &broker.metadata, &status).await? else {
        return Ok(false);
    };
    context.cache.write_through(written);
    Ok(true)
}
