//! Deleting instances, bindings, brokers and namespaces.

use std::time::Duration;

use catalog_api::Scope;
use catalog_osb::Auth;

use super::*;

#[tokio::test]
async fn a_deletion_is_retried_whatever_the_broker_answers() {
    let failures = [
        Script::error(500, "not now"),
        Script::error(400, "not now"),
        Script::error(404, "not now"),
        Script::deferred(Duration::ZERO).failing(json!({"description": "not now"})),
    ];
    for_each(failures, async |failure| {
        let world = World::new().await;
        world.provision(json!({})).await;
        world.bind(json!({})).await;
        for (operation, object) in [(Op::Unbind, BINDING), (Op::Deprovision, INSTANCE)] {
            world.broker.always(operation, failure.clone());
            world.delete(object).await;
            world.saying(object, "not now").await;
            world.broker.behave();
            world.wait_gone(object).await;
        }
        world.assert_broker_is_empty();
    })
    .await;
}

#[tokio::test]
async fn what_the_broker_no_longer_has_counts_as_deleted() {
    let world = World::new().await;
    world.provision(json!({})).await;
    world.bind(json!({})).await;
    world.broker.once(Op::Unbind, Script::raw(410, "<html>").after_work());
    world.remove(BINDING).await;
    // A 404 from the poll proves nothing, so the DELETE is sent again, and gets its 410.
    world.broker.once(Op::Deprovision, Script::deferred(Duration::ZERO));
    world.broker.always(Op::PollInstance, Script::raw(404, "{}"));
    world.remove(INSTANCE).await;
    assert_eq!(world.changes(), [Op::Provision, Op::Bind, Op::Unbind, Op::Deprovision, Op::Deprovision]);
}

#[tokio::test]
async fn an_instance_waits_for_its_bindings_and_names_them() {
    let world = World::new().await;
    world.provision(json!({})).await;
    let id = world.bind(json!({})).await;
    world.delete(INSTANCE).await;
    assert!(says(&world.wait_reason(INSTANCE, "Ready", "DeprovisionBlockedByExistingCredentials").await, "app"));
    world.assert_delivered("app", &id).await;
    world.delete(BINDING).await;
    world.wait_gone(INSTANCE).await;
    world.assert_broker_is_empty();
}

#[tokio::test]
async fn what_never_reached_a_broker_goes_at_once() {
    let world = World::unregistered(Scope::Namespaced).await;
    // Some are deleted before the controller has written their status, and some after.
    for n in 0..6 {
        let objects = [format!("servicebinding/x{n}"), format!("serviceinstance/x{n}")];
        let manifests = [binding(&format!("x{n}"), "absent", json!({})), world.instance(&format!("x{n}"), json!({}))];
        for (object, manifest) in objects.iter().zip(manifests) {
            world.create(manifest).await;
            if n == 0 {
                world.wait_for(object, "has been seen", is_observed).await;
            }
            world.remove(object).await;
        }
    }
}

#[tokio::test]
async fn a_broker_waits_for_its_instances_which_can_go_even_without_their_plan() {
    let ways = Scope::BOTH.into_iter().flat_map(|scope| [(scope, "background"), (scope, "foreground")]);
    for_each(ways, async |(scope, cascade)| {
        let world = World::unregistered(scope).await;
        world.register(json!({})).await;
        world.provision(json!({})).await;
        world.bind(json!({})).await;
        world.delete_broker(cascade).await;
        world.saying(&world.broker_object(), &format!("{}/db", world.name)).await;
        if cascade == "foreground" {
            world.wait_gone(&world.plan_object("small")).await;
            world.wait_gone(&world.class_object()).await;
        }
        world.remove(BINDING).await;
        world.remove(INSTANCE).await;
        world.wait_gone(&world.broker_object()).await;
        world.wait_gone(&world.plan_object("small")).await;
        world.assert_broker_is_empty();
    })
    .await;
}

#[tokio::test]
async fn a_namespace_that_holds_everything_ends_clean() {
    let world = World::unregistered(Scope::Namespaced).await;
    world.broker.require(Auth::bearer("open-sesame"));
    world.put_secret("login", json!({"token": "open-sesame"})).await;
    world.put_secret("extra", json!({"json": r#"{"key": "value"}"#})).await;
    world.register(json!({"authInfo": {"bearer": {"secretRef": {"name": "login"}}}})).await;
    let from_secret = json!({"parametersFrom": [{"secretKeyRef": {"name": "extra", "key": "json"}}]});
    world.provision(from_secret.clone()).await;
    world.bind(from_secret).await;
    // Slow enough for Kubernetes to have deleted all else first.
    world.broker.always(Op::Unbind, Script::deferred(Duration::from_secs(2)));
    world.broker.always(Op::Deprovision, Script::deferred(Duration::from_secs(1)));
    world.remove(&format!("namespace/{}", world.name)).await;
    world.assert_broker_is_empty();
}

#[tokio::test]
async fn an_auth_secret_is_let_go_when_no_broker_uses_it() {
    let world = World::unregistered(Scope::Namespaced).await;
    let auth = |name| json!({"authInfo": {"bearer": {"secretRef": {"name": name}}}});
    for name in ["old", "new"] {
        world.put_secret(name, json!({"token": "open-sesame"})).await;
    }
    world.register(auth("old")).await;
    world.wait_for("secret/old", "is held", |secret| secret["metadata"]["finalizers"].is_array()).await;
    world.edit(&world.broker_object(), auth("new")).await;
    world.remove("secret/old").await;
    world.remove(&world.broker_object()).await;
    world.remove("secret/new").await;
}

#[tokio::test]
async fn an_auth_secret_can_be_replaced_while_a_deletion_fails_for_want_of_it() {
    let world = World::unregistered(Scope::Namespaced).await;
    world.put_secret("login", json!({"token": "old-sesame"})).await;
    world.register(json!({"authInfo": {"bearer": {"secretRef": {"name": "login"}}}})).await;
    world.provision(json!({})).await;
    world.broker.require(Auth::bearer("new-sesame"));
    world.delete(INSTANCE).await;
    world.saying(INSTANCE, "401").await;
    world.remove("secret/login").await;
    world.put_secret("login", json!({"token": "new-sesame"})).await;
    world.wait_gone(INSTANCE).await;
    world.assert_broker_is_empty();
}

#[tokio::test]
async fn a_broker_that_is_gone_for_good_traps_nothing() {
    for_each([true, false], async |object_too| {
        let world = World::new().await;
        let ids = [world.provision(json!({})).await, world.bind(json!({})).await];
        world.broker.set_online(false);
        if object_too {
            world.delete(&world.broker_object()).await;
            world.patch(&world.broker_object(), json!({"metadata": {"finalizers": null}})).await;
        }
        for (object, id) in [(BINDING, &ids[1]), (INSTANCE, &ids[0])] {
            world.delete(object).await;
            world.saying(object, "servicecatalog.k8s.io/abandon").await;
            world.annotate(object, "abandon", json!("true")).await;
            world.wait_gone(object).await;
            world.event(id).await;
        }
        world.wait_gone("secret/app").await;
    })
    .await;
}
