//! Looking after a service.

use super::*;
use crate::admission::{object, until_verdict};

#[tokio::test]
async fn credentials_are_rotated_and_a_service_is_guarded_paused_retained_and_adopted() {
    let desk = Desk::open("upkeep").await.with_database().await;
    let mut session = desk.session();
    let before = desk.ns.secret("db").await;
    session
        .run_all(&["rotate db --wait", "rotate db --every 720h --keep-old 2h --wait", "rotate db --unschedule --wait"])
        .await;
    assert_ne!(desk.ns.secret("db").await, before);
    assert_eq!(desk.broker.calls_of(Op::Bind).len(), 2);

    session.run_all(&["protect db", "deprovision db", "unprotect db", "pause instance db"]).await;
    desk.ns.wait_condition("serviceinstance/db", "Paused", "True").await;
    session.run("update db -p size=2 --wait").await.err();
    assert!(desk.broker.calls_of(Op::Update).is_empty());
    session.run("resume instance db").await.ok();
    desk.ns.wait_ready("serviceinstance/db").await;

    session.run("deprovision db --retain --unbind --wait").await.ok();
    let id = desk.broker.instances().into_keys().next().expect("the service stays");
    session.run(&format!("adopt db --external-id {id} --class mysql --plan small --wait")).await.ok();
    session.run("adopt typo --external-id upkeep-typo --class mysql --plan small --wait").await.err();
    assert_eq!(desk.broker.instances().len(), 1);
    session.assert_snapshot("upkeep");
}

#[tokio::test]
async fn an_upgrade_of_a_class_stops_at_the_first_failure() {
    let desk = Desk::open("upgrade").await;
    for name in ["a", "b", "c", "d"] {
        desk.ns.catalog(format!("provision {name} --class mysql --plan small -p region=eu-west --wait")).await.ok();
    }
    let newer = json!({"version": "1.1.0", "description": "Security fixes"});
    desk.broker.edit_service(|service| service["plans"][0]["maintenance_info"] = newer);
    desk.ns.catalog("sync broker acme --wait").await.ok();
    for name in ["a", "b", "c", "d"] {
        let is_offered = |found: &Value| found["status"]["upgradeAvailable"].is_object();
        desk.ns.wait_for(&format!("serviceinstance/{name}"), "can be upgraded", is_offered).await;
    }
    let order = json!({
        "serviceClassExternalName": "mysql", "servicePlanExternalName": "small",
        "parameters": {"region": "eu-west"}, "maintenanceInfo": {"version": "1.1.0"},
    });
    until_verdict(&desk.ns, object("ServiceInstance", order), "admitted").await;
    let mut session = desk.session();
    session.run_all(&["get instances", "upgrade a", "upgrade a", "upgrade --class mysql --dry-run"]).await;
    desk.broker.once(Op::Update, Script::normal());
    desk.broker.once(Op::Update, Script::error(400, "not during a backup"));
    session.run_all(&["upgrade --class mysql --concurrency 1", "get instances"]).await;
    session.assert_snapshot("upgrade");
    assert_eq!(desk.broker.calls_of(Op::Update).len(), 3);
}
