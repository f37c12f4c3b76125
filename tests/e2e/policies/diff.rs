//! `kubectl catalog diff`, against what the broker then gets.

use std::collections::BTreeMap;

use catalog_tests::broker::Call;

use super::*;

fn documents(manifests: impl IntoIterator<Item = Value>) -> String {
    Vec::from_iter(manifests.into_iter().map(|manifest| manifest.to_string())).join("\n---\n")
}

fn binding_manifest(name: &str, instance: &str, spec: Value) -> Value {
    with(binding(name, instance, spec), json!({"apiVersion": catalog_api::API_VERSION}))
}

#[tokio::test]
async fn it_names_each_outcome_with_its_cost_and_has_the_exit_codes_of_kubectl_diff() {
    let platform = Platform::open().await;
    let diff = |user: &Sandbox, manifests: &[Value]| user.catalog("diff -f -").stdin(documents(manifests.to_vec()));
    let stored = [
        platform.manifest("db", json!({"parameters": {"size": 1, "old": true}})),
        platform.manifest("cache", json!({})),
    ];
    platform.team.apply(documents(stored.clone())).await.ok();
    tokio::join!(platform.ready(INSTANCE), async { platform.ready(&instance("cache")).await });
    let viewer = platform.user("view").await;
    let same = diff(&viewer, &stored).await;
    assert_eq!((same.code, &*same.stdout), (Some(0), "No broker would be called.\n"));

    platform.release("2.0.0").await;
    platform
        .enforce(
            json!({"plans": [{"class": platform.name, "plan": "large"}], "requireApproval": true, "maxInstances": 1}),
        )
        .await;
    let missing = json!({"parametersFrom": [{"configMapKeyRef": {"name": "missing", "key": "all"}}]});
    let mut edited = vec![
        platform.manifest("db", with(on_plan("large"), json!({"parameters": {"size": 2}}))),
        platform.manifest("cache", json!({"maintenanceInfo": {"version": "2.0.0"}})),
        platform.manifest("queue", json!({})),
        platform.manifest("waiting", missing),
        binding_manifest("app", "queue", json!({})),
    ];
    assert_eq!(diff(&viewer, &edited).await.code, Some(1));
    edited.push(platform.manifest("second", on_plan("large")));
    let refused = diff(&viewer, &edited).await;
    assert_eq!(refused.code, Some(2), "{}", refused.stderr);
    insta::assert_snapshot!(refused.stdout.replace(&platform.name, "shop"));
    for broken in [json!({"kind": "ServiceInstance"}), platform.manifest("db", json!({"paramters": {}}))] {
        assert_eq!(diff(&viewer, &[broken]).await.code, Some(2));
    }
    assert_eq!(viewer.catalog("diff").await.code, Some(2));

    // Only the API server knows which fields a server-side apply removes.
    let flux = "--server-side --field-manager flux";
    platform.apply(platform.manifest("synced", json!({"parameters": {"a": 1, "b": 2}}))).args(flux).await.ok();
    platform.ready(&instance("synced")).await;
    let shorter = [platform.manifest("synced", json!({"parameters": {"a": 1}}))];
    assert!(diff(&platform, &shorter).args(flux).await.stdout.contains("- parameters.b: 2"));
    assert_eq!(platform.changes(), [Op::Provision; 3]);
}

