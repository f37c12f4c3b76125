//! HTTPS, and the limits on what a client may send and how slowly.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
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

async fn answer(State(server): State<Arc<Server>>, body: Body) -> Result<Response, Refusal> {
    let size = body.size_hint();
    if size.lower() > LARGEST_BODY as u64 {
        return Err(Refusal::TooLarge);
    }
    let receive = async {
        let large = size.upper().is_none_or(|size| size > ORDINARY_BODY);
        let turn = if large { server.large_bodies.acquire().await.ok() } else { None };
        read(body).await.map(|bytes| (bytes, turn))
    };
    let (bytes, _turn) = timeout(PATIENCE, receive).await.map_err(|_| Refusal::TooSlow)??;
    let review = server.reviewer.answer(&bytes).await.map_err(|error| Refusal::NoReview(error.to_string()))?;
    Ok(([(header::CONTENT_TYPE, "application/json")], review.to_string()).into_response())
}

async fn read(body: Body) -> Result<Bytes, Refusal> {
    match Limited::new(body, LARGEST_BODY).collect().await {
        Ok(collected) => Ok(collected.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(Refusal::TooLarge),
        Err(error) => Err(Refusal::NoReview(error.to_string())),
    }
}

enum Refusal {
    TooLarge,
    TooSlow,
    NoReview(String),
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, message) = match self {
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, format!("the body is over {} MiB\n", LARGEST_BODY >> 20)),
            Self::TooSlow => (StatusCode::REQUEST_TIMEOUT, format!("the body did not arrive within {PATIENCE:?}\n")),
            Self::NoReview(why) => (StatusCode::BAD_REQUEST, format!("the body is not an AdmissionReview: {why}\n")),
        };
        (status, [(header::CONNECTION, "close")], message).into_response()
    }
}
