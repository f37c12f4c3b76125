//! The example broker, on a PostgreSQL server of its own.

use std::net::SocketAddr;

use anyhow::{Result, anyhow};
use serde_json::json;

use crate::{Cluster, Launch, Postgres, Sandbox, wait::poll};

/// The broker runs until its cluster stops.
pub struct ExampleBroker {
    pub postgres: Postgres,
    /// The process name, for [`Cluster::restart`] and [`Cluster::log`].
    pub process: String,
    pub password: String,
    address: SocketAddr,
}

impl ExampleBroker {
    pub const USERNAME: &str = "catalog";

    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let postgres = Postgres::start(cluster).await?;
        let (address, password) = (cluster.free_address()?, uuid::Uuid::new_v4().simple().to_string());
        let process = format!("broker-{}", address.port());
        let launch = Launch::new(&process, crate::programs().join("postgres-broker"))
            .args([format!("--listen={address}")])
            .env("DATABASE_URL", &postgres.url)
            .env("BROKER_USERNAME", Self::USERNAME)
            .env("BROKER_PASSWORD", &password);
        cluster.spawn(launch).await?;
        let listening = poll(|| tokio::net::TcpStream::connect(address)).await;
        listening
            .map_err(|error| anyhow!("the example broker is not listening: {error}\n{}", cluster.log(&process)))?;
        Ok(Self { postgres, process, password, address })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Registers the broker as the ServiceBroker `postgres` of that namespace, and waits for its catalog.
    pub async fn register(&self, sandbox: &Sandbox) {
        let credentials = json!({"username": Self::USERNAME, "password": self.password});
        sandbox.create(json!({"kind": "Secret", "metadata": {"name": "postgres"}, "stringData": credentials})).await;
        let spec = json!({"url": self.url(), "authInfo": {"basic": {"secretRef": {"name": "postgres"}}}});
        sandbox.create(json!({"kind": "ServiceBroker", "metadata": {"name": "postgres"}, "spec": spec})).await;
        sandbox.wait_ready("servicebroker/postgres").await;
    }

    /// The databases that the broker has provisioned, as PostgreSQL lists them.
    pub async fn databases(&self) -> Result<Vec<String>> {
        let admin = Postgres::connect(&self.postgres.url).await?;
        let rows = admin.query("SELECT datname FROM pg_database WHERE starts_with(datname, 'db_')", &[]).await?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }
}
