//! Living with an instance: upgrades, sources that change, drift, pausing and retaining.

use super::*;
use crate::admission::{object, until_verdict};

fn at_version(version: &str) -> impl FnOnce(&mut Value) {
    move |service| service["plans"][0]["maintenance_info"] = json!({"version": version})
}

#[tokio::test]
async fn a_new_maintenance_version_is_shown_and_taken_as_the_policy_says() {
    for_each(["Manual", "Automatic"], async |policy| {
        let world = World::offering(at_version("1.0.0")).await;
        world.provision(json!({"upgradePolicy": policy})).await;
        world.broker.edit_service(at_version("2.0.0"));
        world.relist().await;
        if policy == "Manual" {
            world
                .wait_for(INSTANCE, "can be upgraded", |found| {
                    found["status"]["upgradeAvailable"]["version"] == "2.0.0"
                })
                .await;
            world.update(json!({"parameters": {"size": 2}})).await;
            assert_eq!(world.broker.wait_for_call(Op::Update, 1).await.body.get("maintenance_info"), None);
            let newer = json!({"maintenanceInfo": {"version": "2.0.0"}});
            until_verdict(
                &world,
                object("ServiceInstance", world.instance("", newer.clone())["spec"].take()),
                "admitted",
            )
            .await;
            world.edit(INSTANCE, newer).await;
        }
        world
            .wait_for(INSTANCE, "is upgraded", |found| {
                found["status"]["externalProperties"]["maintenanceVersion"] == "2.0.0"
            })
            .await;
        let sent = world.broker.calls_of(Op::Update).pop().unwrap().body;
        assert_eq!(
            [&sent["previous_values"]["maintenance_info"]["version"], &sent["maintenance_info"]["version"]],
            ["1.0.0", "2.0.0"]
        );
        assert!(sent["parameters"].is_null() && world.ready(INSTANCE).await["status"]["upgradeAvailable"].is_null());
    })
    .await;
}

#[tokio::test]
async fn parameters_follow_their_sources_only_when_asked_to() {
    for_each([true, false], async |watches| {
        let world = World::new().await;
        world
            .create(json!({"kind": "ConfigMap", "metadata": {"name": "sizes"}, "data": {"json": r#"{"size": 1}"#}}))
            .await;
        world.put_secret("source", json!({"password": "first"})).await;
        let sources = json!([
            {"configMapKeyRef": {"name": "sizes", "key": "json"}},
            {"secretKeyRef": {"name": "source", "key": "password"}, "path": "source.password"},
        ]);
        let id = world.provision(json!({"parametersFrom": sources, "watchParametersFromChanges": watches})).await;
        let follows = async |size, password| {
            let expected = json!({"size": size, "source": {"password": password}});
            eventually("the broker has them", || async { world.broker.instances()[&id].parameters == expected }).await;
        };
        follows(1, "first").await;
        world.patch("configmap/sizes", json!({"data": {"json": r#"{"size": 2}"#}})).await;
        if watches {
            follows(2, "first").await;
        }
        world.patch("secret/source", json!({"stringData": {"password": "second"}})).await;
        if !watches {
            world.only_ever(&[Op::Provision]).await;
            world.update(json!({"updateRequests": 1})).await;
        }
        follows(2, "second").await;
    })
    .await;
}

#[tokio::test]
async fn switching_to_retain_rescues_an_instance_whose_deletion_is_waiting() {
    let world = World::new().await;
    let id = world.provision(json!({})).await;
    world.bind(json!({})).await;
    world.delete(INSTANCE).await;
    world.wait_reason(INSTANCE, "Ready", "DeprovisionBlockedByExistingCredentials").await;
    world.edit(INSTANCE, json!({"deletionPolicy": "Retain"})).await;
    world.remove(BINDING).await;
    world.wait_gone(INSTANCE).await;
    world.event(&id).await;
    assert_eq!(world.changes(), [Op::Provision, Op::Bind, Op::Unbind]);
}

#[tokio::test]
async fn nothing_is_sent_for_what_is_paused_or_whose_broker_is() {
    for_each([true, false], async |whole_broker| {
        let world = World::new().await;
        world.provision(json!({})).await;
        let paused = if whole_broker { world.broker_object() } else { INSTANCE.into() };
        world.annotate(&paused, "paused", json!("true")).await;
        world.wait_condition(INSTANCE, "Paused", "True").await;
        world.edit(INSTANCE, json!({"parameters": {"size": 2}})).await;
        world.delete(INSTANCE).await;
        world.only_ever(&[Op::Provision]).await;
        world.annotate(&paused, "paused", Value::Null).await;
        world.wait_gone(INSTANCE).await;
        world.assert_broker_is_empty();
    })
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn drift_is_shown_and_never_acted_on() {
    let cluster = Cluster::builder().set("controllerManager.driftCheckInterval=2s").start().await;
    let (world, opaque) = tokio::join!(World::in_cluster(&cluster), World::in_cluster(&cluster));
    opaque.broker.edit_service(|service| service["instances_retrievable"] = json!(false));
    opaque.relist().await;
    opaque.provision(json!({})).await;
    let id = world.provision(json!({})).await;
    world.broker.put_instance(&id, &world.name, &world.plan_id("large"), Value::Null);
    world.wait_reason(INSTANCE, "Drifted", "PlanChangedAtBroker").await;
    world.broker.forget(&id);
    world.wait_reason(INSTANCE, "Drifted", "MissingAtBroker").await;
    world.broker.put_instance(&id, &world.name, &world.plan_id("small"), Value::Null);
    world.wait_for(INSTANCE, "no longer drifts", |found| !holds(found, "Drifted")).await;
    assert_eq!((world.changes(), opaque.broker.calls_of(Op::FetchInstance).len()), (vec![Op::Provision], 0));
}
