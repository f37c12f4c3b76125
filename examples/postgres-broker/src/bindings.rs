//! A binding is a role with a password. It acts as the database's owner, so the tables that one binding creates are
//! usable by the next, and rotating credentials needs no change of ownership.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State, rejection::JsonRejection};
use axum::http::StatusCode;
use catalog_osb::request::Bind;
use serde_json::{Value, json};
use tokio_postgres::Client;

use crate::instances::{self, Instance};
use crate::response::{ApiResult, Error, respond};
use crate::server::{Server, database_name, user_name};

type Ids = Path<(String, String)>;

pub async fn bind(
    State(server): State<Arc<Server>>,
    Path((instance_id, id)): Ids,
    request: Result<Json<Bind>, JsonRejection>,
) -> ApiResult {
    if request?.0.parameters.is_some_and(|parameters| !parameters.is_empty()) {
        return Err(Error::bad_request("a binding takes no parameters"));
    }
    let mut client = server.lock(&instance_id).await?;
    let instance = Instance::find(&client, &instance_id).await?.ok_or(instances::not_found(StatusCode::BAD_REQUEST))?;
    if matches!(instance.pending.as_deref(), Some("create" | "delete")) {
        return Err(Error::concurrency());
    }
    if let Some(password) = find_password(&client, &instance_id, &id).await? {
        return respond(StatusCode::OK, credentials(&server, &instance_id, &id, &password));
    }
    let (owner, user, password) =
        (database_name(&instance_id), user_name(&id), uuid::Uuid::new_v4().simple().to_string());
    let transaction = client.transaction().await?;
    let record = "INSERT INTO broker.bindings VALUES ($1, $2, $3) ON CONFLICT DO NOTHING";
    if transaction.execute(record, &[&id, &instance_id, &password]).await? == 0 {
        return Err(Error::new(StatusCode::CONFLICT, "this binding exists, for another instance"));
    }
    let create =
        format!("CREATE ROLE {user} LOGIN PASSWORD '{password}' IN ROLE {owner}; ALTER ROLE {user} SET role = {owner}");
    transaction.batch_execute(&create).await?;
    transaction.commit().await?;
    respond(StatusCode::CREATED, credentials(&server, &instance_id, &id, &password))
}

pub async fn fetch(State(server): State<Arc<Server>>, Path((instance_id, id)): Ids) -> ApiResult {
    let password = find_password(&server.connect().await?, &instance_id, &id).await?;
    respond(StatusCode::OK, credentials(&server, &instance_id, &id, &password.ok_or(not_found(StatusCode::NOT_FOUND))?))
}

pub async fn unbind(State(server): State<Arc<Server>>, Path((instance_id, id)): Ids) -> ApiResult {
    let mut client = server.lock(&instance_id).await?;
    find_password(&client, &instance_id, &id).await?.ok_or(not_found(StatusCode::GONE))?;
    let (owner, user) = (database_name(&instance_id), user_name(&id));
    client.batch_execute(&format!("ALTER ROLE {user} NOLOGIN")).await?;
    client.execute("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE usename = $1", &[&user]).await?;
    // A session that reset its role may have created objects that the binding's role owns.
    let reassign = format!("REASSIGN OWNED BY {user} TO {owner}; DROP OWNED BY {user}");
    server.connect_to(&owner).await?.batch_execute(&reassign).await?;
    let transaction = client.transaction().await?;
    transaction.batch_execute(&format!("DROP ROLE {user}")).await?;
    transaction.execute("DELETE FROM broker.bindings WHERE id = $1", &[&id]).await?;
    transaction.commit().await?;
    respond(StatusCode::OK, json!({}))
}

async fn find_password(client: &Client, instance_id: &str, id: &str) -> Result<Option<String>, Error> {
    let query = "SELECT password FROM broker.bindings WHERE instance_id = $1 AND id = $2";
    Ok(client.query_opt(query, &[&instance_id, &id]).await?.map(|row| row.get(0)))
}

/// The keys are the well-known ones of servicebinding.io.
fn credentials(Server { host, port, .. }: &Server, instance_id: &str, id: &str, password: &str) -> Value {
    let (database, username) = (database_name(instance_id), user_name(id));
    let authority = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    json!({"credentials": {
        "uri": format!("postgresql://{username}:{password}@{authority}/{database}"),
        "host": host, "port": port, "database": database, "username": username, "password": password,
    }})
}

fn not_found(status: StatusCode) -> Error {
    Error::new(status, "there is no such binding")
}
