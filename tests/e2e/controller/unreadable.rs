//! No content makes an object invisible, or keeps an owner from revoking it.

use catalog_tests::measure::series;

use super::large_inputs::HungOrder;
use super::*;

/// An owner with a shared instance, and a guest with a binding to it.
async fn shared(cluster: &Cluster) -> (World, World) {
    let owner = World::in_cluster(cluster).await;
    let guest = World::around(cluster.sandbox().await, catalog_api::Scope::Namespaced);
    owner.provision(json!({"sharedWith": {"matchLabels": {"kubernetes.io/metadata.name": guest.name}}})).await;
    guest.bind(json!({"instanceRef": {"namespace": owner.name}})).await;
    (owner, guest)
}

async fn revoke(owner: &World, guest: &World) {
    let annotations = json!({"servicecatalog.k8s.io/revoke": format!("{}/app", guest.name)});
    owner.patch(INSTANCE, json!({"metadata": {"annotations": annotations}, "spec": {"sharedWith": null}})).await;
    eventually("the credentials are revoked", || async { owner.broker.bindings().is_empty() }).await;
}

/// Writes a time that Go can read and Rust's libraries cannot.
async fn set_last_time(guest: &Sandbox, object: &str) {
    let entry = json!({"manager": "x", "operation": "Update", "apiVersion": "v1", "time": "9999-12-31T23:59:59Z",
        "fieldsType": "FieldsV1", "fieldsV1": {"f:metadata": {"f:labels": {"f:x": {}}}}});
    let mut patch = json!({"metadata": {"managedFields": [entry]}});
    if object == BINDING {
        patch["metadata"]["managedFields"][0]["apiVersion"] = catalog_api::API_VERSION.into();
    }
    let patched = guest
        .kubectl(["patch", object, "--type=merge", "-p", &patch.to_string()])
        .args("-o json --show-managed-fields");
    assert!(patched.await.ok().contains("9999-12-31"));
}

fn too_deep() -> String {
    format!(r#"{{"spec": {{"parameters": {}1{}}}}}"#, r#"{"a":"#.repeat(200), "}".repeat(200))
}

async fn wait_until_it_says(ns: &Sandbox, object: &str, words: &str) {
    let messages = || ns.kubectl(["get", object, "-o", "jsonpath={.status.conditions[*].message}"]);
    eventually(&format!("{object} says {words:?}"), || async { messages().await.ok().contains(words) }).await;
}

async fn unreadable_bindings(cluster: &Cluster) -> f64 {
    let page = cluster.metrics("controller").await;
    let mut lines = series(&page).filter(|line| line.name == "servicecatalog_unreadable_objects");
    lines.find(|line| line.label("kind") == Some("binding")).unwrap().value
}

#[tokio::test]
async fn a_binding_that_does_not_parse_holds_its_instance_after_a_restart_and_can_be_revoked() {
    let cluster = Cluster::builder().start().await;
    let (owner, guest) = shared(&cluster).await;
    guest.patch_unchecked(BINDING, &too_deep()).await;
    set_last_time(&guest, "secret/app").await;
    wait_until_it_says(&guest, BINDING, r#"field "spec.parameters.a.a.a" cannot be read"#).await;
    assert_eq!(unreadable_bindings(&cluster).await, 1.0);

    cluster.kill("controller").await;
    owner.delete(INSTANCE).await;
    cluster.restart("controller").await;
    owner.saying(INSTANCE, &format!("once its bindings are gone: {}/app", guest.name)).await;
    assert_eq!(owner.changes(), [Op::Provision, Op::Bind]);

    revoke(&owner, &guest).await;
    owner.wait_gone(INSTANCE).await;
    guest.wait_gone(BINDING).await;
    guest.wait_gone("secret/app").await;
    eventually("the metric is back to zero", || async { unreadable_bindings(&cluster).await == 0.0 }).await;
}

#[tokio::test]
async fn an_instance_that_does_not_parse_is_not_updated_until_it_is_corrected() {
    let world = World::new().await;
    world.provision(json!({})).await;
    world.patch_unchecked(INSTANCE, &too_deep()).await;
    wait_until_it_says(&world, INSTANCE, "cannot be read; correct or remove it").await;
    assert_eq!(world.changes(), [Op::Provision]);

    world.update(json!({"parameters": {"a": 1}})).await;
    assert_eq!(world.broker.wait_for_call(Op::Update, 1).await.body["parameters"], json!({"a": 1}));
}

#[tokio::test]
async fn a_revocation_waits_behind_the_large_objects_of_neither_guest_nor_owner() {
    let (owner, guest) = shared(&Cluster::shared().await).await;
    let hung = [HungOrder::place(&guest).await, HungOrder::place(&owner).await];
    guest.patch(BINDING, json!({"metadata": {"annotations": {"padding": "x".repeat(100_000)}}})).await;

    revoke(&owner, &guest).await;
    guest.wait_gone(BINDING).await;
    for order in hung {
        order.finish().await;
    }
}

#[tokio::test]
async fn nothing_that_a_guest_does_to_its_binding_or_secret_stops_a_revocation() {
    let (owner, guest) = shared(&Cluster::shared().await).await;
    let tenant = guest.user("edit").await;
    let padding: Vec<_> =
        (0..4).map(|key| json!({"addKey": {"key": format!("k{key}"), "stringValue": "x".repeat(200_000)}})).collect();
    let spec = json!({"instanceRef": {"namespace": owner.name}, "secretTransforms": padding});
    let refusal = format!("{:#}", tenant.try_create(binding("huge", "db", spec)).await.unwrap_err());
    assert!(refusal.contains("a binding to a shared instance must be at most 768 KiB"), "{refusal}");

    tenant.patch("secret/app", json!({"metadata": {"finalizers": ["example.com/keep"]}})).await;
    for object in [BINDING, "secret/app"] {
        set_last_time(&tenant, object).await;
    }
    let edit_in_a_loop = async {
        for round in 0.. {
            let label = format!("round={round}");
            // It fails once the binding is gone.
            let _ = tenant.kubectl(["label", "--overwrite", BINDING, "secret/app", &label]).await;
        }
    };
    tokio::select! {
        () = revoke(&owner, &guest) => {}
        () = edit_in_a_loop => {}
    }
    guest.wait_gone(BINDING).await;
}
