//! What the webhook does with a client that is not a well-behaved API server.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use catalog_tests::{Cluster, WAIT_TIMEOUT};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

pub const SECRET: &str = "catalog-catalog-webhook-cert";
pub const HOST: &str = "catalog-catalog-webhook.catalog.svc";

/// Fails unless the replica serves a certificate of `authority`.
pub async fn connect(cluster: &Cluster, replica: &str, authority: &str) -> Result<TlsStream<TcpStream>> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.as_bytes())?)?;
    let config = rustls::ClientConfig::builder_with_provider(CryptoProvider::get_default().unwrap().clone());
    let config = config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
    let stream = TcpStream::connect(SocketAddr::new(cluster.health_address(replica).await.ip(), 8443)).await?;
    Ok(TlsConnector::from(Arc::new(config)).connect(HOST.try_into()?, stream).await?)
}

#[tokio::test]
async fn a_large_malformed_or_slow_request_is_refused() {
    let cluster = Cluster::shared().await;
    let authority = cluster.namespace("catalog").await.secret(SECRET).await["ca.crt"].clone();
    let post = |length: usize, body: &str| {
        format!("POST /mutate HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {length}\r\n\r\n{body}")
    };
    let cases = [
        (post(8 << 20, ""), "HTTP/1.1 413"),
        (post(3, "{no"), "HTTP/1.1 400"),
        (post(2, "{}"), "HTTP/1.1 400"),
        (post(100, "{"), "HTTP/1.1 408"),
        ("POST /mutate HT".into(), ""),
        (String::new(), ""),
    ];
    let exchanges = cases.iter().map(async |(request, expected)| {
        let mut stream = connect(&cluster, "webhook", &authority).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = Vec::new();
        // A connection that is dropped with no TLS goodbye is closed all the same.
        let _ = tokio::time::timeout(WAIT_TIMEOUT / 2, stream.read_to_end(&mut answer))
            .await
            .expect("the webhook hangs up");
        assert_eq!(String::from_utf8_lossy(&answer[..answer.len().min(12)]), *expected, "{request}");
    });
    futures::future::join_all(exchanges).await;

    let metrics = cluster.metrics("webhook").await;
    for series in [
        r#"servicecatalog_admission_reviews_total{kind="ClusterServiceBroker",operation="CREATE",verdict="allowed"} "#,
        "servicecatalog_admission_duration_seconds_bucket{",
        "servicecatalog_webhook_certificate_expiry_timestamp_seconds ",
    ] {
        assert!(metrics.contains(series), "{series} is not in\n{metrics}");
    }
}
