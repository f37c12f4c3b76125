//! Properties of the whole handler, over a cache with one class and an API server that allows all and holds nothing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use catalog_api::keys;
use catalog_runtime::{Change, Metrics};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;

struct Bench {
    runtime: tokio::runtime::Runtime,
    reviewer: Arc<Reviewer>,
}

impl Bench {
    fn new() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let api_server = tower::service_fn(async |request: axum::http::Request<kube::client::Body>| {
            let (code, body) = match request.method().as_str() {
                "POST" => (201, json!({"spec": {}, "status": {"allowed": true}})),
                _ => (404, json!({"status": "Failure", "code": 404, "reason": "NotFound"})),
            };
            axum::http::Response::builder().status(code).body(kube::client::Body::from(body.to_string().into_bytes()))
        });
        let cache = Arc::new(Cache::default());
        cache.on_class(Change::Applied(serde_json::from_value(valid("ClusterServiceClass")).unwrap()));
        cache.on_plan(Change::Applied(serde_json::from_value(valid("ClusterServicePlan")).unwrap()));
        let client = runtime.block_on(async { Client::new(api_server, "default") });
        let reviewer = Reviewer::new(client, cache, Settings::default(), ReviewMetrics::register(&Metrics::default()));
        Self { runtime, reviewer: Arc::new(reviewer) }
    }

    fn send(&self, review: &Value) -> Option<Value> {
        let answer = self.runtime.block_on(self.reviewer.answer(review.to_string().as_bytes())).ok()?;
        assert_ne!(
            answer["response"]["status"]["message"].as_str().map(|text| text.contains("rules failed")),
            Some(true)
        );
        Some(answer["response"].clone())
    }

    /// The object as it would be stored, if it is admitted.
    fn admit(&self, kind: &str, object: &Value, old: Option<&Value>) -> Option<Value> {
        let response = self.send(&review(kind, object, old)).expect("the review is well formed");
        if response["allowed"] != true {
            assert_eq!(response["status"]["code"], if old.is_some() { 403 } else { 422 }, "{response}");
            return None;
        }
        let mut stored = object.clone();
        if let Some(patch) = response["patch"].as_str() {
            let patch: json_patch::Patch = serde_json::from_slice(&BASE64_STANDARD.decode(patch).unwrap()).unwrap();
            json_patch::patch(&mut stored, &patch).expect("the patch fits the object");
        }
        Some(stored)
    }
}

fn review(kind: &str, object: &Value, old: Option<&Value>) -> Value {
    json!({"request": {
        "uid": "1", "kind": {"kind": kind}, "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "namespace": (!kind.starts_with("Cluster")).then_some("shop"), "userInfo": {"username": "ada"},
        "object": object, "oldObject": old, "dryRun": true,
    }})
}

const KINDS: [&str; 6] = [
    "ServiceInstance",
    "ServiceBinding",
    "ServiceBroker",
    "ClusterServiceBroker",
    "ClusterServiceClass",
    "ClusterServicePlan",
];

fn valid(kind: &str) -> Value {
    let entry = json!({"clusterServiceBrokerName": "east", "externalName": "db", "externalID": "db", "description": "A database"});
    let mut object = json!({"metadata": {"name": "db"}, "spec": entry});
    match kind {
        "ServiceInstance" => object["spec"] = json!({"clusterServiceClassExternalName": "db"}),
        "ServiceBinding" => object["spec"] = json!({"instanceRef": {"name": "db"}}),
        "ServiceBroker" | "ClusterServiceBroker" => object["spec"] = json!({"url": "https://broker.example"}),
        "ClusterServicePlan" => {
            let schema = json!({"properties": {"size": {"type": "integer"}, "db": {"oneOf": [{"required": ["size"]}, {"pattern": "^d"}]}}});
            object["spec"]["clusterServiceClassRef"] = json!({"name": "db"});
            object["spec"]["instanceCreateParameterSchema"] = schema.clone();
            object["spec"]["instanceUpdateParameterSchema"] = schema;
        }
        _ => {}
    }
    object
}

