//! Replacing a binding's credentials, and healing its Secret.

use std::time::Duration;

use super::*;

pub async fn bound(edit: impl FnOnce(&mut Value), spec: Value) -> (World, String) {
    let world = World::offering(edit).await;
    world.provision(json!({})).await;
    world.bind(spec).await;
    let id = world.broker.wait_for_call(Op::Bind, 1).await.id().into();
    (world, id)
}

/// Waits until the Secret has other credentials than those of `old`, and gives their id.
pub async fn replacement_of(world: &World, old: &str) -> String {
    let id = || async {
        world.try_get("secret/app").await?;
        world.secret("app").await.remove("username").filter(|id| id != old)
    };
    eventually("the Secret has new credentials", id).await
}

pub async fn wait_for_only(world: &World, id: &str) {
    eventually("the other credentials are revoked", || async { world.broker.bindings().keys().eq([id]) }).await;
}

#[tokio::test]
async fn a_rotation_binds_anew_and_revokes_the_old_after_the_overlap() {
    for_each([true, false], async |rotatable| {
        let offer = |service: &mut Value| service["plans"][0]["binding_rotatable"] = json!(rotatable);
        let (world, old) = bound(offer, json!({"rotation": {"keepOld": "3s"}, "parameters": {"role": "reader"}})).await;
        world.edit(BINDING, json!({"rotateRequests": 1})).await;
        let new = replacement_of(&world, &old).await;
        world.assert_delivered("app", &new).await;
        wait_for_only(&world, &new).await;

        let (bind, unbind) =
            (world.broker.wait_for_call(Op::Bind, 2).await, world.broker.wait_for_call(Op::Unbind, 1).await);
        assert_eq!(bind.field("predecessor_binding_id"), rotatable.then_some(&*old));
        assert_eq!(bind.body["parameters"], json!({"role": "reader"}));
        assert!(unbind.at - bind.at >= Duration::from_secs(3));
        assert_eq!(world.ready(BINDING).await["status"]["credentials"]["rotateRequests"], 1);
    })
    .await;
}

#[tokio::test]
async fn a_schedule_rotates_and_deleting_the_binding_revokes_every_generation() {
    let (world, _) = bound(|_| {}, json!({"rotation": {"every": "1s", "keepOld": "1h"}})).await;
    world.broker.wait_for_call(Op::Bind, 4).await;
    assert!(!world.changes().contains(&Op::Unbind));
    world.remove(BINDING).await;
    assert_eq!(world.broker.bindings().len(), 0);
}

#[tokio::test]
async fn credentials_are_replaced_when_the_broker_says_that_they_run_out() {
    for_each(["renew_before", "expires_at"], async |limit| {
        let world = World::new().await;
        world.provision(json!({})).await;
        let soon = k8s_openapi::jiff::Timestamp::now() + Duration::from_secs(15);
        world.broker.once(Op::Bind, Script::normal().with("metadata", json!({limit: soon.to_string()})));
        let old = world.bind(json!({})).await;
        world.assert_delivered("app", &replacement_of(&world, &old).await).await;
    })
    .await;
}

#[tokio::test]
async fn a_failed_rotation_leaves_the_working_credentials_alone() {
    for_each([Script::error(500, "no keys").after_work(), Script::error(400, "no keys")], async |failure| {
        let (world, old) = bound(|_| {}, json!({"rotation": {"keepOld": "1s"}})).await;
        let before = world.get("secret/app").await;
        world.broker.always(Op::Bind, failure);
        world.edit(BINDING, json!({"rotateRequests": 1})).await;
        assert!(holds(&world.saying(BINDING, "no keys").await, "Ready"));
        assert_eq!(world.get("secret/app").await, before);
        assert!(world.broker.calls_of(Op::Unbind).iter().all(|call| call.id() != old));
        world.broker.behave();
        world.edit(BINDING, json!({"rotateRequests": 2})).await;
        // A retry of the first request may come before the second.
        let is_served = |found: &Value| found["status"]["credentials"]["rotateRequests"] == 2;
        world.wait_for(BINDING, "has served the second request", is_served).await;
        wait_for_only(&world, &replacement_of(&world, &old).await).await;
    })
    .await;
}

