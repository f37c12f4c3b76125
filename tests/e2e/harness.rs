//! The harness itself: what the other tests, and users of `cargo xtask up`, rely on.

use std::{fs, path::Path};

use catalog_tests::{Cluster, Postgres, Run, Signal, programs};
use nix::{sys::signal::kill, unistd::Pid};

#[tokio::test]
async fn postgres_asks_for_the_password() {
    let server = Postgres::start(&Cluster::shared().await).await.unwrap();
    let client = Postgres::connect(&server.url).await.unwrap();
    assert_eq!(client.query_one("SELECT 6 * 7", &[]).await.unwrap().get::<_, i32>(0), 42);

    let refusal = Postgres::connect(&format!("postgresql://postgres:wrong@{}", server.address)).await.unwrap_err();
    assert!(format!("{refusal:#}").contains("password authentication failed"), "{refusal:#}");
}

#[tokio::test]
async fn up_restart_and_down_keep_their_contract() {
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("a cluster's folder");
    let testbed = |command: &str| Run::new(programs().join("testbed")).args(command).args([&dir]);
    let _down = Down(&dir);
    testbed("up").args("--set controllerManager.osbApiRequestTimeout=7s").await.ok();
    assert!(testbed("up").await.err().contains("already runs"));

    let script = r#". "$0/env" && kubectl catalog get brokers >&2 && helm list --namespace catalog --short"#;
    assert_eq!(Run::new("sh").args(["-c", script]).args([&dir]).await.ok(), "catalog\n");

    let pid = |process: &str| fs::read_to_string(dir.join(format!("{process}.pid"))).unwrap().trim().to_owned();
    let about = |pid: &str, file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let first = pid("controller");
    let environment = about(&first, "environ");
    assert!(about(&first, "cmdline").contains("--osb-api-request-timeout=7s"));
    assert!(!dir.join("webhook-2.pid").exists());

    kill(Pid::from_raw(first.parse().unwrap()), Signal::SIGKILL).unwrap();
    let home = Cluster::attach(&dir).unwrap().namespace("catalog").await;
    home.wait_condition("deployment/catalog-catalog-controller-manager", "Available", "False").await;
    assert_eq!(pid("controller"), first, "what was killed stays down");
    testbed("restart").args("controller").await.ok();
    assert_ne!(pid("controller"), first);
    home.cluster.wait_until_serving().await;
    assert_eq!(about(&pid("controller"), "environ"), environment, "it keeps its pod's name");

    let all = ["controller", "webhook", "apiserver", "etcd", "kube-controller-manager", "supervisor"].map(pid);
    testbed("down").await.ok();
    assert_eq!(all.map(|pid| about(&pid, "cmdline")), [""; 6]);
    assert!(testbed("restart").args("controller").await.err().contains("no cluster runs"));
}

/// What `up` starts outlives a failed test, unless it is ended.
struct Down<'a>(&'a Path);

impl Drop for Down<'_> {
    fn drop(&mut self) {
        Cluster::down(self.0).ok();
    }
}
