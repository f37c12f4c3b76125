//! The informers on the broker's own objects. Those on the resources of instances are in [`crate::watches`].

use std::sync::Arc;

use catalog_api::{Broker, Kind, Scope, Template};
use catalog_runtime::{Change, Informer, Synced};
use catalog_template::offering::BROKER_NAME;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::core::PartialObjectMeta;

use crate::context::Context;
use crate::record::{self, OWN_LABEL};
use crate::tracker;

pub fn start(context: &Arc<Context>) -> Synced {
    let (client, shared) = (&context.daemon.client, context.clone());
    let templates = Informer::new([Api::<Template>::all(client.clone())]).spawn(move |change| {
        shared.offerings.on_change(change);
        shared.tracker.enqueue_templates();
    });

    let shared = context.clone();
    let registration = Informer::new([Broker::api(client, Scope::Cluster, None)])
        .fields(&format!("metadata.name={BROKER_NAME}"))
        .spawn(move |_| shared.tracker.enqueue_templates());

    let shared = context.clone();
    let secrets = Api::<PartialObjectMeta<Secret>>::namespaced(client.clone(), &context.daemon.namespace);
    let secrets = Informer::new([secrets]).labels(&OWN_LABEL.join("=")).spawn(move |change| {
        let team = match &change {
            Change::Applied(secret) => record::service_instance(&secret.metadata).map(|(team, _)| team.to_owned()),
            Change::Unreadable(..) | Change::Deleted(..) => None,
        };
        let (key, version) = tracker::version_of(change);
        if record::is_record(&key.name) {
            shared.tracker.on_record_event(&key, team.as_deref(), version.as_deref());
        }
        // The token or the certificate has changed, or the last instance of a deleted template may be gone.
        if !record::is_record(&key.name) || (version.is_none() && shared.offerings.is_any_deleting()) {
            shared.tracker.enqueue_templates();
        }
    });
    [templates, registration, secrets].into_iter().collect()
}