#[tokio::test]
async fn an_edited_or_deleted_secret_is_restored_from_the_broker_and_keeps_what_others_put_on_it() {
    let template = json!({"labels": {"app": "shop"}, "data": {"URL": "db://{{ .host }}:{{ .port }}"}});
    let (world, _) = bound(|_| {}, json!({"secretTemplate": template, "type": "postgresql", "provider": "acme"})).await;
    let (before, data) = (world.get("secret/app").await, world.secret("app").await);
    assert_eq!([&data["URL"], &data["type"], &data["provider"]], ["db://db.example:5432", "postgresql", "acme"]);
    assert_eq!(before["type"], "servicebinding.io/postgresql");

    let others = json!({"labels": {"team": "a"}, "annotations": {"note": "b"}});
    world.patch("secret/app", json!({"metadata": others, "stringData": {"password": "wrong", "extra": "x"}})).await;
    let is_whole = |secret: &Value| secret["data"] == before["data"];
    let healed = world.wait_for("secret/app", "is healed", is_whole).await;
    let metadata = &healed["metadata"];
    assert_eq!(
        [&metadata["labels"]["app"], &metadata["labels"]["team"], &metadata["annotations"]["note"]],
        ["shop", "a", "b"]
    );
    world.delete("secret/app").await;
    world.wait_for("secret/app", "is back", is_whole).await;
    assert_eq!(world.changes(), [Op::Provision, Op::Bind]);
}

#[tokio::test]
async fn a_secret_that_cannot_be_fetched_again_is_restored_by_a_rotation() {
    let offer = |service: &mut Value| service["bindings_retrievable"] = json!(false);
    let (world, old) = bound(offer, json!({"rotation": {"keepOld": "1s"}})).await;
    world.delete("secret/app").await;
    let new = replacement_of(&world, &old).await;
    world.assert_delivered("app", &new).await;
    wait_for_only(&world, &new).await;
    assert_eq!(world.broker.calls_of(Op::FetchBinding).len(), 0);
}

#[tokio::test]
async fn a_slow_revocation_does_not_hold_up_healing() {
    let (world, old) = bound(|_| {}, json!({"rotation": {"keepOld": "1s"}})).await;
    world.broker.once(Op::Unbind, Script::deferred(&Gate::new()));
    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    world.broker.wait_for_call(Op::PollBinding, 1).await;
    world.delete("secret/app").await;
    world.assert_delivered("app", &replacement_of(&world, &old).await).await;
}

#[tokio::test]
async fn old_credentials_that_cannot_be_revoked_do_not_keep_the_current_ones_alive() {
    let (world, old) = bound(|_| {}, json!({})).await;
    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    replacement_of(&world, &old).await;
    let stuck = old.clone();
    world.broker.decide(move |call| if call.id() == stuck { Script::error(500, "stuck") } else { Script::normal() });
    world.delete(BINDING).await;
    wait_for_only(&world, &old).await;
    world.broker.behave();
    world.wait_gone(BINDING).await;
    assert_eq!(world.broker.bindings().len(), 0);
}

#[tokio::test]
async fn working_credentials_are_never_given_up_for_none() {
    let with = |member, value| Script::normal().with(member, value);
    let answers = [
        (with("credentials", json!({})), "had no credentials"),
        (with("credentials", json!({"password": "", "uri": null})), "had no credentials"),
        (with("metadata", json!({"expires_at": "2001-01-01T00:00:00Z"})), "expired already"),
    ];
    for_each(answers, async |(answer, words)| {
        let (world, old) = bound(|_| {}, json!({"rotation": {"keepOld": "1s"}})).await;
        let before = world.get("secret/app").await;
        world.broker.always(Op::Bind, answer);
        world.edit(BINDING, json!({"rotateRequests": 1})).await;
        assert!(holds(&world.saying(BINDING, words).await, "Ready"));
        world.broker.wait_for_call(Op::Unbind, 2).await;
        assert_eq!(world.get("secret/app").await, before);
        assert!(world.broker.bindings().contains_key(&old));
    })
    .await;
}

#[tokio::test]
async fn a_binding_that_never_had_credentials_gets_its_secret_back() {
    let world = World::offering(|service| service["bindings_retrievable"] = json!(false)).await;
    world.provision(json!({})).await;
    world.broker.always(Op::Bind, Script::normal().with("credentials", json!({})));
    world.bind(json!({"secretTransforms": [{"addKey": {"key": "own", "stringValue": "x"}}]})).await;
    world.delete("secret/app").await;
    world.wait_for("secret/app", "is back", |secret| secret["data"]["own"] == "eA==").await;
    assert_eq!(world.broker.calls_of(Op::Bind).len(), 2);
}
