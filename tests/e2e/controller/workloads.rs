//! Restarting workloads and waiting for pods. The cluster has no node and no DaemonSet controller, so the tests create
//! the pods and write the DaemonSets' status themselves.

use std::collections::BTreeSet;

use catalog_api::keys;
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::jiff::Timestamp;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};

use super::rotation::{bound, replacement_of, wait_for_only};
use super::*;

fn pod_spec(secret: &str) -> Value {
    json!({"containers": [{"name": "app", "image": "app:1", "envFrom": [{"secretRef": {"name": secret}}]}]})
}

pub fn workload(kind: &str, name: &str, secret: &str, spec: Value) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod_spec(secret)});
    let spec = merged(json!({"selector": {"matchLabels": {"app": name}}, "template": template}), spec);
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub async fn start_pod(ns: &Sandbox, name: &str, secret: &str) {
    let pod = json!({"kind": "Pod", "metadata": {"name": name}, "spec": pod_spec(secret)});
    eventually("the namespace has its ServiceAccount", || async { ns.try_create(pod.clone()).await.is_ok() }).await;
}

fn restarted_at(workload: &Value) -> &Value {
    &workload["spec"]["template"]["metadata"]["annotations"][keys::RESTARTED_AT]
}

async fn wait_for_restart(ns: &Sandbox, workload: &str) -> Value {
    ns.wait_for(workload, "is restarted", |found| restarted_at(found).is_string()).await
}

async fn finish_rollout(ns: &Sandbox, name: &str, generation: i64) {
    ns.patch_status(&format!("daemonset/{name}"), json!({"observedGeneration": generation})).await;
}

#[tokio::test]
async fn a_revocation_waits_for_the_pods_that_started_before_the_rotation() {
    let (world, old) = bound(|_| {}, json!({"rotation": {"keepOld": "1s", "waitForPods": "1h"}})).await;
    for (name, secret) in [("web", "app"), ("done", "app"), ("unrelated", "other")] {
        start_pod(&world, name, secret).await;
    }
    world.patch_status("pod/done", json!({"phase": "Succeeded"})).await;
    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    let new = replacement_of(&world, &old).await;
    let held = world.wait_reason(BINDING, "OldCredentialsInUse", "WaitingForPods").await;
    assert!(holds(&held, "Ready") && says(&held, "before the rotation: web. They are revoked at 2"), "{held:#}");
    assert_eq!(world.broker.bindings().len(), 2);

    let replaced: Timestamp =
        held["status"]["credentials"]["retired"][0]["replacedAt"].as_str().unwrap().parse().unwrap();
    eventually("a new pod counts as new", || async { Timestamp::now().duration_since(replaced).as_secs() >= 3 }).await;
    start_pod(&world, "newer", "app").await;
    world.delete("pod/web").await;
    wait_for_only(&world, &new).await;
    world.wait_for(BINDING, "waits no more", |binding| !holds(binding, "OldCredentialsInUse")).await;
    assert!(!world.all_that_shows().await.contains("before the rotation: newer"));
}

#[tokio::test]
async fn the_wait_ends_at_its_limit_with_a_warning_or_when_asked() {
    for_each([("3s", 0), ("1h", 1)], async |(limit, revoke_requests)| {
        let (world, old) = bound(|_| {}, json!({"rotation": {"keepOld": "1s", "waitForPods": limit}})).await;
        start_pod(&world, "web", "app").await;
        world.edit(BINDING, json!({"rotateRequests": 1})).await;
        let new = replacement_of(&world, &old).await;
        if revoke_requests == 0 {
            world.event("are revoked for pods that started before the rotation: web").await;
        } else {
            world.wait_condition(BINDING, "OldCredentialsInUse", "True").await;
            world.edit(BINDING, json!({"revokeRequests": revoke_requests})).await;
        }
        wait_for_only(&world, &new).await;
    })
    .await;
}

