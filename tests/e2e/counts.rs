//! What the catalog asks of the API server and of brokers. Time and memory are the benchmark's.

use catalog_tests::{
    Cluster,
    broker::{Gate, Op, Script, ScriptedBroker},
    measure::{Fleet, Writes},
};

const PAIRS: usize = 20;
const CONCURRENCY: usize = 3;

/// One test, since the API server's counts cannot tell tests apart and a cluster is dear.
#[tokio::test]
async fn requests_stay_within_their_counts() {
    let cluster = Cluster::builder().set(format!("controllerManager.brokerConcurrency={CONCURRENCY}")).start().await;
    let fleet = Fleet::new(&cluster).await.unwrap();
    let broker = fleet.register("main", 20).await.unwrap();

    an_unchanged_relist_writes_only_the_broker(&fleet, &broker).await;
    a_create_takes_three_writes_an_object(&fleet, &broker).await;
    nothing_is_written_at_rest(&fleet).await;
    a_restart_repeats_nothing(&fleet, &broker).await;
    a_delete_takes_five_writes_a_pair(&fleet, &broker).await;
    a_burst_is_held_to_the_limit_of_its_broker(&fleet, &broker).await;
}

async fn writes_of(fleet: &Fleet, work: impl Future<Output = anyhow::Result<()>>) -> Writes {
    let before = fleet.writes().await.unwrap();
    work.await.unwrap();
    fleet.writes().await.unwrap().minus(&before)
}

async fn an_unchanged_relist_writes_only_the_broker(fleet: &Fleet, broker: &ScriptedBroker) {
    let fetches = broker.calls_of(Op::Catalog).len();
    let writes = writes_of(fleet, async {
        fleet.relist(broker).await;
        Ok(())
    })
    .await;
    assert_eq!(broker.calls_of(Op::Catalog).len(), fetches + 1);
    assert!((1..=2).contains(&writes.events_aside()), "{writes:?}");
    assert!(writes.0.keys().all(|request| request.contains("brokers") || request.contains("events")), "{writes:?}");
}

async fn a_create_takes_three_writes_an_object(fleet: &Fleet, broker: &ScriptedBroker) {
    let writes = writes_of(fleet, fleet.create_pairs(broker, 0..PAIRS)).await;
    // No fewer than the record before each call, its result, and the binding's Secret.
    assert!((5 * PAIRS..=6 * PAIRS).contains(&(writes.events_aside() as usize)), "{writes:?}");
    assert_eq!([Op::Provision, Op::Bind].map(|operation| broker.calls_of(operation).len()), [PAIRS, PAIRS]);
}

async fn nothing_is_written_at_rest(fleet: &Fleet) {
    let writes = writes_of(fleet, wait_for_lease_renewals(fleet)).await;
    assert_eq!(writes, Writes::default());
}

async fn a_restart_repeats_nothing(fleet: &Fleet, broker: &ScriptedBroker) {
    let calls = broker.calls().len();
    let mut writes = writes_of(fleet, async {
        fleet.restart_servers(PAIRS).await?;
        wait_for_lease_renewals(fleet).await
    })
    .await;
    // The stand-in kubelet's, and what a fetch of the catalog may record.
    writes.0.retain(|request, _| !["deployments/status", "brokers/status"].iter().any(|own| request.ends_with(own)));
    assert_eq!(writes.events_aside(), 0, "{writes:?}");
    let since = broker.calls().split_off(calls);
    assert!(since.iter().all(|call| call.operation == Op::Catalog), "{since:#?}");
}

async fn a_delete_takes_five_writes_a_pair(fleet: &Fleet, broker: &ScriptedBroker) {
    let writes = writes_of(fleet, fleet.delete_pairs(0..PAIRS)).await;
    assert!((2 * PAIRS..=5 * PAIRS).contains(&(writes.events_aside() as usize)), "{writes:?}");
    assert_eq!([Op::Deprovision, Op::Unbind].map(|operation| broker.calls_of(operation).len()), [PAIRS, PAIRS]);
}

async fn a_burst_is_held_to_the_limit_of_its_broker(fleet: &Fleet, healthy: &ScriptedBroker) {
    let hung = fleet.register("hung", 1).await.unwrap();
    let answers = Gate::new();
    hung.always(Op::Provision, Script::normal().hold_work(&answers));
    fleet.order(&hung, 100..112).await;
    hung.wait_for_call(Op::Provision, CONCURRENCY).await;

    fleet.order(healthy, 200..205).await;
    fleet.wait_for_instances(200..205).await.unwrap();
    assert_eq!(hung.calls_of(Op::Provision).len(), CONCURRENCY);

    answers.open();
    fleet.wait_for_instances(100..112).await.unwrap();
    assert_eq!(hung.calls_of(Op::Provision).len(), 12);
}

/// Lets time pass by the controller's own clock.
async fn wait_for_lease_renewals(fleet: &Fleet) -> anyhow::Result<()> {
    let system = fleet.sandbox.in_namespace("catalog").await;
    crate::daemon::wait_for_renewals(&system, "service-catalog-controller-manager", 2).await;
    Ok(())
}
