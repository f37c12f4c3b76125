//! Starts an informer for each kind that the controller watches.

use std::sync::Arc;
use std::time::Duration;

use catalog_api::{Binding, Broker, Class, Directory, Instance, Kind, Plan, Policy, Scope};
use catalog_runtime::{Informer, Synced};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::core::PartialObjectMeta;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use crate::cache::Cached;
use crate::context::Context;

const EXPIRY_INTERVAL: Duration = Duration::from_secs(5);

pub fn start(context: &Arc<Context>) -> Synced {
    let served = context.served_namespaces();
    let namespaced: Vec<_> = served.iter().map(|namespace| (Scope::Namespaced, *namespace)).collect();
    let mut both_scopes = if context.settings.namespaced_brokers { namespaced.clone() } else { Vec::new() };
    both_scopes.push((Scope::Cluster, None));
    let informers = [
        spawn(context, of_kind::<Broker>(context, &both_scopes)),
        spawn(context, of_kind::<Class>(context, &both_scopes)),
        spawn(context, of_kind::<Plan>(context, &both_scopes)),
        spawn(context, of_kind::<Policy>(context, &[(Scope::Cluster, None)])),
        spawn(context, of_kind::<Directory>(context, &namespaced)),
        spawn(context, of_kind::<Instance>(context, &namespaced)),
        spawn(context, of_kind::<Binding>(context, &namespaced)),
        spawn(context, Informer::<PartialObjectMeta<Namespace>>::new([Api::all(context.client().clone())])),
        spawn(context, of_metadata::<Secret>(context, &context.secret_namespaces())),
        spawn(context, of_metadata::<ConfigMap>(context, &served)),
    ];
    let context = context.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(EXPIRY_INTERVAL).await;
            context.cache.expire();
        }
    });
    informers.into_iter().collect()
}

fn of_kind<K>(context: &Context, places: &[(Scope, Option<&str>)]) -> Informer<K>
where
    K: Kind + DeserializeOwned + Send + 'static,
{
    Informer::new(places.iter().map(|(scope, namespace)| K::api(context.client(), *scope, *namespace)))
}

fn of_metadata<K>(context: &Context, namespaces: &[Option<&str>]) -> Informer<PartialObjectMeta<K>>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Send + 'static,
{
    let api = |namespace: &Option<&str>| match namespace {
        Some(namespace) => Api::namespaced(context.client().clone(), namespace),
        None => Api::all(context.client().clone()),
    };
    Informer::new(namespaces.iter().map(api))
}

fn spawn<K: Cached + DeserializeOwned + Send>(context: &Arc<Context>, informer: Informer<K>) -> Synced {
    let context = context.clone();
    informer.spawn_with_delivery(move |change, delivery| context.cache.on_informer_event(change, delivery))
}
