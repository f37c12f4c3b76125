//! A manifest that is sent again lacks all that the webhook filled in.

use catalog_api::keys;
use catalog_tests::broker::Op;
use serde_json::{Value, json};

use super::{Shop, binding, named, order};

/// All of an object that a write could change, bar kubectl's own records.
fn essence(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!([
        object["spec"],
        metadata["generation"],
        metadata["finalizers"],
        metadata["labels"],
        metadata["annotations"][keys::ORIGIN]
    ])
}

#[tokio::test]
async fn sending_a_manifest_again_changes_nothing() {
    let shop = Shop::open().await;
    let ns = &shop.ns;
    let objects = [
        ("servicebroker/shop", json!(shop.broker.object(Some(&ns.name)))),
        ("serviceinstance/cache", named("cache", order("cache", "", json!({})))),
        ("servicebinding/app", named("app", binding("cache", json!({})))),
    ];
    let manifests = objects.iter().map(|(_, manifest)| manifest.to_string()).collect::<String>();
    ns.kubectl("apply --server-side -f -").stdin(manifests.clone()).await.ok();
    ns.wait_ready("servicebinding/app").await;
    ns.patch("servicebroker/shop", json!({"spec": {"relistRequests": 1}})).await;
    let state = async || {
        let mut state = Vec::new();
        for (name, _) in &objects {
            state.push(essence(&ns.wait_ready(name).await));
        }
        state
    };
    let (before, calls) = (state().await, shop.broker.calls().len());

    for command in ["diff --server-side", "apply --server-side", "apply", "diff", "replace"] {
        ns.kubectl(command).args("-f -").stdin(manifests.clone()).await.ok();
        assert_eq!(state().await, before, "after kubectl {command}");
    }
    assert_eq!(shop.broker.calls().len(), calls);

    ns.kubectl("delete servicebinding/app serviceinstance/cache").await.ok();
    assert_eq!(shop.broker.calls_of(Op::Deprovision).len(), 1);
}

#[tokio::test]
async fn a_finalizer_that_is_removed_on_purpose_stays_removed() {
    let shop = Shop::open().await;
    let ns = &shop.ns;
    shop.provision("patched", order("cache", "", json!({}))).await;
    assert_eq!(
        ns.patch("serviceinstance/patched", json!({"metadata": {"finalizers": null}})).await["metadata"]
            .get("finalizers"),
        None
    );

    let mut edited = shop.provision("edited", order("cache", "", json!({}))).await;
    edited["metadata"]["finalizers"] = json!([]);
    edited["metadata"]["resourceVersion"].take();
    let replaced = ns.kubectl("replace -o jsonpath={.metadata.finalizers} -f -").stdin(edited.to_string()).await.ok();
    assert!(!replaced.contains(keys::FINALIZER), "{replaced}");
}