#[tokio::test]
async fn a_restart_sets_one_annotation_on_the_users_of_the_secret_and_applying_them_again_keeps_it() {
    let (world, old) = bound(|_| {}, json!({"rotation": {"keepOld": "1s", "restartWorkloads": true}})).await;
    let none = || json!({"replicas": 0});
    let users = [("DaemonSet", json!({})), ("Deployment", none()), ("StatefulSet", none())];
    let apply = |manifest: Value| world.kubectl("apply --server-side -f -").stdin(manifest.to_string());
    for (kind, spec) in users.clone() {
        apply(workload(kind, "web", "app", spec)).await.ok();
    }
    world.create(workload("DaemonSet", "unrelated", "other", json!({}))).await;
    let template = json!({"spec": merged(pod_spec("app"), json!({"restartPolicy": "Never"}))});
    let nightly = json!({"schedule": "0 0 * * *", "jobTemplate": {"spec": {"template": template}}});
    let nightly = world.create(json!({"kind": "CronJob", "metadata": {"name": "nightly"}, "spec": nightly})).await;

    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    let new = replacement_of(&world, &old).await;
    for (kind, spec) in users {
        let restarted = wait_for_restart(&world, &format!("{kind}/web")).await;
        let managers = restarted["metadata"]["managedFields"].as_array().unwrap();
        let ours = managers.iter().find(|entry| entry["manager"] == "service-catalog-restart").unwrap();
        let annotations = json!({"f:annotations": {".": {}, format!("f:{}", keys::RESTARTED_AT): {}}});
        assert_eq!(ours["fieldsV1"], json!({"f:spec": {"f:template": {"f:metadata": annotations}}}));
        apply(workload(kind, "web", "app", spec)).await.ok();
        assert_eq!(world.get(&format!("{kind}/web")).await["metadata"]["generation"], 2);
    }
    world.saying(BINDING, "and daemonset/web is being rolled out").await;

    // An owner that removes the annotation does not cause another restart.
    let removal = json!({"spec": {"template": {"metadata": {"annotations": null}}}});
    world.patch("daemonset/web", removal).await;
    finish_rollout(&world, "web", 3).await;
    world.wait_for(BINDING, "has restarted all", |binding| !holds(binding, "RestartingWorkloads")).await;
    wait_for_only(&world, &new).await;
    assert_eq!(world.get("daemonset/web").await["metadata"]["generation"], 3);
    assert_eq!(world.get("daemonset/unrelated").await["metadata"]["generation"], 1);
    assert_eq!((world.get("cronjob/nightly").await, world.list("job").await.len()), (nightly, 0));
}

#[tokio::test]
async fn whoever_turns_restarts_on_must_be_allowed_to_patch_the_workloads() {
    let (world, old) = bound(|_| {}, json!({})).await;
    world.create(workload("DaemonSet", "web", "app", json!({}))).await;
    let author = world.user("servicecatalog.k8s.io:edit").await;
    author
        .patch(
            BINDING,
            json!({"spec": {"rotation": {"restartWorkloads": true}, "rotateRequests": 1, "revokeRequests": 1}}),
        )
        .await;
    let denied = world.wait_reason(BINDING, "RestartingWorkloads", "RolloutStuck").await;
    assert!(says(&denied, "daemonset/web is not restarted, because user") && says(&denied, &author.username));
    assert!(restarted_at(&world.get("daemonset/web").await).is_null());

    // The restart stays pending, although no old credentials are left to wait for it.
    wait_for_only(&world, &replacement_of(&world, &old).await).await;
    world.annotate(BINDING, "authorize", json!("true")).await;
    wait_for_restart(&world, "daemonset/web").await;
}

/// Rotates as a user who may restart the DaemonSet `web`, and none of the `denied` ones whose names sort before it.
async fn restart_with_denials(denied: usize) -> World {
    let (world, _) = bound(|_| {}, json!({})).await;
    for name in (0..denied).map(|number| format!("denied-{number}")).chain(["web".into()]) {
        world.create(workload("DaemonSet", &name, "app", json!({}))).await;
    }
    let author = world.user("servicecatalog.k8s.io:edit").await;
    world.kubectl("create role web --verb patch --resource daemonsets --resource-name web").await.ok();
    world.kubectl(format!("create rolebinding web --role web --user {}", author.username)).await.ok();
    author.patch(BINDING, json!({"spec": {"rotation": {"restartWorkloads": true}, "rotateRequests": 1}})).await;
    world
}

#[tokio::test]
async fn a_permission_for_one_workload_restarts_that_one_and_no_other() {
    let world = restart_with_denials(10).await;
    wait_for_restart(&world, "daemonset/web").await;
    world.saying(BINDING, "daemonset/denied-0 is not restarted").await;
    assert_eq!(world.list("daemonset").await.iter().filter(|it| !restarted_at(it).is_null()).count(), 1);
}

