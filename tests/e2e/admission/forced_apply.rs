//! A refused update never makes a tool delete and recreate the object.

mod differential;
mod tools;
mod unknown_fields;

use catalog_api::keys;
use catalog_tests::broker::Op;
use serde_json::{Value, json};

use super::{Shop, annotated, binding, named, order, with};

/// A manifest of each kind that users apply, all of them applied and Ready.
struct Applied {
    shop: Shop,
    broker: Value,
    instance: Value,
    binding: Value,
}

impl Applied {
    async fn new() -> Self {
        let shop = Shop::open().await;
        let broker = json!(shop.broker.object(Some(&shop.ns.name)));
        let instance = named("orders", order("db", "small", json!({"parameters": {"region": "eu-west"}})));
        let binding = named("app", binding("orders", json!({})));
        shop.ns.apply(format!("{broker}{instance}{binding}")).await.ok();
        shop.ns.wait_ready("servicebinding/app").await;
        Self { shop, broker, instance, binding }
    }

    /// Asserts that the forced apply is refused with a 403 and deletes nothing, and returns the webhook's message.
    async fn refused(&self, manifest: Value) -> String {
        let (ns, name) = (&self.shop.ns, name_of(&manifest));
        let before = ns.get(&name).await;
        let output = ns.apply(&manifest).args("--force --timeout=5s").await;

        let after = ns.get(&name).await;
        assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"], "{name} was recreated: {output}");
        assert_eq!(after["metadata"].get("deletionTimestamp"), None, "{name} is being deleted: {output}");
        assert!(self.shop.broker.calls_of(Op::Deprovision).is_empty());
        assert!(self.shop.broker.calls_of(Op::Unbind).is_empty());
        let error = output.err();
        assert!(error.contains("Error from server (Forbidden)"), "{error}");
        error.rsplit_once("denied the request: ").expect("the webhook refused it").1.into()
    }
}

fn name_of(object: &Value) -> String {
    format!("{}/{}", object["kind"].as_str().unwrap().to_lowercase(), object["metadata"]["name"].as_str().unwrap())
}

#[tokio::test]
async fn a_refused_spec_deletes_nothing() {
    let applied = Applied::new().await;
    let Applied { broker, instance, binding, .. } = &applied;
    for (manifest, spec, field) in [
        (binding, json!({"rotation": {"every": "30d"}}), "spec.rotation.every"),
        (binding, json!({"rotation": []}), "spec.rotation"),
        (instance, json!({"parameters": {"replicas": "three"}}), "spec.parameters.replicas"),
        (instance, json!({"servicePlanExternalName": "absent"}), "spec.servicePlanExternalName"),
        (instance, json!({"deletionPolicy": "retain"}), "spec.deletionPolicy"),
        (instance, json!({"updateRequests": "one"}), "spec.updateRequests"),
        (broker, json!({"url": "no scheme"}), "spec.url"),
        (broker, json!({"caBundle": ""}), "spec.caBundle"),
    ] {
        let message = applied.refused(with(manifest.clone(), json!({"spec": spec}))).await;
        assert!(message.contains(&format!("\n* {field}: ")), "{message}");
    }
}

#[tokio::test]
async fn refused_metadata_deletes_nothing() {
    let applied = Applied::new().await;
    for (metadata, field) in [
        (json!({"labels": {"team": "a b"}}), "metadata.labels[team]"),
        (json!({"annotations": {"a b": "c"}}), "metadata.annotations[a b]"),
        (json!({"finalizers": ["a b"]}), "metadata.finalizers[0]"),
        (json!({"uid": "of-another-cluster"}), "metadata.uid"),
        (json!({"resourceVersion": "1"}), "metadata.resourceVersion"),
    ] {
        let message = applied.refused(with(applied.binding.clone(), json!({"metadata": metadata}))).await;
        assert!(message.contains(&format!("\n* {field}: ")), "{message}");
    }
}

#[tokio::test]
async fn dropping_the_resource_version_from_a_manifest_deletes_nothing() {
    let applied = Applied::new().await;
    let ns = &applied.shop.ns;
    // This is what applying the output of `kubectl get` leaves behind.
    let exported = with(applied.binding.clone(), json!({"metadata": {"resourceVersion": "1"}}));
    ns.patch("servicebinding/app", annotated(keys::LAST_APPLIED, &exported.to_string())).await;

    let message = applied.refused(applied.binding.clone()).await;
    assert!(message.contains("kubectl apply set-last-applied"), "{message}");
    ns.kubectl("apply set-last-applied -f -").stdin(applied.binding.to_string()).await.ok();
    ns.apply(&applied.binding).await.ok();
}

#[tokio::test]
async fn a_client_that_read_an_older_version_still_gets_a_conflict() {
    let applied = Applied::new().await;
    let ns = &applied.shop.ns;
    let read = ns.get("servicebinding/app").await;
    ns.patch("servicebinding/app", annotated("changed", "since")).await;
    let error = ns.kubectl("replace -f -").stdin(read.to_string()).await.err();
    assert!(error.contains("(Conflict)"), "{error}");
}

#[tokio::test]
async fn a_denial_never_has_the_word_that_flux_looks_for() {
    let applied = Applied::new().await;
    let change = json!({"spec": {"parameters": {"backup": {"is immutable": 1}, "replicas": "immutable field"}}});
    let message = applied.refused(with(applied.instance.clone(), change)).await;
    assert!(!message.contains("immutable"), "{message}");
    assert!(message.contains(r#""\u0069mmutable field""#), "{message}");
}

#[tokio::test]
async fn the_plugin_lists_the_faults_of_a_refused_update() {
    let applied = Applied::new().await;
    let error = applied.shop.ns.catalog("update orders -p backup.hour=24 -p region=us-east --yes").await.err();
    let expected = r#"error: ServiceInstance "orders" was refused:
  spec.parameters.backup.hour: must be from 0 to 23, not 24
  spec.parameters.region: can be set only when the instance is created; the plan does not let an update change it
"#;
    assert!(error.ends_with(expected), "{error}");
}