/// Values that mean something to some rule, so that random objects get past the first check.
fn settings() -> Vec<(&'static str, Value)> {
    let secret = json!({"namespace": "shop", "name": "db"});
    vec![
        ("/metadata/annotations", json!({keys::ORIGIN: "generated", keys::CREDENTIAL_IDS: "a,b"})),
        ("/metadata/annotations", json!({keys::ADOPT: "true"})),
        ("/metadata/labels", json!({keys::PROTECTED: "true"})),
        ("/metadata/finalizers", json!(["example.com/own"])),
        ("/metadata/generateName", json!("db-")),
        ("/spec/externalID", json!("db")),
        ("/spec/externalID", json!("")),
        ("/spec/clusterServicePlanExternalName", json!("db")),
        ("/spec/clusterServicePlanRef", json!({"name": "other"})),
        ("/spec/clusterServiceClassExternalName", json!("unlisted")),
        ("/spec/brokerName", json!("east")),
        ("/spec/parameters", json!({"size": 1, "db": "db"})),
        ("/spec/parametersFrom", json!([{"secretKeyRef": {"name": "db", "key": "k"}, "path": "a.b"}])),
        ("/spec/userInfo", json!({"username": "eve"})),
        ("/spec/updateRequests", json!(0)),
        ("/spec/sharedWith", json!({"matchExpressions": [{"key": "a", "operator": "In", "values": ["b"]}]})),
        (
            "/spec/secretTransforms",
            json!([{"addKeysFrom": {"secretRef": secret}}, {"addKey": {"key": "k", "jsonPathExpression": "{.a}"}}]),
        ),
        ("/spec/secretTemplate", json!({"data": {"URL": "{{ .a | urlencode }}"}})),
        ("/spec/rotation", json!({"every": "1h"})),
        ("/spec/authInfo", json!({"basic": {"secretRef": secret}})),
        ("/spec/relistBehavior", json!("")),
        ("/spec/relistDuration", json!("15m")),
        ("/spec/catalogRestrictions", json!({"servicePlan": ["spec.free=true"]})),
        (
            "/status",
            json!({"provisionStatus": "Provisioned", "externalProperties": {"parameters": {"db": "<redacted>"}}}),
        ),
    ]
}

fn manifest(kind: &'static str) -> impl Strategy<Value = Value> {
    prop::collection::vec(select(settings()), 0..7).prop_map(move |settings| {
        let mut object = valid(kind);
        for (pointer, value) in settings {
            *pointer.split('/').skip(1).fold(&mut object, |parent, key| &mut parent[key]) = value;
        }
        object
    })
}

