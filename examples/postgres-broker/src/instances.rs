//! An instance is a database. A change is first recorded as pending and then carried out, so that one which a crash
//! interrupts is finished at the next start.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State, rejection::JsonRejection};
use axum::http::StatusCode;
use catalog_osb::request::{Provision, Update};
use serde::Deserialize;
use serde_json::json;
use tokio_postgres::Client;

use crate::catalog::{self, Settings};
use crate::response::{ApiResult, Error, respond};
use crate::server::{Server, database_name};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Options {
    accepts_incomplete: bool,
}

pub struct Instance {
    id: String,
    plan_id: String,
    settings: Settings,
    pub pending: Option<String>,
    failure: Option<String>,
}

pub async fn provision(
    State(server): State<Arc<Server>>,
    Path(id): Path<String>,
    Query(options): Query<Options>,
    request: Result<Json<Provision>, JsonRejection>,
) -> ApiResult {
    let Json(request) = request?;
    let settings = Settings::parse(request.parameters.unwrap_or_default())?;
    let client = server.lock(&id).await?;
    match Instance::find(&client, &id).await? {
        Some(found) if found.plan_id != request.plan_id || found.settings != settings => {
            Err(Error::new(StatusCode::CONFLICT, "this instance exists, with another plan or other parameters"))
        }
        Some(found) if found.pending.is_none() => respond(StatusCode::OK, json!({})),
        Some(found) => found.begin("create", client, options).await,
        None => {
            let new = Instance { id, plan_id: request.plan_id, settings, pending: None, failure: None };
            new.begin("create", client, options).await
        }
    }
}

pub async fn update(
    State(server): State<Arc<Server>>,
    Path(id): Path<String>,
    Query(options): Query<Options>,
    request: Result<Json<Update>, JsonRejection>,
) -> ApiResult {
    let Json(request) = request?;
    let client = server.lock(&id).await?;
    let mut instance = Instance::find(&client, &id).await?.ok_or_else(|| not_found(StatusCode::BAD_REQUEST))?;
    instance.plan_id = request.plan_id.unwrap_or(instance.plan_id);
    instance.settings = request.parameters.map(Settings::parse).transpose()?.unwrap_or(instance.settings);
    instance.begin("update", client, options).await
}

pub async fn deprovision(
    State(server): State<Arc<Server>>,
    Path(id): Path<String>,
    Query(options): Query<Options>,
) -> ApiResult {
    let client = server.lock(&id).await?;
    let instance = Instance::find(&client, &id).await?.ok_or_else(|| not_found(StatusCode::GONE))?;
    if client.query_opt("SELECT FROM broker.bindings WHERE instance_id = $1 LIMIT 1", &[&id]).await?.is_some() {
        return Err(Error::bad_request("this instance still has bindings"));
    }
    instance.begin("delete", client, options).await
}

pub async fn fetch(State(server): State<Arc<Server>>, Path(id): Path<String>) -> ApiResult {
    let instance =
        Instance::find(&server.connect().await?, &id).await?.ok_or_else(|| not_found(StatusCode::NOT_FOUND))?;
    let body =
        json!({"service_id": catalog::service_id(), "plan_id": instance.plan_id, "parameters": instance.settings});
    match instance.pending.as_deref() {
        None => respond(StatusCode::OK, body),
        Some("create") => Err(not_found(StatusCode::NOT_FOUND)),
        Some(_) => Err(Error::concurrency()),
    }
}

pub async fn last_operation(State(server): State<Arc<Server>>, Path(id): Path<String>) -> ApiResult {
    let instance = Instance::find(&server.connect().await?, &id).await?.ok_or_else(|| not_found(StatusCode::GONE))?;
    let body = match (instance.failure, instance.pending) {
        (Some(failure), _) => json!({"state": "failed", "description": failure}),
        (None, Some(pending)) => {
            json!({"state": "in progress", "description": format!("about to {pending} the database")})
        }
        (None, None) => json!({"state": "succeeded"}),
    };
    respond(StatusCode::OK, body)
}

/// Finishes what an earlier process left pending.
pub async fn resume(server: &Server) -> Result<(), Error> {
    let unfinished = "SELECT id FROM broker.instances WHERE pending IS NOT NULL AND failure IS NULL";
    for row in server.connect().await?.query(unfinished, &[]).await? {
        let client = server.lock(row.get(0)).await?;
        if let Some(instance) = Instance::find(&client, row.get(0)).await? {
            // A failure is recorded for the next poll.
            instance.finish(&client).await.ok();
        }
    }
    Ok(())
}

