//! The commands on the manual's pages, run as they are written, against the PostgreSQL example.

use std::path::Path;

use catalog_tests::{Cluster, ExampleBroker, Postgres, Sandbox, tools::POSTGRES, workspace};
use serde_json::json;

const PAGES: [&str; 8] =
    ["drift", "follow-a-source", "heal", "protect", "rotate", "shape-the-secret", "upgrade", "use-in-a-deployment"];
const PLATFORM_PAGES: [&str; 8] =
    ["approve", "diff", "limit", "many-at-once", "on-call", "retire-a-plan", "share", "undelete"];

#[tokio::test]
#[ignore = "slow"]
async fn every_how_to_works_and_a_namespace_moves_to_another_cluster_with_its_rows() {
    let (old, new) = tokio::join!(Cluster::builder().start(), Cluster::builder().start());
    let broker = ExampleBroker::start(&old).await.unwrap();
    tokio::join!(register(&old, &broker), register(&new, &broker));
    assert_eq!(
        std::fs::read_dir(workspace().join("docs/how-to")).unwrap().count(),
        PAGES.len() + PLATFORM_PAGES.len() + 3,
        "a page is not run"
    );

    let folder = tempfile::tempdir().unwrap();
    let pages = PAGES.map(|page| (page, format!("how-to/{page}.md")));
    let followed = pages.into_iter().chain([("shop", "platform.md".into())]).map(async |(namespace, page)| {
        follow(&with_database(&old, namespace).await, &page, folder.path()).await;
    });
    futures::future::join_all(followed).await;
    let guide = old.namespace("use-in-a-deployment").await;
    let staging = guide.get("servicebinding/staging-shop-db").await;
    assert_eq!(staging["spec"]["instanceRef"]["name"], "staging-shop-db");
    guide.wait_for("secret/outlet-db", "has the key of the upgrade", |it| it["data"]["PGHOST"].is_string()).await;
    Postgres::connect(&guide.secret("outlet-db").await["DATABASE_URL"]).await.unwrap();

    let (before, after) = (with_database(&old, "moving").await, new.namespace("moving").await);
    login(&before).await.batch_execute("CREATE TABLE orders AS SELECT 'teapot' AS item").await.unwrap();
    let databases = broker.databases().await.unwrap().len();
    std::fs::copy(&after.kubeconfig, folder.path().join("new-cluster.yaml")).unwrap();
    follow(&before, "how-to/restore.md", folder.path()).await;
    assert!(before.list("serviceinstances").await.is_empty());
    let row = login(&after).await.query_one("SELECT item FROM orders", &[]).await.unwrap();
    assert_eq!(row.get::<_, &str>(0), "teapot");

    assert_eq!(broker.databases().await.unwrap().len(), databases);
    after.catalog("deprovision orders-db --unbind --wait").await.ok();
    assert_eq!(broker.databases().await.unwrap().len(), databases - 1);
}

/// The pages run one after the other, because their commands reach across namespaces.
#[tokio::test]
#[ignore = "slow"]
async fn the_how_tos_for_a_platform_team_work() {
    let (cluster, folder) = (Cluster::builder().start().await, tempfile::tempdir().unwrap());
    register(&cluster, &ExampleBroker::start(&cluster).await.unwrap()).await;
    for page in PLATFORM_PAGES {
        let ns = with_database(&cluster, "shop").await;
        follow(&ns, &format!("how-to/{page}.md"), folder.path()).await;
        ns.kubectl("delete clusterservicepolicies --all").await.ok();
        ns.kubectl("delete servicebindings,serviceinstances --all --all-namespaces").await.ok();
    }
}

#[tokio::test]
async fn the_pages_about_templates_work() {
    let (ns, folder) = (Cluster::builder().start().await.sandbox().await, tempfile::tempdir().unwrap());
    follow(&ns, "../templates/README.md", workspace()).await;
    assert_eq!(ns.secret("queue").await["uri"], "amqp://app:secret@queue");
    assert_eq!(ns.secret("mail").await["password"], "secret");

    follow(&ns, "templates.md", folder.path()).await;
    let gateway = ns.in_namespace("platform").await;
    let issued = gateway.secret(gateway.list("secret").await[0]["metadata"]["name"].as_str().unwrap()).await;
    assert_eq!(
        [&*issued["key"], &issued["scope"], &issued["rate"]],
        [&*ns.secret("gateway").await["key"], "write", "10"]
    );

    // The backup is enough for a new broker to delete what the old one made.
    ns.cluster.kill("broker").await;
    ns.kubectl("delete secrets -n catalog --field-selector type=servicecatalog.k8s.io/record.v1").await.ok();
    let backup = std::fs::read_to_string(folder.path().join("records.yaml")).unwrap();
    ns.kubectl("create -f -").stdin(backup).await.ok();
    ns.cluster.restart("broker").await;
    ns.catalog("deprovision gateway --unbind --yes --wait").await.ok();
    assert!(gateway.list("secret").await.is_empty());
}

pub async fn register(cluster: &Cluster, broker: &ExampleBroker) {
    let home = cluster.namespace("catalog").await;
    let credentials = json!({"username": ExampleBroker::USERNAME, "password": broker.password});
    home.create(json!({"kind": "Secret", "metadata": {"name": "postgres"}, "stringData": credentials})).await;
    home.catalog(format!("register postgres --url {} --basic-secret postgres --scope cluster --wait", broker.url()))
        .await
        .ok();
}

pub async fn with_database(cluster: &Cluster, namespace: &str) -> Sandbox {
    let ns = cluster.namespace(namespace).await;
    ns.catalog("provision orders-db --class postgresql --plan instant --wait").await.ok();
    ns.catalog("bind orders-db --wait").await.ok();
    ns
}

async fn login(ns: &Sandbox) -> tokio_postgres::Client {
    Postgres::connect(&ns.secret("orders-db").await["uri"]).await.unwrap()
}

async fn follow(ns: &Sandbox, page: &str, folder: &Path) {
    let text = std::fs::read_to_string(workspace().join("docs").join(page)).unwrap();
    let script: String = text.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    assert!(script.contains("kubectl catalog"), "{page} has no commands");
    let psql = POSTGRES.program("psql").unwrap();
    let script = format!("PATH=\"$PATH:{}\"\n{script}", psql.parent().unwrap().display());
    ns.command("sh").args(["-exc", &script]).current_dir(folder).await.ok();
}
