//! What someone on call sees.

use super::*;

#[tokio::test]
async fn a_broker_whose_calls_fail_is_reported_until_one_succeeds() {
    let platform = Platform::open().await;
    platform.provision(json!({})).await;
    platform.bind(json!({})).await;
    platform.broker.set_online(false);
    platform.edit(BINDING, json!({"rotateRequests": 1})).await;
    platform.wait_condition(&platform.broker_object(), "CallsFailing", "True").await;

    let doctor = platform.catalog("doctor").await;
    assert!(
        !doctor.success() && doctor.stdout.contains(&format!("{} (Ready,CallsFailing)", platform.name)),
        "{}",
        doctor.stdout
    );
    let series = format!("servicecatalog_broker_calls_failing{{broker=\"{}\",namespace=\"\"}} 1", platform.name);
    assert!(platform.cluster.metrics("controller").await.contains(&series));
    assert!(platform.kubectl(["get", &platform.broker_object()]).await.ok().contains("BrokerCallsFailing"));
    assert!(platform.kubectl("get servicebindings").await.ok().contains("RotationFailed"));
    assert!(platform.catalog("get bindings").await.ok().contains("Ready,RotationFailed"));

    platform.broker.always(Op::Bind, Script::error(400, "no more users"));
    platform.broker.set_online(true);
    platform.stalled(BINDING, "no more users").await;
    platform.wait_for(&platform.broker_object(), "has recovered", |it| !holds(it, "CallsFailing")).await;
    assert!(platform.kubectl("get servicebindings").await.ok().contains("RotationFailed"));

    platform.broker.behave();
    platform.catalog("rotate app --wait").await.ok();
    assert!(platform.get(BINDING).await["status"]["warning"].is_null());
}

#[tokio::test]
async fn a_copy_of_a_class_can_be_ordered_and_changes_nothing_for_the_original() {
    let platform = Platform::open().await;
    platform.provision(json!({})).await;
    // This name comes before the original's, which has the same id.
    let copy = format!("a-{}", platform.name);
    platform.catalog(["create", "class", &copy, "--from", &platform.name, "--scope", "cluster"]).await.ok();
    platform
        .patch(
            &format!("clusterserviceclass/{copy}"),
            json!({"spec": {"defaultProvisionParameters": {"tier": "gold"}}}),
        )
        .await;
    platform.enforce(json!({"maxInstances": 2, "deprecated": {"message": "Moving to v2"}})).await;
    assert!(platform.team.catalog(["explain", &copy]).await.stderr.contains("Moving to v2"));
    let marketplace = platform.team.catalog(["marketplace", "--broker", &platform.name]).await.stdout;
    assert!(marketplace.lines().any(|row| row.contains(&copy) && row.contains("(deprecated)")), "{marketplace}");

    let order = |name: &str| platform.team.catalog(["provision", name, "--class", &copy, "--plan", "small", "--wait"]);
    order("second").await.ok();
    let sent = platform.broker.calls_of(Op::Provision).pop().unwrap().body;
    assert_eq!((&sent["plan_id"], &sent["parameters"]), (&json!(platform.plan_id("small")), &json!({"tier": "gold"})));
    assert!(order("third").await.err().contains("2 instances"));
    for name in ["db", "second"] {
        platform.team.catalog(["update", name, "--plan", "large", "--wait"]).await.ok();
        platform.team.catalog(["bind", name, "--wait"]).await.ok();
    }
    assert_eq!(platform.broker.instances().values().filter(|it| it.plan_id == platform.plan_id("large")).count(), 2);

    platform.broker.set_catalog(
        json!({"services": [catalog_tests::broker::service(&format!("{}-2", platform.name), &["small"])]}),
    );
    platform.relist().await;
    let again =
        platform.catalog(["create", "class", "again", "--from", &platform.name, "--scope", "cluster"]).await.err();
    assert!(again.contains("has no plan that can be ordered"), "{again}");
}
