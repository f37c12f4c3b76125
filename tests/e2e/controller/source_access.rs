//! The controller reads no more from a Secret than the recorded user may.

use catalog_api::checksum;

use super::rotation::{replacement_of, wait_for_only};
use super::*;

/// A user who may write the catalog's objects, and read Secrets until [`revoke_access`].
async fn reader(world: &World) -> Sandbox {
    let user = world.user("servicecatalog.k8s.io:edit").await;
    world.kubectl("create role reader --verb get --resource secrets").await.ok();
    world.kubectl(format!("create rolebinding reader --role reader --user {}", user.username)).await.ok();
    eventually("the user may read", || async { user.kubectl("auth can-i get secrets").await.success() }).await;
    user
}

async fn revoke_access(world: &World, user: &Sandbox) {
    world
        .patch(
            "role/reader",
            json!({"rules": [{"apiGroups": [catalog_api::GROUP], "resources": ["*"], "verbs": ["get"]}]}),
        )
        .await;
    eventually("the user may not read", || async { !user.kubectl("auth can-i get secrets").await.success() }).await;
}

/// Runs the command that the object's conditions give.
pub async fn follow_advice(user: &Sandbox, object: &Value) -> catalog_tests::Output {
    let conditions = object["status"]["conditions"].as_array().unwrap();
    let advice = conditions.iter().find_map(|condition| condition["message"].as_str()?.split_once("kubectl annotate"));
    user.kubectl(format!("annotate{}", advice.expect("a command").1)).await
}

#[tokio::test]
async fn changed_keys_are_not_copied_for_a_user_who_may_no_longer_read_them() {
    let world = World::new().await;
    world.provision(json!({})).await;
    world.put_secret("extra", json!({"token": "first"})).await;
    let user = reader(&world).await;
    let spec =
        json!({"secretTransforms": [{"addKeysFrom": {"secretRef": {"name": "extra"}}}], "rotation": {"keepOld": "1s"}});
    let first = id_of(&user.create(binding("app", "db", spec)).await);
    world.ready(BINDING).await;
    revoke_access(&world, &user).await;

    // An unchanged source stays usable after the user has left.
    world.broker.always(Op::Unbind, Script::error(500, "not yet"));
    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    let second = replacement_of(&world, &first).await;

    world.patch("secret/extra", json!({"stringData": {"token": "second"}})).await;
    world.edit(BINDING, json!({"rotateRequests": 2})).await;
    assert!(holds(&world.stalled(BINDING, "may not read it").await, "Ready"));
    assert_eq!(world.secret("app").await["token"], "first");
    world.broker.behave();
    wait_for_only(&world, &second).await;

    world.delete("secret/app").await;
    let stalled = world.stalled(BINDING, "cannot be put in the Secret").await;
    assert!(world.try_get("secret/app").await.is_none());
    let refusal = follow_advice(&user, &stalled).await.err();
    assert!(refusal.contains("you may not read Secret"), "{refusal}");
    follow_advice(&world, &stalled).await.ok();
    assert_eq!(world.ready(BINDING).await["spec"]["userInfo"]["username"], world.username);
    assert_eq!(world.secret("app").await["token"], "second");
}

#[tokio::test]
async fn changed_parameters_are_not_sent_for_such_a_user_and_deletion_is_not_blocked() {
    let world = World::new().await;
    world.put_secret("extra", json!({"json": r#"{"password": "first"}"#})).await;
    let user = reader(&world).await;
    let from = json!({"parametersFrom": [{"secretKeyRef": {"name": "extra", "key": "json"}}]});
    user.create(world.instance("db", merged(from.clone(), json!({"watchParametersFromChanges": true})))).await;
    user.create(binding("app", "db", from)).await;
    world.ready(BINDING).await;
    revoke_access(&world, &user).await;

    world.patch("secret/extra", json!({"stringData": {"json": r#"{"password": "second"}"#}})).await;
    world.stalled(INSTANCE, "may not read it").await;
    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    world.stalled(BINDING, "may not read it").await;
    world.remove(BINDING).await;
    world.remove(INSTANCE).await;
    assert_eq!(world.changes(), [Op::Provision, Op::Bind, Op::Unbind, Op::Deprovision]);
}

#[tokio::test]
async fn status_has_no_checksum_that_secret_parameters_could_be_guessed_against() {
    let world = World::new().await;
    let parameters = json!({"password": "hunter2"});
    let plain = checksum::parameters(parameters.as_object().unwrap()).unwrap();
    world.put_secret("extra", json!({"json": parameters.to_string()})).await;
    let from = json!({"parametersFrom": [{"secretKeyRef": {"name": "extra", "key": "json"}}]});
    world.provision(merged(from.clone(), json!({"watchParametersFromChanges": true}))).await;
    world.bind(from).await;
    assert!(!world.all_that_shows().await.contains(&plain));
    let stored = |object: &Value| object["status"]["externalProperties"]["parameterChecksum"].clone();
    let keyed = stored(&world.get(INSTANCE).await);
    assert_ne!(keyed, stored(&world.get(BINDING).await));

    // Earlier releases stored the plain one.
    world.patch_status(INSTANCE, json!({"externalProperties": {"parameterChecksum": plain}})).await;
    world.wait_for(INSTANCE, "has the keyed checksum again", |found| stored(found) == keyed).await;
    assert_eq!(world.changes(), [Op::Provision, Op::Bind]);
}
