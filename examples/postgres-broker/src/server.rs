//! The PostgreSQL server, which holds the provisioned databases and the broker's own records.

use sha2::{Digest, Sha256};
use tokio_postgres::{Client, Config, Error, NoTls};

const SCHEMA: &str = "
    CREATE SCHEMA IF NOT EXISTS broker;
    CREATE TABLE IF NOT EXISTS broker.instances (
        id text PRIMARY KEY,
        plan_id text NOT NULL,
        connection_limit integer NOT NULL,
        isolation text NOT NULL,
        pending text, -- what is yet to be done: create, update or delete
        failure text  -- why it could not be
    );
    CREATE TABLE IF NOT EXISTS broker.bindings (
        id text PRIMARY KEY,
        instance_id text NOT NULL REFERENCES broker.instances,
        password text NOT NULL
    )";

pub struct Server {
    pub admin: Config,
    /// The host at which applications reach PostgreSQL.
    pub host: String,
    pub port: u16,
}

impl Server {
    pub async fn prepare(&self) -> Result<(), Error> {
        self.connect().await?.batch_execute(SCHEMA).await
    }

    pub async fn connect(&self) -> Result<Client, Error> {
        connect(&self.admin).await
    }

    pub async fn connect_to(&self, database: &str) -> Result<Client, Error> {
        connect(self.admin.clone().dbname(database)).await
    }

    /// Opens a connection that holds the instance's advisory lock until it closes. The lock also excludes other
    /// replicas.
    pub async fn lock(&self, instance_id: &str) -> Result<Client, Error> {
        let client = self.connect().await?;
        client.execute("SELECT pg_advisory_lock(hashtextextended($1, 0))", &[&instance_id]).await?;
        Ok(client)
    }
}

async fn connect(config: &Config) -> Result<Client, Error> {
    let (client, connection) = config.connect(NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// The name of an instance's database, and of the role that owns it.
pub fn database_name(instance_id: &str) -> String {
    format!("db_{}", digest(instance_id))
}

pub fn user_name(binding_id: &str) -> String {
    format!("user_{}", digest(binding_id))
}

/// Ids are hashed because an id may be any text, and an SQL identifier cannot be a bound parameter.
fn digest(id: &str) -> String {
    hex::encode(&Sha256::digest(id)[..16])
}
