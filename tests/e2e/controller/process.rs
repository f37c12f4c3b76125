//! The controller as a process: crashes, signals, replicas and flags. Each test has a cluster of its own.

use catalog_tests::{Signal, chart};

use super::*;

const LEASE: &str = "lease/service-catalog-controller-manager";

#[tokio::test]
async fn a_crash_during_any_call_loses_nothing() {
    let cluster = Cluster::builder().start().await;
    let (plain, deferred) = tokio::join!(World::in_cluster(&cluster), World::in_cluster(&cluster));
    // One broker has done the work but not answered yet; the other is being polled.
    let crash_during = async |operation: Op, start: &dyn Fn(&World) -> futures::future::LocalBoxFuture<()>| {
        let done = Gate::new();
        plain.broker.once(operation, Script::normal().hold_answer(&Gate::new()));
        deferred.broker.once(operation, Script::deferred(&done));
        for world in [&plain, &deferred] {
            start(world).await;
            world.broker.wait_for_call(operation, 1).await;
        }
        let object = if matches!(operation, Op::Bind | Op::Unbind) { BINDING } else { INSTANCE };
        deferred.wait_for(object, "is being polled", |found| found["status"]["asyncOpInProgress"] == true).await;
        cluster.restart("controller").await;
        done.open();
        for world in [&plain, &deferred] {
            if operation.deletes() { world.wait_gone(object).await } else { drop(world.ready(object).await) }
        }
    };
    crash_during(Op::Provision, &|world| Box::pin(async { drop(world.order(json!({})).await) })).await;
    crash_during(Op::Update, &|world| {
        Box::pin(async { drop(world.edit(INSTANCE, json!({"parameters": {"a": 1}})).await) })
    })
    .await;
    crash_during(Op::Bind, &|world| Box::pin(async { drop(world.ask_for_binding(json!({})).await) })).await;
    for world in [&plain, &deferred] {
        world.assert_delivered("app", &id_of(&world.get(BINDING).await)).await;
        assert_eq!(world.broker.instances().into_values().next().unwrap().parameters, json!({"a": 1}));
    }
    crash_during(Op::Unbind, &|world| Box::pin(world.delete(BINDING))).await;
    crash_during(Op::Deprovision, &|world| Box::pin(world.delete(INSTANCE))).await;
    let each_once = [Op::Provision, Op::Update, Op::Bind, Op::Unbind, Op::Deprovision];
    assert_eq!(deferred.changes(), each_once);
    assert_eq!(plain.changes(), each_once.map(|operation| [operation; 2]).concat());
    plain.assert_broker_is_empty();
    deferred.assert_broker_is_empty();

    // What comes and goes while no controller runs has no status, and must not be stuck for that.
    cluster.kill("controller").await;
    plain.order(json!({})).await;
    plain.ask_for_binding(json!({})).await;
    tokio::join!(plain.delete(BINDING), plain.delete(INSTANCE));
    cluster.restart("controller").await;
    tokio::join!(plain.wait_gone(BINDING), plain.wait_gone(INSTANCE));
    assert_eq!(plain.changes().len(), 10);
}

#[tokio::test]
#[ignore = "slow"]
async fn one_replica_works_at_a_time_and_hands_over_on_sigterm_or_death() {
    let cluster = Cluster::builder().set("controllerManager.replicas=2").start().await;
    let (world, own) = tokio::join!(World::in_cluster(&cluster), cluster.namespace("catalog"));
    let holder = async || own.get(LEASE).await["spec"]["holderIdentity"].take();
    let answer = Gate::new();
    world.broker.once(Op::Provision, Script::normal().hold_answer(&answer));
    world.order(json!({})).await;
    world.broker.wait_for_call(Op::Provision, 1).await;
    world.only_ever(&[Op::Provision]).await;

    // Only the leader has called a broker.
    let leads = cluster.metrics("controller").await.contains(&world.name);
    let (leader, standby) = if leads { ("controller", "controller-2") } else { ("controller-2", "controller") };
    let first = holder().await;
    cluster.signal(leader, Signal::SIGTERM).await;
    world.only_ever(&[Op::Provision]).await;
    answer.open();
    eventually("the leader has stopped", || async { cluster.pid(leader).await.is_none() }).await;
    assert!(holds(&world.get(INSTANCE).await, "Ready"), "the call under way should be finished and recorded");
    assert!(holder().await != first, "the Lease should be given up");
    world.bind(json!({})).await;

    cluster.kill(standby).await;
    cluster.restart(leader).await;
    world.remove(BINDING).await;
    assert_eq!(world.changes(), [Op::Provision, Op::Bind, Op::Unbind]);
}

#[tokio::test]
#[ignore = "slow"]
async fn an_answer_that_comes_while_the_api_server_is_down_is_not_lost() {
    let cluster = Cluster::builder().start().await;
    let (world, answer) = (World::in_cluster(&cluster).await, Gate::new());
    world.provision(json!({})).await;
    world.broker.once(Op::Bind, Script::normal().hold_answer(&answer));
    let id = world.ask_for_binding(json!({})).await;
    world.broker.wait_for_call(Op::Bind, 1).await;
    cluster.kill("apiserver").await;
    answer.open();
    cluster.restart_apiserver().await;
    world.ready(BINDING).await;
    world.assert_delivered("app", &id).await;
    cluster.wait_until_serving().await;
    world.update(json!({"parameters": {"a": 1}})).await;
    assert!(!world.changes().contains(&Op::Unbind));
}

#[tokio::test]
#[ignore = "slow"]
async fn the_charts_values_change_what_the_controller_does() {
    let cluster = Cluster::builder().start().await;
    let world = World::in_cluster(&cluster).await;
    world.provision(json!({})).await;
    world.bind(json!({})).await;
    let cluster_id = world.broker.wait_for_call(Op::Provision, 1).await.body["organization_guid"].take();
    let values = [
        "cascadingDeletionEnabled=true",
        "originatingIdentityEnabled=false",
        "controllerManager.brokerRelistInterval=2s",
        "controllerManager.reconciliationRetryDuration=3s",
        "controllerManager.osbApiRequestTimeout=2s",
    ];
    cluster.install(&chart(), &values).await.ok();
    cluster.wait_until_serving().await;
    world.broker.wait_for_call(Op::Catalog, 3).await;

    // A deletion outlasts the retry duration.
    for _ in 0..3 {
        world.broker.once(Op::Deprovision, Script::error(500, "not now"));
    }
    world.remove(INSTANCE).await;
    assert_eq!(world.try_get(BINDING).await, None);

    world.broker.always(Op::Provision, Script::normal().hold_answer(&Gate::new()));
    world.order(json!({})).await;
    let instance = world.stalled(INSTANCE, "timed out after 2s").await;
    assert_eq!(condition(&instance, "Failed")["reason"], "ErrorReconciliationRetryTimeout");
    world.assert_broker_is_empty();
    let provision = world.broker.wait_for_call(Op::Provision, 2).await;
    assert_eq!((provision.identity(), &provision.body["organization_guid"]), (None, &cluster_id));
    world.broker.behave();
    world.update(json!({"updateRequests": 1})).await;
}
