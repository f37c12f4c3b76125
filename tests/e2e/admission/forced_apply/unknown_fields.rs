//! The webhook treats an unknown field as the API server would, but with a status on which no tool deletes the object.

use catalog_api::crd::PRESERVE_UNKNOWN_FIELDS;
use catalog_tests::generate::template;
use serde_json::{Value, json};

use super::{Applied, name_of};
use crate::admission::{annotated, named, with};

/// The chart exempts this user from the webhook, so what it writes is stored as it is.
const AS_CONTROLLER: &str =
    "--as system:serviceaccount:catalog:service-catalog-controller-manager --as-group system:masters";

/// Manifests with one unknown field, each with the message that names it.
fn misspelt(Applied { broker, instance, binding, .. }: &Applied) -> Vec<(Value, String)> {
    let source = json!({"secretKeyRef": {"name": "a", "key": "b", "nmae": "c"}});
    let selector = json!({"matchLables": {"a": "b"}});
    [
        (instance, json!({"spec": {"paramters": {"a": 1}}}), "spec.paramters", r#" (did you mean "parameters"?)"#),
        (instance, json!({"sepc": {"a": 1}}), "sepc", r#" (did you mean "spec"?)"#),
        (instance, json!({"deletionPolicy": "Retain"}), "deletionPolicy", " (it belongs under spec: indent it)"),
        (binding, json!({"spec": {"instanceRef": {"nmae": "a"}}}), "spec.instanceRef.nmae", ""),
        // Only a ClusterServiceBroker has this field.
        (broker, json!({"spec": {"namespaceSelector": {}}}), "spec.namespaceSelector", ""),
        (binding, json!({"spec": {"rotation": {"evry": "1h"}}}), "spec.rotation.evry", r#" (did you mean "every"?)"#),
        (instance, json!({"spec": {"sharedWith": selector}}), "spec.sharedWith.matchLables", ""),
        (instance, json!({"spec": {"parametersFrom": [source]}}), "spec.parametersFrom[0].secretKeyRef.nmae", ""),
    ]
    .map(|(manifest, change, path, hint)| (with(manifest.clone(), change), format!("unknown field \"{path}\"{hint}")))
    .into()
}

/// The first cases of [`misspelt`] add nothing but the unknown field.
const WITH_NO_OTHER_CHANGE: usize = 5;

/// The generation, and the fields that it counts.
fn content(object: Value) -> (Value, Value) {
    (object["metadata"]["generation"].clone(), with(object, json!({"metadata": null, "status": null})))
}

#[tokio::test]
async fn a_forced_apply_is_refused_and_deletes_nothing() {
    let applied = Applied::new().await;
    for (manifest, words) in misspelt(&applied) {
        let message = applied.refused(manifest.clone()).await;
        assert!(message.contains(&words), "{message}");
        let error = applied.shop.ns.apply(named("another", manifest)).await.err();
        assert!(error.contains(&words), "{error}");
    }
}

#[tokio::test]
async fn a_server_side_apply_is_refused_whatever_its_field_validation() {
    let applied = Applied::new().await;
    for (manifest, words) in misspelt(&applied) {
        for validation in ["strict", "warn", "ignore"] {
            let flags = format!("--server-side --force-conflicts --validate={validation}");
            let error = applied.shop.ns.apply(&manifest).args(flags).await.err();
            assert!(error.contains("was not changed") && error.contains(&words), "{validation}: {error}");
        }
    }
}

#[tokio::test]
async fn without_strict_validation_the_field_is_pruned_and_the_generation_stays() {
    let applied = Applied::new().await;
    let ns = &applied.shop.ns;
    for (manifest, words) in misspelt(&applied).into_iter().take(WITH_NO_OTHER_CHANGE) {
        let name = name_of(&manifest);
        let before = content(ns.get(&name).await);
        // `kubectl patch` sends no `fieldValidation`.
        for (command, warns) in [
            ("apply --validate=warn -f -".into(), true),
            ("apply --validate=false -f -".into(), false),
            (format!("patch {name} --type=merge --patch-file=/dev/stdin"), true),
        ] {
            let output = ns.kubectl(command).stdin(manifest.to_string()).await;
            assert_eq!(output.stderr.contains(&format!("Warning: {words}")), warns, "{output}");
            output.ok();
            assert_eq!(content(ns.get(&name).await), before);
        }
    }

    let new = with(
        named("another", applied.binding.clone()),
        json!({"sepc": 1, "spec": {"rotation": {"evry": "1h", "every": "2h"}}}),
    );
    ns.apply(new).args("--validate=false").await.ok();
    let stored = ns.get("servicebinding/another").await;
    assert_eq!((stored.get("sepc"), &stored["spec"]["rotation"]), (None, &json!({"every": "2h"})));
}

#[tokio::test]
async fn a_stored_field_blocks_nothing() {
    let applied = Applied::new().await;
    let (ns, name) = (&applied.shop.ns, "serviceinstance/orders");
    let old = json!({"key": "a", "operator": "Exists", "note": 1});
    let unknown = json!({"sepc": 1, "spec": {"paramters": {"a": 1}, "sharedWith": {"matchExpressions": [old]}}});
    let patch = ns.kubectl(format!("patch {name} --type=merge --patch-file=/dev/stdin {AS_CONTROLLER}"));
    patch.stdin(unknown.to_string()).await.ok();
    let before = content(ns.get(name).await);
    assert_eq!(before.1["spec"]["paramters"], json!({"a": 1}));

    let manifest = with(applied.instance.clone(), unknown);
    ns.apply(with(manifest.clone(), annotated("changed", "yes"))).await.ok();
    ns.apply(&manifest).args("--server-side").await.ok();
    assert_eq!(content(ns.get(name).await), before);

    let moved = json!({"spec": {"sharedWith": {"matchExpressions": [{"key": "b", "operator": "Exists"}, old]}}});
    ns.apply(with(manifest, moved)).await.ok();
    ns.patch(name, json!({"sepc": null, "spec": {"paramters": null}})).await;
    let after = ns.get(name).await;
    assert_eq!((after.get("sepc"), after["spec"].get("paramters")), (None, None));
}

#[tokio::test]
async fn kubectl_explain_lists_the_fields() {
    let ns = catalog_tests::Sandbox::new().await;
    let explained =
        || async { ns.kubectl("explain servicebinding.spec.rotation").await.stdout.contains("keepOld\t<string>") };
    catalog_tests::eventually("the API server publishes the schema", explained).await;
}

#[test]
fn before_server_side_field_validation_only_free_form_objects_preserve_unknown_fields() {
    for (minor, expected) in [(24, None), (25, Some(&json!(true)))] {
        let objects = template("catalog", "catalog", minor, &[]).unwrap();
        let crd = objects.iter().find(|object| object["spec"]["names"]["kind"] == "ServiceBinding").unwrap();
        let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
        let spec = &root["properties"]["spec"];
        for schema in [root, spec, &spec["properties"]["secretTransforms"]["items"]] {
            assert_eq!(schema.get(PRESERVE_UNKNOWN_FIELDS), expected, "1.{minor}");
        }
        assert_eq!(spec["properties"]["parameters"][PRESERVE_UNKNOWN_FIELDS], true);
        assert_eq!(root["properties"]["status"].get(PRESERVE_UNKNOWN_FIELDS), None);
    }
}
