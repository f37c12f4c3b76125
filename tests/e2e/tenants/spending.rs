//! What it all costs, and a cap on it.

use catalog_tests::Cluster;
use serde_json::{Value, json};

use super::Campus;
use crate::admission::{binding, named, until_verdict};

#[tokio::test]
async fn a_team_sees_its_own_usage_and_the_admin_sees_all() {
    let campus = Campus::on(&Cluster::shared().await).await;
    campus.broker.edit_service(|service| {
        service["plans"][0]["name"] = "=small".into();
        service["plans"][1]["free"] = false.into();
        service["plans"][1]["metadata"] = json!({"costs": [{"amount": {"usd": 40.0}, "unit": "MONTHLY"}]});
    });
    campus.register().await;
    let Campus { admin, shop, reports, billing, .. } = &campus;
    for (tenant, name, plan) in [(shop, "bound", "large"), (shop, "idle", "large"), (reports, "tiny", "=small")] {
        campus.provision(tenant, name, plan, json!({})).await;
    }
    shop.create(binding("bound", json!({}))).await;

    let usage: Value = serde_json::from_str(&shop.catalog("usage -o json").await.ok()).unwrap();
    assert_eq!((&usage["instances"], &usage["items"][0]["unbound"]), (&json!(2), &json!(["idle"])));
    assert_eq!(usage["monthlyCost"].as_object().unwrap().values().map(Value::as_f64).collect::<Vec<_>>(), [Some(80.0)]);
    assert!(billing.catalog("usage -A").await.err().contains("list"));

    let sheet = admin.catalog("usage -A -o csv").await.ok();
    let rows: Vec<&str> = sheet.lines().filter(|row| row.contains(campus.class())).collect();
    assert_eq!(rows.len(), 2, "{sheet}");
    assert!(rows.iter().any(|row| row.contains(&reports.name) && row.contains("'=small")), "{sheet}");
}

#[tokio::test]
async fn a_resource_quota_caps_the_number_of_instances() {
    let campus = Campus::open().await;
    let (shop, count) = (&campus.shop, "count/serviceinstances.servicecatalog.k8s.io");
    let admin = campus.admin.in_namespace(&shop.name).await;
    admin.kubectl(format!("create quota services --hard={count}=1")).await.ok();
    let until_there_is_room = async || {
        admin.wait_for("resourcequota/services", "counts none", |quota| quota["status"]["used"][count] == "0").await;
        // The API server checks quotas against a cache too.
        until_verdict(shop, campus.order("small", json!({})), "admitted").await;
    };
    until_there_is_room().await;

    campus.provision(shop, "first", "small", json!({})).await;
    let with_id = campus.order("small", json!({ "externalID": shop.name }));
    let refusal = shop.apply(named("second", with_id.clone())).await.err();
    assert!(refusal.contains("exceeded quota: services"), "{refusal}");
    assert_eq!(campus.broker.instances().len(), 1);
    assert!(shop.kubectl("delete quota services").await.err().contains("Forbidden"));

    shop.delete("serviceinstance/first").await;
    until_there_is_room().await;
    // The refused order holds on to nothing, not even its id.
    shop.create(named("third", with_id)).await;
}