#[tokio::test]
async fn after_twenty_denials_no_more_workloads_are_checked_by_name() {
    let world = restart_with_denials(20).await;
    // The message is written after a pass over all of the workloads.
    world.saying(BINDING, "daemonset/denied-0 is not restarted").await;
    assert!(restarted_at(&world.get("daemonset/web").await).is_null());
    world.delete("daemonset/denied-0").await;
    wait_for_restart(&world, "daemonset/web").await;
}

#[tokio::test]
async fn a_workload_that_refuses_the_patch_or_is_paused_is_named_and_holds_up_no_other() {
    let (world, _) = bound(|_| {}, json!({"rotation": {"restartWorkloads": true}})).await;
    world.create(workload("Deployment", "paused", "app", json!({"replicas": 0, "paused": true}))).await;
    for name in ["frozen", "web"] {
        world.create(workload("DaemonSet", name, "app", json!({}))).await;
    }
    let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["daemonsets"], "resourceNames": ["frozen"]});
    let policy = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false", "message": "no changes today"}]});
    let enforced = json!({"policyName": world.name, "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", enforced)] {
        world.create(json!({"kind": kind, "metadata": {"name": world.name}, "spec": spec})).await;
    }
    let is_frozen = || async { !world.kubectl("label daemonset/frozen a=b --dry-run=server").await.success() };
    eventually("the policy is in effect", is_frozen).await;

    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    wait_for_restart(&world, "daemonset/web").await;
    finish_rollout(&world, "web", 2).await;
    let blocked = world.wait_reason(BINDING, "RestartingWorkloads", "RolloutStuck").await;
    assert!(says(&blocked, "deployment/paused is paused") && says(&blocked, "no changes today"), "{blocked:#}");
    world.edit("deployment/paused", json!({"paused": false})).await;
    wait_for_restart(&world, "deployment/paused").await;
}

#[tokio::test]
async fn without_the_role_the_binding_says_so_and_waits_until_its_limit() {
    let cluster = Cluster::builder().set("workloadAccessEnabled=false").start().await;
    let world = World::in_cluster(&cluster).await;
    world.provision(json!({})).await;
    let rotation = json!({"keepOld": "1s", "waitForPods": "1h", "restartWorkloads": true});
    let old = world.bind(json!({ "rotation": rotation })).await;
    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    let new = replacement_of(&world, &old).await;
    world.wait_reason(BINDING, "RestartingWorkloads", "RolloutStuck").await;
    let binding = world.wait_condition(BINDING, "OldCredentialsInUse", "True").await;
    for type_ in ["RestartingWorkloads", "OldCredentialsInUse"] {
        assert!(condition(&binding, type_)["message"].as_str().unwrap().contains("workloadAccessEnabled=true"));
    }
    assert_eq!(world.broker.bindings().len(), 2);
    world.edit(BINDING, json!({"rotation": {"waitForPods": "1s"}})).await;
    wait_for_only(&world, &new).await;
}

#[tokio::test]
async fn a_stuck_rollout_gives_up_its_slot_and_keeps_its_old_credentials() {
    let cluster = Cluster::builder().set("controllerManager.rolloutConcurrency=1");
    let cluster = cluster.set("controllerManager.rolloutTimeout=6s").start().await;
    let (stuck, other) = tokio::join!(World::in_cluster(&cluster), World::in_cluster(&cluster));
    let mut started = Vec::new();
    for world in [&stuck, &other] {
        world.provision(json!({})).await;
        world.bind(json!({"rotation": {"keepOld": "1s", "waitForPods": "1h", "restartWorkloads": true}})).await;
        world.create(workload("DaemonSet", "web", "app", json!({}))).await;
        start_pod(world, "web", "app").await;
    }
    for world in [&stuck, &other] {
        world.edit(BINDING, json!({"rotateRequests": 1})).await;
        let restarted = wait_for_restart(world, "daemonset/web").await;
        started.push(restarted_at(&restarted).as_str().unwrap().parse::<Timestamp>().unwrap());
    }
    assert!(started[1].duration_since(started[0]).as_millis() >= 5900, "{started:?}");
    let binding = stuck.saying(BINDING, "daemonset/web has not finished its rollout within 6s").await;
    assert!(holds(&binding, "Ready") && holds(&binding, "OldCredentialsInUse"), "{binding:#}");
    stuck.event("RolloutStuck").await;
    assert_eq!(stuck.broker.bindings().len(), 2);
}

