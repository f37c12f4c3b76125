//! Taking a release of the Go chart over, by the steps of `docs/migrating.md`.

mod legacy;

use catalog_tests::{
    Cluster,
    broker::Op,
    chart, condition,
    tools::{HELM_3, OLDEST_KUBERNETES},
};
use serde_json::json;

use self::legacy::{CLUSTER_ID, Legacy, go_chart};
use crate::main_path;

const CONTROLLER: &str = "deployment/catalog-catalog-controller-manager";

/// With the controller held back, so that what is stored can be compared before anything acts on it.
const UPGRADE: &str = "--namespace catalog --set controllerManager.replicas=0";

#[tokio::test]
#[ignore = "slow"]
async fn from_the_archived_chart_on_the_oldest_kubernetes_with_helm_3_and_back() {
    let legacy = Legacy::start(Cluster::builder().kubernetes(OLDEST_KUBERNETES).helm(HELM_3), "catalog").await;
    let cluster = &legacy.cluster;
    cluster.helm("lint --strict").args([chart()]).await.ok();
    cluster.helm("upgrade catalog").args([chart()]).args(UPGRADE).args("--reset-values").await.ok();
    assert_it_is_taken_over(&legacy).await;

    let home = cluster.namespace("catalog").await;
    for server in [CONTROLLER, "deployment/catalog-catalog-webhook"] {
        home.kubectl(format!("scale {server} --replicas 0")).await.ok();
        home.wait_for(server, "has no pod", |found| found["status"]["replicas"].is_null()).await;
    }
    home.kubectl("delete secret catalog-catalog-webhook-cert").await.ok();
    let before = legacy.shop.get("serviceinstance/ready").await;
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let no_schema = json!([{"op": "replace", "path": "/spec/versions/0/schema/openAPIV3Schema", "value": anything}]);
    for crd in home.kubectl("get crd --selector svcat=true -o name").await.ok().lines() {
        home.kubectl(["patch", crd, "--type", "json", "--patch", &no_schema.to_string()]).await.ok();
    }
    cluster.helm("rollback catalog 1 --namespace catalog").await.ok();
    assert_eq!(legacy.shop.get("serviceinstance/ready").await, before);
    let pod = home.get(CONTROLLER).await["spec"]["template"]["spec"].take();
    assert_eq!(pod["containers"].as_array().unwrap().len(), 1);
    assert_eq!(pod["containers"][0]["command"], json!(["/service-catalog-in-go"]));
}

#[tokio::test]
#[ignore = "slow"]
async fn from_the_fork_on_the_newest_kubernetes_with_reused_values() {
    let legacy = Legacy::start(Cluster::builder(), "default").await;
    let cluster = &legacy.cluster;

    let checkup = cluster.kubectl("catalog doctor").await;
    assert!(!checkup.success() && checkup.stdout.contains("a Go controller still runs"), "{checkup}");
    let beside = cluster.helm("install second --namespace shop").args([chart()]).await.err();
    assert!(beside.contains("helm upgrade catalog") && beside.contains("Do NOT uninstall"), "{beside}");

    let upgrade = || cluster.helm("upgrade catalog").args([chart()]).args(UPGRADE).args("--reuse-values");
    assert!(upgrade().await.err().contains("is the Go release's"));
    // An ordinary user cannot listen on the reused port, 443.
    let notes =
        upgrade().args("--set image=registry.example/service-catalog:0.4.0,webhook.service.port=8443").await.ok();
    assert!(notes.contains("memory limit"), "{notes}");
    assert_it_is_taken_over(&legacy).await;
}

