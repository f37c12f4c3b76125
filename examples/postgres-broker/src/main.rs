//! An example Open Service Broker that provisions PostgreSQL databases.

mod bindings;
mod catalog;
mod instances;
mod response;
mod server;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::{get, put};
use axum::{Json, Router};
use catalog_osb::Auth;
use clap::Parser;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tokio_postgres::config::Host;

use crate::response::Error;
use crate::server::Server;

/// An Open Service Broker that provisions PostgreSQL databases
#[derive(Parser)]
struct Args {
    /// Where to serve plain HTTP
    #[arg(long, default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// A superuser's connection string. Bindings get its host and port
    #[arg(long, env, hide_env_values = true)]
    database_url: String,
    /// The user name that the platform has to give
    #[arg(long, env)]
    broker_username: String,
    /// The password that the platform has to give
    #[arg(long, env, hide_env_values = true)]
    broker_password: String,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let admin: tokio_postgres::Config = args.database_url.parse().context("cannot read DATABASE_URL")?;
    let Some(Host::Tcp(host)) = admin.get_hosts().first().cloned() else {
        bail!("DATABASE_URL must name a host that applications can reach");
    };
    let server = Server { host, port: admin.get_ports().first().copied().unwrap_or(5432), admin };
    server.prepare().await.context("cannot prepare PostgreSQL")?;
    instances::resume(&server).await.map_err(|error| anyhow!(error.description))?;

    let instance =
        put(instances::provision).patch(instances::update).get(instances::fetch).delete(instances::deprovision);
    let binding = put(bindings::bind).get(bindings::fetch).delete(bindings::unbind);
    let routes = Router::new()
        .route("/v2/catalog", get(async || Json(&*catalog::CATALOG)))
        .route("/v2/service_instances/{instance}", instance)
        .route("/v2/service_instances/{instance}/last_operation", get(instances::last_operation))
        .route("/v2/service_instances/{instance}/service_bindings/{binding}", binding)
        .layer(from_fn_with_state(Auth::basic(&args.broker_username, &args.broker_password), check_headers))
        .with_state(Arc::new(server));
    let listener = tokio::net::TcpListener::bind(args.listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {}", args.listen))?;
    eprintln!("Serving on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener, routes).await?)
}

/// Rejects a request that is not authenticated or does not declare a supported API version.
async fn check_headers(State(auth): State<Auth>, request: Request, next: Next) -> Result<Response, Error> {
    let [authorization, version] = ["authorization", "x-broker-api-version"]
        .map(|name| request.headers().get(name).map(HeaderValue::as_bytes).unwrap_or_default());
    // Hashes are compared so that the time taken does not reveal how much of the password is right.
    if Sha256::digest(authorization) != Sha256::digest(auth.header().expose_secret()) {
        return Err(Error::new(StatusCode::UNAUTHORIZED, "wrong user name or password"));
    }
    if !version.starts_with(b"2.") {
        return Err(Error::new(StatusCode::PRECONDITION_FAILED, "X-Broker-API-Version must be 2.x"));
    }
    Ok(next.run(request).await)
}
