//! Taking over what already exists at a broker.

use super::*;

/// As a backup tool stores it: no uid, owner or status.
async fn backup(world: &World, object: &str) -> Value {
    let mut stored = world.get(object).await;
    let metadata = &stored["metadata"];
    stored["metadata"] =
        json!({"name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]});
    merged(stored, json!({"status": null}))
}

/// Removes it from the cluster and tells the broker nothing, as the loss of a cluster does.
async fn lose(world: &World, object: &str) {
    world.annotate(object, "abandon", json!("true")).await;
    world.remove(object).await;
}

#[tokio::test]
async fn an_adopted_instance_is_taken_as_it_is_and_is_ours_from_then_on() {
    for_each([true, false], async |retrievable| {
        let world = World::offering(|service| service["instances_retrievable"] = json!(retrievable)).await;
        let id = format!("{}-old", world.name);
        world.broker.put_instance(&id, &world.name, &world.plan_id("small"), json!({"size": 7}));
        let adopt = json!({"metadata": {"annotations": {catalog_api::keys::ADOPT: "true"}}});
        world.create(merged(world.instance("db", json!({"externalID": id})), adopt)).await;
        world.bind(json!({})).await;
        assert_eq!(world.broker.instances()[&id].parameters, json!({"size": 7}));
        assert!(!world.changes().contains(&Op::Update));
        world.remove(BINDING).await;
        world.remove(INSTANCE).await;
        world.assert_broker_is_empty();
    })
    .await;
}

#[tokio::test]
async fn restored_objects_return_to_the_same_services_and_delete_nothing_whatever_the_broker_answers() {
    let cases = [(true, true), (true, false), (false, true), (false, false)];
    for_each(cases, async |(retrievable, with_secret)| {
        let world = World::offering(|service| {
            (service["bindings_retrievable"], service["instances_retrievable"]) =
                (json!(retrievable), json!(retrievable));
        })
        .await;
        let instance_id = world.provision(json!({})).await;
        world.bind(json!({})).await;
        world.edit(BINDING, json!({"rotateRequests": 1})).await;
        let mirrored = |found: &Value| found["metadata"]["annotations"][catalog_api::keys::CREDENTIAL_IDS].is_string();
        world
            .wait_for(BINDING, "is rotated", |found| {
                found["status"]["credentials"]["rotateRequests"] == 1 && mirrored(found)
            })
            .await;
        let (secret, binding, instance) =
            tokio::join!(backup(&world, "secret/app"), backup(&world, BINDING), backup(&world, INSTANCE));
        lose(&world, BINDING).await;
        lose(&world, INSTANCE).await;
        world.wait_gone("secret/app").await;

        for operation in [Op::Provision, Op::Bind] {
            world.broker.once(operation, Script::error(500, "oops"));
            world.broker.once(operation, Script::dropped());
            world.broker.once(operation, Script::error(409, "it exists"));
        }
        for object in with_secret.then_some(secret.clone()).into_iter().chain([binding, instance]) {
            world.create(object).await;
        }
        let (binding, restored) = (world.ready(BINDING).await, world.get("secret/app").await);
        assert_eq!(restored["metadata"]["ownerReferences"][0]["uid"], binding["metadata"]["uid"]);
        assert!(restored["data"] == secret["data"] || !(with_secret || retrievable));
        world.assert_delivered("app", &world.secret("app").await["username"]).await;
        assert!(world.broker.instances().keys().eq([&instance_id]));
        assert!(!world.changes().iter().any(|operation| operation.deletes()), "{:?}", world.changes());

        world.remove(BINDING).await;
        world.remove(INSTANCE).await;
        world.assert_broker_is_empty();
    })
    .await;
}

#[tokio::test]
async fn what_the_go_release_stored_is_restored_without_a_mark() {
    let world = World::new().await;
    world.provision(json!({})).await;
    let id = world.bind(json!({})).await;
    let objects = tokio::join!(backup(&world, "secret/app"), backup(&world, BINDING), backup(&world, INSTANCE));
    lose(&world, BINDING).await;
    lose(&world, INSTANCE).await;
    world.wait_gone("secret/app").await;
    for object in <[Value; 3]>::from(objects) {
        world.create(merged(object, json!({"metadata": {"annotations": {catalog_api::keys::ORIGIN: null}}}))).await;
    }
    world.ready(BINDING).await;
    world.assert_delivered("app", &id).await;
    assert!(!world.changes().iter().any(|operation| operation.deletes()));
}
