//! Starts an informer for each kind that the controller watches.

use std::sync::Arc;

use catalog_api::{Binding, Broker, Class, Instance, Kind, Plan, Scope};
use catalog_runtime::{Informer, Synced};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::core::PartialObjectMeta;
use kube::{Api, Resource};
use serde::de::DeserializeOwned;

use crate::cache::Cached;
use crate::context::Context;

/// The metadata of a Secret or ConfigMap can be large, because kubectl's annotation repeats all of its data.
const METADATA_PAGE_SIZE: u32 = 20;

/// Returns when every informer has synced.
pub async fn start(context: &Arc<Context>) {
    let served = context.served_namespaces();
    let namespaced: Vec<_> = served.iter().map(|namespace| (Scope::Namespaced, *namespace)).collect();
    let mut both_scopes = if context.settings.namespaced_brokers { namespaced.clone() } else { Vec::new() };
    both_scopes.push((Scope::Cluster, None));
    let informers = [
        spawn(context, of_kind::<Broker>(context, &both_scopes)),
        spawn(context, of_kind::<Class>(context, &both_scopes)),
        spawn(context, of_kind::<Plan>(context, &both_scopes).page_size(100)),
        spawn(context, of_kind::<Instance>(context, &namespaced)),
        spawn(context, of_kind::<Binding>(context, &namespaced)),
        spawn(context, Informer::<PartialObjectMeta<Namespace>>::new([Api::all(context.client().clone())])),
        spawn(context, of_metadata::<Secret>(context, &context.secret_namespaces())),
        spawn(context, of_metadata::<ConfigMap>(context, &served)),
    ];
    for informer in informers {
        informer.wait().await;
    }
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
    Informer::new(namespaces.iter().map(api)).page_size(METADATA_PAGE_SIZE)
}

fn spawn<K: Cached + DeserializeOwned + Send>(context: &Arc<Context>, informer: Informer<K>) -> Synced {
    let context = context.clone();
    informer.spawn(move |change| context.cache.on_watch_event(change))
}
