//! Seeded updates of every kind, compared with what the API server says when the webhook is not called.

use catalog_api::{API_VERSION, crd, keys};
use catalog_tests::Sandbox;
use catalog_tests::broker::ScriptedBroker;
use fastrand::Rng;
use futures::{StreamExt, stream};
use http::Request;
use serde_json::{Value, json};

use super::Applied;
use crate::admission::{named, order, with};

const RANDOM_SPECS: usize = 100;
/// The chart exempts this user from the webhook, so the answers that it gets are the API server's own.
const CONTROLLER: &str = "system:serviceaccount:catalog:service-catalog-controller-manager";
/// How the webhook words a fault against the CRD's schema, as opposed to one against its own rules.
const SCHEMA_FAULTS: [&str; 3] = ["must be of type", "must be base64", "must be set"];

struct Update {
    path: String,
    content_type: &'static str,
    body: Value,
}

impl Update {
    fn both_ways(stored: &Value, change: Value) -> [Self; 2] {
        let (kind, metadata) = (stored["kind"].as_str().unwrap(), &stored["metadata"]);
        let scope = metadata["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        let plural = definition(kind)["spec"]["names"]["plural"].as_str().unwrap().to_owned();
        let path = format!("/apis/{API_VERSION}{scope}/{plural}/{}?dryRun=All", metadata["name"].as_str().unwrap());
        let mut manifest = change.clone();
        manifest["apiVersion"] = API_VERSION.into();
        manifest["kind"] = kind.into();
        manifest["metadata"]["name"] = metadata["name"].clone();
        [
            Self { path: path.clone(), content_type: "application/merge-patch+json", body: change },
            Self {
                path: format!("{path}&fieldManager=test&force=true"),
                content_type: "application/apply-patch+yaml",
                body: manifest,
            },
        ]
    }

    async fn send(&self, ns: &Sandbox, skip_webhook: bool) -> (u16, Value) {
        let mut request = Request::patch(&self.path).header("content-type", self.content_type);
        if skip_webhook {
            request = request.header("impersonate-user", CONTROLLER).header("impersonate-group", "system:masters");
        }
        let response = ns.client.send(request.body(self.body.to_string().into_bytes().into()).unwrap()).await.unwrap();
        let code = response.status().as_u16();
        (code, serde_json::from_slice(&response.into_body().collect_bytes().await.unwrap()).unwrap())
    }

    /// Whether the webhook refused in the API server's stead. An error says how the two disagree.
    async fn compare(&self, ns: &Sandbox) -> Result<bool, String> {
        let (code, answer) = self.send(ns, false).await;
        let message = answer["message"].as_str().unwrap_or_default();
        let case = format!("{} {:.300}: {code} {message:.300}", self.path, self.body.to_string());
        match code {
            409 | 422 => Err(case),
            403 if message.contains("* metadata.") || SCHEMA_FAULTS.iter().any(|fault| message.contains(fault)) => {
                match self.send(ns, true).await.0 {
                    422 => Ok(true),
                    own => Err(format!("the API server alone answers {own} to {case}")),
                }
            }
            _ => Ok(false),
        }
    }
}

fn definition(kind: &str) -> &'static Value {
    static ALL: std::sync::LazyLock<Vec<Value>> = std::sync::LazyLock::new(|| crd::all().collect());
    ALL.iter().find(|definition| definition["spec"]["names"]["kind"] == kind).unwrap()
}

/// A value that mostly fits `schema`, so that a fault deep inside it is the only one.
fn value_for(schema: &Value, rng: &mut Rng) -> Value {
    if rng.u8(..5) == 0 {
        let misfits =
            json!([null, null, "", "a b", "YQ", 1, -1, 1.5, 1e19, true, [], [], [null], ["a"], {}, {"Retain": null}]);
        return rng.choice(misfits.as_array().unwrap()).unwrap().clone();
    }
    match schema["type"].as_str().unwrap() {
        _ if schema["enum"].is_array() => rng.choice(schema["enum"].as_array().unwrap()).unwrap().clone(),
        "object" if schema["properties"].is_object() => {
            let fields = schema["properties"].as_object().unwrap().iter();
            let chosen: Vec<_> = fields.filter(|_| rng.u8(..3) > 0).collect();
            chosen.into_iter().map(|(name, field)| (name, value_for(field, rng))).collect()
        }
        "object" if schema["additionalProperties"].is_object() => {
            json!({"key": value_for(&schema["additionalProperties"], rng)})
        }
        "object" => json!({"key": null}),
        "array" => json!([value_for(&schema["items"], rng)]),
        "integer" | "number" => json!(rng.choice([0, 1, i64::MAX])),
        "boolean" => rng.bool().into(),
        _ => json!(rng.choice(["abcd", "1h", "Exists", ""])),
    }
}

