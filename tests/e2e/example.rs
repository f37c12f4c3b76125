//! The PostgreSQL example broker, and the demo around it.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use catalog_tests::{ExampleBroker, Postgres, Run, Sandbox, Signal, eventually, programs, workspace};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

async fn example() -> (Sandbox, ExampleBroker) {
    let ns = Sandbox::new().await;
    let broker = ExampleBroker::start(&ns.cluster).await.unwrap();
    broker.register(&ns).await;
    (ns, broker)
}

/// Orders and binds `name`, and gives the URI to log in with.
async fn order(ns: &Sandbox, name: &str, plan: &str, id: &str) -> String {
    let spec = json!({"serviceClassExternalName": "postgresql", "servicePlanExternalName": plan, "externalID": id});
    ns.create(json!({"kind": "ServiceInstance", "metadata": {"name": name}, "spec": spec})).await;
    let spec = json!({"instanceRef": {"name": name}, "rotation": {"keepOld": "10s"}});
    ns.create(json!({"kind": "ServiceBinding", "metadata": {"name": name}, "spec": spec})).await;
    ns.wait_ready(&format!("servicebinding/{name}")).await;
    ns.secret(name).await["uri"].clone()
}

async fn select(uri: &str, query: &str) -> anyhow::Result<String> {
    Ok(Postgres::connect(uri).await?.query_one(query, &[]).await?.get(0))
}

#[tokio::test]
async fn each_plan_hands_out_a_database_of_its_own_and_takes_it_back() {
    let (ns, broker) = example().await;
    let hostile_id = format!("{}\"; DROP DATABASE postgres; --", ns.name);
    let (one, two) = tokio::join!(order(&ns, "one", "instant", &hostile_id), order(&ns, "two", "background", ""));
    let trespass = format!("{}/{}", one.rsplit_once('/').unwrap().0, two.rsplit_once('/').unwrap().1);
    assert!(format!("{:#}", select(&trespass, "SELECT ''").await.unwrap_err()).contains("permission denied"));

    ns.cluster.restart(&broker.process).await;
    for (name, uri) in [("one", one), ("two", two)] {
        let instance = format!("serviceinstance/{name}");
        assert_eq!(select(&uri, "SHOW transaction_isolation").await.unwrap(), "read committed");
        ns.patch(&instance, json!({"spec": {"parameters": {"isolation": "serializable"}}})).await;
        ns.wait_ready(&instance).await;
        assert_eq!(select(&uri, "SHOW transaction_isolation").await.unwrap(), "serializable");
        let session = Postgres::connect(&uri).await.unwrap();
        ns.delete(&format!("servicebinding/{name}")).await;
        ns.wait_gone(&format!("servicebinding/{name}")).await;
        assert!(session.batch_execute("SELECT").await.is_err() && Postgres::connect(&uri).await.is_err());
        ns.delete(&instance).await;
        ns.wait_gone(&instance).await;
    }
    assert_eq!(broker.databases().await.unwrap(), [""; 0]);
}

#[tokio::test]
async fn no_login_fails_across_three_rotations_and_the_tables_stay() {
    let (ns, _broker) = example().await;
    let mut uris = vec![order(&ns, "db", "instant", "").await];
    let tables = "CREATE TABLE a AS SELECT 'one' AS x; SET ROLE NONE; CREATE TABLE b AS SELECT 'two' AS y";
    Postgres::connect(&uris[0]).await.unwrap().batch_execute(tables).await.unwrap();

    let finished = AtomicBool::new(false);
    let application = async {
        let mut pace = tokio::time::interval(Duration::from_millis(100));
        while !finished.load(Ordering::Relaxed) {
            pace.tick().await;
            assert_eq!(select(&ns.secret("db").await["uri"], "SELECT x FROM a").await.unwrap(), "one");
        }
    };
    let rotations = async {
        for request in 1..=3 {
            ns.patch("servicebinding/db", json!({"spec": {"rotateRequests": request}})).await;
            let new = || async { ns.secret("db").await.remove("uri").filter(|uri| !uris.contains(uri)) };
            let uri = eventually("the Secret has new credentials", new).await;
            assert!(Postgres::connect(&uris[request - 1]).await.is_ok(), "the old ones must outlast the swap");
            uris.push(uri);
        }
        for old in &uris[..3] {
            eventually("an old password stops working", || async { Postgres::connect(old).await.is_err() }).await;
        }
        let handed_over = || async { select(&uris[3], "SELECT y FROM b").await.ok() };
        assert_eq!(eventually("the first binding's own table is handed over", handed_over).await, "two");
        finished.store(true, Ordering::Relaxed);
    };
    tokio::join!(application, rotations);
}

#[tokio::test]
async fn the_sample_broker_is_admitted() {
    let manifest = std::fs::read_to_string(workspace().join("examples/manifests/broker.yaml")).unwrap();
    let admitted = Sandbox::new().await.apply(manifest).args("--dry-run=server").await.ok();
    assert!(admitted.contains("clusterservicebroker.servicecatalog.k8s.io/postgres created"), "{admitted}");
}

#[tokio::test]
async fn the_demo_orders_uses_and_drops_a_database() {
    let output = Run::new(programs().join("testbed")).args("demo").await;
    assert!(output.stderr.contains("spec.parameters.connectionLimit"), "{output}");
    let shown = output.ok();
    let (before, after) = shown.split_once("teapot |      3").unwrap_or_else(|| panic!("no query result in {shown}"));
    assert!(before.contains("(1 row)") && after.contains("(0 rows)"), "{shown}");
}

#[tokio::test]
#[ignore = "slow"]
async fn an_interrupted_demo_leaves_nothing_running() {
    let mut demo = Run::new(programs().join("testbed")).args("demo").into_command();
    let mut demo = demo.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
    while !lines.next_line().await.unwrap().expect("the demo gets as far as this").contains("marketplace") {}
    let children = |parent: &str| -> Vec<String> {
        let threads = std::fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
        let lists = threads.filter_map(|thread| std::fs::read_to_string(thread.path().join("children")).ok());
        lists.collect::<String>().split_whitespace().map(Into::into).collect()
    };
    let pid = demo.id().unwrap();
    let servers: Vec<String> = children(&pid.to_string()).iter().flat_map(|child| children(child)).collect();
    assert!(servers.len() >= 7, "the control plane, the catalog, PostgreSQL and the broker should run: {servers:?}");

    nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid as i32), Signal::SIGINT).unwrap();
    assert!(!demo.wait().await.unwrap().success());
    assert!(servers.iter().all(|server| !std::path::Path::new("/proc").join(server).exists()));
}