fn junk() -> impl Strategy<Value = Value> {
    let text = prop_oneof![".{0,12}", "[-{}.|/0-9hmsé ]{0,24}", Just("db".to_owned())];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        let key = select(vec!["", "name", "size", "db", "a/b~"]).prop_map(str::to_owned);
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((key, inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn pointers(value: &Value, here: String) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(object) => {
            object.iter().map(|(key, value)| (key.replace('~', "~0").replace('/', "~1"), value)).collect()
        }
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        _ => Vec::new(),
    };
    children
        .into_iter()
        .flat_map(|(key, child)| pointers(child, format!("{here}/{key}")))
        .chain([here.clone()])
        .collect()
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

#[test]
fn admitting_again_changes_nothing() {
    let bench = Bench::new();
    let manifests = select(&KINDS[..]).prop_flat_map(|kind| (Just(kind), manifest(kind)));
    proptest!(config(800), |((kind, manifest) in manifests)| {
        let stored = bench.admit(kind, &manifest, None);
        prop_assume!(stored.is_some());
        let mut stored = stored.unwrap();

        // A second create is a restore, and differs in nothing but the mark that says so, and the signature over it.
        let mut restored = bench.admit(kind, &stored, None).expect("a stored object can be restored");
        for key in [keys::ORIGIN, keys::SIGNATURE] {
            if let Some(value) = stored["metadata"]["annotations"].get(key) {
                restored["metadata"]["annotations"][key] = value.clone();
            }
        }
        prop_assert_eq!(&restored, &stored);

        let replaced = bench.admit(kind, &manifest, Some(&stored));
        stored["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
        prop_assert_eq!(bench.admit(kind, &stored, Some(&stored)), Some(stored.clone()));
        stored["metadata"].as_object_mut().unwrap().remove("creationTimestamp");
        prop_assert_eq!(replaced, Some(stored));
    });
}

#[test]
fn no_review_panics_the_handler() {
    let bench = Bench::new();
    let reviews = select(&KINDS[..]).prop_flat_map(|kind| {
        let operation = select(vec![None, None, None, Some("DELETE")]);
        (manifest(kind), prop::option::of(manifest(kind)), operation).prop_map(move |(new, old, operation)| {
            let mut review = review(kind, &new, old.as_ref());
            operation.inspect(|operation| review["request"]["operation"] = json!(operation));
            review
        })
    });
    proptest!(config(4000), |(mut review in reviews, damage in prop::collection::vec((any::<Index>(), junk()), 0..3))| {
        for (position, junk) in damage {
            let pointer = position.get(&pointers(&review, String::new())).clone();
            *review.pointer_mut(&pointer).unwrap() = junk;
        }
        if let Some(response) = bench.send(&review) {
            prop_assert_eq!(&response["uid"], &review["request"]["uid"]);
            prop_assert!(response["allowed"] == true || response["status"]["message"].is_string());
            if review["request"]["operation"] == "UPDATE" {
                prop_assert!(!matches!(response["status"]["code"].as_u64(), Some(409 | 422)));
            }
        }
    });
}

#[test]
fn what_the_go_release_stored_can_be_replaced_and_released_as_it_is() {
    let bench = Bench::new();
    let spec = json!({
        "clusterServiceClassExternalName": "gone", "clusterServicePlanExternalName": "gone", "externalID": "1",
        "clusterServiceClassRef": {"name": "gone"}, "updateRequests": 0, "userInfo": {"username": "bob", "uid": ""},
        "parameters": "not an object",
    });
    let metadata = json!({"name": "db", "creationTimestamp": "2020-01-01T00:00:00Z", "finalizers": [keys::FINALIZER]});
    let stored = json!({"metadata": metadata, "spec": spec, "status": {"conditions": 7}});

    let mut released = stored.clone();
    released["metadata"]["finalizers"] = json!([]);
    let released = bench.admit("ServiceInstance", &released, Some(&stored)).unwrap();
    assert_eq!((&released["spec"], &released["metadata"]["finalizers"]), (&spec, &json!([])));
    assert_eq!(released["metadata"].get("annotations"), None);

    let manifest = json!({"metadata": {"name": "db"}, "spec": {"clusterServiceClassExternalName": "gone", "parameters": "not an object"}});
    let replaced = bench.admit("ServiceInstance", &manifest, Some(&stored)).unwrap();
    assert_eq!((&replaced["spec"], &replaced["metadata"]["finalizers"]), (&spec, &json!([keys::FINALIZER])));
}

#[test]
fn nesting_past_what_the_parser_takes_is_a_denial() {
    let mut object = valid("ServiceInstance");
    object["spec"]["parameters"] = (0..300).fold(json!(1), |inner, _| json!({ "a": inner }));
    assert_eq!(Bench::new().admit("ServiceInstance", &object, None), None);
}

#[test]
fn annotations_leave_room_for_those_that_admission_adds() {
    let bench = Bench::new();
    let stored = bench.admit("ServiceInstance", &valid("ServiceInstance"), None).unwrap();
    let with_note = |length: usize| {
        let mut object = stored.clone();
        object["metadata"]["annotations"]["note"] = "x".repeat(length).into();
        object
    };
    let nearly_full = with_note(256 * 1024 - 300);
    assert!(bench.admit("ServiceInstance", &with_note(255 * 1024), Some(&stored)).is_some());
    assert!(bench.admit("ServiceInstance", &nearly_full, Some(&stored)).is_none());
    assert!(bench.admit("ServiceInstance", &nearly_full, Some(&nearly_full)).is_some());
}

#[test]
fn a_stale_update_of_a_deleted_object_is_left_to_the_api_server() {
    let bench = Bench::new();
    let mut stored = valid("ServiceBroker");
    stored["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
    stored["metadata"]["resourceVersion"] = "2".into();
    let mut update = stored.clone();
    update["metadata"]["finalizers"] = json!(["example.com/removed"]);
    assert!(bench.admit("ServiceBroker", &update, Some(&stored)).is_none());
    update["metadata"]["resourceVersion"] = "1".into();
    assert!(bench.admit("ServiceBroker", &update, Some(&stored)).is_some());
}
