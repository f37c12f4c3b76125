//! A binding's Secret.

use super::*;

#[tokio::test]
async fn transforms_shape_the_secret_and_wait_for_the_secret_that_they_copy() {
    let world = World::new().await;
    world.provision(json!({})).await;
    let credentials = json!({"user": "ann", "port": 5432, "hosts": ["a", "b"], "big": 9007199254740993_u64, "a b": 1});
    world.broker.always(Op::Bind, Script::normal().with("credentials", credentials));
    let transforms = json!([
        {"renameKey": {"from": "user", "to": "USER"}},
        {"addKey": {"key": "url", "jsonPathExpression": "db://{.USER}@{.hosts[0]}:{.port}"}},
        {"addKeysFrom": {"secretRef": {"name": "shared"}}},
        {"removeKey": {"key": "a b"}},
    ]);
    world.ask_for_binding(json!({"secretName": "shaped", "secretTransforms": transforms})).await;
    world.saying(BINDING, "shared").await;
    world.put_secret("shared", json!({"region": "eu"})).await;
    world.ready(BINDING).await;
    let expected = json!({
        "USER": "ann", "port": "5432", "hosts": r#"["a","b"]"#, "big": "9007199254740993", "url": "db://ann@a:5432", "region": "eu",
    });
    assert_eq!(json!(world.secret("shaped").await), expected);
    assert_eq!(world.changes(), [Op::Provision, Op::Bind]);
}

#[tokio::test]
async fn a_transform_that_cannot_work_can_be_corrected_and_leaks_nothing() {
    for_each([true, false], async |retrievable| {
        let world = World::offering(|service| service["bindings_retrievable"] = json!(retrievable)).await;
        world.provision(json!({})).await;
        let copy = |path| json!({"secretTransforms": [{"addKey": {"key": "copy", "jsonPathExpression": path}}]});
        let id = world.ask_for_binding(copy("{.passwort}")).await;
        world.stalled(BINDING, "passwort").await;
        let password = world.broker.bindings()[&id].credentials["password"].as_str().unwrap().to_owned();
        assert!(!world.all_that_shows().await.contains(&password));
        world.edit(BINDING, copy("{.password}")).await;
        world.ready(BINDING).await;
        let secret = world.secret("app").await;
        assert_eq!(secret["copy"], world.broker.bindings()[&secret["username"]].credentials["password"]);
        world.remove(BINDING).await;
        assert_eq!(world.broker.bindings().len(), 0);
    })
    .await;
}

#[tokio::test]
async fn a_strangers_secret_is_neither_overwritten_nor_deleted() {
    let world = World::new().await;
    world.provision(json!({})).await;
    world.put_secret("app", json!({"mine": "precious"})).await;
    let before = world.get("secret/app").await;
    world.ask_for_binding(json!({})).await;
    world.stalled(BINDING, "app").await;
    world.remove(BINDING).await;
    assert_eq!(world.get("secret/app").await, before);
    assert_eq!(world.broker.bindings().len(), 0);

    let id = world.ask_for_binding(json!({})).await;
    world.stalled(BINDING, "app").await;
    world.delete("secret/app").await;
    world.ready(BINDING).await;
    world.assert_delivered("app", &id).await;
}

#[tokio::test]
async fn a_secret_that_appears_while_the_broker_works_is_not_overwritten_either() {
    let (world, answer) = (World::new().await, Gate::new());
    world.provision(json!({})).await;
    world.broker.once(Op::Bind, Script::normal().hold_answer(&answer));
    world.ask_for_binding(json!({})).await;
    world.broker.wait_for_call(Op::Bind, 1).await;
    world.put_secret("app", json!({"mine": "precious"})).await;
    answer.open();
    world.stalled(BINDING, "app").await;
    world.remove(BINDING).await;
    assert_eq!(json!(world.secret("app").await), json!({"mine": "precious"}));
    assert_eq!(world.broker.bindings().len(), 0);
}
