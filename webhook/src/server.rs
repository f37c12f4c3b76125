//! HTTPS, and the limits on what a client may send and how slowly.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum_server::Handle;
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use catalog_runtime::Daemon;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper_util::rt::TokioTimer;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use crate::review::Reviewer;

/// The API server takes objects of up to 3 MiB, and a review holds the old one too.
const LARGEST_BODY: usize = 7 << 20;
/// Reviews above this size take turns, so that they cannot exhaust memory or hold up the ordinary ones.
const ORDINARY_BODY: u64 = 256 << 10;
const LARGE_BODIES_AT_ONCE: usize = 2;
/// For each of the handshake, the first request's head, and a body.
const PATIENCE: Duration = Duration::from_secs(5);
/// Longer than the API server keeps an idle connection: closing one that it is about to use would fail a request.
const IDLE: Duration = Duration::from_secs(120);
/// The API server stops waiting for a verdict after this long.
const DRAIN: Duration = Duration::from_secs(10);

struct Server {
    reviewer: Arc<Reviewer>,
    large_bodies: Semaphore,
}

pub async fn serve(
    address: SocketAddr,
    tls: RustlsConfig,
    reviewer: Reviewer,
    daemon: &Daemon,
    shutdown_delay: Duration,
) -> anyhow::Result<()> {
    let state = Arc::new(Server { reviewer: Arc::new(reviewer), large_bodies: Semaphore::new(LARGE_BODIES_AT_ONCE) });
    let routes = Router::new().route("/mutate", post(answer)).route("/validate", post(answer)).with_state(state);

    let listener = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    let acceptor = RustlsAcceptor::new(tls).handshake_timeout(PATIENCE).acceptor(NoDelayAcceptor);
    let handle = Handle::new();
    listener.set_nonblocking(true)?;
    let mut server = axum_server::from_tcp(listener)?
        .acceptor(acceptor)
        .http1_only()
        .first_request_timeout(PATIENCE)
        .handle(handle.clone());
    server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(IDLE);

    let shutdown = daemon.shutdown.clone();
    tokio::spawn(async move {
        shutdown.cancelled().await;
        tokio::time::sleep(shutdown_delay).await;
        handle.graceful_shutdown(Some(DRAIN));
    });
    daemon.set_ready(true);
    tracing::info!(%address, "serving admission");
    Ok(server.serve(routes.into_make_service()).await?)
}

async fn answer(State(server): State<Arc<Server>>, body: Body) -> Response {
    match review(&server, body).await {
        Ok(review) => ([(header::CONTENT_TYPE, "application/json")], review).into_response(),
        Err((status, message)) => (status, [(header::CONNECTION, "close")], message).into_response(),
    }
}

async fn review(server: &Server, body: Body) -> Result<String, (StatusCode, String)> {
    let too_large = || (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {} MiB\n", LARGEST_BODY >> 20));
    let too_slow = |_| (StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {PATIENCE:?}\n"));
    let malformed = |why: String| (StatusCode::BAD_REQUEST, format!("the body is not an AdmissionReview: {why}\n"));
    let size = body.size_hint();
    if size.lower() > LARGEST_BODY as u64 {
        return Err(too_large());
    }
    let receive = async {
        let large = size.upper().is_none_or(|size| size > ORDINARY_BODY);
        let permit = if large { server.large_bodies.acquire().await.ok() } else { None };
        (Limited::new(body, LARGEST_BODY).collect().await, permit)
    };
    let (body, _permit) = timeout(PATIENCE, receive).await.map_err(too_slow)?;
    let body =
        body.map_err(|error| if error.is::<LengthLimitError>() { too_large() } else { malformed(error.to_string()) })?;
    let review = server.reviewer.answer(&body.to_bytes()).await.map_err(|error| malformed(error.to_string()))?;
    Ok(review.to_string())
}
