//! Binding to another team's instance.

use catalog_api::keys;
use catalog_tests::broker::Op;
use catalog_tests::condition;
use serde_json::json;

use super::{Campus, binding_to, only};
use crate::admission::{annotated, binding, named, until_verdict, with};

#[tokio::test]
async fn consent_is_given_withdrawn_and_revoked() {
    let campus = Campus::open().await;
    let Campus { shop, reports, billing, .. } = &campus;
    let mut log = campus.transcript();
    log.create("before the instance exists", billing, binding_to(shop, "orders")).await;
    campus.provision(shop, "orders", "small", json!({})).await;
    shop.catalog(["share", "orders", &reports.name]).await.ok();
    log.create("a team that it is not shared with", billing, binding_to(shop, "orders")).await;

    for (tenant, binding) in [(shop, binding("orders", json!({}))), (reports, binding_to(shop, "orders"))] {
        tenant.create(named("app", binding)).await;
        tenant.wait_ready("servicebinding/app").await;
    }
    let credentials = reports.secret("app").await;
    assert_ne!(credentials, shop.secret("app").await);
    assert_eq!(campus.broker.bindings().len(), 2);
    let guest = json!([{"namespace": reports.name, "name": "app", "consented": true}]);
    shop.wait_for("serviceinstance/orders", "names its guest", |found| found["status"]["sharedBindings"] == guest)
        .await;

    let said = shop.catalog("unshare orders").await;
    assert!(said.success() && said.stderr.contains("--revoke"), "{said}");
    let flagged = reports.wait_condition("servicebinding/app", "SharingWithdrawn", "True").await;
    assert_eq!(condition(&flagged, "Ready")["status"], "True");
    assert_eq!(reports.secret("app").await, credentials);
    until_verdict(reports, binding_to(shop, "orders"), "denied").await;
    log.create("a new binding after consent is withdrawn", reports, binding_to(shop, "orders")).await;
    log.patch("a rotation after it", reports, "ServiceBinding/app", json!({"spec": {"rotateRequests": 1}})).await;
    log.patch("a guest abandons its binding", reports, "ServiceBinding/app", annotated(keys::ABANDON, "true")).await;
    let no_finalizer = json!({"metadata": {"finalizers": null}});
    log.patch("or removes its finalizer", reports, "ServiceBinding/app", no_finalizer).await;
    insta::assert_snapshot!(log);

    reports.catalog("pause binding app").await.ok();
    shop.catalog("unshare orders --revoke --yes --wait").await.ok();
    reports.wait_gone("servicebinding/app").await;
    reports.wait_gone("secret/app").await;
    assert_eq!(campus.broker.bindings().len(), 1);
}

#[tokio::test]
async fn a_guest_holds_up_the_deletion_and_is_named() {
    let campus = Campus::open().await;
    let Campus { shop, reports, .. } = &campus;
    campus.provision(shop, "orders", "small", json!({"sharedWith": only(reports)})).await;
    reports.create(named("app", binding_to(shop, "orders"))).await;
    reports.wait_ready("servicebinding/app").await;

    shop.delete("serviceinstance/orders").await;
    let held = shop.wait_reason("serviceinstance/orders", "Ready", "DeprovisionBlockedByExistingCredentials").await;
    assert!(
        condition(&held, "Ready")["message"].as_str().unwrap().contains(&format!("{}/app", reports.name)),
        "{held}"
    );
    assert!(campus.broker.calls_of(Op::Deprovision).is_empty());

    reports.delete("servicebinding/app").await;
    shop.wait_gone("serviceinstance/orders").await;
    assert!(campus.broker.instances().is_empty());
}

/// Admission lets a restored binding in before its instance, so only the controller stands in its way.
#[tokio::test]
async fn a_restored_binding_without_consent_gets_nothing_learns_nothing_and_holds_up_nothing() {
    let campus = Campus::open().await;
    let Campus { admin, shop, billing, .. } = &campus;
    campus.provision(shop, "orders", "small", json!({})).await;
    let restorer = admin.in_namespace(&billing.name).await;
    let mut told = Vec::new();
    for name in ["orders", "absent"] {
        let restored = with(
            annotated(keys::ORIGIN, "generated"),
            json!({"spec": {"externalID": format!("{}-{name}", billing.name)}}),
        );
        restorer.create(named(name, with(binding_to(shop, name), restored))).await;
        let seen = billing.wait_condition(&format!("servicebinding/{name}"), "Ready", "False").await;
        let conditions = seen["status"]["conditions"].as_array().unwrap().iter();
        told.push(
            conditions
                .map(|one| format!("{} {} {}\n", one["type"], one["reason"], one["message"]))
                .collect::<String>()
                .replace(name, "NAME"),
        );
    }
    assert_eq!(told[0], told[1]);

    shop.delete("serviceinstance/orders").await;
    shop.wait_gone("serviceinstance/orders").await;
    assert!(campus.broker.calls_of(Op::Bind).is_empty());
}
