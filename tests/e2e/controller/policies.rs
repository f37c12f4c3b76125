//! Beside admission policies that a cluster's admin has set.

use super::*;

/// Applies a `Validating` or `Mutating` policy to the writes of one resource.
async fn enforce(ns: &Sandbox, kind: &str, version: &str, (group, resource): (&str, &str), mut spec: Value) {
    let object = |kind: String, spec: Value| {
        let api = format!("admissionregistration.k8s.io/{version}");
        json!({"apiVersion": api, "kind": kind, "metadata": {"name": resource}, "spec": spec})
    };
    let rule = json!({"apiGroups": [group], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "resources": [resource]});
    spec["matchConstraints"] = json!({"resourceRules": [rule], "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}}});
    let actions = json!({"validationActions": (kind == "Validating").then_some(["Deny"])});
    ns.apply(object(format!("{kind}AdmissionPolicy"), spec)).await.ok();
    ns.apply(object(format!("{kind}AdmissionPolicyBinding"), merged(json!({"policyName": resource}), actions)))
        .await
        .ok();
}

#[tokio::test]
#[ignore = "slow"]
async fn a_refused_class_stops_no_plan_and_a_mutated_secret_is_not_fought_over() {
    let cluster = Cluster::builder()
        .apiserver_arg("--feature-gates=MutatingAdmissionPolicy=true")
        .apiserver_arg("--runtime-config=admissionregistration.k8s.io/v1beta1=true");
    let world = World::in_cluster(&cluster.start().await).await;

    let add_key = r#"[JSONPatch{op: "add", path: "/data/added", value: "eA=="}]"#;
    let mutation = json!({"reinvocationPolicy": "Never", "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": add_key}}]});
    enforce(&world, "Mutating", "v1beta1", ("", "secrets"), mutation).await;
    let probe = || world.kubectl("create secret generic probe --from-literal a=b --dry-run=server -o json");
    eventually("the mutation applies", || async { probe().await.stdout.contains("added") }).await;
    world.provision(json!({})).await;
    world.bind(json!({})).await;
    assert_eq!(world.secret("app").await["added"], "x");
    assert_eq!(world.broker.calls_of(Op::FetchBinding).len(), 0);

    let refusal = json!({"validations": [{"expression": "false", "message": "classes are frozen"}]});
    enforce(&world, "Validating", "v1", (catalog_api::GROUP, "serviceclasses"), refusal).await;
    let probe = || world.kubectl(format!("label {} a=b --dry-run=server", world.class_object()));
    eventually("the refusal applies", || async { !probe().await.success() }).await;
    world.broker.edit_service(|service| {
        (service["description"], service["plans"][0]["description"]) = ("New".into(), "New".into())
    });
    assert!(says(&world.relist().await, "classes are frozen"));
    assert_eq!(world.get(&world.plan_object("small")).await["spec"]["description"], "New");
}
