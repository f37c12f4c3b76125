//! Leader election and Events against a real API server.

use std::future::pending;

use catalog_runtime::{Election, Events};
use catalog_tests::{Sandbox, eventually};
use k8s_openapi::api::core::v1::ObjectReference;
use serde_json::json;
use tokio::{sync::oneshot, task::JoinHandle};
use tokio_util::sync::CancellationToken;

const LEASE: &str = "lease/leader";

pub async fn wait_for_renewals(sandbox: &Sandbox, lease: &str, renewals: usize) {
    let lease = format!("lease/{lease}");
    for _ in 0..renewals {
        let last = sandbox.get(&lease).await["spec"]["renewTime"].take();
        sandbox.wait_for(&lease, "is renewed", |found| found["spec"]["renewTime"] != last).await;
    }
}

/// A replica whose work is to say that it leads, until it is stopped.
struct Replica {
    leads: oneshot::Receiver<()>,
    stop: CancellationToken,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Replica {
    fn start(sandbox: &Sandbox, identity: &str) -> Self {
        let election = Election::new(sandbox.client.clone(), &sandbox.name, "leader", identity)
            .service_account(Some("replicas".into()));
        let ((announce, leads), stop) = (oneshot::channel(), CancellationToken::new());
        let shutdown = stop.clone();
        let task = tokio::spawn(async move {
            let work = async {
                announce.send(()).ok();
                shutdown.run_until_cancelled(pending::<()>()).await;
                Ok(())
            };
            election.lead(&shutdown, work).await
        });
        Self { leads, stop, task }
    }

    async fn leading(sandbox: &Sandbox, identity: &str) -> Self {
        let mut replica = Self::start(sandbox, identity);
        eventually_leads(&mut replica).await;
        replica
    }
}

async fn eventually_leads(replica: &mut Replica) {
    tokio::time::timeout(catalog_tests::WAIT_TIMEOUT, &mut replica.leads).await.expect("it never leads").unwrap();
}

/// A Lease that would outlast any test, so that taking it is never down to expiry.
async fn held_for_an_hour(sandbox: &Sandbox, holder: &str) {
    let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 3600});
    sandbox.create(json!({"kind": "Lease", "metadata": {"name": "leader"}, "spec": spec})).await;
}

#[tokio::test]
async fn a_pod_resumes_its_own_lease_and_a_clean_stop_hands_it_over() {
    let sandbox = Sandbox::new().await;
    held_for_an_hour(&sandbox, "first").await;
    let mut standby = Replica::start(&sandbox, "second");
    let leader = Replica::leading(&sandbox, "first").await;
    wait_for_renewals(&sandbox, "leader", 2).await;
    assert!(standby.leads.try_recv().is_err(), "two replicas lead");

    standby.stop.cancel();
    standby.task.await.unwrap().unwrap();
    assert_eq!(sandbox.get(LEASE).await["spec"]["holderIdentity"], "first");
    leader.stop.cancel();
    leader.task.await.unwrap().unwrap();
    assert_eq!(sandbox.get(LEASE).await["spec"]["holderIdentity"], json!(null));
    Replica::leading(&sandbox, "second").await;
}

#[tokio::test]
async fn a_standby_takes_a_lease_that_is_no_longer_renewed() {
    let sandbox = Sandbox::new().await;
    // By the holder's clock, which is wrong, it never expires.
    let spec = json!({"holderIdentity": "dead", "leaseDurationSeconds": 1, "renewTime": "2999-01-01T00:00:00.000000Z"});
    sandbox.create(json!({"kind": "Lease", "metadata": {"name": "leader"}, "spec": spec})).await;
    let _leader = Replica::leading(&sandbox, "standby").await;
    assert_eq!(sandbox.get(LEASE).await["spec"]["holderIdentity"], "standby");
}

#[tokio::test]
async fn a_lease_from_before_the_service_account_is_taken_early_unless_it_is_renewed() {
    let sandbox = Sandbox::new().await;
    held_for_an_hour(&sandbox, "uninstalled").await;
    sandbox.create(json!({"kind": "ServiceAccount", "metadata": {"name": "replicas"}})).await;
    sandbox.patch(LEASE, json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}})).await;
    let _leader = Replica::leading(&sandbox, "reinstalled").await;

    let mut standby = Replica::start(&sandbox, "standby");
    wait_for_renewals(&sandbox, "leader", 3).await;
    assert!(standby.leads.try_recv().is_err(), "two replicas lead");
}

#[tokio::test]
async fn a_leader_stops_when_another_holds_its_lease() {
    let sandbox = Sandbox::new().await;
    let leader = Replica::leading(&sandbox, "first").await;
    sandbox.patch(LEASE, json!({"spec": {"holderIdentity": "other"}})).await;
    assert_eq!(format!("{:#}", leader.task.await.unwrap().unwrap_err()), "lost the Lease leader: other holds it now");
}

#[tokio::test]
async fn a_leader_stops_when_it_cannot_renew() {
    let sandbox = Sandbox::new().await;
    let user = sandbox.user("view").await;
    let rule = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create"]});
    sandbox.create(json!({"kind": "Role", "metadata": {"name": "no-update"}, "rules": [rule]})).await;
    sandbox.kubectl(format!("create rolebinding no-update --role no-update --user {}", user.username)).await.ok();

    let leader = Replica::leading(&user, "first").await;
    let error = leader.task.await.unwrap().unwrap_err();
    assert_eq!(format!("{error:#}"), "lost the Lease leader: no renewal succeeded for 10s");
}

#[tokio::test]
async fn events_count_repeats_keep_changed_notes_and_fit_the_limits() {
    let sandbox = Sandbox::new().await;
    let events = Events::start(sandbox.client.clone(), "test", &"p".repeat(253));
    let regarding = ObjectReference {
        kind: Some("ConfigMap".into()),
        namespace: Some(sandbox.name.clone()),
        name: Some(format!("{}.{}", "a".repeat(229), "b".repeat(23))),
        ..Default::default()
    };
    for note in ["disk full", "disk full", "quota reached", "disk full", &"é".repeat(2000)] {
        events.warning(regarding.clone(), "ProvisionFailed", note);
    }
    events.flush().await;

    let written = eventually("the last Event is written", || async {
        Some(sandbox.list("event").await).filter(|written| written.len() >= 3)
    });
    let summary = |event: &serde_json::Value| (event["message"].clone(), event["series"]["count"].as_i64());
    let cut = format!("{}...", "é".repeat(510));
    let expected = [(json!("disk full"), Some(3)), (json!("quota reached"), None), (json!(cut), None)];
    assert_eq!(written.await.iter().map(summary).collect::<Vec<_>>(), expected);
}

#[tokio::test]
async fn a_flood_of_events_in_one_namespace_drops_none_of_another() {
    const OBJECTS: usize = 64;
    let (flooded, neighbour) = (Sandbox::new().await, Sandbox::new().await);
    let events = Events::start(flooded.client.clone(), "test", "pod");
    let regarding = |sandbox: &Sandbox, number: usize| ObjectReference {
        kind: Some("ConfigMap".into()),
        namespace: Some(sandbox.name.clone()),
        name: Some(format!("object-{number}")),
        ..Default::default()
    };
    // The test has one thread, so no Event is written until all are queued.
    (0..2000).for_each(|_| events.warning(regarding(&flooded, 0), "ProvisionFailed", "disk full"));
    (0..OBJECTS).for_each(|number| events.normal(regarding(&neighbour, number), "Provisioned", "done"));

    eventually("the neighbour has all of its Events", || async {
        (neighbour.list("event").await.len() == OBJECTS).then_some(())
    })
    .await;
}
