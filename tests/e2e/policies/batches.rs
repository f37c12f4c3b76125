//! The commands that select many objects.

use std::collections::BTreeSet;

use super::*;

/// Two more namespaces with the instances `a`, `b` and `c`, the last on the plan `large`. Gives their ids in that order.
async fn fleet(platform: &Platform) -> ([Sandbox; 2], Vec<String>) {
    let (teams, mut ids) = ([platform.cluster.sandbox().await, platform.cluster.sandbox().await], Vec::new());
    let mut sorted = teams.clone();
    sorted.sort_by_key(|team| team.name.clone());
    for (team, label) in sorted.iter().zip(["shop", "billing"]) {
        team.patch(
            &format!("namespace/{}", team.name),
            json!({"metadata": {"labels": {"team": label, "fleet": platform.name}}}),
        )
        .await;
        for (name, plan) in [("a", "small"), ("b", "small"), ("c", "large")] {
            team.create(with(platform.instance(name, on_plan(plan)), json!({"metadata": {"labels": {"app": name}}})))
                .await;
            ids.push(id_of(&team.wait_ready(&instance(name)).await));
        }
    }
    (sorted, ids)
}

fn updated(platform: &Platform) -> BTreeSet<String> {
    platform.broker.calls_of(Op::Update).into_iter().map(|call| call.instance_id).collect()
}

#[tokio::test]
async fn an_upgrade_stops_at_the_first_500_and_a_rerun_goes_on_with_the_rest() {
    let platform = Platform::open().await;
    let (_, ids) = fleet(&platform).await;
    platform.release("2.0.0").await;
    let broken = [ids[1].clone(), ids[3].clone()];
    platform.broker.decide(move |call| match call.operation == Op::Update && broken.contains(&call.instance_id) {
        true => Script::error(500, "disk full"),
        false => Script::normal(),
    });
    let upgrade =
        |flags: &str| platform.catalog(format!("upgrade --broker {} -A --concurrency 1 {flags}", platform.name));

    assert_eq!(upgrade("--dry-run --limit 2").await.ok().lines().count(), 3);
    assert!(updated(&platform).is_empty());
    let said = upgrade("").await.err();
    assert!(said.contains("stopped: 1 upgraded, 1 failed, 4 not started") && said.contains("disk full"), "{said}");
    assert_eq!(updated(&platform), BTreeSet::from_iter(ids[..2].to_vec()));

    let said = upgrade("--max-failures 2 --limit 3").await.err();
    assert!(said.contains("2 upgraded, 1 failed, 1 failed earlier, 1 not started"), "{said}");
    assert!(upgrade("").await.err().contains("1 upgraded, 2 failed earlier"));
    platform.broker.behave();
    upgrade("--retry-failed").await.ok();
    assert!(upgrade("").await.stderr.contains("Nothing to upgrade"));
}

#[tokio::test]
async fn the_same_flags_select_for_get_usage_update_and_rotate() {
    let platform = Platform::open().await;
    let (teams, ids) = fleet(&platform).await;
    let run = |line: &str| platform.catalog(format!("{line} --namespace-selector fleet={}", platform.name));
    let count = async |line: &str| run(&format!("{line} -o name")).await.ok().lines().count();
    assert_eq!(
        [
            count("get instances").await,
            count("get instances --plan small").await,
            count("get instances -l app=c").await
        ],
        [6, 4, 2]
    );
    let usage: Value = serde_json::from_str(&run("usage --by-label team --plan large -o json").await.ok()).unwrap();
    assert_eq!(usage["monthlyCostByLabel"], json!({"billing": {"USD": 400.0}, "shop": {"USD": 400.0}}));
    let table = run("usage --by-label fleet").await.ok();
    assert!(table.starts_with("FLEET") && table.contains("840.00 USD a month"), "{table}");

    assert!(run("update --plan large").await.err().contains("--to-plan moves them"));
    let from_input = || run("update --plan small --params-file - --unset old --limit 3").stdin("size: 5");
    assert!(from_input().await.stderr.contains("3 updated, 1 not started"));
    assert!(from_input().await.stderr.contains("1 updated."));
    assert!(from_input().await.stderr.contains("nothing to change"));
    assert!(platform.broker.calls_of(Op::Update).iter().all(|call| call.body["parameters"] == json!({"size": 5})));
    assert_eq!(updated(&platform), BTreeSet::from([0, 1, 3, 4].map(|n| ids[n].clone())));
    platform.release("2.0.0").await;
    assert!(teams[0].catalog("update a --plan large --dry-run").await.ok().contains("+ version: \"2.0.0\""));
    assert!(teams[0].catalog("update --plan small -p size=9").await.err().contains("required"));

    // What admission refuses, or the controller cannot send, does not keep a rerun from the rest.
    let first_team = json!({"matchLabels": {"kubernetes.io/metadata.name": teams[0].name}});
    platform.enforce(json!({"namespaceSelector": first_team, "maxMonthlyCost": {"usd": 1}})).await;
    assert!(run("update -l app=b --to-plan large --limit 1").await.err().contains("1 updated, 1 refused"));
    teams[1].catalog("update b --plan small --wait").await.ok();
    teams[1].create(json!({"kind": "ConfigMap", "metadata": {"name": "zone"}, "data": {"all": "{}"}})).await;
    let with_source = || run("update -l app=c --configmap zone[all] --concurrency 1");
    assert!(with_source().await.err().contains("0 updated, 1 failed, 1 not started"));
    assert!(with_source().await.err().contains("1 updated, 1 failed earlier"));

    platform.enforce(json!({"requireApproval": true})).await;
    assert!(run("update -l app=a --to-plan large").await.stderr.contains("0 updated, 2 waiting for approval"));

    for team in &teams {
        for name in ["b", "c"] {
            team.catalog(["bind", name, "--wait"]).await.ok();
        }
    }
    assert_eq!(count("get bindings --plan large").await, 2);
    let binds = || platform.broker.calls_of(Op::Bind).len() - 4;
    run("rotate --limit 1").await.ok();
    platform.broker.once(Op::Bind, Script::error(400, "no more users"));
    assert!(run("rotate --concurrency 1").await.err().contains("0 done, 1 failed, 2 not started"));
    let said = run("rotate").await.err();
    assert!(said.contains("has done 1 of 4") && said.contains("2 done, 1 failed earlier"), "{said}");
    run("rotate --retry-failed").await.ok();
    assert_eq!(binds(), 5);
    // The batch is finished, so the same command now begins another.
    run("rotate --limit 3").await.ok();
    run("rotate --restart").await.ok();
    assert_eq!(binds(), 12);
}
