//! What docs/deletion-by-tools.md says of kubectl and Helm.

use std::{fs, path::Path};

use catalog_api::keys;
use catalog_tests::broker::Op;
use catalog_tests::tools::{HELM, HELM_3};
use serde_json::{Value, json};

use crate::admission::{Shop, named, order, with};

fn manifest(name: &str, protected: bool) -> Value {
    let labels = json!({"app": name, keys::PROTECTED: protected.then_some("true")});
    with(named(name, order("cache", "", json!({}))), json!({"metadata": {"labels": labels}}))
}

/// Asserts that the instance and its service are untouched if it is protected, and that the service is deleted if not.
async fn assert_only_protection_keeps(shop: &Shop, before: &Value, protected: bool, case: &str) {
    let (name, id) = (super::name_of(before), before["spec"]["externalID"].as_str().unwrap());
    let is_deprovisioned = || shop.broker.calls_of(Op::Deprovision).iter().any(|call| call.instance_id == id);
    if protected {
        let after = shop.ns.get(&name).await;
        assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"], "{case}");
        assert!(after["metadata"].get("deletionTimestamp").is_none() && !is_deprovisioned(), "{case}");
    } else {
        catalog_tests::eventually(&format!("{case} deprovisions"), || async { is_deprovisioned() }).await;
    }
}

#[tokio::test]
async fn protection_stops_each_way_in_which_kubectl_still_deletes() {
    let shop = Shop::open().await;
    let prune = "apply --prune --selector app=NAME --prune-allowlist servicecatalog.k8s.io/v1beta1/ServiceInstance";
    let cases = [
        ("delete", json!({})),
        ("replace --force", json!({})),
        (prune, json!({"metadata": {"name": "renamed", "labels": {keys::PROTECTED: null}}})),
        // The API server answers these unknown fields with 422 while it decodes the patch, before any webhook.
        ("apply --force", json!({"metadata": {"lables": {}}})),
        ("apply --force", json!({"status": {"redy": true}})),
    ];
    for (index, (command, change)) in cases.into_iter().enumerate() {
        for protected in [true, false] {
            let name = format!("case-{index}-{protected}");
            shop.ns.apply(manifest(&name, protected)).await.ok();
            let before = shop.ns.wait_ready(&format!("serviceinstance/{name}")).await;
            let changed = with(manifest(&name, protected), change.clone());
            let output = shop.ns.kubectl(command.replace("NAME", &name)).args("-f -").stdin(changed.to_string()).await;
            assert_eq!(output.stderr.contains("the instance is protected"), protected, "{output}");
            assert_only_protection_keeps(&shop, &before, protected, &output.to_string()).await;
        }
    }
}

#[tokio::test]
async fn a_replace_from_a_manifest_without_the_label_keeps_the_protection() {
    let shop = Shop::open().await;
    let ns = &shop.ns;
    ns.apply(manifest("orders", true)).await.ok();
    ns.wait_ready("serviceinstance/orders").await;

    let unlabelled = with(manifest("orders", false), json!({"metadata": {"labels": {"app": "replaced"}}}));
    ns.kubectl("replace -f -").stdin(unlabelled.to_string()).await.ok();
    let labels = &ns.get("serviceinstance/orders").await["metadata"]["labels"];
    assert_eq!((&labels["app"], &labels[keys::PROTECTED]), (&json!("replaced"), &json!("true")));
    let error = ns.kubectl("delete serviceinstance/orders").await.err();
    assert!(error.contains("the instance is protected"), "{error}");
}

#[tokio::test]
async fn helm_4_deletes_only_hooks_and_what_leaves_the_release() {
    check_helm(&HELM.program("helm").unwrap(), "--force-replace --server-side=false", "--rollback-on-failure", true)
        .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn helm_3_deletes_only_hooks_and_what_leaves_the_release() {
    check_helm(&HELM_3.program("helm").unwrap(), "--force", "--atomic", false).await;
}

async fn check_helm(program: &Path, force: &str, roll_back: &str, is_strict: bool) {
    let shop = Shop::open().await;
    let chart = tempfile::tempdir().unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    fs::write(chart.path().join("Chart.yaml"), "{apiVersion: v2, name: app, version: 1.0.0}").unwrap();
    let helm = |args: String| shop.ns.command(program).args(args);
    let upgrade = |release: &str, flags: &str, object: Option<Value>| {
        fs::write(chart.path().join("templates/object.yaml"), object.map(|o| format!("{o:#}")).unwrap_or_default())
            .unwrap();
        helm(format!("upgrade --install {release} {flags}")).args([chart.path()])
    };

    upgrade("refused", "", Some(manifest("refused", false))).await.ok();
    let before = shop.ns.wait_ready("serviceinstance/refused").await;
    for flags in ["", force, roll_back] {
        let wrong = with(manifest("refused", false), json!({"spec": {"deletionPolicy": "retain"}}));
        let error = upgrade("refused", flags, Some(wrong)).await.err();
        assert!(error.contains("spec.deletionPolicy"), "{error}");
    }
    upgrade("refused", force, Some(manifest("refused", false))).await.ok();
    let misspelt = with(manifest("refused", false), json!({"spec": {"paramters": {}}}));
    let output = upgrade("refused", force, Some(misspelt)).await;
    assert!(output.stderr.contains("unknown field"), "{output}");
    // Helm 4 asks for strict field validation, and Helm 3 for none.
    _ = if is_strict { output.err() } else { output.ok() };
    assert_eq!(shop.ns.get("serviceinstance/refused").await["metadata"]["uid"], before["metadata"]["uid"]);
    assert!(shop.broker.calls_of(Op::Deprovision).is_empty());

    for way in ["uninstall", "upgrade", "rollback", "hook"] {
        for protected in [true, false] {
            let name = format!("{way}-{protected}");
            upgrade(&name, "", None).await.ok();
            let hook =
                json!({"metadata": {"annotations": {"helm.sh/hook": (way == "hook").then_some("post-upgrade")}}});
            let instance = with(manifest(&name, protected), hook);
            upgrade(&name, "", Some(instance.clone())).await.ok();
            let before = shop.ns.wait_ready(&format!("serviceinstance/{name}")).await;
            let output = match way {
                "upgrade" => upgrade(&name, "", None).await,
                "hook" => upgrade(&name, "", Some(instance)).await,
                _ => helm(format!("{way} {name}")).await,
            };
            assert_only_protection_keeps(&shop, &before, protected, &output.to_string()).await;
        }
    }
}
