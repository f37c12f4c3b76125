//! An id that a user supplied may name a live database, which nothing may delete unasked.

use std::time::Duration;

use super::*;

/// Unique in the cluster, and full of what a URL has to escape.
fn supplied(world: &World, kind: &str) -> Value {
    json!({"externalID": format!("{}/{kind} ?#é", world.name)})
}

#[tokio::test]
async fn an_unclear_answer_is_repeated_and_never_mitigated() {
    let failures = [
        Script::error(500, "oops").after_work(),
        Script::dropped(),
        Script::deferred(Duration::ZERO).failing(json!({})),
    ];
    for_each(failures, async |failure| {
        let world = World::new().await;
        world.broker.once(Op::Provision, failure.clone());
        world.broker.once(Op::Bind, failure);
        let id = world.provision(supplied(&world, "instance")).await;
        assert!(world.broker.instances()[&id].complete);
        world.assert_delivered("app", &world.bind(supplied(&world, "binding")).await).await;
        assert_eq!(world.changes(), [Op::Provision, Op::Provision, Op::Bind, Op::Bind]);
        world.remove(BINDING).await;
        world.remove(INSTANCE).await;
        world.assert_broker_is_empty();
    })
    .await;
}

#[tokio::test]
async fn what_the_broker_never_accepted_is_not_deleted_and_an_event_names_the_id() {
    for_each([Script::normal(), Script::error(500, "oops")], async |answer| {
        let world = World::new().await;
        let id = format!("{}-live", world.name);
        world.broker.put_instance(&id, &world.name, &world.plan_id("large"), json!({"owner": "someone else"}));
        world.broker.always(Op::Provision, answer);
        world.order(json!({"externalID": id})).await;
        let instance = world.saying(INSTANCE, "the broker answered").await;
        assert_eq!(holds(&instance, "Stalled"), says(&instance, "409"), "{instance:#}");
        world.remove(INSTANCE).await;
        let names_it = |event: &Value| event["reason"] == "LeftAtBroker" && event["message"].to_string().contains(&id);
        eventually("an Event names the id", || async { world.list("events").await.iter().any(names_it) }).await;
        assert!(world.broker.instances().contains_key(&id) && !world.changes().contains(&Op::Deprovision));
    })
    .await;
}
