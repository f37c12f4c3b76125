use std::collections::BTreeSet;

use futures::future::join_all;

use super::*;

#[tokio::test]
async fn admission_refuses_what_would_pass_a_limit_and_a_lower_limit_deletes_nothing() {
    let platform = Platform::open().await;
    platform.enforce(json!({"maxInstances": 3, "maxMonthlyCost": {"usd": 500}})).await;
    platform.provision_as("orders", on_plan("large")).await;
    platform.provision_as("cache", json!({})).await;
    let (team, mut transcript) = (&platform.team, platform.transcript());
    transcript.create("A second large one", team, platform.manifest("new", on_plan("large"))).await;
    transcript
        .patch("A change to the large plan", team, "ServiceInstance/cache", json!({"spec": on_plan("large")}))
        .await;
    // The webhook does not cache so large a field, and has to count the instance all the same.
    let shared = json!({"sharedWith": {"matchLabels": {"a": "b"}}, "sharedBindingParameters": {"a": "b".repeat(2000)}});
    platform.provision_as("third", shared).await;
    transcript.record("A fourth", until_verdict(team, platform.manifest("new", json!({})), "denied").await);
    let restored =
        json!({"metadata": {"annotations": {keys::ORIGIN: "generated"}}, "spec": {"externalID": "restored"}});
    transcript.create("A fourth, from a backup", &platform, with(platform.manifest("new", json!({})), restored)).await;
    insta::assert_snapshot!(transcript);
    let elsewhere = platform.cluster.sandbox().await;
    assert_eq!(verdict(&elsewhere, &platform.manifest("new", on_plan("large"))).await, "  admitted\n");

    platform.enforce(json!({"maxInstances": 1, "maxMonthlyCost": {"usd": 5}})).await;
    team.catalog("update cache -p size=2 --wait").await.ok();
    team.catalog("update orders --plan small --wait").await.ok();
    assert_eq!(platform.changes(), [Op::Provision, Op::Provision, Op::Provision, Op::Update, Op::Update]);
}

#[tokio::test]
async fn the_controller_holds_back_a_plan_change_that_admission_has_let_through() {
    let platform = Platform::open().await;
    for name in ["a", "b"] {
        platform.provision_as(name, json!({})).await;
        platform.annotate(&instance(name), "paused", json!("true")).await;
        platform.edit(&instance(name), on_plan("large")).await;
    }
    platform.enforce(json!({"maxMonthlyCost": {"usd": 500}})).await;
    let moved = Gate::new();
    platform.broker.once(Op::Update, Script::deferred(&moved));
    platform.annotate(&instance("a"), "paused", Value::Null).await;
    platform.broker.wait_for_call(Op::Update, 1).await;
    platform.annotate(&instance("b"), "paused", Value::Null).await;
    platform.stalled(&instance("b"), "other instances use 400.00 USD: a (400.00 USD)").await;

    moved.open();
    platform.ready(&instance("a")).await;
    assert_eq!(platform.broker.calls_of(Op::Update).len(), 1);
    platform.remove(&instance("a")).await;
    platform.ready(&instance("b")).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn fifty_simultaneous_orders_under_a_limit_of_two_make_two_provisions_across_a_restart() {
    let cluster = Cluster::builder().start().await;
    let platform = Platform::unregistered(&cluster).await;
    platform.enforce(json!({"maxInstances": 2})).await;
    let provisioned = |platform: &Platform| {
        BTreeSet::from_iter(platform.broker.calls_of(Op::Provision).into_iter().map(|call| call.instance_id))
    };
    let until_settled = async |ns: &Sandbox, ready: usize| {
        let is_settled = |all: Vec<Value>| {
            let count = |is: fn(&Value) -> bool| all.iter().filter(|it| is(it)).count();
            let refused = count(|it| condition(it, "Stalled")["reason"] == "LimitReached");
            (count(|it| holds(it, "Ready")), refused) == (ready, all.len() - ready)
        };
        eventually("each order is Ready or over the limit", || async { is_settled(ns.list("serviceinstances").await) })
            .await;
    };

    // Admission lets all of these through, because their class is not listed yet. Listing it wakes them at once.
    join_all((0..50).map(|n| platform.team.create(platform.instance(&format!("db-{n}"), json!({}))))).await;
    let answered = Gate::new();
    platform.broker.always(Op::Provision, Script::normal().hold_answer(&answered));
    platform.register(json!({})).await;
    platform.broker.wait_for_call(Op::Provision, 2).await;
    cluster.restart("controller").await;
    platform.broker.wait_for_call(Op::Provision, 4).await;
    answered.open();
    until_settled(&platform, 2).await;
    assert_eq!((provisioned(&platform).len(), platform.broker.instances().len()), (2, 2));

    // With the class listed, admission and the controller race each other, and a restart comes in the middle.
    let other = cluster.sandbox().await;
    let orders = join_all((0..50).map(|n| other.try_create(platform.instance(&format!("db-{n}"), json!({})))));
    let restart = async {
        platform.broker.wait_for_call(Op::Provision, 5).await;
        cluster.restart("controller").await;
    };
    let (admitted, ()) = tokio::join!(orders, restart);
    assert!(
        admitted
            .iter()
            .all(|order| order.as_ref().err().is_none_or(|error| format!("{error:#}").contains("2 instances")))
    );
    until_settled(&other, 2).await;
    assert_eq!(provisioned(&platform).len(), 4);

    // A place that becomes free goes to one of those that wait, and so do those of a higher limit.
    let ready = platform.list("serviceinstances").await.into_iter().find(|it| holds(it, "Ready")).unwrap();
    platform.remove(&instance(ready["metadata"]["name"].as_str().unwrap())).await;
    until_settled(&platform, 2).await;
    let only_here = json!({"matchLabels": {"kubernetes.io/metadata.name": platform.name}});
    other.kubectl("delete serviceinstances --all").await.ok();
    platform.apply(platform.policy(json!({"maxInstances": 5, "namespaceSelector": only_here}))).await.ok();
    until_settled(&platform, 5).await;
    assert_eq!(platform.broker.instances().len(), 5);
}
