//! Has release 0.4.0 bring an object into each state that an upgrade can find it in.

use catalog_api::keys;
use catalog_tests::{
    Sandbox,
    broker::{Op, Script},
};
use serde_json::{Value, json};

use super::{
    brokers::{Brokers, TOKEN},
    objects::{Namespaces, reference},
};

pub async fn fill(namespaces: &Namespaces, brokers: &Brokers) {
    register(&namespaces.shop, brokers).await;
    settled_instances(&namespaces.shop, brokers).await;
    settled_bindings(namespaces, brokers).await;
    operations_in_progress(&namespaces.shop, brokers).await;
}

async fn register(shop: &Sandbox, brokers: &Brokers) {
    for (name, data) in [
        ("broker-auth", json!({"token": TOKEN})),
        ("parameters", json!({"json": r#"{"adminPassword": "made-up"}"#, "key": "made-up-too"})),
        ("watched", json!({"json": r#"{"adminPassword": "first"}"#})),
        ("extra-keys", json!({"region": "north"})),
    ] {
        shop.create(json!({"kind": "Secret", "metadata": {"name": name}, "stringData": data})).await;
    }
    shop.create(json!({"kind": "ConfigMap", "metadata": {"name": "settings"}, "data": {"json": r#"{"zone": "a"}"#}}))
        .await;

    let auth = json!({"authInfo": {"bearer": {"secretRef": {"namespace": "shop", "name": "broker-auth"}}}});
    create_ready(shop, merged(json!(brokers.acme.object(None)), json!({"spec": auth}))).await;
    create_ready(shop, json!(brokers.team.object(Some("shop")))).await;
    shop.patch("clusterserviceclass/acme", json!({"spec": {"defaultProvisionParameters": {"encrypted": true}}})).await;
    shop.patch("clusterserviceplan/acme-large", json!({"spec": {"namespaceSelector": only("shop")}})).await;
}

async fn settled_instances(shop: &Sandbox, brokers: &Brokers) {
    let sources = json!([
        {"secretKeyRef": {"name": "parameters", "key": "json"}},
        {"secretKeyRef": {"name": "parameters", "key": "key"}, "path": "backup.key"},
        {"configMapKeyRef": {"name": "settings", "key": "json"}},
    ]);
    let watched = json!([{"secretKeyRef": {"name": "watched", "key": "json"}}]);
    let namespaced = json!({
        "clusterServiceClassExternalName": null, "clusterServicePlanExternalName": null,
        "serviceClassExternalName": "team", "servicePlanExternalName": "small",
    });
    brokers.acme.once(Op::Provision, Script::normal().with("dashboard_url", json!("https://dashboard.example/1")));
    for (name, spec) in [
        ("ready", json!({})),
        ("namespaced", namespaced),
        ("shared", json!({"sharedWith": only("reports")})),
        ("retained", json!({"deletionPolicy": "Retain", "externalID": "supplied-id"})),
        ("from-sources", json!({"parametersFrom": sources})),
        ("watching", json!({"parametersFrom": watched, "watchParametersFromChanges": true})),
        ("paused", json!({})),
        ("update-refused", json!({})),
        ("updating", json!({})),
        ("deprovisioning", json!({})),
    ] {
        create_ready(shop, instance(name, spec)).await;
    }
    shop.patch("serviceinstance/ready", json!({"metadata": {"labels": {keys::PROTECTED: "true"}}})).await;
    pause_with_change(shop, "serviceinstance/paused", json!({"parameters": {"size": 2}})).await;

    brokers.acme.once(Op::Provision, Script::error(400, "over quota"));
    shop.create(instance("refused", json!({}))).await;
    shop.wait_condition("serviceinstance/refused", "Stalled", "True").await;
    brokers.acme.once(Op::Update, Script::error(400, "too large"));
    shop.patch("serviceinstance/update-refused", json!({"spec": {"parameters": {"size": 99}}})).await;
    shop.wait_condition("serviceinstance/update-refused", "Stalled", "True").await;
}

async fn settled_bindings(Namespaces { shop, reports, .. }: &Namespaces, brokers: &Brokers) {
    let template = json!({"labels": {"app": "shop"}, "data": {"URL": "db://{{ .host }}:{{ .port }}"}});
    let from_sources = json!({
        "parametersFrom": [{"secretKeyRef": {"name": "parameters", "key": "json"}}],
        "secretTransforms": [
            {"addKeysFrom": {"secretRef": {"namespace": "shop", "name": "extra-keys"}}},
            {"addKey": {"key": "address", "jsonPathExpression": "{.host}:{.port}"}},
            {"renameKey": {"from": "host", "to": "server"}},
        ],
    });
    for (name, spec) in [
        ("ready", json!({"secretTemplate": template, "type": "postgresql", "rotation": {"every": "720h"}})),
        ("namespaced", json!({"instanceRef": {"name": "namespaced"}})),
        ("from-sources", from_sources),
        ("paused", json!({})),
        ("overlap", json!({"rotation": {"keepOld": "24h"}})),
        ("rotating", json!({})),
        ("revoking", json!({"rotation": {"keepOld": "1s"}})),
        ("unbinding", json!({})),
    ] {
        create_ready(shop, binding(name, spec)).await;
    }
    create_ready(reports, binding("guest", json!({"instanceRef": {"namespace": "shop", "name": "shared"}}))).await;
    let lists_it = |found: &Value| found["status"]["sharedBindings"].is_array();
    shop.wait_for("serviceinstance/shared", "lists the other namespace's binding", lists_it).await;
    pause_with_change(shop, "servicebinding/paused", json!({"rotateRequests": 1})).await;

    shop.patch("servicebinding/overlap", json!({"spec": {"rotateRequests": 1}})).await;
    let has_rotated = |found: &Value| found["status"]["credentials"]["rotateRequests"] == 1;
    shop.wait_for("servicebinding/overlap", "has rotated", has_rotated).await;

    brokers.acme.once(Op::Bind, Script::error(400, "no such role"));
    shop.create(binding("refused", json!({}))).await;
    shop.wait_condition("servicebinding/refused", "Stalled", "True").await;
}

async fn operations_in_progress(shop: &Sandbox, brokers: &Brokers) {
    let rotate = || json!({"spec": {"rotateRequests": 1}});
    let resize = json!({"spec": {"clusterServicePlanExternalName": "large", "parameters": {"size": 2}}});
    let defer = |operation| brokers.acme.once(operation, Script::deferred(&brokers.finish));
    for (operation, object) in
        [(Op::Provision, instance("provisioning", json!({}))), (Op::Bind, binding("binding", json!({})))]
    {
        defer(operation);
        wait_polled(shop, &reference(&shop.create(object).await)).await;
    }
    for (operation, object, patch) in [
        (Op::Update, "serviceinstance/updating", resize),
        (Op::Bind, "servicebinding/rotating", rotate()),
        (Op::Unbind, "servicebinding/revoking", rotate()),
    ] {
        defer(operation);
        shop.patch(object, patch).await;
        wait_polled(shop, object).await;
    }
    for (operation, object) in
        [(Op::Deprovision, "serviceinstance/deprovisioning"), (Op::Unbind, "servicebinding/unbinding")]
    {
        defer(operation);
        shop.delete(object).await;
        wait_polled(shop, object).await;
    }
}

async fn wait_polled(shop: &Sandbox, object: &str) {
    shop.wait_for(object, "is being polled", |found| found["status"]["asyncOpInProgress"] == true).await;
}

async fn pause_with_change(shop: &Sandbox, object: &str, spec: Value) {
    shop.patch(object, json!({"metadata": {"annotations": {keys::PAUSED: "true"}}, "spec": spec})).await;
    shop.wait_condition(object, "Paused", "True").await;
}

async fn create_ready(namespace: &Sandbox, object: Value) {
    namespace.wait_ready(&reference(&namespace.create(object).await)).await;
}

fn instance(name: &str, spec: Value) -> Value {
    let usual = json!({
        "clusterServiceClassExternalName": "acme", "clusterServicePlanExternalName": "small", "parameters": {"size": 1},
    });
    json!({"kind": "ServiceInstance", "metadata": {"name": name}, "spec": merged(usual, spec)})
}

fn binding(name: &str, spec: Value) -> Value {
    let spec = merged(json!({"instanceRef": {"name": "ready"}}), spec);
    json!({"kind": "ServiceBinding", "metadata": {"name": name}, "spec": spec})
}

fn only(namespace: &str) -> Value {
    json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}})
}

fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}
