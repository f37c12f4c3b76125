//! Answers that the specification does not foresee, and that brokers in the field give.

use std::time::Duration;

use catalog_osb::Auth;

use super::*;

#[tokio::test]
async fn an_update_of_parameters_alone_names_the_plan() {
    let world = World::new().await;
    world.provision(json!({})).await;
    world.update(json!({"parameters": {"size": 2}})).await;
    assert_eq!(world.broker.wait_for_call(Op::Update, 1).await.field("plan_id"), Some(&*world.plan_id("small")));
}

#[tokio::test]
async fn a_deletion_whose_poll_keeps_failing_is_sent_again() {
    for_each([400, 422, 500], async |status| {
        let world = World::new().await;
        world.provision(json!({})).await;
        world.bind(json!({})).await;
        for (delete, poll) in [(Op::Unbind, Op::PollBinding), (Op::Deprovision, Op::PollInstance)] {
            world.broker.once(delete, Script::deferred(Duration::ZERO));
            world.broker.always(poll, Script::error(status, "no such instance"));
        }
        world.remove(BINDING).await;
        world.remove(INSTANCE).await;
        assert_eq!(world.changes()[2..], [Op::Unbind, Op::Unbind, Op::Deprovision, Op::Deprovision]);
    })
    .await;
}

#[tokio::test]
async fn a_404_to_the_cleanup_of_what_was_never_made_ends_the_cleanup() {
    let world = World::new().await;
    for delete in [Op::Deprovision, Op::Unbind] {
        world.broker.always(delete, Script::error(404, "never heard of it"));
    }
    world.broker.once(Op::Provision, Script::error(500, "no room"));
    world.provision(json!({})).await;
    world.broker.once(Op::Bind, Script::error(500, "no room"));
    world.bind(json!({})).await;

    world.broker.once(Op::Bind, Script::error(500, "no room"));
    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    let has_rotated = |found: &Value| {
        let credentials = &found["status"]["credentials"];
        credentials["rotateRequests"] == 1 && credentials["retired"].as_array().is_some_and(|old| old.len() == 1)
    };
    world.wait_for(BINDING, "has only the first credentials left to revoke", has_rotated).await;

    world.broker.always(Op::Provision, Script::error(500, "no room"));
    world.create(world.instance("never", json!({}))).await;
    world.saying("serviceinstance/never", "no room").await;
    world.remove("serviceinstance/never").await;
}

#[tokio::test]
async fn a_404_from_a_proxy_that_has_lost_the_broker_ends_no_cleanup() {
    let world = World::new().await;
    world.broker.always(Op::Provision, Script::error(500, "no room").after_work());
    for lost in [Op::Deprovision, Op::Catalog] {
        world.broker.always(lost, Script::error(404, "no route"));
    }
    world.order(json!({})).await;
    world.saying(INSTANCE, "no route").await;
    world.delete(INSTANCE).await;
    world.saying(INSTANCE, "The deprovision failed").await;
    world.broker.behave();
    world.wait_gone(INSTANCE).await;
    world.assert_broker_is_empty();
}

#[tokio::test]
async fn a_change_to_a_brokers_spec_or_credentials_retries_what_it_refused() {
    let world = World::unregistered(catalog_api::Scope::Namespaced).await;
    world.put_secret("login", json!({"token": "reader"})).await;
    world.register(json!({"authInfo": {"bearer": {"secretRef": {"name": "login"}}}})).await;
    world.broker.once(Op::Provision, Script::error(400, "too new"));
    world.order(json!({})).await;
    world.stalled(INSTANCE, "too new").await;
    world.edit(&world.broker_object(), json!({"apiVersion": "2.14"})).await;
    world.ready(INSTANCE).await;

    world.broker.once(Op::Bind, Script::error(403, "this account may not bind"));
    world.ask_for_binding(json!({})).await;
    world.stalled(BINDING, "this account may not bind").await;
    world.broker.require(Auth::bearer("writer"));
    world.patch("secret/login", json!({"stringData": {"token": "writer"}})).await;
    world.ready(BINDING).await;
}
