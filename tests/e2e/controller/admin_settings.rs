//! What admins set on brokers, classes and plans outlasts a deletion or a bad catalog.

use std::path::Path;

use catalog_api::{Class, Kind, Plan, Scope, keys, names};
use catalog_osb::Auth;
use catalog_tests::broker::service;

use super::*;

/// What the tests set on a class or plan, as a merge patch.
fn settings(world: &World, defaults: Value) -> Value {
    let mut settings = json!({
        "metadata": {"labels": {"tier": "gold"}, "annotations": {"owner": "platform", keys::DEFAULT_PLAN: "true"}},
        "spec": {"defaultProvisionParameters": defaults},
    });
    if world.scope == Scope::Cluster {
        settings["spec"]["namespaceSelector"] = json!({"matchLabels": {"kubernetes.io/metadata.name": world.name}});
    }
    settings
}

fn class_settings(world: &World) -> Value {
    settings(world, json!({"encrypted": true}))
}

fn plan_settings(world: &World) -> Value {
    settings(world, json!({"backups": 7}))
}

/// Sets something of every kind on the class and on the plan `small`.
async fn configure(world: &World) {
    world.patch(&world.class_object(), class_settings(world)).await;
    world.patch(&world.plan_object("small"), plan_settings(world)).await;
}

async fn configured(scope: Scope) -> World {
    let world = World::unregistered(scope).await;
    world.register(json!({})).await;
    configure(&world).await;
    world
}

async fn wait_until_saved(world: &World) {
    let has_both = |broker: &Value| {
        let saved = broker["status"]["savedSettings"].to_string();
        saved.contains("encrypted") && saved.contains("backups")
    };
    world.wait_for(&world.broker_object(), "has saved the settings", has_both).await;
}

fn object<K: Kind>(world: &World, id: &str) -> String {
    format!("{}/{}", K::kind_in(world.scope), names::object_name(id))
}

/// The settings have to be there in the first state in which the object can be ordered.
async fn assert_listed_with(world: &World, object: &str, settings: Value) {
    let found = world.wait_for(object, "is listed", |found| found["status"]["removedFromBrokerCatalog"] != true).await;
    assert_eq!(merged(found.clone(), settings), found, "{object} lacks settings");
}

async fn assert_configured(world: &World) {
    assert_listed_with(world, &world.class_object(), class_settings(world)).await;
    assert_listed_with(world, &world.plan_object("small"), plan_settings(world)).await;
}

/// Orders the default plan, and checks what the broker got.
async fn assert_order_has_defaults(world: &World) {
    world.create(world.instance("next", json!({world.field("PlanExternalName"): null}))).await;
    let id = id_of(&world.ready("serviceinstance/next").await);
    assert_eq!(json!(world.broker.instances()[&id].parameters), json!({"encrypted": true, "backups": 7}));
}

async fn offer(world: &World, services: Value) {
    world.broker.set_catalog(json!({"services": services}));
    world.relist().await;
}

#[tokio::test]
async fn settings_outlast_an_empty_catalog_and_restrictions() {
    for_each(Scope::BOTH, async |scope| {
        let world = configured(scope).await;
        offer(&world, json!([])).await;
        world.wait_gone(&world.plan_object("large")).await;
        offer(&world, json!([service(&world.name, &["small", "large"])])).await;
        assert_configured(&world).await;

        let restrictions = json!({"serviceClass": ["spec.externalName=other"]});
        world.edit(&world.broker_object(), json!({"catalogRestrictions": restrictions})).await;
        world.wait_gone(&world.plan_object("large")).await;
        world.edit(&world.broker_object(), json!({"catalogRestrictions": null})).await;
        world.ready(&world.broker_object()).await;
        assert_configured(&world).await;
        assert_order_has_defaults(&world).await;
    })
    .await;
}

#[tokio::test]
async fn a_deleted_class_or_plan_is_listed_again_with_its_settings() {
    for_each(Scope::BOTH, async |scope| {
        let world = configured(scope).await;
        wait_until_saved(&world).await;
        world.delete(&world.class_object()).await;
        world.delete(&world.plan_object("small")).await;
        assert_configured(&world).await;
        assert_order_has_defaults(&world).await;
    })
    .await;
}

#[tokio::test]
async fn a_setting_that_an_admin_removed_stays_removed() {
    let world = World::new().await;
    let (plan, is_saved) = (world.plan_object("small"), |broker: &Value| broker["status"]["savedSettings"].is_array());
    world.edit(&plan, json!({"defaultProvisionParameters": {"backups": 7}})).await;
    world.wait_for(&world.broker_object(), "has saved the default", is_saved).await;
    world.edit(&plan, json!({"defaultProvisionParameters": null})).await;
    world.wait_for(&world.broker_object(), "has dropped the default", |broker| !is_saved(broker)).await;
    world.delete(&plan).await;
    let listed = world.wait_for(&plan, "is listed again", |_| true).await;
    assert_eq!(listed["spec"]["defaultProvisionParameters"], Value::Null);
}

