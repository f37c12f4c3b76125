//! What one team cannot do to another.

use catalog_api::keys;
use catalog_tests::Cluster;
use serde_json::json;

use super::Campus;
use crate::admission::{annotated, binding, named, object, with};

#[tokio::test]
async fn no_team_reads_the_credentials_or_claims_the_instance_of_another() {
    let campus = Campus::open().await;
    let Campus { shop, reports, billing, .. } = &campus;
    let mut log = campus.transcript();
    let id = campus.provision(shop, "orders", "small", json!({})).await["spec"]["externalID"].take();
    shop.create(named("app", binding("orders", json!({})))).await;
    let binding_id = shop.wait_ready("servicebinding/app").await["spec"]["externalID"].take();
    campus.provision(reports, "own", "small", json!({})).await;

    for tenant in [reports, billing] {
        let intruder = tenant.in_namespace(&shop.name).await;
        assert!(intruder.kubectl("get secret app").await.err().contains("Forbidden"));
    }
    let theirs = json!({"namespace": shop.name, "name": "app"});
    let broker = object(
        "ClusterServiceBroker",
        json!({"url": campus.broker.url(), "authInfo": {"basic": {"secretRef": theirs}}}),
    );
    for (case, object) in [
        (
            "copying their Secret into a binding",
            binding("own", json!({"secretTransforms": [{"addKeysFrom": {"secretRef": theirs}}]})),
        ),
        ("sending it to a broker", broker),
        ("their binding's id", binding("own", json!({ "externalID": binding_id }))),
        ("their instance's id", campus.order("small", json!({ "externalID": id }))),
        ("that id in upper case", campus.order("small", json!({"externalID": id.as_str().unwrap().to_uppercase()}))),
        ("adopting it", with(campus.order("small", json!({ "externalID": id })), annotated(keys::ADOPT, "true"))),
    ] {
        log.create(case, reports, object).await;
    }
    let namespace_admin = campus.admin.in_namespace(&billing.name).await.user("admin").await;
    let restored = with(campus.order("small", json!({ "externalID": id })), annotated(keys::ORIGIN, "generated"));
    log.create("restoring it, as the admin of another namespace", &namespace_admin, restored).await;
    insta::assert_snapshot!(log);

    let forged = [
        "patch",
        "serviceinstance/own",
        "--subresource=status",
        "--type=merge",
        "-p",
        r#"{"status": {"target": null}}"#,
    ];
    assert!(reports.kubectl(forged).await.err().contains("Forbidden"));
}

#[tokio::test]
async fn with_the_chart_value_no_team_claims_a_retained_instance() {
    let cluster = Cluster::builder().set("requireAdoptForSuppliedIDs=true").start().await;
    let campus = Campus::on(&cluster).await;
    campus.register().await;
    let Campus { admin, shop, reports, .. } = &campus;
    let mut log = campus.transcript();
    let id = campus.provision(shop, "orders", "small", json!({"deletionPolicy": "Retain"})).await["spec"]["externalID"]
        .take();
    shop.delete("serviceinstance/orders").await;
    shop.wait_gone("serviceinstance/orders").await;
    assert_eq!(campus.broker.instances().len(), 1);

    let claim = campus.order("small", json!({ "externalID": id }));
    log.create("another team", reports, claim.clone()).await;
    log.create("an admin of the namespace", &admin.in_namespace(&shop.name).await.user("admin").await, claim).await;
    insta::assert_snapshot!(log);
}
