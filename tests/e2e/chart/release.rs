use std::fs;

use catalog_tests::{
    Cluster, Run, Sandbox,
    broker::{Certificate, Gate, Op, Script, ScriptedBroker},
    chart, condition, eventually,
};
use serde_json::{Value, json};

use super::{roles::may, template};
use crate::main_path;

fn instance(class: &str) -> Value {
    json!({
        "apiVersion": "servicecatalog.k8s.io/v1beta1", "kind": "ServiceInstance", "metadata": {"name": "db"},
        "spec": {"serviceClassExternalName": class, "servicePlanExternalName": "small"},
    })
}

async fn register(ns: &Sandbox) -> ScriptedBroker {
    let broker = ScriptedBroker::start(&ns.name);
    ns.create(json!(broker.object(Some(&ns.name)))).await;
    ns.wait_ready(&format!("servicebroker/{}", ns.name)).await;
    broker
}

#[tokio::test]
async fn helm_waits_until_an_instance_is_ready() {
    let ns = Sandbox::new().await;
    let (broker, provisioned) = (register(&ns).await, Gate::new());
    broker.always(Op::Provision, Script::deferred(&provisioned));
    let app = tempfile::tempdir().unwrap();
    fs::create_dir(app.path().join("templates")).unwrap();
    fs::write(app.path().join("Chart.yaml"), "apiVersion: v2\nname: app\nversion: 1.0.0\n").unwrap();
    fs::write(app.path().join("templates/db.yaml"), instance(&ns.name).to_string()).unwrap();

    let install = tokio::spawn(ns.command("helm").args("install app --wait").args([app.path()]).into_future());
    broker.wait_for_call(Op::PollInstance, 2).await;
    assert!(!install.is_finished(), "Helm did not wait");
    provisioned.open();
    install.await.unwrap().ok();
    assert_eq!(condition(&ns.get("serviceinstance/db").await, "Ready")["status"], "True");
}

#[tokio::test]
#[ignore = "slow"]
async fn an_upgrade_updates_the_crds_and_a_reinstall_picks_everything_up() {
    let older = tempfile::tempdir().unwrap();
    Run::new("cp").args("-R").args([chart().join("."), older.path().into()]).await.ok();
    let crd = older.path().join("templates/crds/serviceinstances.yaml");
    fs::write(&crd, fs::read_to_string(&crd).unwrap().replace(" deletionPolicy:", " formerField:")).unwrap();
    let cluster = Cluster::builder().chart(older.path()).start().await;
    let ns = cluster.sandbox().await;
    let has_field = || async {
        ns.get("customresourcedefinition/serviceinstances.servicecatalog.k8s.io").await["spec"]
            .to_string()
            .contains("\"deletionPolicy\"")
    };
    assert!(!has_field().await);
    cluster.install(&chart(), &[]).await.ok();
    assert!(has_field().await);

    let broker = register(&ns).await;
    ns.create(instance(&ns.name)).await;
    let before = ns.wait_ready("serviceinstance/db").await;
    let home = cluster.namespace("catalog").await;
    let id = home.get("configmap/cluster-info").await["data"].take();

    cluster.helm("uninstall catalog --namespace catalog").await.ok();
    eventually("the controller has stopped", || async { cluster.pid("controller").await.is_none() }).await;
    assert_eq!(ns.get("serviceinstance/db").await, before);

    cluster.install(&chart(), &[]).await.ok();
    cluster.wait_until_serving().await;
    ns.catalog("bind db --wait").await.ok();
    assert_eq!(home.get("configmap/cluster-info").await["data"], id);
    let changes = [Op::Provision, Op::Update, Op::Deprovision].map(|operation| broker.calls_of(operation).len());
    assert_eq!(changes, [1, 0, 0]);
}

#[tokio::test]
#[ignore = "slow"]
async fn applied_as_plain_manifests_and_limited_to_one_namespace() {
    let cluster = Cluster::builder().bare().start().await;
    let (home, shop) = (cluster.namespace("catalog").await, cluster.namespace("shop").await);
    let elsewhere = cluster.sandbox().await;
    let manifests = template(&chart(), "--set watchNamespaces={shop}").await.ok();
    home.apply(&manifests).await.ok();
    cluster.wait_until_serving().await;
    home.apply(&manifests).await.ok();
    main_path::walk(&shop).await;

    let controller = "system:serviceaccount:catalog:service-catalog-controller-manager";
    for (namespace, allowed) in [("shop", true), (&elsewhere.name, false), ("", false)] {
        for (verb, resource) in [("get", "secrets"), ("list", "secrets"), ("list", "configmaps")] {
            assert_eq!(
                may(&home, controller, verb, resource, namespace).await,
                allowed,
                "{verb} {resource} in {namespace:?}"
            );
        }
    }
    let refusal = elsewhere.apply(instance("any")).await.err();
    assert!(refusal.contains("shop"), "{refusal}");
    assert!(!cluster.log("controller").contains("forbidden"), "{}", cluster.log("controller"));
}

#[tokio::test]
#[ignore = "slow"]
async fn the_controller_trusts_the_extra_ca_and_goes_through_the_proxy() {
    let cluster = Cluster::builder().bare().start().await;
    let (home, ns) = (cluster.namespace("catalog").await, cluster.sandbox().await);
    let private = ScriptedBroker::start_tls("private", Certificate::SignedByCa);
    home.create(json!({"kind": "ConfigMap", "metadata": {"name": "roots"}, "data": {"ca.crt": private.ca_bundle()}}))
        .await;
    // A broker answers a request in a proxy's form like any other, so it can play the proxy for a name that does not resolve.
    let proxy = ScriptedBroker::start("proxied");
    let values = ["extraCA.configMap=roots", &format!("proxy.httpProxy={}", proxy.url())];
    cluster.install(&chart(), &values).await.ok();
    cluster.wait_until_serving().await;

    for (name, url) in [("private", private.url()), ("proxied", "http://broker.invalid/proxied")] {
        ns.create(json!({"kind": "ServiceBroker", "metadata": {"name": name}, "spec": {"url": url}})).await;
        ns.wait_ready(&format!("servicebroker/{name}")).await;
    }
}
