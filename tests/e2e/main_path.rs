//! The main path through every part, for tests that vary how the catalog is installed.

use std::path::Path;

use catalog_tests::{Sandbox, broker::ScriptedBroker, programs};
use serde_json::json;

pub async fn walk(ns: &Sandbox) {
    walk_with(ns, &programs().join("kubectl-catalog")).await;
}

/// Registers a broker, has a mistake refused, provisions, binds, and takes it all down again.
pub async fn walk_with(ns: &Sandbox, plugin: &Path) {
    let name = &ns.name;
    let broker = ScriptedBroker::start(name);
    let parameters = json!({"type": "object", "properties": {"size": {"type": "integer"}}});
    broker.edit_service(|service| {
        service["plans"][0]["schemas"] = json!({"service_instance": {"create": {"parameters": parameters}}});
    });
    let catalog = |args: String| {
        let run = ns.command(plugin).args(args).current_dir(std::env::temp_dir());
        async { run.await.ok() }
    };

    catalog(format!("register {name} --url {} --scope cluster --wait", broker.url())).await;
    assert!(catalog("marketplace".into()).await.contains(name));
    let has_event = || async { catalog(format!("describe broker {name}")).await.contains("Normal") };
    catalog_tests::eventually("the cluster broker has its Event", has_event).await;

    let mistake = json!({
        "apiVersion": "servicecatalog.k8s.io/v1beta1", "kind": "ServiceInstance", "metadata": {"name": "mistake"},
        "spec": {"clusterServiceClassExternalName": name, "clusterServicePlanExternalName": "small", "parameters": {"size": "big"}},
    });
    catalog_tests::eventually("the webhook knows the plan and refuses the mistake", || async {
        let output = ns.apply(&mistake).args("--dry-run=server").await;
        !output.success() && output.stderr.contains("spec.parameters.size")
    })
    .await;

    catalog(format!("provision walk --class {name} --plan small --wait")).await;
    catalog("bind walk --wait".into()).await;
    let binding = broker.bindings().into_values().next().expect("the broker holds a binding");
    assert_eq!(ns.secret("walk").await["password"], binding.credentials["password"]);

    catalog("unbind walk --yes --wait".into()).await;
    catalog("deprovision walk --yes --wait".into()).await;
    ns.wait_gone("secret/walk").await;
    assert!(broker.instances().is_empty() && broker.bindings().is_empty());
    ns.delete(&format!("clusterservicebroker/{name}")).await;
    ns.wait_gone(&format!("clusterservicebroker/{name}")).await;
}
