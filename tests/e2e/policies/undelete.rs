use catalog_tests::{ExampleBroker, Postgres};

use super::*;

#[tokio::test]
async fn a_deleted_instance_is_kept_for_the_delay_even_if_the_policy_goes() {
    let platform = Platform::open().await;
    platform.enforce(json!({"deletionDelay": "3s"})).await;
    platform.provision_as("brief", json!({})).await;
    let deleted = std::time::Instant::now();
    platform.remove(&instance("brief")).await;
    assert!((platform.broker.calls_of(Op::Deprovision)[0].at - deleted).as_secs() >= 3);

    platform.enforce(json!({"deletionDelay": "72h"})).await;
    platform.provision(json!({})).await;
    let said = platform.team.catalog("deprovision db --wait").await.err();
    assert!(said.contains("the name db stays taken") && said.contains("will not be gone"), "{said}");
    let kept = platform.saying(INSTANCE, "a deletion of its namespace waits").await;
    assert!(platform.team.kubectl("get serviceinstances").await.ok().contains("DeletionDelayed"));
    platform.enforce(json!({"maxInstances": 9})).await;
    assert_eq!(platform.get(INSTANCE).await["status"]["keptUntil"], kept["status"]["keptUntil"]);

    // A prune removes the policy first, and the instance a moment later.
    platform.enforce(json!({"deletionDelay": "1h"})).await;
    platform.provision_as("pruned", json!({})).await;
    platform.delete(&format!("clusterservicepolicy/{}", platform.name)).await;
    platform
        .wait_for(&instance("pruned"), "has lost its policy", |it| {
            it["status"]["deletionDelay"]["appliesUntil"].is_string()
        })
        .await;
    platform.delete(&instance("pruned")).await;
    platform.wait_reason(&instance("pruned"), "Ready", "DeletionDelayed").await;
    platform.catalog("deprovision pruned --now --wait").await.ok();

    assert!(platform.team.catalog("deprovision db --now").await.err().contains("needs the RBAC verb approve"));
    let annotate = format!("annotate {INSTANCE} {}=true --field-manager kubectl-catalog", keys::DELETE_NOW);
    assert!(platform.team.kubectl(annotate).await.err().contains("you lack the verb \"approve\""));
    assert_eq!(platform.broker.instances().len(), 1);
    platform.catalog("deprovision db --now --wait").await.ok();
    platform.assert_broker_is_empty();
}

