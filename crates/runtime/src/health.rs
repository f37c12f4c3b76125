//! The plain HTTP port for probes and scrapes.

use std::future::ready;
use std::net::SocketAddr;

use anyhow::Context;
use axum::Router;
use axum::http::{StatusCode, header::CONTENT_TYPE};
use axum::routing::get;

use crate::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Listens before it returns, and answers for as long as the process lives.
pub(crate) async fn serve(
    address: SocketAddr,
    metrics: Metrics,
    is_ready: impl Fn() -> bool + Clone + Send + Sync + 'static,
) -> anyhow::Result<()> {
    let listener = tokio::net::TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; see --bind-address and --health-port"))?;
    let readiness = move || {
        ready(if is_ready() { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") })
    };
    let scrape = move || {
        let text = metrics.render().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        ready(text.map(|text| ([(CONTENT_TYPE, OPEN_METRICS)], text)))
    };
    let routes =
        Router::new().route("/healthz", get("ok\n")).route("/readyz", get(readiness)).route("/metrics", get(scrape));
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}
