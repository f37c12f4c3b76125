//! The informer caches. They keep only what admission reads, because the webhook's memory grows with them.

mod claims;

use std::collections::HashMap;
use std::sync::Arc;

use catalog_api::{Binding, Broker, BrokerSpec, Class, Instance, Kind, Object, Plan, Policy, Scope, keys};
use catalog_json::Parsed;
use catalog_rules::access::{Labels, is_shareable};
use catalog_rules::admission::{Claims, InstanceSummary};
use catalog_rules::cost::monthly_cost_as_metadata;
use catalog_rules::offerings::Offerings;
use catalog_rules::policies::Policies;
use catalog_runtime::{Change, Daemon, Informer, ObjectKey, Synced};
pub use claims::{ClaimStore, Holder};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{ObjectMeta, PartialObjectMeta};
use kube::{Api, Client, Resource, ResourceExt};
use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;

#[derive(Default)]
pub struct Cache {
    pub signing_key: catalog_runtime::SharedValue<k8s_openapi::api::core::v1::Secret>,
    /// It is copied on write while a review holds it, so that a slow review does not block the informers.
    offerings: RwLock<Arc<Offerings>>,
    policies: RwLock<Arc<Policies>>,
    namespaces: RwLock<HashMap<String, Arc<Labels>>>,
    pub instances: Mutex<ClaimStore<InstanceSummary>>,
    pub bindings: Mutex<ClaimStore<()>>,
}

impl Cache {
    /// Starts the informers, and returns when they have synced.
    pub async fn start(daemon: &Daemon) -> Arc<Self> {
        let (cache, client) = (Arc::new(Self::default()), &daemon.client);
        let watches = [
            cache.watch(Informer::new(both_scopes(client)).without_status(), Self::on_broker),
            cache.watch(Informer::new(both_scopes(client)), Self::on_class),
            cache.watch(Informer::new(both_scopes(client)), Self::on_plan),
            cache.watch(Informer::new([Api::all(client.clone())]), Self::on_policy),
            cache.watch(Informer::new([Api::all(client.clone())]).without_status(), Self::on_instance),
            cache.watch(Informer::new([Api::all(client.clone())]).without_status(), Self::on_binding),
            cache.watch(Informer::new([Api::all(client.clone())]).without_status(), Self::on_namespace),
        ];
        let informers: Synced = watches.into_iter().collect();
        daemon.export_informers(informers.clone());
        informers.wait().await;
        cache
    }

    pub fn offerings(&self) -> Arc<Offerings> {
        self.offerings.read().clone()
    }

    pub fn policies(&self) -> Arc<Policies> {
        self.policies.read().clone()
    }

    pub fn namespace_labels(&self, namespace: &str) -> Option<Arc<Labels>> {
        self.namespaces.read().get(namespace).cloned()
    }

    /// `None` also if the summary is too large to be cached whole. A review then reads it from the API server.
    pub fn instance(&self, key: &ObjectKey) -> Option<InstanceSummary> {
        self.instances.lock().summary(key).filter(|summary| summary.is_whole()).cloned()
    }

    pub fn instances_in(&self, namespace: &str) -> Vec<(String, InstanceSummary)> {
        self.instances.lock().summaries_in(namespace).map(|(name, summary)| (name.into(), summary.clone())).collect()
    }

    fn watch<K>(self: &Arc<Self>, informer: Informer<K>, on_change: fn(&Self, Change<K>)) -> Synced
    where
        K: Resource + DeserializeOwned + Send + 'static,
    {
        let cache = self.clone();
        informer.spawn(move |change| on_change(&cache, change))
    }

    fn change_offerings<T>(&self, change: impl FnOnce(&mut Offerings) -> T) {
        change(Arc::make_mut(&mut self.offerings.write()));
    }

    fn on_broker(&self, change: Change<Broker>) {
        self.change_offerings(|offerings| match change {
            Change::Applied(broker) => offerings.insert_broker(slim_broker(broker)),
            Change::Deleted(key, _) | Change::Unreadable(key, _) => {
                offerings.remove_broker(key.namespace.as_deref(), &key.name)
            }
        });
    }

