//! A throwaway PostgreSQL server.

use std::{fs, net::SocketAddr, os::unix::fs::chown};

use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::{User, geteuid};
use tokio_postgres::NoTls;
use xtask::tools::POSTGRES;

use crate::{Cluster, Launch, wait::poll};

/// The server requires a password from every role, and runs until its cluster stops.
pub struct Postgres {
    pub address: SocketAddr,
    /// The superuser's connection string.
    pub url: String,
}

impl Postgres {
    pub async fn start(cluster: &Cluster) -> Result<Self> {
        let password = uuid::Uuid::new_v4().simple().to_string();
        // The data is kept outside the cluster's folder, which the unprivileged user may be unable to read.
        let home = tempfile::tempdir()?;
        let (data, password_file) = (home.path().join("data"), home.path().join("password"));
        fs::write(&password_file, &password)?;

        let mut initdb = tokio::process::Command::new(POSTGRES.program("initdb")?);
        initdb.args(["--username=postgres", "--auth=scram-sha-256", "--no-sync", "--no-locale", "--encoding=UTF8"]);
        initdb.arg("--pwfile").arg(&password_file).arg(&data).current_dir(home.path()).kill_on_drop(true);
        let user = unprivileged_user()?;
        if let Some((user, group)) = user {
            [home.path(), &password_file].iter().try_for_each(|path| chown(path, Some(user), Some(group)))?;
            initdb.uid(user).gid(group);
        }
        let made = initdb.output().await.context("cannot run initdb")?;
        ensure!(made.status.success(), "initdb failed: {}", String::from_utf8_lossy(&made.stderr));

        let address = cluster.free_address()?;
        let name = format!("postgres-{}", address.port());
        let launch = Launch::new(&name, POSTGRES.program("postgres")?).args([
            format!("-D{}", data.display()),
            format!("--listen_addresses={}", address.ip()),
            format!("--port={}", address.port()),
            "--unix_socket_directories=".to_owned(),
            "--fsync=off".to_owned(),
        ]);
        cluster.spawn(Launch { user, quits: true, scratch: Some(home.keep()), ..launch }).await?;

        let url = format!("postgresql://postgres:{password}@{address}/postgres");
        poll(|| Self::connect(&url)).await.map_err(|error| anyhow!("{error:#}\n{}", cluster.log(&name)))?;
        Ok(Self { address, url })
    }

    /// Logs in with any connection string.
    pub async fn connect(url: &str) -> Result<tokio_postgres::Client> {
        let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
        tokio::spawn(connection);
        Ok(client)
    }
}

/// PostgreSQL refuses to run as root.
fn unprivileged_user() -> Result<Option<(u32, u32)>> {
    if !geteuid().is_root() {
        return Ok(None);
    }
    let nobody = User::from_name("nobody")?.context("there is no user `nobody` to run PostgreSQL as")?;
    Ok(Some((nobody.uid.as_raw(), nobody.gid.as_raw())))
}
