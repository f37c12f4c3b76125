//! The plain way through, and what is sent on it.

use catalog_api::Scope;

use super::*;

#[tokio::test]
async fn an_order_is_provisioned_bound_unbound_and_deprovisioned_in_either_scope() {
    for_each(Scope::BOTH, async |scope| {
        let world = World::unregistered(scope).await;
        world.register(json!({})).await;
        world.broker.once(Op::Provision, Script::normal().with("dashboard_url", json!("https://db.example/1")));
        let instance_id = world.provision(json!({"parameters": {"size": 1}})).await;
        let binding_id = world.bind(json!({"parameters": {"role": "reader"}})).await;
        world.assert_delivered("app", &binding_id).await;

        let instance = world.get(INSTANCE).await;
        let status = &instance["status"];
        assert_eq!(condition(&instance, "Ready")["reason"], "ProvisionedSuccessfully");
        assert_eq!(json!([status["provisionStatus"], status["deprovisionStatus"]]), json!(["Provisioned", "Required"]));
        assert_eq!(json!([status["lastConditionState"], status["userSpecifiedPlanName"]]), json!(["Ready", "small"]));
        assert_eq!(status["dashboardURL"], "https://db.example/1");
        assert_eq!(status["externalProperties"][world.field("PlanExternalID")], world.plan_id("small"));
        assert_eq!(status["externalProperties"]["parameters"], json!({"size": 1}));
        assert!(status["currentOperation"].is_null() && !holds(&instance, "Reconciling"), "{instance:#}");
        let binding = world.get(BINDING).await;
        assert_eq!(condition(&binding, "Ready")["reason"], "InjectedBindResult");
        assert_eq!(binding["status"]["binding"]["name"], "app");
        let secret = world.get("secret/app").await;
        assert_eq!(secret["metadata"]["ownerReferences"][0]["uid"], binding["metadata"]["uid"]);
        assert_eq!(secret["type"], "Opaque");

        let cluster_id = world.in_namespace("catalog").await.get("configmap/cluster-info").await["data"]["id"].take();
        let space = world.get(&format!("namespace/{}", world.name)).await["metadata"]["uid"].take();
        let common = json!({
            "service_id": world.name, "plan_id": world.plan_id("small"),
            "context": {"platform": "kubernetes", "namespace": world.name, "clusterid": cluster_id, "instance_name": "db"},
        });
        let provision = world.broker.wait_for_call(Op::Provision, 1).await;
        let own = json!({"organization_guid": cluster_id, "space_guid": space, "parameters": {"size": 1}});
        assert_eq!((provision.id(), &provision.body), (&*instance_id, &merged(common.clone(), own)));
        let own = json!({"bind_resource": {"app_guid": space}, "parameters": {"role": "reader"}});
        assert_eq!(world.broker.wait_for_call(Op::Bind, 1).await.body, merged(common, own));

        world.remove(BINDING).await;
        assert_eq!(world.try_get("secret/app").await, None);
        world.remove(INSTANCE).await;
        assert_eq!(world.changes(), [Op::Provision, Op::Bind, Op::Unbind, Op::Deprovision]);
        world.assert_broker_is_empty();
        for call in world.broker.calls().iter().filter(|call| call.operation != Op::Catalog) {
            assert!(call.accepts_incomplete() && call.field("plan_id") == Some(&world.plan_id("small")), "{call:?}");
            assert_eq!(call.header("x-broker-api-version"), Some("2.17"));
        }
        for reason in ["ProvisionedSuccessfully", "InjectedBindResult", "UnboundSuccessfully", "DeprovisionedSuccessfully"] {
            world.event(reason).await;
        }
        world.remove(&world.broker_object()).await;
        world.wait_gone(&world.class_object()).await;
        world.wait_gone(&world.plan_object("large")).await;
    })
    .await;
}

#[tokio::test]
async fn each_change_names_the_user_who_asked_for_it() {
    let world = World::unregistered(Scope::Namespaced).await;
    let (ann, bob) = tokio::join!(world.user("edit"), world.user("edit"));
    // Before the broker, so that it is the controller that writes the references into the spec.
    ann.create(world.instance("db", json!({}))).await;
    ann.create(binding("app", "db", json!({}))).await;
    world.wait_reason(INSTANCE, "Ready", "ReferencesNonexistentServiceClass").await;
    world.register(json!({})).await;
    world.ready(BINDING).await;
    bob.patch(INSTANCE, json!({"spec": {"parameters": {"size": 2}}})).await;
    world.ready(INSTANCE).await;
    world.remove(BINDING).await;
    world.remove(INSTANCE).await;
    for (operation, user) in
        [(Op::Provision, &ann), (Op::Bind, &ann), (Op::Update, &bob), (Op::Unbind, &ann), (Op::Deprovision, &bob)]
    {
        let identity = world.broker.wait_for_call(operation, 1).await.identity().unwrap();
        assert_eq!(identity["username"], user.username, "{operation:?}");
    }
}

#[tokio::test]
async fn a_broker_pinned_to_an_old_version_is_sent_nothing_newer() {
    let world = World::unregistered(Scope::Namespaced).await;
    world.broker.edit_service(|service| service["plans"][0]["maintenance_info"] = json!({"version": "1.0.0"}));
    world.register(json!({"apiVersion": "2.13"})).await;
    world.provision(json!({})).await;
    world.bind(json!({})).await;
    for call in world.broker.calls() {
        assert_eq!(call.header("x-broker-api-version"), Some("2.13"));
        assert!(call.header("x-broker-api-request-identity").is_none() && call.body["maintenance_info"].is_null());
        assert_eq!(call.accepts_incomplete(), call.operation == Op::Provision, "{call:?}");
    }
}

#[tokio::test]
async fn a_bind_may_be_deferred_only_where_the_credentials_can_be_fetched() {
    let world = World::offering(|service| service["bindings_retrievable"] = json!(false)).await;
    world.provision(json!({})).await;
    world.bind(json!({})).await;
    assert!(!world.broker.wait_for_call(Op::Bind, 1).await.accepts_incomplete());
}

#[tokio::test]
async fn a_plans_own_bindable_outranks_its_class() {
    for_each([true, false], async |bindable| {
        let world = World::offering(|service| {
            (service["bindable"], service["plans"][0]["bindable"]) = (json!(!bindable), json!(bindable));
        })
        .await;
        // Before the instance, since admission would refuse what it can see to be wrong.
        world.ask_for_binding(json!({})).await;
        world.provision(json!({})).await;
        if bindable {
            world.ready(BINDING).await;
        } else {
            assert!(holds(&world.wait_reason(BINDING, "Ready", "ErrorNonbindableServiceClass").await, "Stalled"));
            world.remove(BINDING).await;
            assert_eq!(world.changes(), [Op::Provision]);
        }
    })
    .await;
}

#[tokio::test]
async fn a_broker_that_hangs_holds_up_no_other() {
    let (hung, healthy) = tokio::join!(World::new(), World::new());
    let answer = Gate::new();
    hung.broker.always(Op::Provision, Script::normal().hold_work(&answer));
    for_each(0..14, async |n| drop(hung.create(hung.instance(&format!("db{n}"), json!({}))).await)).await;
    hung.broker.wait_for_call(Op::Provision, 10).await;
    healthy.provision(json!({})).await;
    assert_eq!(hung.changes().len(), 10, "one broker gets ten calls at a time");
    answer.open();
    for_each(0..14, async |n| drop(hung.ready(&format!("serviceinstance/db{n}")).await)).await;
}
