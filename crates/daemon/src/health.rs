//! The plain HTTP port for probes and scrapes.

use std::net::SocketAddr;

use anyhow::Context;
use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
    routing::get,
};

use crate::Daemon;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Listens before it returns, and answers for as long as the process lives.
pub(crate) async fn serve(address: SocketAddr, daemon: Daemon) -> anyhow::Result<()> {
    let listener = tokio::net::TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; see --bind-address and --health-port"))?;
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(metrics))
        .with_state(daemon);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

async fn readiness(State(daemon): State<Daemon>) -> impl IntoResponse {
    if daemon.is_ready() { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, "not ready\n") }
}

async fn metrics(State(daemon): State<Daemon>) -> Result<impl IntoResponse, StatusCode> {
    let text = daemon.metrics.render().map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text))
}
