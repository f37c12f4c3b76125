//! A first install where another was before, on the oldest and the newest Kubernetes.

use catalog_tests::{
    Builder, Sandbox,
    broker::{Op, ScriptedBroker},
    tools,
};
use serde_json::json;

use super::*;

#[tokio::test]
#[ignore = "slow"]
async fn follows_earlier_installs() {
    follow_earlier_installs(Cluster::builder()).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn follows_earlier_installs_on_the_oldest_kubernetes_and_helm() {
    follow_earlier_installs(Cluster::builder().kubernetes(tools::OLDEST_KUBERNETES).helm(tools::HELM_3)).await;
}

async fn follow_earlier_installs(builder: Builder) {
    let cluster = builder.set("priorityClassName=by-helm").set("webhook.replicas=2").start().await;
    let (system, shop) = (cluster.namespace("catalog").await, cluster.sandbox().await);
    let broker = ScriptedBroker::start("acme");
    order(&shop, &broker).await;
    let instance = shop.wait_ready("serviceinstance/db").await;
    cluster.install_operator(&[]).await.ok();

    a_helm_release_is_adopted_only_on_request(&system).await;
    repair::nothing_is_written_at_rest(&system).await;

    system.patch(CATALOG, json!({"spec": {"deletionPolicy": "LeaveInstances"}})).await;
    system.delete(CATALOG).await;
    system.wait_gone(CATALOG).await;
    assert_eq!(system.try_get(CONTROLLER).await, None);

    only_a_true_leftover_holds_up_a_reinstall(&system).await;
    assert_eq!(shop.get("serviceinstance/db").await, instance);
    assert_eq!([Op::Provision, Op::Deprovision].map(|operation| broker.calls_of(operation).len()), [1, 0]);
}

async fn a_helm_release_is_adopted_only_on_request(system: &Sandbox) {
    let before = system.get(CONTROLLER).await;
    declare(system, "catalog", json!({"webhook": {"replicas": 1}})).await;
    let waiting = system.wait_reason(CATALOG, "Progressing", "LeftoversFound").await;
    assert!(message(&waiting).contains("Deployment catalog/catalog-catalog-webhook"), "{waiting}");
    assert!(
        message(&waiting).ends_with("Set spec.adoptHelmRelease to take over the Helm release catalog"),
        "{waiting}"
    );
    assert_eq!(system.get(CONTROLLER).await, before);

    system.patch(CATALOG, json!({"spec": {"adoptHelmRelease": true}})).await;
    let catalog = wait_settled(system, VERSION).await;
    let after = system.get(CONTROLLER).await;
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(after["metadata"]["ownerReferences"][0]["uid"], catalog["metadata"]["uid"]);
    assert_eq!(after["spec"]["template"]["spec"]["priorityClassName"], json!(null));
    assert_eq!(system.try_get("poddisruptionbudget/catalog-catalog-webhook").await, None);
    system.kubectl("delete secret --selector owner=helm,name=catalog").await.ok();
    system.cluster.wait_until_serving().await;
}

async fn only_a_true_leftover_holds_up_a_reinstall(system: &Sandbox) {
    system.create(json!({"kind": "ClusterRole", "metadata": {"name": "servicecatalog.k8s.io:webhook"}})).await;
    declare(system, "catalog", json!({"webhook": {"replicas": 1}, "adoptHelmRelease": true})).await;
    let waiting = system.wait_reason(CATALOG, "Progressing", "LeftoversFound").await;
    assert_eq!(waiting["status"]["phase"], "Deploying");
    assert!(message(&waiting).contains("left behind: ClusterRole servicecatalog.k8s.io:webhook. Delete"), "{waiting}");
    assert_eq!(system.try_get(CONTROLLER).await, None);

    system.delete("clusterrole/servicecatalog.k8s.io:webhook").await;
    wait_settled(system, VERSION).await;
    wait_event(system, "Deployed", VERSION).await;
    system.cluster.wait_until_serving().await;
}