#[tokio::test]
async fn a_service_and_plans_with_new_ids_keep_the_settings_of_their_names() {
    for_each(Scope::BOTH, async |scope| {
        let world = configured(scope).await;
        wait_until_saved(&world).await;
        let id = format!("{}-v2", world.name);
        offer(&world, json!([merged(service(&id, &["small", "large"]), json!({"name": world.name}))])).await;
        assert_listed_with(&world, &object::<Class>(&world, &id), class_settings(&world)).await;
        assert_listed_with(&world, &object::<Plan>(&world, &format!("{id}-small")), plan_settings(&world)).await;
        let large = world.get(&object::<Plan>(&world, &format!("{id}-large"))).await;
        assert_eq!(large["spec"]["defaultProvisionParameters"], Value::Null);
        assert_order_has_defaults(&world).await;

        // The broker is rolled back after an admin has changed the new class.
        let later = json!({"metadata": {"annotations": {"audited": "yes"}}, "spec": {"defaultProvisionParameters": {"zone": "b"}}});
        world.patch(&object::<Class>(&world, &id), later.clone()).await;
        let is_saved = |broker: &Value| broker["status"]["savedSettings"].to_string().contains("audited");
        world.wait_for(&world.broker_object(), "has saved the change", is_saved).await;
        offer(&world, json!([service(&world.name, &["small", "large"])])).await;
        assert_listed_with(&world, &world.class_object(), merged(class_settings(&world), later)).await;
    })
    .await;
}

#[tokio::test]
async fn a_service_with_a_new_id_and_name_keeps_its_settings_by_its_plans() {
    let world = configured(Scope::Cluster).await;
    wait_until_saved(&world).await;
    let (id, unrelated) = (format!("{}-v2", world.name), format!("{}-other", world.name));
    let mut renamed = merged(service(&world.name, &["small", "large"]), json!({"id": id, "name": id}));
    renamed["plans"][0]["id"] = json!(format!("{id}-small"));
    offer(&world, json!([renamed, service(&unrelated, &["small"])])).await;
    assert_listed_with(&world, &object::<Class>(&world, &id), class_settings(&world)).await;
    assert_listed_with(&world, &object::<Plan>(&world, &format!("{id}-small")), plan_settings(&world)).await;
    for other in [object::<Class>(&world, &unrelated), object::<Plan>(&world, &format!("{unrelated}-small"))] {
        assert_eq!(world.get(&other).await["spec"]["defaultProvisionParameters"], Value::Null);
    }
}

#[tokio::test]
async fn settings_over_the_size_limit_are_reported_and_the_rest_are_saved() {
    let world = configured(Scope::Namespaced).await;
    let annotations = json!({"notes": "x".repeat(250_000)});
    let defaults = json!({"notes": "x".repeat(20_000)});
    let large = json!({"metadata": {"annotations": annotations}, "spec": {"defaultProvisionParameters": defaults}});
    world.patch(&world.plan_object("large"), large).await;
    world.event("SettingsNotSaved").await;
    wait_until_saved(&world).await;
}

/// A broker with credentials, settings, an instance and a binding.
async fn in_use(scope: Scope) -> World {
    put_to_use(World::unregistered(scope).await).await
}

async fn put_to_use(world: World) -> World {
    world.broker.require(Auth::bearer("open-sesame"));
    world.put_secret("login", json!({"token": "open-sesame"})).await;
    let secret = json!({"name": "login", "namespace": world.name});
    world.register(json!({"authInfo": {"bearer": {"secretRef": secret}}, "requestTimeout": "45s"})).await;
    let metadata = json!({"labels": {"team": "data"}, "annotations": {"contact": "data team"}});
    world.patch(&world.broker_object(), json!({"metadata": metadata})).await;
    configure(&world).await;
    world.provision(json!({})).await;
    world.bind(json!({})).await;
    world
}

async fn delete_broker(world: &World, cascade: &str) {
    world.delete_broker(cascade).await;
    world.saying(&world.broker_object(), &format!("kubectl catalog recover broker {}", world.name)).await;
}

fn recover(user: &Sandbox, folder: &Path, flags: &str) -> catalog_tests::Run {
    user.catalog(format!("recover broker {} {flags}", user.name)).current_dir(folder)
}

async fn assert_recovered(world: &World, before: &Value) {
    // The webhook signs the recreated broker anew.
    let unsigned = json!({"metadata": {"annotations": {catalog_api::keys::SIGNATURE: null}}});
    let [before, after] =
        [before.clone(), world.ready(&world.broker_object()).await].map(|it| merged(it, unsigned.clone()));
    for path in ["/spec", "/metadata/labels", "/metadata/annotations", "/metadata/deletionTimestamp"] {
        assert_eq!(after.pointer(path), before.pointer(path), "{path}");
    }
    assert_configured(world).await;
    let class = world.get(&world.class_object()).await;
    assert_eq!(class["metadata"]["ownerReferences"][0]["uid"], after["metadata"]["uid"]);
    let secret = world.wait_for("secret/login", "is held", |secret| secret["metadata"]["finalizers"].is_array()).await;
    assert_eq!(secret["metadata"]["deletionTimestamp"], Value::Null);

    world.ready(BINDING).await;
    world.update(json!({"parameters": {"size": 2}})).await;
    assert_order_has_defaults(world).await;
    assert_eq!(world.changes(), [Op::Provision, Op::Bind, Op::Update, Op::Provision]);
}

