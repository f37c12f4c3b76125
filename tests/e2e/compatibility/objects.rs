//! Reading the scenario's objects from a cluster.

use catalog_tests::{Cluster, Sandbox};
use serde_json::Value;

use super::text;

/// Owners come before their dependents, which is the order to create them in.
const KINDS: [&str; 11] = [
    "ServiceCatalog",
    "ClusterServiceBroker",
    "ClusterServiceClass",
    "ClusterServicePlan",
    "ServiceBroker",
    "ServiceClass",
    "ServicePlan",
    "ServiceInstance",
    "ServiceBinding",
    "Secret",
    "ConfigMap",
];

pub struct Namespaces {
    /// It holds the servers and the cluster id.
    pub catalog: Sandbox,
    /// It holds every instance, and all bindings but one.
    pub shop: Sandbox,
    /// It binds to an instance that `shop` shares.
    pub reports: Sandbox,
}

impl Namespaces {
    pub async fn open(cluster: &Cluster) -> Self {
        Self {
            catalog: cluster.namespace("catalog").await,
            shop: cluster.namespace("shop").await,
            reports: cluster.namespace("reports").await,
        }
    }

    pub fn of(&self, object: &Value) -> &Sandbox {
        match text(&object["metadata"]["namespace"]) {
            "shop" => &self.shop,
            "reports" => &self.reports,
            _ => &self.catalog,
        }
    }

    /// The object as the API server has it now.
    pub async fn current(&self, object: &Value) -> Value {
        self.of(object).get(&reference(object)).await
    }

    pub async fn objects(&self) -> Vec<Value> {
        let crds = self.catalog.list("customresourcedefinitions").await;
        let has_operator = crds.iter().any(|crd| crd["spec"]["names"]["kind"] == "ServiceCatalog");
        let mut objects = Vec::new();
        for kind in KINDS.into_iter().filter(|kind| has_operator || *kind != "ServiceCatalog") {
            for mut object in [self.shop.list(kind).await, self.reports.list(kind).await].concat() {
                object["kind"] = kind.into();
                if name(&object) != "kube-root-ca.crt" && !objects.contains(&object) {
                    objects.push(object);
                }
            }
        }
        objects.push(self.catalog.get("configmap/cluster-info").await);
        objects
    }
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// `Kind/name`, which is unique across the scenario's namespaces.
pub fn reference(object: &Value) -> String {
    format!("{}/{}", text(&object["kind"]), name(object))
}

pub fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

pub fn find<'a>(objects: &'a [Value], wanted: &str) -> &'a Value {
    objects.iter().find(|object| reference(object) == wanted).unwrap_or_else(|| panic!("{wanted} is not stored"))
}

pub fn external_id(object: &Value) -> &str {
    text(&object["spec"]["externalID"])
}
