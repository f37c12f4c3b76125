//! An instance that exists stays usable, whatever its broker's catalog does.

use catalog_api::Scope;

use super::rotation::replacement_of;
use super::*;

async fn bound(scope: Scope) -> (World, String) {
    let world = World::unregistered(scope).await;
    world.register(json!({})).await;
    world.provision(json!({})).await;
    let id = world.bind(json!({})).await;
    (world, id)
}

/// Rotates, binds and updates, and gives the service id that all of those calls named.
async fn use_instance(world: &World, credentials: &str) -> String {
    let earlier = world.broker.calls().len();
    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    replacement_of(world, credentials).await;
    world.create(binding("second", "db", json!({}))).await;
    world.ready("servicebinding/second").await;
    let updated = world.update(json!({"parameters": {"size": 2}})).await;
    assert_eq!(world.broker.instances()[&id_of(&updated)].parameters, json!({"size": 2}));
    let calls = world.broker.calls().split_off(earlier);
    let mut named: Vec<_> = calls.iter().filter_map(|call| call.field("service_id")).collect();
    named.dedup();
    assert_eq!(named.len(), 1, "{named:?}");
    named[0].into()
}

async fn delete_everything(world: &World) {
    for object in ["servicebinding/second", BINDING, INSTANCE] {
        world.remove(object).await;
    }
    world.assert_broker_is_empty();
}

#[tokio::test]
async fn an_instance_follows_its_plan_to_a_service_with_a_new_id() {
    for_each(Scope::BOTH, async |scope| {
        let (world, credentials) = bound(scope).await;
        let new_id = format!("{}-v2", world.name);
        world.broker.edit_service(|service| service["id"] = json!(new_id));
        world.relist().await;
        assert_eq!(use_instance(&world, &credentials).await, new_id);
        world.update(json!({world.field("PlanExternalName"): "large"})).await;
        assert_eq!(world.broker.instances().values().next().unwrap().plan_id, world.plan_id("large"));
        world.wait_gone(&world.class_object()).await;
        delete_everything(&world).await;
    })
    .await;
}

#[tokio::test]
async fn an_instance_works_on_when_its_class_and_plan_are_gone() {
    let (world, credentials) = bound(Scope::Namespaced).await;
    world.broker.set_catalog(json!({"services": []}));
    world.relist().await;
    world.remove(&world.plan_object("small")).await;
    world.remove(&world.class_object()).await;
    assert_eq!(use_instance(&world, &credentials).await, world.name);
    delete_everything(&world).await;
}

#[tokio::test]
async fn a_binding_is_rotated_after_its_plan_has_stopped_being_bindable() {
    let (world, credentials) = bound(Scope::Namespaced).await;
    world.broker.edit_service(|service| service["bindable"] = json!(false));
    world.relist().await;
    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    world.assert_delivered("app", &replacement_of(&world, &credentials).await).await;
}
