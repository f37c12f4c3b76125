//! Finding a service, and seeing what there is.

use super::*;

#[tokio::test]
async fn the_catalog_is_shown_by_name() {
    let desk = Desk::open("browse").await;
    desk.until_it_has_an_event("broker acme").await;
    let mut session = desk.session();
    session
        .run_all(&[
            "marketplace",
            "marketplace --search SQL -o wide",
            "marketplace --search nothing",
            "explain mysql",
            "explain mysql large",
            "explain mysq",
            "explain mysql larg",
            "get brokers",
            "get classes",
            "get plans --class mysql",
            "get plan mysql/small -o name",
            "describe broker acme",
            "describe class mysql",
            "describe plan mysql/large",
        ])
        .await;
    session.assert_snapshot("catalog");
}

#[tokio::test]
async fn what_has_left_the_catalog_says_so() {
    let desk = Desk::open("retired").await.with_database().await;
    desk.broker.edit_service(|service| drop(service["plans"].as_array_mut().unwrap().remove(0)));
    let mut session = desk.session();
    session
        .run_all(&[
            "sync broker acme --wait",
            "marketplace",
            "get plans",
            "get instances",
            "provision late --class mysql --plan small -p region=eu-west",
        ])
        .await;
    session.assert_snapshot("retired");
}

#[tokio::test]
async fn instances_and_bindings_are_shown_down_to_their_workloads() {
    let desk = Desk::open("objects").await.with_database().await;
    desk.ns.catalog("provision idle --class mysql --plan large -p region=us-east --wait").await.ok();
    desk.ns.kubectl("label serviceinstance idle team=shop").await.ok();
    desk.ns.kubectl("create deployment web --image web --replicas 0").await.ok();
    desk.ns.kubectl("set env deployment/web --from secret/db").await.ok();
    desk.until_it_has_an_event("instance db").await;
    desk.until_it_has_an_event("binding db").await;
    let mut session = desk.session();
    session
        .run_all(&[
            "get instances",
            "get instances -l team=shop -o wide",
            "get instances --plan small -o name",
            "get instance bd",
            "get bindings",
            "describe instance db",
            "describe binding db",
            "tree",
            "tree idle",
            "usage",
            "usage -o csv",
        ])
        .await;
    session.assert_snapshot("objects");

    let password = &desk.ns.secret("db").await["password"];
    assert!(!desk.ns.catalog("describe binding db").await.ok().contains(password));
    assert!(desk.ns.catalog("describe binding db --show-secrets").await.ok().contains(password));
    let listed: Value = serde_json::from_str(&desk.ns.catalog("get instances -o json").await.ok()).unwrap();
    assert_eq!(listed["items"][0]["spec"], desk.ns.get("serviceinstance/db").await["spec"]);
}

#[tokio::test]
async fn describe_says_why_it_is_not_ready_and_what_comes_next() {
    let desk = Desk::open("trouble").await;
    desk.broker.always(Op::Provision, Script::error(429, "come back tomorrow").header("retry-after", "600"));
    desk.ns.catalog("provision jobs --class queue").await.ok();
    desk.ns.wait_reason("serviceinstance/jobs", "Ready", "ProvisionCallFailed").await;
    let shown = desk.ns.catalog("describe instance jobs").await.ok();
    for part in ["come back tomorrow", "What to do:", "Next retry:", "after 1 failed attempt"] {
        assert!(shown.contains(part), "no {part:?} in:\n{shown}");
    }
}
