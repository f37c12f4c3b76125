//! Certificates and TLS settings that Go accepts.

use catalog_api::ByteString;
use catalog_tests::broker::{OpensslBroker, TlsSetup};

use super::*;

const VALID: TlsSetup = TlsSetup::VALID;
const P521: &str = "ec -pkeyopt ec_paramgen_curve:P-521";
const IN_CLUSTER: &str = "subjectAltName=DNS:broker.brokers.svc";

fn broker(name: &str, url: &str, server: &OpensslBroker) -> Value {
    let spec = json!({"url": url, "caBundle": ByteString(server.ca_bundle.clone().into())});
    json!({"kind": "ServiceBroker", "metadata": {"name": name}, "spec": spec})
}

/// The Ready condition of a broker with this setup, after the first fetch of its catalog.
async fn ready_condition(ns: &Sandbox, setup: TlsSetup) -> Value {
    let server = OpensslBroker::start(setup).await;
    let name = format!("broker-{}", uuid::Uuid::new_v4());
    ns.create(broker(&name, &server.url(), &server)).await;
    let object = format!("servicebroker/{name}");
    let found = ns.wait_for(&object, "has been fetched", is_observed).await;
    ns.delete(&object).await;
    condition(&found, "Ready").clone()
}

#[tokio::test]
async fn a_certificate_that_a_ca_issued_can_be_pinned_alone() {
    let (ns, pinned) = (Sandbox::new().await, TlsSetup { pinned: true, ..VALID });
    let is_ca = "subjectAltName=IP:127.0.0.1\nbasicConstraints=CA:TRUE";
    let setups = [VALID, pinned, TlsSetup { digest: "sha1", ..pinned }, TlsSetup { extensions: is_ca, ..pinned }];
    for_each(setups, async |setup| {
        let ready = ready_condition(&ns, setup).await;
        assert_eq!(ready["status"], "True", "{setup:?} {ready}");
    })
    .await;
}

#[tokio::test]
async fn a_refused_certificate_has_its_cause_and_fix_in_the_status() {
    let ns = Sandbox::new().await;
    let is_ca = "subjectAltName=IP:127.0.0.1\nbasicConstraints=CA:TRUE";
    let for_clients = "subjectAltName=IP:127.0.0.1\nextendedKeyUsage=clientAuth";
    let cases = [
        (TlsSetup { extensions: "", ..VALID }, ["X.509 version 1", "reissue"]),
        (TlsSetup { extensions: "basicConstraints=CA:FALSE", ..VALID }, ["no subject alternative name", "reissue"]),
        (TlsSetup { key: P521, ..VALID }, ["certificate has a P-521 key", "P-256"]),
        (TlsSetup { key: P521, server_args: "-tls1_2", ..VALID }, ["P-521", "P-256"]),
        (TlsSetup { ca_key: P521, ..VALID }, ["CA certificate has a P-521 key", "P-256"]),
        (TlsSetup { key: "rsa:1024", ..VALID }, ["1024-bit RSA key", "2048"]),
        (TlsSetup { key: "rsa:1024", pinned: true, ..VALID }, ["1024-bit RSA key", "2048"]),
        (TlsSetup { ca_key: "rsa:1024", ..VALID }, ["CA certificate has a 1024-bit RSA key", "2048"]),
        (TlsSetup { digest: "sha1", ..VALID }, ["SHA-1", "SHA-256"]),
        (TlsSetup { extensions: is_ca, ..VALID }, ["CA:TRUE", "spec.caBundle"]),
        (TlsSetup { server_args: "-tls1_1", ..VALID }, ["older than 1.2", "enable TLS 1.2"]),
        (TlsSetup { server_args: "-tls1_2 -cipher ECDHE-ECDSA-AES128-SHA", ..VALID }, ["cipher suite", "AES-GCM"]),
        (TlsSetup { days: -1, pinned: true, ..VALID }, ["expired", "renew"]),
        (TlsSetup { extensions: IN_CLUSTER, pinned: true, ..VALID }, ["not valid for", "spec.url"]),
        (TlsSetup { extensions: for_clients, pinned: true, ..VALID }, ["serverAuth", "reissue"]),
    ];
    let wrong = futures::future::join_all(cases.map(async |(setup, words)| {
        let ready = ready_condition(&ns, setup).await;
        let message = ready["message"].as_str().unwrap();
        let is_right = ready["status"] == "False" && words.iter().all(|words| message.contains(words));
        (!is_right).then(|| format!("{words:?} in {message}"))
    }));
    assert_eq!(wrong.await.into_iter().flatten().collect::<Vec<_>>(), [""; 0]);
}

#[tokio::test]
#[ignore = "slow"]
async fn doctor_checks_brokers_before_anything_is_installed() {
    let cluster = Cluster::builder().bare().start().await;
    let ns = cluster.namespace("shop").await;
    // Like the Go release's definitions, these have no schema.
    for (kind, scope) in [("ClusterServiceBroker", "Cluster"), ("ServiceBroker", "Namespaced")] {
        let plural = format!("{}s", kind.to_lowercase());
        let name = format!("{plural}.servicecatalog.k8s.io");
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": name, "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {"group": "servicecatalog.k8s.io", "scope": scope, "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": schema}]},
        });
        ns.apply(definition).await.ok();
        let is_established = async || {
            let definition: Value = ns.kubectl(format!("get crd {name} -o json")).await.ok().parse().unwrap();
            holds(&definition, "Established")
        };
        eventually("the definition is established", is_established).await;
    }
    let weak = OpensslBroker::start(TlsSetup { key: "rsa:1024", ..VALID }).await;
    let inner = OpensslBroker::start(TlsSetup { extensions: "subjectAltName=DNS:broker.invalid", ..VALID }).await;
    let moved = ScriptedBroker::start("moved");
    ns.create(broker("weak", &weak.url(), &weak)).await;
    ns.create(broker("inner", "https://broker.invalid:8443", &inner)).await;
    let spec = json!({"url": moved.redirecting_url(301)});
    ns.create(json!({"kind": "ClusterServiceBroker", "metadata": {"name": "moved"}, "spec": spec})).await;

    let doctor =
        || cluster.kubectl(format!("catalog doctor --brokers --connect-to broker.invalid=127.0.0.1:{}", inner.port));
    let found = doctor().await;
    println!("{}", found.stdout);
    let line = |name: &str| found.stdout.lines().find(|line| line.contains(name)).unwrap_or_default();
    assert!(!found.success() && line("shop/weak").contains("1024-bit RSA key"), "{found}");
    assert!(line("shop/inner").starts_with('✓') && line("moved").contains("301"), "{found}");

    ns.kubectl("delete servicebroker weak").await.ok();
    doctor().await.ok();
    moved.set_online(false);
    let found = doctor().await;
    assert!(!found.success() && found.stdout.contains("was not checked"), "{found}");
}
