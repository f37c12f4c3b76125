//! Who may order what, and from which of several brokers.

use catalog_api::{keys, names};
use catalog_tests::broker::{Op, ScriptedBroker, service};
use catalog_tests::{Cluster, Sandbox};
use serde_json::json;

use super::{Campus, only};
use crate::admission::{annotated, named, until_verdict, with};

#[tokio::test]
async fn a_limit_closes_a_plan_to_new_orders_only() {
    let campus = Campus::open().await;
    let Campus { admin, shop, reports, billing, .. } = &campus;
    let (class, mut log) = (campus.class(), campus.transcript());
    campus.provision(reports, "early", "large", json!({})).await;
    campus.provision(reports, "modest", "small", json!({})).await;

    admin.catalog(["access", class, "large", "--namespaces", &shop.name]).await.ok();
    admin.catalog(["access", class, "--namespaces", &format!("{},{}", shop.name, reports.name)]).await.ok();
    assert!(admin.catalog(["access", class]).await.ok().contains(&shop.name));
    until_verdict(reports, campus.order("large", json!({})), "denied").await;
    until_verdict(billing, campus.order("small", json!({})), "denied").await;

    log.create("the team that may", shop, campus.order("large", json!({}))).await;
    log.create("a team that may order another plan", reports, campus.order("large", json!({}))).await;
    log.create("a team that may order none", billing, campus.order("small", json!({}))).await;
    let change = |plan: &str| json!({"spec": {"clusterServicePlanExternalName": plan}});
    log.patch("a move to the closed plan", reports, "ServiceInstance/modest", change("large")).await;
    log.patch("a move away from it", reports, "ServiceInstance/early", change("small")).await;
    let lift = json!({"spec": {"namespaceSelector": null}});
    let large = format!("ClusterServicePlan/{}", names::object_name(&format!("{class}-large")));
    for (what, object) in [
        ("plan", large),
        ("class", format!("ClusterServiceClass/{}", names::object_name(class))),
        ("broker", format!("ClusterServiceBroker/{class}")),
    ] {
        log.patch(&format!("lifting the limit on the {what}"), reports, &object, lift.clone()).await;
    }
    insta::assert_snapshot!(log);

    let offered = async |tenant: &Sandbox| {
        let listing = tenant.catalog(["marketplace", "--search", class]).await.stdout;
        ["small", "large"].map(|plan| listing.contains(plan))
    };
    assert_eq!(
        [offered(shop).await, offered(reports).await, offered(billing).await],
        [[true, true], [true, false], [false, false]]
    );
    assert_eq!(reports.create(campus.order("", json!({}))).await["spec"]["clusterServicePlanExternalName"], "small");

    reports.patch("serviceinstance/early", json!({"spec": {"parameters": {"size": 2}}})).await;
    assert_eq!(campus.broker.wait_for_call(Op::Update, 1).await.body["parameters"], json!({"size": 2}));
    reports.catalog("bind early --wait").await.ok();

    let broker = format!("clusterservicebroker/{class}");
    campus.broker.edit_service(|service| service["plans"][1]["description"] = "Larger".into());
    admin.patch(&broker, json!({"spec": {"relistRequests": 1}})).await;
    admin.wait_ready(&broker).await;
    assert!(
        reports.try_create(named("late", campus.order("large", json!({})))).await.is_err(),
        "a relist keeps the limit"
    );
}

#[tokio::test]
async fn the_controller_holds_back_an_order_that_came_before_the_catalog() {
    let campus = Campus::on(&Cluster::shared().await).await;
    let Campus { admin, reports, .. } = &campus;
    reports.create(named("eager", campus.order("small", json!({})))).await;
    let mut broker = json!(campus.broker.object(None));
    broker["spec"]["namespaceSelector"] = json!({"matchLabels": {"tier": "gold"}});
    admin.create(broker).await;
    reports.wait_reason("serviceinstance/eager", "Ready", "PlanNotAllowedInNamespace").await;
    assert!(campus.broker.calls_of(Op::Provision).is_empty());

    admin.patch(&format!("namespace/{}", reports.name), json!({"metadata": {"labels": {"tier": "gold"}}})).await;
    reports.wait_ready("serviceinstance/eager").await;
}

#[tokio::test]
async fn a_limit_on_one_of_two_brokers_settles_an_order_that_waits() {
    let campus = Campus::on(&Cluster::shared().await).await;
    let Campus { admin, shop, billing, .. } = &campus;
    let (class, eager) = (campus.class(), "serviceinstance/eager");
    // Paused until both are listed, or it would go to the first.
    shop.create(with(named("eager", campus.order("small", json!({}))), annotated(keys::PAUSED, "true"))).await;
    let second = ScriptedBroker::start(&format!("{class}-second"));
    second.set_catalog(json!({"services": [service(class, &["small"])]}));
    for broker in [&campus.broker, &second] {
        admin.create(json!(broker.object(None))).await;
        admin.wait_ready(&format!("clusterservicebroker/{}", broker.name())).await;
    }
    shop.patch(eager, json!({"metadata": {"annotations": {keys::PAUSED: null}}})).await;
    shop.wait_for(eager, "needs a choice", |found| found["status"].to_string().contains("several brokers")).await;

    admin.patch(&format!("clusterservicebroker/{class}"), json!({"spec": {"namespaceSelector": only(billing)}})).await;
    assert_eq!(shop.wait_ready(eager).await["spec"]["brokerName"], second.name());
}

#[tokio::test]
async fn one_catalog_under_two_accounts_needs_a_choice_that_then_stays() {
    let campus = Campus::open().await;
    let Campus { admin, shop, reports, billing, .. } = &campus;
    let (class, mut log) = (campus.class(), campus.transcript());
    let early = campus.provision(shop, "early", "small", json!({})).await;

    let second = ScriptedBroker::start(&format!("{class}-second"));
    second.set_catalog(json!({"services": [service(class, &["small", "large"])]}));
    let mut broker = json!(second.object(None));
    broker["spec"]["namespaceSelector"] = json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [billing.name]}]});
    admin.create(broker).await;
    for name in [class, second.name()] {
        admin.wait_ready(&format!("clusterservicebroker/{name}")).await;
    }
    until_verdict(shop, campus.order("unlisted", json!({"brokerName": second.name()})), r#""large", "small""#).await;

    log.create("no broker named", reports, campus.order("small", json!({}))).await;
    log.create("only one is open to the team", billing, campus.order("small", json!({}))).await;
    log.create("a broker that lacks the class", reports, campus.order("small", json!({"brokerName": "third"}))).await;
    log.patch("a move to the other", shop, "ServiceInstance/early", json!({"spec": {"brokerName": second.name()}}))
        .await;
    insta::assert_snapshot!(log);

    reports
        .catalog(["provision", "late", "--class", class, "--plan", "small", "--broker", second.name(), "--wait"])
        .await
        .ok();
    admin.patch(&format!("clusterservicebroker/{class}"), json!({"spec": {"namespaceSelector": only(billing)}})).await;
    shop.patch("serviceinstance/early", json!({"spec": {"parameters": {"size": 2}}})).await;
    let updated = shop.wait_ready("serviceinstance/early").await;
    assert_eq!(updated["spec"]["clusterServicePlanRef"], early["spec"]["clusterServicePlanRef"]);
    let calls = |broker: &ScriptedBroker| [Op::Provision, Op::Update].map(|operation| broker.calls_of(operation).len());
    assert_eq!([calls(&campus.broker), calls(&second)], [[1, 1], [1, 0]]);
}