#[tokio::test]
async fn an_undeleted_instance_needs_no_broker_call_no_approval_and_no_room() {
    let platform = Platform::open().await;
    platform.put_secret("admin", json!({"all": r#"{"password": "secret"}"#})).await;
    let manifest =
        platform.manifest("db", json!({"parametersFrom": [{"secretKeyRef": {"name": "admin", "key": "all"}}]}));
    platform.team.apply(&manifest).await.ok();
    let before = platform.ready(INSTANCE).await;
    platform.bind(json!({})).await;
    assert!(
        platform
            .team
            .kubectl(format!("annotate {INSTANCE} {}=true", keys::UNDELETE))
            .await
            .err()
            .contains("not being deleted")
    );
    let rules = json!({"deletionDelay": "1h", "requireApproval": true, "maxInstances": 0, "deprecated": {"deadline": "2020-01-01"}});
    platform.enforce(rules).await;

    platform.team.delete(INSTANCE).await;
    platform.saying(INSTANCE, "kept at the broker until").await;
    assert_eq!(platform.team.catalog("undelete db").await.ok(), "undeleted db\n");
    let after = platform.ready(INSTANCE).await;
    assert_ne!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(after["spec"], before["spec"]);
    assert!(!holds(&after, "AdmissionBypassed") && after["status"]["keptUntil"].is_null(), "{after:#}");
    assert!(platform.team.apply(&manifest).await.ok().contains("unchanged"));
    assert!(platform.team.catalog("undelete db").await.stderr.contains("not being deleted"));
    platform.team.catalog("rotate app --wait").await.ok();
    assert_eq!(platform.changes(), [Op::Provision, Op::Bind, Op::Bind]);
}

/// Leaves the undeletion between its steps: the old object is gone, and the controller has not created a new one.
async fn interrupt_undeletion(platform: &Platform) {
    platform.patch(INSTANCE, json!({"metadata": {"finalizers": [keys::FINALIZER, "example.com/held"]}})).await;
    platform.delete(INSTANCE).await;
    assert!(platform.catalog("undelete db --timeout 1s").await.err().contains("The undeletion goes on"));
    platform.wait_for(INSTANCE, "is saved", |it| it["metadata"]["finalizers"] == json!(["example.com/held"])).await;
    assert!(platform.catalog("doctor").await.stdout.contains("db is not back yet"));
    platform.cluster.kill("controller").await;
    platform.patch(INSTANCE, json!({"metadata": {"finalizers": null}})).await;
}

#[tokio::test]
#[ignore = "slow"]
async fn an_undeletion_survives_a_crash_and_a_new_instance_of_the_same_name() {
    let cluster = Cluster::builder().start().await;
    let platform = Platform::unregistered(&cluster).await;
    platform.register(json!({})).await;
    platform.enforce(json!({"deletionDelay": "1h"})).await;
    let id = platform.provision(json!({"parameters": {"size": 1}})).await;

    // A quota keeps the object from being created again, and meanwhile someone deletes the broker.
    interrupt_undeletion(&platform).await;
    platform.kubectl("create quota none --hard count/serviceinstances.servicecatalog.k8s.io=0").await.ok();
    let is_refused = async || {
        platform.apply(platform.manifest("probe", json!({}))).args("--dry-run=server").await.stderr.contains("quota")
    };
    eventually("the quota is in effect", is_refused).await;
    platform.delete(&platform.broker_object()).await;
    cluster.restart("controller").await;
    platform.event("cannot be created again").await;
    platform.saying(&platform.broker_object(), &format!("instance {}/db", platform.name)).await;
    let folder = tempfile::tempdir().unwrap();
    platform.catalog(["recover", "broker", &platform.name]).current_dir(folder.path()).await.ok();
    platform.delete("resourcequota/none").await;
    assert_eq!(id_of(&platform.ready(INSTANCE).await), id);

    // GitOps is quicker, with a manifest that has changed meanwhile. Its object gets the service, and then the change.
    interrupt_undeletion(&platform).await;
    assert_ne!(id_of(&platform.team.create(platform.instance("db", json!({"parameters": {"size": 2}}))).await), id);
    cluster.restart("controller").await;
    let taken_over = platform.ready(INSTANCE).await;
    assert_eq!((id_of(&taken_over), holds(&taken_over, "AdmissionBypassed")), (id.clone(), false));
    assert_eq!(platform.changes(), [Op::Provision, Op::Update]);

    // An instance that cannot be the same service keeps the name.
    interrupt_undeletion(&platform).await;
    platform.team.create(platform.instance("db", json!({"externalID": "another"}))).await;
    cluster.restart("controller").await;
    assert_eq!(id_of(&platform.ready(INSTANCE).await), "another");
    let is_back = |it: &Value| {
        id_of(it) == id && holds(it, "Ready") && it["metadata"]["name"].as_str().unwrap().starts_with("db-undeleted-")
    };
    eventually("it is back under another name", || async {
        platform.list("serviceinstances").await.iter().any(is_back)
    })
    .await;
    assert_eq!(platform.changes(), [Op::Provision, Op::Update, Op::Provision]);
    let home = platform.in_namespace("catalog").await;
    eventually("no undeletion is left", || async {
        !json!(home.list("secrets").await).to_string().contains(keys::UNDELETION)
    })
    .await;
}

#[tokio::test]
#[ignore = "slow"]
async fn a_database_comes_back_with_its_rows_after_its_namespace_was_deleted_or_a_forced_replace() {
    let cluster = Cluster::builder().start().await;
    let broker = ExampleBroker::start(&cluster).await.unwrap();
    crate::manual::register(&cluster, &broker).await;
    let ns = crate::manual::with_database(&cluster, "shop").await;
    ns.catalog("provision second --class postgresql --plan instant --wait").await.ok();
    ns.kubectl("label namespace shop env=prod").await.ok();
    let spec = json!({"namespaceSelector": {"matchLabels": {"env": "prod"}}, "deletionDelay": "72h", "deprecated": {}});
    ns.create(json!({"kind": "ClusterServicePolicy", "metadata": {"name": "undo"}, "spec": spec})).await;
    let database = instance("orders-db");
    ns.wait_condition(&database, "Deprecated", "True").await;
    let login = async || Postgres::connect(&ns.secret("orders-db").await["uri"]).await.unwrap();
    login().await.batch_execute("CREATE TABLE orders AS SELECT 'teapot' AS item").await.unwrap();
    let item = async || login().await.query_one("SELECT item FROM orders", &[]).await.unwrap().get::<_, String>(0);

    // kubectl waits until the old object is gone, and then races the controller to create the new one.
    let spec = json!({"clusterServiceClassExternalName": "postgresql", "clusterServicePlanExternalName": "instant"});
    let manifest = crate::admission::named("orders-db", crate::admission::object("ServiceInstance", spec));
    let undelete = async {
        ns.wait_for(&database, "is kept", |it| it["status"]["keptUntil"].is_string()).await;
        ns.catalog("undelete orders-db").await.ok();
    };
    // Whether kubectl succeeds depends on who wins.
    let (_, ()) = tokio::join!(ns.kubectl("replace --force -f - --timeout 20s").stdin(manifest.to_string()), undelete);
    ns.wait_ready(&database).await;
    assert_eq!(item().await, "teapot");

    ns.catalog("protect second").await.ok();
    ns.kubectl("delete namespace shop --wait=false").await.ok();
    assert!(ns.catalog("undelete --all").await.err().contains("unprotect second"));
    ns.catalog("unprotect second").await.ok();
    ns.delete(&instance("second")).await;
    ns.wait_gone("servicebinding/orders-db").await;
    ns.wait_reason(&database, "Ready", "DeletionDelayed").await;
    assert!(ns.catalog("undelete orders-db").await.err().contains("have left it too: second"));
    // The command is interrupted, so nobody creates the namespace until it is run again.
    ns.catalog("undelete --all --timeout 1ms").await.err();
    ns.wait_gone("namespace/shop").await;
    ns.catalog("undelete --all").await.ok();
    assert_eq!(ns.get("namespace/shop").await["metadata"]["labels"]["env"], "prod");
    ns.catalog("bind orders-db --wait").await.ok();
    assert_eq!(item().await, "teapot");
    assert_eq!(broker.databases().await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_delay_that_cannot_save_the_data_is_warned_of() {
    let traits = json!({"servicecatalog.k8s.io/traits": {"deletedWithNamespace": true}});
    let platform = Platform::offering(|service| service["plans"][0]["metadata"] = traits).await;
    assert!(
        verdict(&platform, &platform.policy(json!({"deletionDelay": "1h"}))).await.contains("cannot save its data")
    );
    platform.enforce(json!({"deletionDelay": "1h"})).await;
    assert!(verdict(&platform, &platform.manifest("db", json!({}))).await.contains("cannot save its data"));
    assert_eq!(verdict(&platform, &platform.manifest("db", on_plan("large"))).await, "  admitted\n");
}