    pub(crate) fn on_class(&self, change: Change<Class>) {
        self.change_offerings(|offerings| match change {
            Change::Applied(mut class) => {
                let is_shareable = is_shareable(&class);
                (class.spec.description, class.spec.external_metadata) = Default::default();
                let mut class = with_slim_metadata(class);
                if !is_shareable {
                    class.annotations_mut().insert(keys::SHAREABLE.into(), "false".into());
                }
                offerings.insert_class(class)
            }
            Change::Deleted(key, _) | Change::Unreadable(key, _) => {
                offerings.remove_class(key.namespace.as_deref(), &key.name)
            }
        });
    }

    pub(crate) fn on_plan(&self, change: Change<Plan>) {
        self.change_offerings(|offerings| match change {
            Change::Applied(mut plan) => {
                let mut metadata = plan.traits().to_metadata();
                metadata.extend(monthly_cost_as_metadata(&plan));
                let metadata = Some(metadata).filter(|metadata| !metadata.is_empty());
                (plan.spec.description, plan.spec.external_metadata) = (String::new(), metadata.map(Into::into));
                offerings.insert_plan(with_slim_metadata(plan))
            }
            Change::Deleted(key, _) | Change::Unreadable(key, _) => {
                offerings.remove_plan(key.namespace.as_deref(), &key.name)
            }
        });
    }

    fn on_policy(&self, change: Change<Policy>) {
        let (name, policy) = match change {
            Change::Applied(policy) | Change::Unreadable(_, Some(Parsed { object: policy, .. })) => {
                (policy.name().to_owned(), Some(Arc::new(policy)))
            }
            Change::Deleted(key, _) | Change::Unreadable(key, None) => (key.name, None),
        };
        Arc::make_mut(&mut self.policies.write()).set(&name, policy);
    }

    /// An unreadable object still exists, so it keeps its claims.
    fn on_instance(&self, change: Change<Instance>) {
        match change {
            Change::Applied(new) | Change::Unreadable(_, Some(Parsed { object: new, .. })) => {
                let summary = InstanceSummary::of(&new).abridged();
                self.instances.lock().insert(ObjectKey::of(&new.metadata), &new.claims(), summary);
            }
            Change::Deleted(key, _) => self.instances.lock().remove(key),
            Change::Unreadable(_, None) => {}
        }
    }

    fn on_binding(&self, change: Change<Binding>) {
        match change {
            Change::Applied(new) | Change::Unreadable(_, Some(Parsed { object: new, .. })) => {
                self.bindings.lock().insert(ObjectKey::of(&new.metadata), &new.claims(), ());
            }
            Change::Deleted(key, _) => self.bindings.lock().remove(key),
            Change::Unreadable(_, None) => {}
        }
    }

    fn on_namespace(&self, change: Change<PartialObjectMeta<Namespace>>) {
        match change {
            Change::Applied(namespace) => {
                let ObjectMeta { name, labels, .. } = namespace.metadata;
                self.namespaces.write().insert(name.unwrap_or_default(), Arc::new(labels.unwrap_or_default()))
            }
            Change::Deleted(key, _) | Change::Unreadable(key, _) => self.namespaces.write().remove(&key.name),
        };
    }
}

fn both_scopes<K: Kind>(client: &Client) -> [Api<K>; 2] {
    Scope::BOTH.map(|scope| K::api(client, scope, None))
}

/// Keeps only the fields that the admission of an instance reads from its broker.
fn slim_broker(broker: Broker) -> Broker {
    let BrokerSpec {
        namespace_selector,
        url: _,
        insecure_skip_tls_verify: _,
        ca_bundle: _,
        auth_info: _,
        relist_behavior: _,
        relist_duration: _,
        relist_requests: _,
        catalog_restrictions: _,
        request_timeout: _,
        api_version: _,
    } = &broker.spec;
    let spec = BrokerSpec { namespace_selector: namespace_selector.clone(), ..Default::default() };
    Broker::new(broker.name(), broker.namespace(), spec)
}

fn with_slim_metadata<Spec, Status>(mut object: Object<Spec, Status>) -> Object<Spec, Status> {
    let ObjectMeta { name, namespace, annotations, .. } = object.metadata;
    let default_plan = annotations.and_then(|mut all| all.remove_entry(keys::DEFAULT_PLAN));
    object.metadata =
        ObjectMeta { name, namespace, annotations: default_plan.map(|entry| [entry].into()), ..Default::default() };
    object
}
