//! Where parameters come from, and where they must not go.

use catalog_api::Scope;

use super::*;

fn from_secret() -> Value {
    json!([{"secretKeyRef": {"name": "extra", "key": "json"}}])
}

#[tokio::test]
async fn the_plans_defaults_lie_over_the_classs_and_under_the_instances_own() {
    let world = World::new().await;
    let defaults = |parameters| json!({"defaultProvisionParameters": parameters});
    world.edit(&world.class_object(), defaults(json!({"a": 1, "o": {"x": 1, "y": 1}, "l": [1]}))).await;
    world.edit(&world.plan_object("small"), defaults(json!({"a": 2, "o": {"y": 2}}))).await;
    // A relist that writes to both ends only once the controller has seen them.
    world.broker.edit_service(|service| {
        (service["description"], service["plans"][0]["description"]) = (json!("New"), json!("New"))
    });
    world.relist().await;
    let id = world.provision(json!({"parameters": {"o": {"z": 3}, "l": [3]}})).await;
    assert_eq!(world.broker.instances()[&id].parameters, json!({"a": 2, "l": [3], "o": {"x": 1, "y": 2, "z": 3}}));

    world.edit(&world.plan_object("small"), defaults(json!({"a": 9}))).await;
    world.update(json!({"parameters": {"l": [4]}})).await;
    assert_eq!(world.broker.instances()[&id].parameters, json!({"a": 2, "l": [4], "o": {"x": 1, "y": 2, "z": 3}}));
}

#[tokio::test]
async fn an_order_waits_for_its_secret_and_numbers_arrive_exactly() {
    let world = World::new().await;
    world
        .order(json!({"parameters": {"inline": 9007199254740993_i64, "half": 0.1}, "parametersFrom": from_secret()}))
        .await;
    assert!(says(&world.wait_reason(INSTANCE, "Ready", "ErrorWithParameters").await, "extra"));
    world.put_secret("extra", json!({"json": r#"{"big": 18446744073709551615}"#})).await;
    let instance = world.ready(INSTANCE).await;
    let sent = world.broker.wait_for_call(Op::Provision, 1).await.text;
    assert!(sent.contains(r#"{"big":18446744073709551615,"half":0.1,"inline":9007199254740993}"#), "{sent}");
    assert_eq!(instance["status"]["externalProperties"]["parameters"]["big"], "<redacted>");
}

#[tokio::test]
async fn secret_values_show_nowhere_even_when_the_broker_repeats_them() {
    let world = World::new().await;
    let password = format!("hunter2-{}", fastrand::u64(..));
    world.put_secret("extra", json!({"json": json!({"admin": {"password": password}}).to_string()})).await;
    let echo = |call: &str| format!("{call} dislikes {password}");
    let failing = |call| Script::deferred(std::time::Duration::ZERO).failing(json!({"description": echo(call)}));
    world.broker.once(Op::Provision, failing("the poll"));
    world.broker.once(Op::Deprovision, Script::error(500, &echo("mitigation")));
    world.broker.once(Op::Provision, Script::error(400, &echo("provision")));
    world.order(json!({"parametersFrom": from_secret()})).await;
    world.stalled(INSTANCE, "provision dislikes <redacted>").await;
    let mut shown = world.all_that_shows().await;
    world.update(json!({"updateRequests": 1})).await;

    world.broker.once(Op::Bind, Script::error(400, &echo("bind")));
    world.ask_for_binding(json!({"parametersFrom": from_secret()})).await;
    world.stalled(BINDING, "bind dislikes <redacted>").await;
    shown += &world.all_that_shows().await;
    world.remove(BINDING).await;
    world.broker.always(Op::Deprovision, Script::error(500, &echo("deprovision")));
    world.delete(INSTANCE).await;
    world.saying(INSTANCE, "deprovision dislikes").await;
    world.event("deprovision dislikes").await;
    shown += &world.all_that_shows().await;
    assert_eq!(shown.find(&password).map(|at| &shown[at.saturating_sub(200)..at]), None);
}

#[tokio::test]
async fn the_controller_checks_the_whole_against_the_schema_and_quotes_no_secret() {
    let world = World::unregistered(Scope::Namespaced).await;
    let schema = json!({"properties": {"password": {"type": "string", "minLength": 30}}});
    world.broker.edit_service(|service| {
        service["plans"][0]["schemas"] = json!({"service_instance": {"create": {"parameters": schema}}})
    });
    world.register(json!({})).await;
    world.put_secret("extra", json!({"json": r#"{"password": "too-short-a-word"}"#})).await;
    world.order(json!({"parameters": {"size": 1}, "parametersFrom": from_secret()})).await;
    world.saying(INSTANCE, "password").await;
    let mut shown = world.all_that_shows().await;
    for (content, words) in [(r#"{"size": "too-short-a-word"}"#, "size"), (r#""too-short-a-word""#, "JSON object")] {
        world.patch("secret/extra", json!({"stringData": {"json": content}})).await;
        world.saying(INSTANCE, words).await;
        shown += &world.all_that_shows().await;
    }
    assert!(!shown.contains("too-short-a-word") && world.changes().is_empty());
    world.patch("secret/extra", json!({"stringData": {"json": json!({"password": "x".repeat(30)}).to_string()}})).await;
    world.ready(INSTANCE).await;
}

#[tokio::test]
async fn a_value_that_has_left_its_secret_stays_hidden_while_the_broker_has_it() {
    let world = World::new().await;
    let password = |word: &str| json!({"json": json!({"password": format!("{word}-{}", world.name)}).to_string()});
    world.put_secret("extra", password("former")).await;
    world.provision(json!({"parametersFrom": from_secret()})).await;
    world.patch("secret/extra", json!({"stringData": password("latter")})).await;
    world.broker.once(Op::Update, Script::error(400, &format!("latter-{0} is too like former-{0}", world.name)));
    world.edit(INSTANCE, json!({"updateRequests": 1})).await;
    world.stalled(INSTANCE, "<redacted> is too like <redacted>").await;

    world.delete("secret/extra").await;
    world.broker.always(Op::Deprovision, Script::error(500, &format!("former-{} was not accepted", world.name)));
    world.delete(INSTANCE).await;
    world.saying(INSTANCE, "<redacted> was not accepted").await;
}

#[tokio::test]
async fn a_bindings_own_credentials_show_nowhere_even_when_the_broker_repeats_them() {
    let world = World::new().await;
    world.provision(json!({})).await;
    let [old, new] = ["old", "new"].map(|generation| format!("{generation}-word-{}", world.name));
    let issue = |word: &str| Script::normal().with("credentials", json!({"login": {"password": word}}));
    world.broker.once(Op::Bind, issue(&old));
    world.bind(json!({"rotation": {"keepOld": "1s"}})).await;

    world.broker.once(Op::Bind, Script::error(400, &format!("cannot replace {old}")));
    world.edit(BINDING, json!({"rotateRequests": 1})).await;
    world.saying(BINDING, "cannot replace <redacted>").await;

    world.broker.once(Op::Bind, issue(&new));
    world.broker.always(Op::Unbind, Script::error(500, &format!("cannot revoke {old}")));
    world.edit(BINDING, json!({"rotateRequests": 2})).await;
    world.saying(BINDING, "cannot revoke <redacted>").await;

    world.broker.always(Op::Unbind, Script::error(500, &format!("cannot unbind {new} or {old}")));
    world.delete(BINDING).await;
    world.saying(BINDING, "cannot unbind <redacted> or <redacted>").await;
    let shown = world.all_that_shows().await;
    assert!(!shown.contains(&old) && !shown.contains(&new));
}
