//! The whole lifecycle against a framework that we did not write, lest both sides share a misreading of the protocol.

use catalog_api::Scope;
use catalog_tests::{Launch, Run, plain_http, programs, workspace};

use super::*;

const FRAMEWORK: &str = "openbrokerapi==4.7.3";

#[tokio::test]
#[ignore = "slow"]
async fn the_lifecycle_works_against_openbrokerapi() {
    let packages = programs().with_file_name(FRAMEWORK);
    if !packages.exists() {
        Run::new("python3").args("-m pip install --quiet --target").args([&packages]).args(FRAMEWORK).await.ok();
    }
    let world = World::unregistered(Scope::Namespaced).await;
    let address = world.cluster.free_address().unwrap();
    let python = Run::new("python3").args(["-c", "import sys; print(sys.executable)"]).await.ok();
    let launch = Launch::new(&format!("foreign-{}", address.port()), python.trim())
        .args([workspace().join("tests/e2e/controller/foreign_broker.py").display()])
        .args([address.ip().to_string(), address.port().to_string()])
        .env("PYTHONPATH", packages.display());
    world.cluster.spawn(launch).await.unwrap();
    let ledger =
        async || plain_http().get(format!("http://{address}/ledger")).send().await.ok()?.json::<Value>().await.ok();
    eventually("the broker serves", &ledger).await;

    world.put_secret("login", json!({"username": "ann", "password": "open-sesame"})).await;
    world
        .register(json!({"url": format!("http://{address}"), "authInfo": {"basic": {"secretRef": {"name": "login"}}}}))
        .await;
    for plan in ["plan-now", "plan-later"] {
        let id = world.provision(json!({"serviceClassExternalName": "foreign", "servicePlanExternalName": plan})).await;
        world.update(json!({"parameters": {"size": 2}})).await;
        assert_eq!(ledger().await.unwrap()["instances"], json!({id: {"size": 2}}));
        let id = world.bind(json!({})).await;
        assert_eq!(world.secret("app").await["password"], format!("for-{id}"));
        world.remove(BINDING).await;
        world.remove(INSTANCE).await;
        assert_eq!(ledger().await.unwrap(), json!({"instances": {}, "bindings": {}}));
    }
    let warnings: Vec<_> = world.list("events").await.into_iter().filter(|event| event["type"] == "Warning").collect();
    assert_eq!(warnings, [""; 0], "no call should have needed a retry");
}
