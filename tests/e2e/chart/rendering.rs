use std::fs;

use catalog_tests::{Run, Sandbox, chart, dist::VERSION, generate, tools};
use serde_json::json;

use super::{of_kind, render, template};

#[test]
fn generated_files_are_current() {
    let files = generate::files().unwrap();
    for (path, text) in &files {
        let current = fs::read_to_string(path).is_ok_and(|found| found == *text);
        assert!(current, "{} is out of date; run `cargo xtask generate`", path.display());
    }
    for entry in fs::read_dir(chart().join("templates/crds")).unwrap() {
        let found = entry.unwrap().path();
        assert!(files.iter().any(|(path, _)| *path == found), "no type generates {}", found.display());
    }
}

#[tokio::test]
async fn it_passes_a_strict_lint_and_renders_the_same_twice() {
    Run::new(tools::HELM.program("helm").unwrap()).args("lint --strict").args([chart()]).await.ok();
    assert_eq!(template(&chart(), "").await.ok(), template(&chart(), "").await.ok());
}

#[tokio::test]
async fn its_default_image_has_the_workspaces_version() {
    let objects = render("").await;
    let images = of_kind(&objects, "Deployment")
        .into_iter()
        .map(|found| &found["spec"]["template"]["spec"]["containers"][0]["image"]);
    assert_eq!(images.collect::<Vec<_>>(), [&json!(format!("service-catalog:{VERSION}")); 3]);
}

#[tokio::test]
async fn newer_fields_appear_only_where_the_cluster_has_them() {
    let old = template(&chart(), "--kube-version 1.21.2").await.ok();
    let new = template(&chart(), "--kube-version 1.31.0-eks-1").await.ok();
    for field in ["selectableFields:", "unhealthyPodEvictionPolicy:"] {
        assert!(new.contains(field) && !old.contains(field), "{field}");
    }
}

#[tokio::test]
async fn a_wrong_value_is_named() {
    for (value, named) in [
        ("controllerManager.osbApiRequestTimeout=a-minute", "osbApiRequestTimeout"),
        ("controllerManager.replica=2", "replica"),
        ("watchNamespaces=shop", "watchNamespaces"),
    ] {
        let refusal = template(&chart(), &format!("--set {value}")).await.err();
        assert!(refusal.contains(named), "{refusal}");
    }
}

#[tokio::test]
async fn the_go_releases_image_is_refused() {
    for value in [
        "image=quay.io/kubernetes-service-catalog/service-catalog:v0.3.1",
        "image=mirror.example/ops/service-catalog:v0.3.0",
        "image=mirror.example/drycc-addons/service-catalog:canary",
        "imageOrg=drycc-addons",
    ] {
        let refusal = template(&chart(), &format!("--set {value}")).await.err();
        assert!(refusal.contains("Go release") && refusal.contains("--set image="), "{refusal}");
    }
    template(&chart(), "--set imageOrg=drycc-addons --set image=mirror.example/service-catalog:v0.4.0").await.ok();
}

#[tokio::test]
async fn the_go_charts_values_reach_the_pods() {
    let objects = render(
        "--set controllerManager.osbApiRequestTimeout=3m,cascadingDeletionEnabled=true,originatingIdentityEnabled=false \
         --set namespacedServiceBrokerDisabled=true,controllerManager.verbosity=4,asyncBindingOperationsEnabled=true \
         --set nodeSelector.pool=all,nodeSelector.disk=ssd,controllerManager.nodeSelector.pool=own \
         --set podLabels.app=mine,podLabels.tier=1,securityContext.runAsUser=1001,imagePullSecrets[0].name=pull",
    )
    .await;
    let pod = &of_kind(&objects, "Deployment")[1]["spec"]["template"];
    let args = pod["spec"]["containers"][0]["args"].as_array().unwrap();
    for flag in [
        "osb-api-request-timeout=3m",
        "cascading-deletion=true",
        "originating-identity=false",
        "namespaced-brokers=false",
    ] {
        assert!(args.contains(&json!(format!("--{flag}"))), "{flag} is not in {args:?}");
    }
    assert_eq!(pod["spec"]["nodeSelector"], json!({"disk": "ssd", "pool": "own"}));
    assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "pull"}]));
    assert_eq!(pod["spec"]["securityContext"]["runAsUser"], 1001);
    assert_eq!(pod["spec"]["securityContext"]["runAsNonRoot"], true);
    assert_eq!(pod["metadata"]["labels"]["tier"], "1");
    assert_eq!(pod["metadata"]["labels"]["app"], "catalog-catalog-controller-manager", "the selector has to match");
}

#[tokio::test]
async fn a_namespace_that_enforces_restricted_accepts_the_pods() {
    let ns = Sandbox::new().await;
    let enforce = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    ns.patch(&format!("namespace/{}", ns.name), enforce).await;
    let objects = render("--set extraCA.configMap=roots").await;
    let deployments = of_kind(&objects, "Deployment");
    assert_eq!(deployments.len(), 3);
    for deployment in deployments {
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": deployment["spec"]["template"]["spec"]});
        ns.create(json!({"kind": "ServiceAccount", "metadata": {"name": pod["spec"]["serviceAccountName"]}})).await;
        let mut careless = pod.clone();
        careless["spec"]["securityContext"].take();
        catalog_tests::eventually("the level is enforced", || async {
            ns.apply(&careless).args("--dry-run=server").await.stderr.contains("violates PodSecurity")
        })
        .await;
        ns.apply(pod).args("--dry-run=server").await.ok();
    }
}

#[tokio::test]
async fn only_instances_and_bindings_are_in_the_category_all_and_a_value_takes_them_out() {
    let operator = catalog_operator::catalog::ServiceCatalog::definition();
    assert_eq!(operator.spec.names.categories.unwrap_or_default(), [""; 0]);
    let both = ["ServiceBinding", "ServiceInstance"].as_slice();
    for (args, expected) in
        [("", both), ("--set includeInCategoryAll=null", both), ("--set includeInCategoryAll=false", &[])]
    {
        let objects = render(args).await;
        let kinds_in = |category: &str| {
            let names = of_kind(&objects, "CustomResourceDefinition").into_iter().map(|crd| &crd["spec"]["names"]);
            let members = names.filter(|names| names["categories"].as_array().unwrap().contains(&json!(category)));
            members.map(|names| names["kind"].as_str().unwrap()).collect::<Vec<_>>()
        };
        assert_eq!(kinds_in("all"), expected, "{args}");
        assert_eq!(kinds_in("svcat").len(), 11, "{args}");
    }
}