#[tokio::test]
async fn a_broker_is_recovered_after_its_classes_plans_and_secret_were_deleted_too() {
    for_each(Scope::BOTH, async |scope| {
        let (world, folder) = (in_use(scope).await, tempfile::tempdir().unwrap());
        let before = world.get(&world.broker_object()).await;
        delete_broker(&world, "foreground").await;
        world.delete("secret/login").await;
        world.wait_gone(&world.class_object()).await;
        world.wait_gone(&world.plan_object("small")).await;
        if scope == Scope::Namespaced {
            // The role may not write a status, so it could not bring the settings back.
            let refusal = recover(&world.user("edit").await, folder.path(), "").await.err();
            assert!(refusal.contains("ask an admin"), "{refusal}");
            assert_eq!(world.get(&world.broker_object()).await["metadata"]["uid"], before["metadata"]["uid"]);
        }
        recover(&world, folder.path(), "").await.ok();
        assert_recovered(&world, &before).await;
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    })
    .await;
}

#[tokio::test]
async fn recovery_keeps_the_classes_and_plans_that_are_left() {
    for_each(Scope::BOTH, async |scope| {
        let (world, folder) = (in_use(scope).await, tempfile::tempdir().unwrap());
        let (before, class) = (world.get(&world.broker_object()).await, world.get(&world.class_object()).await);
        let user = scope.pick(world.ns.clone(), world.user("edit").await);
        assert!(recover(&user, folder.path(), "").await.err().contains("is not being deleted"));
        delete_broker(&world, "background").await;
        world.broker.set_catalog(json!({"services": [service(&world.name, &["small"])]}));
        recover(&user, folder.path(), "").await.ok();
        assert_recovered(&world, &before).await;
        assert_eq!(world.get(&world.class_object()).await["metadata"]["uid"], class["metadata"]["uid"]);
        world.wait_gone(&world.plan_object("large")).await;
    })
    .await;
}

#[tokio::test]
async fn an_interrupted_recovery_is_finished_from_its_file() {
    for_each([false, true], async |is_applied_meanwhile| {
        let (world, folder) = (in_use(Scope::Cluster).await, tempfile::tempdir().unwrap());
        let (broker, before) = (world.broker_object(), world.get(&world.broker_object()).await);
        // Another finalizer stops the command just after it has removed the catalog's.
        world.patch(&broker, json!({"metadata": {"finalizers": [keys::FINALIZER, "example.com/hold"]}})).await;
        delete_broker(&world, "foreground").await;
        world.delete("secret/login").await;
        world.wait_gone(&world.class_object()).await;
        world.wait_gone(&world.plan_object("small")).await;
        let stopped = recover(&world, folder.path(), "--timeout 10s").await.err();
        assert!(stopped.contains("example.com/hold") && stopped.contains("--file"), "{stopped}");
        world.patch(&broker, json!({"metadata": {"finalizers": null}})).await;
        world.wait_gone(&broker).await;

        if is_applied_meanwhile {
            let metadata = &before["metadata"];
            let metadata =
                json!({"name": world.name, "labels": metadata["labels"], "annotations": metadata["annotations"]});
            world.create(json!({"kind": before["kind"], "metadata": metadata, "spec": before["spec"]})).await;
            world.ready(&broker).await;
        }
        let file = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
        let elsewhere = tempfile::tempdir().unwrap();
        recover(&world, elsewhere.path(), &format!("--file {}", file.display())).await.ok();
        assert_recovered(&world, &before).await;
    })
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn deleting_the_category_all_spares_a_cluster_broker_and_deleting_svcat_can_be_undone() {
    let (cluster, folder) = (Cluster::builder().start().await, tempfile::tempdir().unwrap());
    let world = put_to_use(World::around(cluster.sandbox().await, Scope::Cluster)).await;
    let (scratch, before) = (cluster.sandbox().await, world.get(&world.broker_object()).await);
    // kubectl expands a category from its discovery cache, which may be older than the CRDs until this refreshes it.
    assert!(scratch.kubectl("api-resources --categories=all").await.ok().contains("serviceinstances"));
    scratch.kubectl("delete all --all --wait=false").await.ok();
    assert_eq!(world.get(&world.broker_object()).await["metadata"]["deletionTimestamp"], Value::Null);

    scratch.kubectl("delete svcat --all --wait=false").await.ok();
    world.saying(&world.broker_object(), "recover broker").await;
    let checkup = scratch.catalog("doctor").await;
    assert!(checkup.stdout.contains("by mistake, run `kubectl catalog recover broker"), "{}", checkup.stdout);
    recover(&world, folder.path(), "").await.ok();
    assert_recovered(&world, &before).await;
}
