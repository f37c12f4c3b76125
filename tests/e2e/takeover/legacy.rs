//! A cluster as the Go release leaves it.

use std::{collections::BTreeMap, path::PathBuf};

use catalog_osb::Auth;
use catalog_tests::{
    Builder, Cluster, Sandbox,
    broker::{Op, Script, ScriptedBroker},
    workspace,
};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

pub const CLUSTER_ID: &str = "the-go-releases-cluster-id";

pub struct Legacy {
    pub cluster: Cluster,
    pub shop: Sandbox,
    pub broker: ScriptedBroker,
    /// Each object as the API server returned it, by `Kind/name`.
    pub stored: BTreeMap<String, Value>,
}

pub fn go_chart() -> PathBuf {
    workspace().join("tests/e2e/takeover/go-release")
}

impl Legacy {
    pub async fn start(builder: Builder, cluster_id_namespace: &str) -> Self {
        let cluster = builder.bare().start().await;
        cluster.helm("install catalog --namespace catalog --create-namespace").args([go_chart()]).await.ok();
        cluster.kubectl("wait crd --all --for condition=Established --timeout 120s").await.ok();
        let id = json!({"kind": "ConfigMap", "metadata": {"name": "cluster-info"}, "data": {"id": CLUSTER_ID}});
        cluster.namespace(cluster_id_namespace).await.create(id).await;

        let (shop, broker) = (cluster.namespace("shop").await, broker());
        let stored = store(&shop, broker.url()).await;
        Self { cluster, shop, broker, stored }
    }

    pub async fn assert_nothing_is_lost(&self) {
        for (name, before) in &self.stored {
            let after = self.shop.get(name).await;
            assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"], "{name}");
            for part in ["spec", "data", "status"].into_iter().filter(|part| !before[part].is_null()) {
                assert_eq!(without_nulls(&after[part]), without_nulls(&before[part]), "{part} of {name}");
            }
        }
    }
}

fn broker() -> ScriptedBroker {
    let broker = ScriptedBroker::start("ledger");
    broker.require(Auth::Bearer { token: "made-up".into() });
    // The Go release dropped the last two members.
    broker.edit_service(|service| {
        service["plans"] = json!([{
            "id": "Ledger_S", "name": "small", "description": "The small plan",
            "plan_updateable": false, "maximum_polling_duration": 3600,
        }]);
    });
    for id in ["ready-id", "ancient-id", "provisioning-id", "orphan-id"] {
        broker.put_instance(id, "ledger", "Ledger_S", Value::Null);
    }
    broker.always(Op::PollBinding, Script::answer(200, json!({"state": "succeeded"})));
    broker.always(Op::FetchBinding, Script::answer(200, json!({"credentials": {"password": "fetched"}})));
    broker
}

async fn store(shop: &Sandbox, broker_url: &str) -> BTreeMap<String, Value> {
    let now = Timestamp::now().strftime("%FT%TZ").to_string();
    let fixtures = include_str!("stored.yaml").replace("BROKER_URL", broker_url).replace("JUST_NOW", &now);
    let name = |kind: &Value, name: &Value| format!("{}/{}", kind.as_str().unwrap(), name.as_str().unwrap());
    let mut stored = BTreeMap::<String, Value>::new();
    for mut object in serde_saphyr::from_str::<Vec<Value>>(&fixtures).unwrap() {
        if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0") {
            owner["uid"] = stored[&name(&owner["kind"], &owner["name"])]["metadata"]["uid"].clone();
        }
        let key = name(&object["kind"], &object["metadata"]["name"]);
        let status = object.as_object_mut().unwrap().remove("status");
        let mut created = shop.create(object).await;
        if let Some(status) = status {
            created = shop.patch_status(&key, status).await;
        }
        stored.insert(key, created);
    }
    stored
}

/// The API server drops a null, which to the Go release is the same as an absent field.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(members) => members
            .iter()
            .filter(|(_, member)| !member.is_null())
            .map(|(key, member)| (key.clone(), without_nulls(member)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}
