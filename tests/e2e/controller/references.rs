//! How an instance finds its class and plan.

use catalog_api::{Scope, names::object_name};
use catalog_tests::broker::service;

use super::*;

#[tokio::test]
async fn a_plan_is_found_by_name_by_id_or_by_object_name_even_when_ordered_before_the_broker() {
    for_each(Scope::BOTH, async |scope| {
        let world = World::unregistered(scope).await;
        let (class_id, plan_id) = (format!("Db/{} é", world.name), format!("{}_Plan {}", world.name, "X".repeat(20)));
        world.broker.edit_catalog(|catalog| {
            // Plan names repeat across classes.
            catalog["services"] =
                json!([service(&format!("{}-b", world.name), &["small"]), service(&world.name, &["small"])]);
            (catalog["services"][1]["id"], catalog["services"][1]["plans"][0]["id"]) =
                (json!(class_id), json!(plan_id));
        });
        let styles = [
            ("ExternalName", world.name.clone(), Some("small".into())),
            ("ExternalID", class_id.clone(), Some(plan_id.clone())),
            ("Name", object_name(&class_id), Some(object_name(&plan_id))),
            ("ExternalName", world.name.clone(), None),
        ];
        for (n, (style, class, plan)) in styles.iter().enumerate() {
            let spec =
                json!({world.field(&format!("Class{style}")): class, world.field(&format!("Plan{style}")): plan});
            world
                .create(json!({"kind": "ServiceInstance", "metadata": {"name": format!("db{n}")}, "spec": spec}))
                .await;
        }
        world.register(json!({})).await;
        for n in 0..styles.len() {
            let instance = world.ready(&format!("serviceinstance/db{n}")).await;
            assert_eq!(instance["spec"][world.field("PlanRef")]["name"], object_name(&plan_id));
            let made = &world.broker.instances()[&id_of(&instance)];
            assert_eq!((&made.service_id, &made.plan_id), (&class_id, &plan_id));
        }
    })
    .await;
}

#[tokio::test]
async fn two_brokers_may_offer_the_same_ids_and_an_ambiguous_order_names_both() {
    let world = World::new().await;
    let twin = ScriptedBroker::start("twin");
    twin.set_catalog(json!({"services": [service(&world.name, &["small", "extra"])]}));
    let first_class = world.get(&world.class_object()).await;
    world.create_broker(&twin, json!({})).await;
    world.ready("servicebroker/twin").await;
    assert_eq!(world.get(&world.class_object()).await, first_class);
    assert_eq!((world.list("serviceclasses").await.len(), world.list("serviceplans").await.len()), (2, 4));

    let ambiguous = world.instance("db", json!({}));
    let refusal = eventually("the order is refused as ambiguous", || async {
        let manifest = merged(ambiguous.clone(), json!({"apiVersion": catalog_api::API_VERSION}));
        Some(world.apply(manifest).args("--dry-run=server").await).filter(|output| !output.success())
    });
    let refusal = refusal.await.err();
    assert!(refusal.contains("twin") && refusal.contains("brokerName"), "{refusal}");
    let id = world.provision(json!({"brokerName": "twin"})).await;
    assert!(twin.instances().contains_key(&id));
    assert_eq!(world.changes(), []);
}

#[tokio::test]
async fn an_order_waits_for_its_plan_and_says_which_there_are() {
    let world = World::unregistered(Scope::Namespaced).await;
    world.order(json!({"servicePlanExternalName": "huge"})).await;
    world.register(json!({})).await;
    let waiting = world.saying(INSTANCE, r#"choose from "large", "small""#).await;
    assert_eq!(condition(&waiting, "Ready")["reason"], "ReferencesNonexistentServicePlan");
    world.broker.set_catalog(json!({"services": [service(&world.name, &["small", "huge"])]}));
    world.relist().await;
    world.ready(INSTANCE).await;
}

#[tokio::test]
async fn names_differ_by_letter_case() {
    let world = World::unregistered(Scope::Namespaced).await;
    world.broker.set_catalog(json!({"services": [service(&world.name, &["small", "Small"])]}));
    world.register(json!({})).await;
    let id = world.provision(json!({"servicePlanExternalName": "Small"})).await;
    assert_eq!(world.broker.instances()[&id].plan_id, world.plan_id("Small"));
}
