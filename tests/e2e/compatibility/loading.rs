//! Recording stored objects and their CRDs, and loading them into another cluster.
//!
//! They are loaded before any webhook or controller exists, so they change only where the API server assigns a value.

use catalog_tests::{Cluster, Sandbox};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    brokers::Brokers,
    fixtures,
    objects::{Namespaces, name, reference},
    text,
};

pub async fn record(namespaces: &Namespaces, objects: &[Value]) {
    let crds = namespaces.catalog.list("customresourcedefinitions").await.into_iter().map(|mut crd| {
        remove_descriptions(&mut crd["spec"]);
        let metadata = &crd["metadata"];
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": name(&crd), "labels": metadata["labels"], "annotations": metadata["annotations"]},
            "spec": crd["spec"],
        })
    });
    fixtures::write("crds", crds);
    let objects = objects.iter().cloned().map(|mut object| {
        object["metadata"].as_object_mut().unwrap().remove("managedFields");
        object
    });
    fixtures::write("objects", objects);
    fixtures::write("time", [Timestamp::now()]);
}

/// A field that is named `description` has a schema for its value, and stays.
fn remove_descriptions(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|key, member| key != "description" || !member.is_string());
            members.values_mut().for_each(remove_descriptions);
        }
        Value::Array(items) => items.iter_mut().for_each(remove_descriptions),
        _ => {}
    }
}

pub async fn load_crds(cluster: &Cluster) {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": fixtures::read::<Value>("crds")});
    cluster.kubectl("apply --server-side --field-manager helm -f -").stdin(list.to_string()).await.ok();
    cluster.kubectl("wait crd --all --for condition=Established --timeout 120s").await.ok();
}

/// Returns the objects as the API server then has them.
pub async fn load_objects(namespaces: &Namespaces, brokers: &Brokers) -> Vec<Value> {
    let recorded = fixtures::read::<Value>("objects");
    let age = Timestamp::now().duration_since(fixtures::read::<Timestamp>("time")[0]);

    let mut created = Vec::new();
    for object in &recorded {
        let mut object = object.clone();
        if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0") {
            owner["uid"] = reassigned(&recorded, &created, "uid", &owner["uid"]);
        }
        if object["spec"]["url"].is_string() {
            object["spec"]["url"] = brokers.named(name(&object)).url().into();
        }
        created.push(create(namespaces.of(&object), object).await);
    }

    let mut loaded = Vec::new();
    for object in &recorded {
        let (namespace, reference) = (namespaces.of(object), reference(object));
        let mut status = object["status"].clone();
        shift_times(&mut status, SignedDuration::from_secs(age.as_secs()));
        for pointer in ["/authSecretVersion", "/credentials/secretVersion"] {
            if let Some(version) = status.pointer_mut(pointer).filter(|version| **version != "") {
                *version = reassigned(&recorded, &created, "resourceVersion", version);
            }
        }
        if !status.is_null() {
            namespace.patch_status(&reference, status.clone()).await;
        }
        if is_deleting(object) {
            namespace.delete(&reference).await;
        }
        let stored = namespace.get(&reference).await;
        assert_eq!(stored["status"], status, "the status of {reference}");
        assert_eq!(stored["metadata"]["generation"], object["metadata"]["generation"], "the generation of {reference}");
        loaded.push(stored);
    }
    loaded
}

/// The new value of a metadata field, on the object that had `old` in it when it was recorded.
fn reassigned(recorded: &[Value], created: &[Value], field: &str, old: &Value) -> Value {
    let found = recorded.iter().zip(created).find(|(recorded, _)| recorded["metadata"][field] == *old);
    found.unwrap_or_else(|| panic!("no object has the {field} {old}")).1["metadata"][field].clone()
}

fn is_deleting(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

/// Only a change of the spec or a deletion raises the generation, so one field changes until it is the recorded one.
async fn create(namespace: &Sandbox, mut object: Value) -> Value {
    let generation = object["metadata"]["generation"].as_i64().unwrap_or(1) - i64::from(is_deleting(&object));
    let kept = ["name", "namespace", "labels", "annotations", "finalizers", "ownerReferences"];
    object["metadata"].as_object_mut().unwrap().retain(|key, _| kept.contains(&key.as_str()));
    if generation == 1 {
        return namespace.create(object).await;
    }
    let field = match text(&object["kind"]) {
        "ServiceInstance" => "updateRequests",
        "ServiceBinding" => "rotateRequests",
        "ServiceBroker" | "ClusterServiceBroker" => "relistRequests",
        _ => "description",
    };
    let interim = |step: i64| if field == "description" { json!(step.to_string()) } else { json!(1000 + step) };
    let last = std::mem::replace(&mut object["spec"][field], interim(1));
    let mut created = namespace.create(object).await;
    for value in (2..generation).map(interim).chain([last]) {
        created = namespace.patch(&reference(&created), json!({"spec": {field: value}})).await;
    }
    created
}

/// Without this, deadlines, overlaps and relist intervals would all have run out since the recording.
fn shift_times(value: &mut Value, by: SignedDuration) {
    match value {
        Value::Object(members) => members.values_mut().for_each(|member| shift_times(member, by)),
        Value::Array(items) => items.iter_mut().for_each(|item| shift_times(item, by)),
        Value::String(text) => {
            if let Ok(time) = text.parse::<Timestamp>() {
                // The fraction stays as it was written.
                let seconds = (time + by).strftime("%FT%T").to_string();
                text.replace_range(..seconds.len(), &seconds);
            }
        }
        _ => {}
    }
}

#[test]
fn every_kind_is_recorded() {
    let objects = fixtures::read::<Value>("objects");
    let crds = fixtures::read::<Value>("crds");
    assert_eq!(crds.len(), 9);
    for kind in crds.iter().map(|crd| &crd["spec"]["names"]["kind"]) {
        assert!(objects.iter().any(|object| object["kind"] == *kind), "there is no {kind}");
    }
}
