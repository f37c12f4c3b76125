use catalog_api::{keys, names};
use catalog_tests::Cluster;
use serde_json::{Value, json};

use super::{Shop, Transcript, annotated, named, object, order, user_without_secrets, with};

fn broker(more: Value) -> Value {
    object("ServiceBroker", with(json!({"url": "https://broker.invalid"}), more))
}

#[tokio::test]
async fn a_broker_is_well_formed_and_its_secret_readable_by_whoever_routes_it() {
    let shop = Shop::open().await;
    let (ns, mut log) = (&shop.ns, shop.transcript());
    let basic = json!({"basic": {"secretRef": {"name": "login"}}});
    for (case, object) in [
        ("no URL", broker(json!({"url": null}))),
        ("no scheme", broker(json!({"url": "broker.invalid/osb"}))),
        ("a password in the URL", broker(json!({"url": "https://user:word@broker.invalid"}))),
        ("credentials without TLS", broker(json!({"url": "http://broker.invalid", "authInfo": basic}))),
        ("a CA and no verification", broker(json!({"caBundle": "YQ==", "insecureSkipTLSVerify": true}))),
        ("a CA that is not PEM", broker(json!({"caBundle": "YQ=="}))),
        ("an unknown relist behaviour", broker(json!({"relistBehavior": "Never"}))),
        ("bad settings", broker(json!({"relistDuration": "30d", "relistRequests": -1, "apiVersion": "3"}))),
        ("a timeout without end", broker(json!({"requestTimeout": "900000h"}))),
        ("both kinds of credentials", broker(json!({"authInfo": with(basic.clone(), json!({"bearer": {}}))}))),
        ("no kind of credentials", broker(json!({"authInfo": {}}))),
        ("no Secret", broker(json!({"authInfo": {"bearer": {}}}))),
        (
            "a Secret elsewhere",
            broker(json!({"authInfo": {"bearer": {"secretRef": {"name": "login", "namespace": "default"}}}})),
        ),
        (
            "a cluster broker's Secret with no namespace",
            with(broker(json!({ "authInfo": basic })), json!({"kind": "ClusterServiceBroker"})),
        ),
        (
            "an unknown property in a restriction",
            broker(json!({"catalogRestrictions": {"servicePlan": ["spec.cheap=true"]}})),
        ),
    ] {
        log.create(case, ns, object).await;
    }

    let guarded = with(broker(json!({"authInfo": basic, "url": shop.broker.url()})), annotated(keys::PAUSED, "true"));
    let blind = user_without_secrets(ns).await;
    log.create("a Secret that the user may not read", &blind, guarded.clone()).await;
    let stored = ns.create(guarded).await;
    assert_eq!(
        (&stored["spec"]["relistBehavior"], &stored["metadata"]["finalizers"]),
        (&json!("Duration"), &json!([keys::FINALIZER]))
    );
    for (case, spec) in [
        ("that user asks for a relist", json!({"relistRequests": 1})),
        ("that user changes the URL", json!({"url": "https://other.invalid"})),
        ("that user turns verification off", json!({"insecureSkipTLSVerify": true})),
    ] {
        log.patch(case, &blind, "ServiceBroker/new", json!({ "spec": spec })).await;
    }

    log.create("an empty plan", ns, object("ServicePlan", json!({}))).await;
    log.patch("a plan gets another id", ns, "ServicePlan/db-small", json!({"spec": {"externalID": "other"}})).await;
    log.patch("a class gets another broker", ns, "ServiceClass/db", json!({"spec": {"serviceBrokerName": "other"}}))
        .await;
    insta::assert_snapshot!(log);

    let long_name = "long".repeat(20);
    let spec =
        json!({"serviceBrokerName": "shop", "externalName": long_name, "externalID": "own", "description": "Ours"});
    let class = ns.create(object("ServiceClass", spec)).await;
    assert_eq!(class["metadata"]["labels"][names::EXTERNAL_NAME_LABEL], names::label_value(&long_name));
}

#[tokio::test]
#[ignore = "slow"]
async fn chart_values_limit_namespaced_brokers() {
    let allow_list = "namespacedBrokerURLAllowList={https://*.brokers.invalid}";
    let cluster = Cluster::builder().set(allow_list).set("controllerManager.replicas=0").start().await;
    let (ns, other) = (cluster.namespace("shop").await, cluster.namespace("other").await);
    let mut log = Transcript::new(&[]);
    ns.create(named("listed", broker(json!({"url": "https://a.brokers.invalid/osb"})))).await;
    log.create("a URL off the list", &ns, broker(json!({}))).await;
    log.patch("a move off the list", &ns, "ServiceBroker/listed", json!({"spec": {"url": "https://broker.invalid"}}))
        .await;
    log.create("a cluster broker", &ns, with(broker(json!({})), json!({"kind": "ClusterServiceBroker"}))).await;

    let values = ["namespacedServiceBrokerDisabled=true", "watchNamespaces={shop}", "controllerManager.replicas=0"];
    cluster.install(&catalog_tests::chart(), &values).await.ok();
    cluster.wait_until_serving().await;
    log.create("namespaced brokers are off", &ns, broker(json!({}))).await;
    log.create("and so are their classes", &ns, order("db", "small", json!({}))).await;
    log.create("a namespace that is not served", &other, super::binding("db", json!({}))).await;
    insta::assert_snapshot!(log);
}