pub fn not_found(status: StatusCode) -> Error {
    Error::new(status, "there is no such instance")
}

impl Instance {
    pub async fn find(client: &Client, id: &str) -> Result<Option<Self>, Error> {
        let row = client.query_opt("SELECT * FROM broker.instances WHERE id = $1", &[&id]).await?;
        Ok(row.map(|row| Self {
            id: row.get("id"),
            plan_id: row.get("plan_id"),
            settings: Settings { connection_limit: row.get("connection_limit"), isolation: row.get("isolation") },
            pending: row.get("pending"),
            failure: row.get("failure"),
        }))
    }

    /// Records the change, and applies it now or in the background. `client` holds the instance's lock until it is
    /// applied.
    async fn begin(mut self, change: &str, client: Client, options: Options) -> ApiResult {
        let asynchronous = catalog::is_asynchronous(&self.plan_id)?;
        if asynchronous && !options.accepts_incomplete {
            return Err(Error::unprocessable("AsyncRequired", "this plan works only in the background"));
        }
        // While a change is pending or has failed, only a retry of that change or a deletion is accepted.
        if change != "delete" && self.pending.as_ref().is_some_and(|pending| pending != change) {
            return Err(Error::concurrency());
        }
        let record = "INSERT INTO broker.instances VALUES ($1, $2, $3, $4, $5) ON CONFLICT (id) DO UPDATE
            SET plan_id = $2, connection_limit = $3, isolation = $4, pending = $5, failure = NULL";
        let Settings { connection_limit, isolation } = &self.settings;
        client.execute(record, &[&self.id, &self.plan_id, connection_limit, isolation, &change]).await?;
        self.pending = Some(change.into());
        // A separate task finishes the change even if the platform disconnects.
        let work = tokio::spawn(async move { self.finish(&client).await });
        if asynchronous {
            return respond(StatusCode::ACCEPTED, json!({"operation": change}));
        }
        work.await.map_err(|panic| Error::new(StatusCode::INTERNAL_SERVER_ERROR, panic))??;
        respond(if change == "create" { StatusCode::CREATED } else { StatusCode::OK }, json!({}))
    }

    async fn finish(&self, client: &Client) -> Result<(), Error> {
        let deletes = self.pending.as_deref() == Some("delete");
        let result = if deletes { self.remove(client).await } else { self.apply(client).await };
        if let Err(error) = &result {
            let record = "UPDATE broker.instances SET failure = $2 WHERE id = $1";
            client.execute(record, &[&self.id, &error.description]).await?;
        }
        result
    }

    /// Creates or updates the database idempotently. The owner role cannot log in; each binding is a member of it.
    async fn apply(&self, client: &Client) -> Result<(), Error> {
        let name = database_name(&self.id);
        if client.query_opt("SELECT FROM pg_roles WHERE rolname = $1", &[&name]).await?.is_none() {
            client.batch_execute(&format!("CREATE ROLE {name} NOLOGIN")).await?;
        }
        if client.query_opt("SELECT FROM pg_database WHERE datname = $1", &[&name]).await?.is_none() {
            client.batch_execute(&format!("CREATE DATABASE {name} OWNER {name} ALLOW_CONNECTIONS false")).await?;
        }
        // `Settings::parse` lets only three fixed strings through as `isolation`.
        let Settings { connection_limit, isolation } = &self.settings;
        let configure = format!(
            "REVOKE ALL ON DATABASE {name} FROM PUBLIC;
            ALTER DATABASE {name} ALLOW_CONNECTIONS true CONNECTION LIMIT {connection_limit};
            ALTER DATABASE {name} SET default_transaction_isolation = '{isolation}'"
        );
        client.batch_execute(&configure).await?;
        client.execute("UPDATE broker.instances SET pending = NULL WHERE id = $1", &[&self.id]).await?;
        Ok(())
    }

    async fn remove(&self, client: &Client) -> Result<(), Error> {
        let name = database_name(&self.id);
        client.batch_execute(&format!("DROP DATABASE IF EXISTS {name} WITH (FORCE)")).await?;
        client.batch_execute(&format!("DROP ROLE IF EXISTS {name}")).await?;
        client.execute("DELETE FROM broker.instances WHERE id = $1", &[&self.id]).await?;
        Ok(())
    }
}
