//! What exists only because the Go release stored or reported things differently. `catalog_planning::legacy` reads its
//! status.

use catalog_api::{Binding, Broker, Instance, Reason, keys};
use catalog_osb::{self as osb, Reply};
use catalog_runtime::ObjectKey;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use crate::cache::Objects;
use crate::queue::{Dependency, WorkItem};

/// The Go release put no checksum on a Secret, so its data is taken to be unedited.
pub fn is_secret_from_go(secret: &Secret, binding: &Binding) -> bool {
    binding.status.binding.is_none() && !secret.annotations().contains_key(keys::SECRET_CHECKSUM)
}

/// The broker's instances that name only their class, as the Go release's do until they are reconciled here.
pub fn instances_of_broker<'a>(
    cache: &'a Objects,
    item: &WorkItem,
    broker: &'a Broker,
) -> impl Iterator<Item = &'a ObjectKey> {
    let namespace = broker.namespace();
    let names_no_broker = Dependency::UsersOfBroker(namespace, "");
    item.watch(names_no_broker);
    let classes = cache.offerings.classes_of_broker(namespace, broker.name()).into_iter();
    let instances =
        classes.flat_map(move |class| cache.find::<Instance>(Dependency::UsersOfName(namespace, class.name())));
    instances.filter(move |(_, instance)| instance.index_keys().contains(&names_no_broker.key())).map(|(key, _)| key)
}

/// The Go release reported a missing auth Secret under its own reason only in the Event, not in the condition.
pub fn broker_condition_reason(reason: Reason) -> Reason {
    if reason == Reason::ErrorGettingAuthCredentials { Reason::ErrorFetchingCatalog } else { reason }
}

/// The labels of the Go release's metric `osb_request_count`.
pub fn request_count_labels<T>(broker: &str, reply: &Reply<T>) -> Vec<(&'static str, String)> {
    let method = match reply.operation {
        osb::Operation::Catalog => "GetCatalog",
        osb::Operation::Provision => "ProvisionInstance",
        osb::Operation::Update => "UpdateInstance",
        osb::Operation::Deprovision => "DeprovisionInstance",
        osb::Operation::FetchInstance => "GetInstance",
        osb::Operation::PollInstance => "PollLastOperation",
        osb::Operation::Bind => "Bind",
        osb::Operation::Unbind => "Unbind",
        osb::Operation::FetchBinding => "GetBinding",
        osb::Operation::PollBinding => "PollBindingLastOperation",
    };
    let status = reply.status.map_or("client-error".into(), |status| format!("{}xx", status / 100));
    vec![("broker", broker.into()), ("method", method.into()), ("status", status)]
}
