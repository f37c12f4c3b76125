//! Edits, deletions, failures and the certificate.

use catalog_tests::{Sandbox, Signal, measure::Writes};
use serde_json::json;

use super::*;
use crate::daemon::wait_for_renewals;

const MUTATING: &str = "mutatingwebhookconfiguration/catalog-catalog-webhook";
const VALIDATING: &str = "validatingwebhookconfiguration/catalog-catalog-validating-webhook";
const CERTIFICATE: &str = "catalog-catalog-webhook-cert";

pub async fn nothing_is_written_at_rest(system: &Sandbox) {
    let before = Writes::read(&system.client).await.unwrap();
    system.cluster.restart("operator").await;
    wait_for_renewals(system, "service-catalog-operator", 3).await;
    let mut writes = Writes::read(&system.client).await.unwrap().minus(&before);
    // The stand-in kubelet's.
    writes.0.remove("PATCH deployments/status");
    assert_eq!(writes.events_aside(), 0, "{writes:?}");
}

pub async fn an_edit_of_each_kind_is_undone(system: &Sandbox) {
    let stranger = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": "stranger"});
    let edits = [
        (INSTANCES_CRD, "/spec/versions/0/additionalPrinterColumns/0/name", json!("Edited")),
        ("serviceaccount/service-catalog-webhook", "/metadata/labels/app.kubernetes.io~1name", json!("edited")),
        ("clusterrole/servicecatalog.k8s.io:view", "/rules/0/resourceNames", json!(["only-this"])),
        ("clusterrolebinding/servicecatalog.k8s.io:marketplace", "/subjects/0", stranger.clone()),
        ("role/servicecatalog.k8s.io:cluster-info-configmap", "/rules/0/verbs", json!(["get"])),
        ("rolebinding/servicecatalog.k8s.io:cluster-info-configmap", "/subjects/0", stranger),
        ("service/catalog-catalog-controller-manager", "/spec/ports/0/port", json!(9999)),
        (CONTROLLER, "/spec/replicas", json!(2)),
        (MUTATING, "/webhooks/0/failurePolicy", json!("Ignore")),
        (VALIDATING, "/webhooks/0/rules/0/operations", json!(["CREATE"])),
    ];
    let undone = edits.map(async |(object, path, value)| {
        let before = system.get(object).await;
        let patch = json!([
            {"op": "add", "path": path, "value": value},
            {"op": "add", "path": "/metadata/labels/team", "value": "theirs"},
            {"op": "add", "path": "/metadata/annotations/note", "value": "theirs"},
        ]);
        system.kubectl(["patch", object, "--type=json", "--patch", &patch.to_string()]).await.ok();
        let after = system.wait_for(object, "is put right", |found| found.pointer(path) == before.pointer(path)).await;

        assert_eq!([&after["metadata"]["labels"]["team"], &after["metadata"]["annotations"]["note"]], ["theirs"; 2]);
        for part in ["/spec", "/rules", "/subjects", "/webhooks", "/metadata/uid"] {
            assert_eq!(after.pointer(part), before.pointer(part), "{part} of {object}");
        }
    });
    futures::future::join_all(undone).await;
    wait_event(system, "Repaired", "undid a change to ClusterRole servicecatalog.k8s.io:view").await;
    wait_settled(system, VERSION).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn outlasts_deletions_failures_and_a_hung_webhook() {
    let system =
        Cluster::builder().operator().set("certificateCheckInterval=1s").start().await.namespace("catalog").await;
    a_changed_spec_is_rolled_out(&system).await;
    a_deleted_object_of_each_kind_comes_back(&system).await;
    a_binding_to_another_role_is_replaced(&system).await;
    one_failure_does_not_stop_the_rest(&system).await;
    a_deployment_that_falls_short_is_degraded(&system).await;
    a_certificate_that_the_webhook_neglects_is_renewed(&system).await;
}

async fn a_changed_spec_is_rolled_out(system: &Sandbox) {
    system.patch(CATALOG, json!({"spec": {"webhook": {"replicas": 2}}})).await;
    wait_settled(system, VERSION).await;
    assert_eq!(system.get(WEBHOOK).await["status"]["availableReplicas"], 2);

    let budget = "poddisruptionbudget/catalog-catalog-webhook";
    system.patch(budget, json!({"spec": {"maxUnavailable": 2}})).await;
    system.wait_for(budget, "is put right", |found| found["spec"]["maxUnavailable"] == 1).await;
    delete_and_see_return(system, budget).await;

    system.patch(CATALOG, json!({"spec": {"webhook": {"replicas": 1}}})).await;
    wait_settled(system, VERSION).await;
    assert_eq!(system.try_get(budget).await, None);
}

async fn a_deleted_object_of_each_kind_comes_back(system: &Sandbox) {
    let kept = (system.secret(CERTIFICATE).await, system.get("configmap/cluster-info").await);
    let objects = [
        "customresourcedefinition/serviceplans.servicecatalog.k8s.io",
        "serviceaccount/service-catalog-controller-manager",
        "clusterrole/servicecatalog.k8s.io:webhook",
        "clusterrolebinding/servicecatalog.k8s.io:webhook",
        "role/servicecatalog.k8s.io:webhook-certificate",
        "rolebinding/servicecatalog.k8s.io:webhook-certificate",
        "service/catalog-catalog-webhook",
        MUTATING,
        VALIDATING,
    ];
    futures::future::join_all(objects.map(|object| delete_and_see_return(system, object))).await;
    wait_event(system, "Restarted", "catalog-catalog-controller-manager, whose ServiceAccount").await;
    delete_and_see_return(system, CONTROLLER).await;

    wait_event(system, "Repaired", "recreated Service catalog/catalog-catalog-webhook").await;
    system.cluster.wait_until_serving().await;
    wait_settled(system, VERSION).await;
    assert_eq!((system.secret(CERTIFICATE).await, system.get("configmap/cluster-info").await), kept);
}

async fn delete_and_see_return(system: &Sandbox, object: &str) {
    let before = system.get(object).await;
    system.delete(object).await;
    system.wait_for(object, "is back", |found| found["metadata"]["uid"] != before["metadata"]["uid"]).await;
}

/// A binding's role cannot be edited, so putting it right takes a new object.
async fn a_binding_to_another_role_is_replaced(system: &Sandbox) {
    let binding = "clusterrolebinding/servicecatalog.k8s.io:marketplace";
    system.cluster.kill("operator").await;
    system.delete(binding).await;
    system
        .kubectl("create clusterrolebinding servicecatalog.k8s.io:marketplace --clusterrole view --user someone")
        .await
        .ok();
    system.cluster.restart("operator").await;
    system
        .wait_for(binding, "is put right", |found| found["roleRef"]["name"] == "servicecatalog.k8s.io:marketplace")
        .await;
}

async fn one_failure_does_not_stop_the_rest(system: &Sandbox) {
    system.patch(CATALOG, json!({"spec": {"watchNamespaces": ["later"]}})).await;
    let failing = system.wait_reason(CATALOG, "Degraded", "ApplyFailed").await;
    assert!(message(&failing).contains(r#"namespaces "later" not found"#), "{failing}");
    assert!(system.get(CONTROLLER).await["spec"].to_string().contains("--watch-namespaces=later"));

    system.cluster.namespace("later").await;
    wait_settled(system, VERSION).await;
    assert_eq!(system.try_get("clusterrole/servicecatalog.k8s.io:controller-manager-secrets").await, None);
}

async fn a_deployment_that_falls_short_is_degraded(system: &Sandbox) {
    system.cluster.kill("controller").await;
    let degraded = system.wait_reason(CATALOG, "Degraded", "Unavailable").await;
    assert_eq!(message(&degraded), "not fully available: Deployment catalog/catalog-catalog-controller-manager");
    assert_eq!(condition(&degraded, "Available")["status"], "False");
    system.cluster.restart("controller").await;
    wait_settled(system, VERSION).await;
}

async fn a_certificate_that_the_webhook_neglects_is_renewed(system: &Sandbox) {
    let mut params = rcgen::CertificateParams::new(["catalog-catalog-webhook.catalog.svc".to_owned()]).unwrap();
    params.not_after = rcgen::date_time_ymd(2020, 1, 1);
    let key = rcgen::KeyPair::generate().unwrap();
    let expired = params.self_signed(&key).unwrap().pem();
    system.cluster.signal("webhook", Signal::SIGSTOP).await;
    let data = json!({"stringData": {"tls.crt": expired, "tls.key": key.serialize_pem()}});
    system.patch(&format!("secret/{CERTIFICATE}"), data).await;

    wait_event(system, "CertificateOverdue", "valid only until 2020-01-01").await;
    eventually("the certificate is renewed", || async { system.secret(CERTIFICATE).await["tls.crt"] != expired }).await;
}