#[tokio::test]
async fn rollouts_that_fall_due_together_stay_within_the_limit() {
    roll_out_together(&[12, 4, 4]).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn five_hundred_rollouts_that_fall_due_together_stay_within_the_limit() {
    roll_out_together(&[200, 100, 100, 50, 50]).await;
}

/// Rotates so many bindings in each namespace, each with a DaemonSet. A rollout ends only when all slots are taken or
/// none could be, and the controller is restarted once while they are.
async fn roll_out_together(bindings: &[usize]) {
    const LIMIT: usize = 8;
    let cluster = Cluster::builder().start().await;
    let worlds = futures::future::join_all(bindings.iter().map(|_| World::in_cluster(&cluster))).await;
    let all =
        || worlds.iter().zip(bindings).flat_map(|(world, count)| (0..*count).map(move |n| (world, format!("app-{n}"))));
    for_each(&worlds, async |world| drop(world.provision(json!({})).await)).await;
    let bind = futures::stream::iter(all()).for_each_concurrent(16, async |(world, name)| {
        world.create(workload("DaemonSet", &name, &name, json!({}))).await;
        let rotation = json!({"keepOld": "1s", "waitForPods": "1h", "restartWorkloads": true});
        world.create(binding(&name, "db", json!({ "rotation": rotation }))).await;
        world.ready(&format!("servicebinding/{name}")).await;
    });
    bind.await;

    let daemon_sets = watcher(Api::<DaemonSet>::all(cluster.client().await), watcher::Config::default());
    let mut changes = daemon_sets.applied_objects().boxed();
    let rotate = futures::stream::iter(all()).for_each_concurrent(16, async |(world, name)| {
        world.edit(&format!("servicebinding/{name}"), json!({"rotateRequests": 1})).await;
    });
    let roll = async {
        // The watch gives all changes in the order in which they were stored, so these counts are exact.
        let (mut running, mut finishing, mut left) = (BTreeSet::new(), BTreeSet::new(), bindings.to_vec());
        let (mut most, mut has_restarted) = (0, false);
        while left.iter().any(|count| *count > 0) {
            let next = tokio::time::timeout(catalog_tests::WAIT_TIMEOUT, changes.try_next()).await;
            let changed = next.unwrap_or_else(|_| panic!("{left:?} are left, with {running:?}")).unwrap().unwrap();
            let key = (
                worlds.iter().position(|it| Some(it.name.clone()) == changed.namespace()).unwrap(),
                changed.name_any(),
            );
            assert!(changed.metadata.generation <= Some(2), "{key:?} was restarted twice");
            if changed.status.and_then(|status| status.observed_generation).is_some() {
                left[key.0] -= usize::from(running.remove(&key));
                finishing.remove(&key);
            } else if changed.metadata.generation == Some(2) {
                running.insert(key.clone());
            }
            most = most.max(running.len());
            assert!(
                most <= LIMIT && running.iter().filter(|other| other.0 == key.0).count() <= LIMIT / 2,
                "{running:?}"
            );

            let possible = left.iter().map(|count| *count.min(&(LIMIT / 2))).sum::<usize>().min(LIMIT);
            if running.len() == possible && finishing.is_empty() {
                if !std::mem::replace(&mut has_restarted, true) {
                    cluster.restart("controller").await;
                    let (world, name) = all().last().unwrap();
                    let object = format!("servicebinding/{name}");
                    world.edit(&object, json!({"rotation": {"keepOld": "2s"}})).await;
                    world.wait_for(&object, "is reconciled by the new controller", is_observed).await;
                }
                finishing = running.clone();
                for_each(&finishing, async |(index, name)| finish_rollout(&worlds[*index], name, 2).await).await;
            }
        }
        assert_eq!(most, LIMIT);
    };
    tokio::join!(rotate, roll);
    for (world, count) in worlds.iter().zip(bindings) {
        eventually("the old credentials are revoked", || async { world.broker.bindings().len() == *count }).await;
    }
}