/// For a release whose manifest Helm can no longer load.
#[tokio::test]
#[ignore = "slow"]
async fn from_a_release_that_helm_has_forgotten() {
    let legacy = Legacy::start(Cluster::builder(), "catalog").await;
    let home = legacy.cluster.namespace("catalog").await;
    home.kubectl("delete secret --selector owner=helm,name=catalog").await.ok();

    let install = || legacy.cluster.helm("install catalog").args([chart()]).args(UPGRADE);
    let refusal = install().await.err();
    assert!(refusal.contains("kubectl delete deployment"), "{refusal}");
    home.kubectl(
        "delete deployment,service catalog-catalog-controller-manager catalog-catalog-webhook --cascade=foreground",
    )
    .await
    .ok();
    home.kubectl("delete mutatingwebhookconfiguration catalog-catalog-webhook").await.ok();
    home.kubectl("delete validatingwebhookconfiguration catalog-catalog-validating-webhook").await.ok();
    install().await.ok();
    assert_it_is_taken_over(&legacy).await;

    // What the Go release stored as refused names no broker, yet holds one up until it goes.
    let (shop, broker) = (&legacy.shop, "clusterservicebroker/books");
    shop.kubectl("delete servicebindings --all").await.ok();
    shop.kubectl("delete serviceinstances --field-selector metadata.name!=refused").await.ok();
    shop.delete(broker).await;
    shop.wait_reason(broker, "Ready", "DeletionBlockedByInstances").await;
    shop.delete("serviceinstance/refused").await;
    shop.wait_gone(broker).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_strategy_that_the_api_server_filled_in_does_not_block_the_upgrade() {
    let cluster = Cluster::builder().bare().start().await;
    let home = cluster.namespace("catalog").await;
    let install = "install catalog --namespace catalog --set controllerManager.strategy.rollingUpdate=null";
    cluster.helm(install).args([go_chart()]).await.ok();
    let no_surge = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 0, "maxUnavailable": "100%"}});
    for strategy in [no_surge, json!({"type": "Recreate"})] {
        cluster.helm("upgrade catalog").args([chart()]).args(UPGRADE).await.ok();
        assert_eq!(home.get(CONTROLLER).await["spec"]["strategy"], strategy);
    }
}

async fn assert_it_is_taken_over(legacy: &Legacy) {
    let Legacy { cluster, shop, broker, stored } = legacy;
    let home = cluster.namespace("catalog").await;
    assert_eq!(
        home.get(CONTROLLER).await["spec"]["strategy"],
        json!({"type": "Recreate"}),
        "the two controllers overlap"
    );
    for crd in shop.list("customresourcedefinitions").await {
        assert_ne!(crd["spec"]["preserveUnknownFields"], true);
        assert_eq!(crd["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    }
    legacy.assert_nothing_is_lost().await;

    // A relist that came before the webhook would fail, and fetch the catalog again.
    cluster.wait_until_serving().await;
    home.patch(CONTROLLER, json!({"spec": {"replicas": 1}})).await;
    cluster.wait_until_serving().await;

    shop.wait_ready("serviceinstance/provisioning").await;
    assert_eq!(broker.calls_of(Op::PollInstance)[0].field("operation"), Some("job 7/b"));
    shop.wait_ready("servicebinding/binding").await;
    assert_eq!(shop.secret("binding").await["password"], "fetched");
    shop.wait_ready("serviceinstance/orphan").await;
    let retry = broker.wait_for_call(Op::Provision, 1).await;
    assert_eq!(retry.body["context"]["clusterid"], CLUSTER_ID);

    let plan = "clusterserviceplan/z4czedgerz5fzz53z";
    let filled = shop.wait_for(plan, "has what Go dropped", |plan| plan["spec"]["planUpdatable"] == false).await;
    assert_eq!(filled["metadata"]["uid"], stored["ClusterServicePlan/z4czedgerz5fzz53z"]["metadata"]["uid"]);
    assert_eq!(shop.list("clusterserviceplans").await.len(), 1);
    assert_eq!(
        shop.get("clusterserviceclass/ledger").await["spec"]["defaultProvisionParameters"],
        json!({"currency": "EUR"})
    );

    main_path::walk(&cluster.sandbox().await).await;

    for settled in ["ServiceInstance/ready", "ServiceInstance/ancient", "ServiceBinding/bound"] {
        shop.wait_ready(settled).await;
    }
    assert_eq!(condition(&shop.get("serviceinstance/refused").await, "Failed")["status"], "True");
    assert_eq!(shop.get("secret/bound").await["data"], stored["Secret/bound"]["data"]);
    let mut calls: Vec<String> =
        broker.calls().iter().map(|call| format!("{:?} {}", call.operation, call.id())).collect();
    calls.sort();
    let expected = [
        "Catalog ",
        "Deprovision orphan-id",
        "FetchBinding binding-id",
        "PollBinding binding-id",
        "PollInstance provisioning-id",
        "Provision orphan-id",
    ];
    assert_eq!(calls, expected);

    shop.delete("serviceinstance/ancient").await;
    shop.wait_gone("serviceinstance/ancient").await;
    assert!(!broker.instances().contains_key("ancient-id"));
}
