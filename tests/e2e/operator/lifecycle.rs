//! From an empty cluster to a bound instance, and back.

use catalog_tests::{
    Sandbox,
    broker::{Op, ScriptedBroker},
};
use serde_json::json;

use super::*;

#[tokio::test]
async fn installs_serves_repairs_upgrades_and_removes() {
    let system = Cluster::builder().operator().start().await.namespace("catalog").await;
    let shop = system.cluster.sandbox().await;
    let broker = ScriptedBroker::start("acme");

    the_install_is_stamped_and_owned(&system).await;
    the_operator_is_no_cluster_admin(&system).await;
    a_second_catalog_touches_nothing(&system).await;
    repair::nothing_is_written_at_rest(&system).await;
    repair::an_edit_of_each_kind_is_undone(&system).await;
    upgrade::goes_in_order_while_a_provision_is_in_flight(&system, &shop, &broker).await;

    shop.create(json!({"kind": "ServiceBinding", "metadata": {"name": "db"}, "spec": {"instanceRef": {"name": "db"}}}))
        .await;
    shop.wait_ready("servicebinding/db").await;
    let issued = broker.bindings().into_values().next().unwrap().credentials;
    assert_eq!(shop.secret("db").await["password"], issued["password"]);

    upgrade::an_older_operator_refuses(&system).await;
    deletion_waits_for_instances_and_keeps_what_is_the_users(&system, &shop).await;
    assert_eq!(broker.calls_of(Op::Deprovision).len(), 1);
}

async fn the_install_is_stamped_and_owned(system: &Sandbox) {
    let catalog = wait_settled(system, VERSION).await;
    assert_eq!([&catalog["status"]["operatorVersion"], &catalog["status"]["targetVersion"]], [VERSION; 2]);
    assert!(system.cluster.dir().join("operator.pid").exists());
    for command in ["doctor", "version"] {
        let shown = system.catalog(command).await.stdout;
        assert!(shown.contains(&format!("ServiceCatalog catalog is Deployed, version {VERSION}")), "{shown}");
    }

    let (controller, crd) = (system.get(CONTROLLER).await, system.get(INSTANCES_CRD).await);
    assert_eq!([versions(&controller), versions(&crd)], [[VERSION; 2]; 2]);
    assert_eq!(controller["metadata"]["ownerReferences"][0]["uid"], catalog["metadata"]["uid"]);
    assert_eq!(crd["metadata"]["ownerReferences"], json!(null));
    let events = wait_event(system, "Deployed", VERSION).await;
    assert_in_order(
        &events,
        &["Deploying: ", "Created: created CustomResourceDefinition", "Created: created Deployment", "Deployed: "],
    );
}

async fn the_operator_is_no_cluster_admin(system: &Sandbox) {
    for (request, allowed) in [
        ("escalate clusterroles/servicecatalog.k8s.io:webhook", true),
        ("bind clusterroles/servicecatalog.k8s.io:webhook", true),
        ("escalate clusterroles/servicecatalog.k8s.io:operator", false),
        ("bind clusterroles/cluster-admin", false),
        ("list secrets", false),
        ("create pods", false),
        ("delete customresourcedefinitions/serviceinstances.servicecatalog.k8s.io", false),
    ] {
        let asked = format!("auth can-i {request} --as system:serviceaccount:catalog:service-catalog-operator");
        assert_eq!(system.kubectl(asked).await.stdout.trim(), if allowed { "yes" } else { "no" }, "{request}");
    }
}

async fn a_second_catalog_touches_nothing(system: &Sandbox) {
    let before = system.get(WEBHOOK).await;
    declare(system, "another", json!({"webhook": {"replicas": 5}})).await;
    let second = system.wait_reason("servicecatalog/another", "Degraded", "Duplicate").await;
    assert_eq!(second["status"]["phase"], "Error");
    assert_eq!(message(&second), "a cluster has one ServiceCatalog, and that is catalog; delete this one");

    system.delete("servicecatalog/another").await;
    system.wait_gone("servicecatalog/another").await;
    assert_eq!(system.get(WEBHOOK).await, before);
}

async fn deletion_waits_for_instances_and_keeps_what_is_the_users(system: &Sandbox, shop: &Sandbox) {
    let cluster_id = system.get("configmap/cluster-info").await;
    system.delete(CATALOG).await;
    let waiting = system.wait_reason(CATALOG, "Progressing", "InstancesExist").await;
    assert_eq!(waiting["status"]["phase"], "Deleting");
    assert!(message(&waiting).contains(&format!("{}/db", shop.name)), "{waiting}");

    shop.delete("servicebinding/db").await;
    shop.delete("serviceinstance/db").await;
    system.wait_gone(CATALOG).await;

    let kinds = "deployments,services,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,\
                 mutatingwebhookconfigurations,validatingwebhookconfigurations";
    let left = system.kubectl(format!("get {kinds} --selector app.kubernetes.io/name=service-catalog --output name"));
    assert_eq!(left.await.ok(), "serviceaccount/not-ours\n");
    assert_eq!(system.get("configmap/cluster-info").await, cluster_id);
    assert_eq!(system.get("clusterservicebroker/acme").await["metadata"]["deletionTimestamp"], json!(null));
    let removed = [
        "Deployment catalog/catalog-catalog-controller",
        "Validating",
        "Deployment catalog/catalog-catalog-webhook",
        "ClusterRole ",
    ];
    let removed = removed.map(|object| format!("Removed: deleted {object}"));
    assert_in_order(&wait_event(system, "Deleted", "").await, &removed.each_ref().map(String::as_str));
}