/// The manifests of a team's repository, and the edits that people make to them.
struct Repository {
    dice: fastrand::Rng,
    /// By kind and name.
    files: BTreeMap<(&'static str, String), Value>,
    version: u32,
}

impl Repository {
    fn edit(&mut self, platform: &Platform) {
        let (dice, version) = (&mut self.dice, format!("{}.0.0", self.version));
        let name = format!("db-{}", dice.u8(..4));
        let either = |dice: &mut fastrand::Rng, value: Value| if dice.u8(..3) == 0 { Value::Null } else { value };
        let (number, choice) = (dice.u8(..3), dice.u8(..16));
        if choice == 0 {
            let secret = self.files.get_mut(&("1 source", "secret".into())).unwrap();
            return secret["stringData"]["password"] = format!("password-{number}").into();
        } else if choice == 1 {
            let settings = self.files.get_mut(&("1 source", "settings".into())).unwrap();
            return settings["data"]["all"] = json!({"zone": number}).to_string().into();
        }
        let instance =
            self.files.entry(("2 instance", name.clone())).or_insert_with(|| platform.manifest(&name, json!({})));
        let counter = |spec: &Value, field: &str| json!({field: spec[field].as_i64().unwrap_or(0) + 1});
        let sources = [
            json!({"secretKeyRef": {"name": "secret", "key": "password"}, "path": "password"}),
            json!({"configMapKeyRef": {"name": "settings", "key": "all"}}),
        ];
        let patch = match choice {
            2 | 3 => on_plan(["small", "large"][dice.usize(..2)]),
            4 => json!({"parameters": {"size": either(dice, json!(number))}}),
            5 => json!({"parameters": either(dice, json!({"backup": {"hour": number}}))}),
            6 => json!({"parametersFrom": either(dice, json!(sources[..=usize::from(number > 0)]))}),
            7 => json!({"watchParametersFromChanges": either(dice, json!(true))}),
            8 => counter(&instance["spec"], "updateRequests"),
            9 => json!({"maintenanceInfo": either(dice, json!({"version": version}))}),
            10 => json!({"upgradePolicy": either(dice, json!("Automatic"))}),
            11 => json!({"deletionPolicy": either(dice, json!("Retain"))}),
            _ => {
                let bound = self
                    .files
                    .entry(("3 binding", name.clone()))
                    .or_insert_with(|| binding_manifest(&name, &name, json!({})));
                let patch = match choice {
                    12 => counter(&bound["spec"], "rotateRequests"),
                    13 => json!({"type": either(dice, json!(format!("type-{number}")))}),
                    14 => counter(&bound["spec"], "revokeRequests"),
                    _ => json!({"rotation": either(dice, json!({"keepOld": "2h"}))}),
                };
                return json_patch::merge(&mut bound["spec"], &patch);
            }
        };
        json_patch::merge(&mut instance["spec"], &patch);
    }
}

/// What `diff` and the broker both tell of a call: the object, the operation, and what is sent.
type Summary = (String, &'static str, Value);

fn predicted(report: &Value) -> Vec<Summary> {
    let calls = |item: &Value| {
        let name = item["name"].as_str().unwrap().to_owned();
        let summary = |call: &Value| {
            let sent = json!([call["planID"], call["sendsParameters"], call["maintenanceVersion"]]);
            match call["operation"].as_str().unwrap() {
                "provision" => (name.clone(), "PUT instance", sent),
                "update" | "upgrade" => (name.clone(), "PATCH instance", sent),
                "bind" | "rotate" => (name.clone(), "PUT binding", Value::Null),
                "fetch" => (name.clone(), "GET binding", Value::Null),
                "revoke" => (name.clone(), "DELETE binding", Value::Null),
                other => panic!("{other}"),
            }
        };
        Vec::from_iter(item["calls"].as_array().unwrap().iter().map(summary))
    };
    report["items"].as_array().unwrap().iter().flat_map(calls).collect()
}

fn received(call: &Call, instances: &[Value]) -> Option<Summary> {
    let name = instances.iter().find(|it| id_of(it) == call.instance_id)?["metadata"]["name"].as_str()?.to_owned();
    let sent =
        json!([call.body["plan_id"], !call.body["parameters"].is_null(), call.body["maintenance_info"]["version"]]);
    Some(match call.operation {
        Op::Provision => (name, "PUT instance", sent),
        Op::Update => (name, "PATCH instance", sent),
        Op::Bind => (name, "PUT binding", Value::Null),
        Op::FetchBinding => (name, "GET binding", Value::Null),
        Op::Unbind => (name, "DELETE binding", Value::Null),
        other => panic!("{other:?}"),
    })
}

/// Waits until the controller has nothing left to do for any object.
async fn settle(platform: &Platform) -> Vec<Value> {
    let is_settled = async || {
        let (instances, bindings) = (platform.list("serviceinstances").await, platform.list("servicebindings").await);
        let sources = [("Secret", "secret"), ("ConfigMap", "settings")].map(async |(kind, name)| {
            let source = platform.try_get(&format!("{kind}/{name}")).await.unwrap_or_default();
            (format!("{kind}/{}/{name}", platform.name), source["metadata"]["resourceVersion"].clone())
        });
        let versions = BTreeMap::from_iter(futures::future::join_all(sources).await);
        let follows = |it: &Value| {
            let mut read = it["status"]["admission"]["sources"].as_object().into_iter().flatten();
            (it["spec"]["watchParametersFromChanges"] != true
                || read.all(|(source, version)| versions[source] == *version))
                && (it["spec"]["upgradePolicy"] != "Automatic" || it["status"]["upgradeAvailable"].is_null())
        };
        let has_revoked = |it: &Value| {
            let credentials = &it["status"]["credentials"];
            credentials["retired"].as_array().into_iter().flatten().all(|old| old["replacedAt"].is_string())
        };
        let is_idle = |it: &Value| is_observed(it) && holds(it, "Ready") && !holds(it, "Reconciling");
        (instances.iter().chain(&bindings).all(is_idle)
            && instances.iter().all(follows)
            && bindings.iter().all(has_revoked))
        .then_some(instances)
    };
    eventually("every object is settled", is_settled).await
}

/// Returns how many calls of each kind were compared.
async fn compare_random_edits(seed: u64, rounds: usize) -> BTreeMap<&'static str, usize> {
    let platform = Platform::offering(|service| service["bindings_retrievable"] = seed.is_multiple_of(2).into()).await;
    let source = |kind: &str, name: &str, data: Value| {
        (
            ("1 source", name.to_owned()),
            with(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}), data),
        )
    };
    let files = [
        source("Secret", "secret", json!({"stringData": {"password": "first"}})),
        source("ConfigMap", "settings", json!({"data": {"all": "{}"}})),
    ];
    let (mut repository, mut compared) =
        (Repository { dice: fastrand::Rng::with_seed(seed), files: files.into(), version: 1 }, BTreeMap::new());
    for round in 0..rounds {
        if repository.dice.u8(..8) == 0 {
            repository.version += 1;
            let version = format!("{}.0.0", repository.version);
            platform.release(&version).await;
            let has_seen = |it: &Value| {
                [
                    &it["status"]["upgradeAvailable"]["version"],
                    &it["status"]["externalProperties"]["maintenanceVersion"],
                ]
                .contains(&&json!(version))
            };
            eventually("the instances know the version", || async {
                platform.list("serviceinstances").await.iter().all(has_seen)
            })
            .await;
            settle(&platform).await;
        }
        let before = repository.files.clone();
        repository.edit(&platform);
        // An apply is not atomic, so a source is changed on its own.
        while before.iter().take(2).eq(repository.files.iter().take(2)) && repository.dice.bool() {
            let earlier = repository.files.clone();
            repository.edit(&platform);
            repository.files.extend(earlier.into_iter().take(2));
        }
        let manifests = documents(repository.files.values().cloned());
        let diff = platform.catalog("diff -f - -o json").stdin(manifests.clone()).await;
        let report: Value = serde_json::from_str(&diff.stdout).unwrap_or_else(|_| panic!("{}", diff.stderr));
        let earlier_calls = platform.broker.calls().len();
        let applied = platform.apply(&manifests).await;
        let instances = settle(&platform).await;

        let context = format!("seed {seed}, round {round}\n{manifests}\n{report:#}\n{}", applied.stderr);
        let mut expected = predicted(&report);
        let mut got = Vec::from_iter(
            platform.broker.calls()[earlier_calls..].iter().filter_map(|call| received(call, &instances)),
        );
        [&mut expected, &mut got]
            .into_iter()
            .for_each(|calls| calls.sort_by_key(|(name, what, _)| (name.clone(), *what)));
        assert_eq!(expected, got, "{context}");
        let code = if applied.success() { i32::from(!got.is_empty()) } else { 2 };
        assert_eq!(diff.code, Some(code), "{context}");
        got.iter().for_each(|(_, what, _)| *compared.entry(*what).or_default() += 1);
        if !applied.success() {
            *compared.entry("refused").or_default() += 1;
            // The team takes the refused edit out again.
            for item in report["items"].as_array().unwrap().iter().filter(|item| item["action"] == "refused") {
                let key = (
                    if item["kind"] == "ServiceInstance" { "2 instance" } else { "3 binding" },
                    item["name"].as_str().unwrap().to_owned(),
                );
                repository.files.get_mut(&key).unwrap()["spec"].as_object_mut().unwrap().remove("maintenanceInfo");
            }
        }
    }
    compared
}

#[tokio::test]
#[ignore = "slow"]
async fn it_predicts_exactly_the_calls_that_random_edits_lead_to() {
    let mut compared = BTreeMap::<_, usize>::new();
    for counts in futures::future::join_all((2..6).map(|seed| compare_random_edits(seed, 75))).await {
        counts.into_iter().for_each(|(what, count)| *compared.entry(what).or_default() += count);
    }
    println!("{compared:?}");
    assert_eq!(compared.len(), 6, "{compared:?}");
}