fn metadata_changes() -> Vec<Value> {
    let owner = |change| with(json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "a", "uid": "1"}), change);
    let controller = |uid| owner(json!({"uid": uid, "controller": true}));
    let manager = |name: &str| {
        json!({"manager": name, "operation": "Update", "apiVersion": API_VERSION, "fieldsType": "FieldsV1",
               "fieldsV1": {"f:metadata": {"f:selfLink": {}}}})
    };
    let mut changes = vec![
        json!({"annotations": {"large": "x".repeat(256 * 1024)}}),
        json!({"annotations": {"large": "x".repeat(250 * 1024)}}),
        json!({"finalizers": ["orphan", "foregroundDeletion"]}),
        json!({"finalizers": [keys::FINALIZER, "orphan"]}),
        json!({"finalizers": []}),
        json!({"ownerReferences": [controller("1"), controller("2")]}),
        json!({"ownerReferences": [controller("1"), controller("1")]}),
        json!({"ownerReferences": [owner(json!({"kind": "Event"}))]}),
        json!({"ownerReferences": [owner(json!({"kind": "Event", "apiVersion": "events.k8s.io/v1"}))]}),
        json!({"creationTimestamp": "2020-01-01T00:00:00Z"}),
        json!({"creationTimestamp": null}),
        json!({"deletionTimestamp": "2020-01-01T00:00:00Z"}),
        json!({"deletionTimestamp": null}),
        json!({"deletionGracePeriodSeconds": 0}),
        json!({"deletionGracePeriodSeconds": 30}),
        json!({"generation": -1}),
        json!({"resourceVersion": null}),
        json!({"resourceVersion": "0"}),
        json!({"managedFields": [manager(&"m".repeat(129))]}),
        json!({"managedFields": [manager("line\nbreak")]}),
        json!({"managedFields": [manager("two words")]}),
    ];
    for text in ["", "a", "A.b/C", "a.b/C", "a b", "-a", "a/", "/a", "a/b/c", "a%", "é", &"a".repeat(64)] {
        changes.extend([
            json!({"labels": {text: "a"}}),
            json!({"labels": {"a": text}}),
            json!({"annotations": {text: text}}),
            json!({"finalizers": [text]}),
            json!({"generateName": text}),
            json!({"uid": text}),
            json!({"ownerReferences": [owner(json!({"apiVersion": text}))]}),
        ]);
    }
    changes.extend(["kind", "name", "uid"].map(|field| json!({"ownerReferences": [owner(json!({field: ""}))]})));
    changes
}

/// One object of each of the eight kinds, and an instance that is being deleted.
async fn stored_objects(applied: &Applied, cluster_broker: &ScriptedBroker) -> Vec<Value> {
    let ns = &applied.shop.ns;
    ns.create(json!(cluster_broker.object(None))).await;
    let mut objects = vec![ns.wait_ready(&format!("clusterservicebroker/{}", ns.name)).await];
    for kind in ["clusterserviceclass", "clusterserviceplan"] {
        let all = ns.list(kind).await;
        objects.push(all.into_iter().find(|entry| entry["spec"]["clusterServiceBrokerName"] == *ns.name).unwrap());
    }
    for kind in ["servicebroker", "serviceclass", "serviceplan", "serviceinstance", "servicebinding"] {
        objects.push(ns.list(kind).await.remove(0));
    }
    let held = json!({"metadata": {"finalizers": ["example.com/held"]}});
    ns.create(named("leaving", with(order("cache", "", json!({})), held))).await;
    ns.delete("serviceinstance/leaving").await;
    let is_released = |instance: &Value| instance["metadata"]["finalizers"] == json!(["example.com/held"]);
    objects.push(ns.wait_for("serviceinstance/leaving", "has only the other finalizer", is_released).await);
    objects
}

#[tokio::test]
#[ignore = "slow"]
async fn the_webhook_refuses_exactly_what_the_api_server_would_answer_with_422() {
    let applied = Applied::new().await;
    let ns = &applied.shop.ns;
    let cluster_broker = ScriptedBroker::start(&ns.name);
    let mut rng = Rng::with_seed(2);
    let mut updates = Vec::new();
    for stored in stored_objects(&applied, &cluster_broker).await {
        let root = &definition(stored["kind"].as_str().unwrap())["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let fields = root["properties"]["spec"]["properties"].as_object().unwrap();
        for _ in 0..RANDOM_SPECS {
            let (name, schema) = rng.choice(fields).unwrap();
            updates.extend(Update::both_ways(&stored, json!({"spec": {name: value_for(schema, &mut rng)}})));
        }
        for change in [json!({"status": {"conditions": 7}}), json!({"spec": null})] {
            updates.extend(Update::both_ways(&stored, change));
        }
        // Metadata is checked alike on all kinds, so the instances get every change and the others a sample.
        for metadata in metadata_changes() {
            if stored["kind"] == "ServiceInstance" || rng.u8(..6) == 0 {
                updates.extend(Update::both_ways(&stored, json!({"metadata": metadata})));
            }
        }
    }

    let outcomes: Vec<_> = stream::iter(&updates).map(|update| update.compare(ns)).buffered(8).collect().await;
    ns.delete(&format!("clusterservicebroker/{}", ns.name)).await;
    ns.wait_gone(&format!("clusterservicebroker/{}", ns.name)).await;

    let differences: Vec<&str> = outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).map(|e| &**e).collect();
    let first = differences[..differences.len().min(40)].join("\n");
    assert!(differences.is_empty(), "{} of {} updates differ:\n{first}", differences.len(), updates.len());
    assert!(outcomes.iter().filter(|outcome| **outcome == Ok(true)).count() > 200);
}
