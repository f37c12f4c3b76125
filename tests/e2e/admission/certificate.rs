use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use catalog_tests::{Cluster, Sandbox, chart, eventually};
use serde_json::json;

use super::server::{HOST, SECRET, connect};
use super::{object, verdict};

const NO_CONTROLLER: &str = "controllerManager.replicas=0";
const CONFIGURATION: &str = "mutatingwebhookconfiguration/catalog-catalog-webhook";

/// Runs `work` while writes go through the webhook without pause. One that fails, fails the test.
async fn under_load(ns: &Sandbox, work: impl Future<Output = ()>) {
    let mut writes = 0;
    let broker = object("ServiceBroker", json!({"url": "https://broker.invalid"}));
    let mut pace = tokio::time::interval(Duration::from_millis(25));
    let load = async {
        loop {
            pace.tick().await;
            assert_eq!(verdict(ns, &broker).await, "  admitted\n");
            writes += 1;
        }
    };
    tokio::select! {
        () = work => {}
        () = load => {}
    }
    assert!(writes > 20, "only {writes} writes");
}

/// Waits until the Secret has an authority other than `old`, and each replica serves its certificate. Returns it.
async fn until_replaced(ns: &Sandbox, secret: &str, replicas: &[&str], old: &str) -> String {
    eventually("every replica serves a new certificate", || async {
        let stored = ns.try_get(&format!("secret/{secret}")).await?;
        let authority = String::from_utf8(BASE64_STANDARD.decode(stored["data"]["ca.crt"].as_str()?).ok()?).ok()?;
        for replica in replicas {
            connect(&ns.cluster, replica, &authority).await.ok()?;
        }
        (authority != old).then_some(authority)
    })
    .await
}

async fn trusted(ns: &Sandbox) -> usize {
    let bundle = ns.get(CONFIGURATION).await["webhooks"][0]["clientConfig"]["caBundle"].take();
    let pem = BASE64_STANDARD.decode(bundle.as_str().unwrap_or_default()).unwrap();
    String::from_utf8(pem).unwrap().matches("BEGIN CERTIFICATE").count()
}

#[tokio::test]
async fn renewal_fails_no_request_and_restarts_nothing() {
    let values = ["webhook.replicas=2", "webhook.certificate.validity=36s", NO_CONTROLLER];
    let cluster = values.iter().fold(Cluster::builder(), |cluster, value| cluster.set(*value)).start().await;
    let ns = cluster.namespace("catalog").await;
    let replicas = ["webhook", "webhook-2"];
    let pids = async || (cluster.pid(replicas[0]).await, cluster.pid(replicas[1]).await);
    let before = pids().await;

    under_load(&ns, async {
        let first = until_replaced(&ns, SECRET, &replicas, "").await;
        cluster.install(&chart(), &values).await.ok();
        let renewed = until_replaced(&ns, SECRET, &replicas, &first).await;
        ns.delete(&format!("secret/{SECRET}")).await;
        until_replaced(&ns, SECRET, &replicas, &renewed).await;
        eventually("the old authorities are no longer trusted", || async { trusted(&ns).await == 1 }).await;
    })
    .await;
    assert_eq!(pids().await, before);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_certificate_of_ones_own_is_served_followed_and_never_written() {
    let cluster = Cluster::builder().bare().start().await;
    let ns = cluster.namespace("catalog").await;
    let issue = || {
        let rcgen::CertifiedKey { cert, signing_key } = rcgen::generate_simple_self_signed([HOST.into()]).unwrap();
        json!({"stringData": {"tls.crt": cert.pem(), "tls.key": signing_key.serialize_pem(), "ca.crt": cert.pem()}})
    };
    ns.create(super::with(json!({"kind": "Secret", "metadata": {"name": "own"}}), issue())).await;
    cluster.install(&chart(), &["webhook.certificate.secretName=own", NO_CONTROLLER]).await.ok();
    cluster.wait_until_serving().await;
    let first = until_replaced(&ns, "own", &["webhook"], "").await;

    under_load(&ns, async {
        ns.patch("secret/own", json!({"stringData": {"tls.key": "damaged"}})).await;
        eventually("the damage is noticed", || async { cluster.log("webhook").contains("keeping the last good") })
            .await;
        assert_eq!(ns.secret("own").await["tls.key"], "damaged");
        ns.patch("secret/own", issue()).await;
        until_replaced(&ns, "own", &["webhook"], &first).await;
    })
    .await;

    let blank = r#"[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]"#;
    ns.kubectl(["patch", CONFIGURATION, "--type=json", "-p", blank]).await.ok();
    eventually("the bundle is back", || async { trusted(&ns).await > 0 }).await;
}

#[tokio::test]
async fn cert_manager_is_asked_for_the_secret_that_the_webhook_reads() {
    let template = Cluster::shared().await.helm("template catalog --namespace catalog").args([chart()]);
    let rendered = template.args("--set webhook.certificate.certManager.enabled=true").await.ok();
    let objects: Vec<serde_json::Value> = serde_saphyr::from_str_multiple(&rendered).unwrap();
    let of_kind = |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap();
    let spec = &of_kind("Certificate")["spec"];
    assert_eq!([&spec["secretName"], &spec["dnsNames"][0]], [SECRET, HOST]);
    assert_eq!(spec["issuerRef"]["name"], of_kind("Issuer")["metadata"]["name"]);
    assert!(rendered.contains("--cert-source=secret"));
}
