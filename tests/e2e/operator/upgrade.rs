//! From one version of the operator to another. The version is a setting, so one build plays both.

use catalog_tests::{
    Sandbox,
    broker::{Gate, Op, Script, ScriptedBroker},
};
use serde_json::json;

use super::*;

const NEWER: &str = "99.0.0";
const OBSOLETE: [&str; 2] = ["service/obsolete", "clusterrole/obsolete"];
const NOT_OURS: &str = "serviceaccount/not-ours";
const OLD_CRD: &str = "customresourcedefinition/relics.example.com";

pub async fn goes_in_order_while_a_provision_is_in_flight(system: &Sandbox, shop: &Sandbox, broker: &ScriptedBroker) {
    let provisioned = Gate::new();
    broker.always(Op::Provision, Script::deferred(&provisioned));
    order(shop, broker).await;
    broker.wait_for_call(Op::PollInstance, 1).await;
    plant_what_the_old_version_had(system).await;

    // A variable that the stand-in kubelet cannot resolve keeps any new webhook from starting.
    let missing = json!({"name": "HOLD", "valueFrom": {"secretKeyRef": {"name": "missing", "key": "hold"}}});
    let hold = json!([{"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": missing}]);
    system.kubectl(["patch", WEBHOOK, "--type=json", "--patch", &hold.to_string()]).await.ok();
    system.cluster.install_operator(&[&format!("version={NEWER}")]).await.ok();
    let waiting = system
        .wait_for(CATALOG, "waits for the webhook", |found| {
            found["status"]["targetVersion"] == NEWER && message(found).ends_with("catalog-webhook")
        })
        .await;
    let status = &waiting["status"];
    assert_eq!([&status["phase"], &status["observedVersion"], &status["targetVersion"]], ["Upgrading", VERSION, NEWER]);
    assert_eq!(versions(&system.get(INSTANCES_CRD).await), [VERSION, NEWER]);
    assert_eq!(versions(&system.get(CONTROLLER).await), [VERSION; 2]);
    for object in OBSOLETE {
        system.get(object).await;
    }

    system.cluster.kill("operator").await;
    system.kubectl(["set", "env", WEBHOOK, "HOLD-"]).await.ok();
    system.cluster.restart("operator").await;
    wait_settled(system, NEWER).await;
    assert_eq!(versions(&system.get(CONTROLLER).await), [VERSION, NEWER]);
    for (object, stays) in [(OBSOLETE[0], false), (OBSOLETE[1], false), (NOT_OURS, true), (OLD_CRD, true)] {
        assert_eq!(system.try_get(object).await.is_some(), stays, "{object}");
    }
    let steps = [
        "Upgrading: ",
        "Updated: updated CustomResourceDefinition",
        "Updated: updated ClusterRole",
        "Updated: updated Deployment catalog/catalog-catalog-webhook",
        "Updated: updated Deployment catalog/catalog-catalog-controller",
        "Pruned: ",
    ];
    assert_in_order(&wait_event(system, "Deployed", NEWER).await, &steps);

    provisioned.open();
    shop.wait_ready("serviceinstance/db").await;
    assert_eq!(broker.calls_of(Op::Provision).len(), 1);
}

async fn plant_what_the_old_version_had(system: &Sandbox) {
    let made = system.get(WEBHOOK).await["metadata"].take();
    let owned =
        |name: &str| json!({"name": name, "labels": made["labels"], "ownerReferences": made["ownerReferences"]});
    system.create(json!({"kind": "Service", "metadata": owned("obsolete"), "spec": {"ports": [{"port": 8000}]}})).await;
    system.create(json!({"kind": "ClusterRole", "metadata": owned("obsolete")})).await;
    system.create(json!({"kind": "ServiceAccount", "metadata": {"name": "not-ours", "labels": made["labels"]}})).await;
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"plural": "relics", "kind": "Relic"});
    let spec = json!({"group": "example.com", "scope": "Cluster", "names": names, "versions": [version]});
    system
        .create(json!({"kind": "CustomResourceDefinition", "metadata": owned("relics.example.com"), "spec": spec}))
        .await;
}

pub async fn an_older_operator_refuses(system: &Sandbox) {
    let before = system.get(CONTROLLER).await;
    system.cluster.install_operator(&["version=98.1.0"]).await.ok();
    let refused = system.wait_reason(CATALOG, "Degraded", "DowngradeRefused").await;
    let status = &refused["status"];
    assert_eq!([&status["phase"], &status["operatorVersion"], &status["observedVersion"]], ["Error", "98.1.0", NEWER]);
    assert!(message(&refused).contains("refuses to downgrade from 99.0.0"), "{refused}");
    assert_eq!(system.get(CONTROLLER).await, before);
    let checkup = system.catalog("doctor").await;
    assert!(!checkup.success() && checkup.stdout.contains("refuses to downgrade"), "{checkup}");

    system.cluster.install_operator(&[&format!("version={NEWER}")]).await.ok();
    wait_settled(system, NEWER).await;
}
