//! `cargo xtask demo`: provisions a real database with kubectl, uses it and deprovisions it.

use std::{fs, os::unix::fs::symlink, process::Stdio};

use anyhow::{Result, bail, ensure};
use console::style;
use tokio::signal::unix::{SignalKind, signal};
use xtask::tools::POSTGRES;

use crate::{Cluster, ExampleBroker, folder::Folder};

/// Runs the demo. The cluster is stopped afterwards, unless `keep` is set and the demo succeeded.
pub async fn run(keep: bool) -> Result<()> {
    let (mut interrupted, mut terminated) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    tokio::select! {
        biased;
        _ = interrupted.recv() => bail!("interrupted"),
        _ = terminated.recv() => bail!("terminated"),
        outcome = start_and_show(keep) => outcome,
    }
}

async fn start_and_show(keep: bool) -> Result<()> {
    heading("Starting a Kubernetes control plane, the catalog, PostgreSQL and the example broker");
    let cluster = Cluster::builder().try_start().await?;
    let broker = ExampleBroker::start(&cluster).await?;
    symlink(POSTGRES.program("psql")?, Folder::new(cluster.dir())?.state().join("bin/psql"))?;

    let demo = Demo { cluster, broker };
    demo.register().await?;
    demo.provision_and_use().await?;
    demo.deprovision().await?;
    if keep {
        return demo.keep();
    }
    heading("Done. `cargo xtask demo --keep` leaves all this running for you to try");
    Ok(())
}

fn heading(text: &str) {
    println!("\n{}", style(format!("# {text}")).bold());
}

struct Demo {
    cluster: Cluster,
    broker: ExampleBroker,
}

impl Demo {
    async fn register(&self) -> Result<()> {
        heading("An admin registers the broker");
        let literals =
            format!("--from-literal=username={} --from-literal=password=\"$PASSWORD\"", ExampleBroker::USERNAME);
        self.run(&format!("kubectl create secret generic postgres-broker {literals}")).await?;
        let url = self.broker.url();
        self.run(&format!(
            "kubectl catalog register postgres --url {url} --basic-secret postgres-broker --scope cluster --wait"
        ))
        .await?;
        heading("A developer looks at the available services");
        self.run("kubectl catalog marketplace").await
    }

    async fn provision_and_use(&self) -> Result<()> {
        heading("A manifest with wrong parameters is refused before it is stored");
        let wrong = "kubectl apply -f examples/manifests/wrong-instance.yaml";
        // The webhook's cache may lag behind the broker's status, and the webhook admits an instance of an unknown
        // plan.
        crate::eventually("the webhook knows the plan", || async {
            let tried = self.shell(&format!("{wrong} --dry-run=server")).output().await;
            tried.is_ok_and(|output| String::from_utf8_lossy(&output.stderr).contains("spec.parameters"))
        })
        .await;
        ensure!(!self.show(wrong).await?, "the wrong manifest was accepted");

        heading("The corrected one orders a database, and a binding puts its credentials in a Secret");
        self.run("kubectl apply -f examples/manifests/instance.yaml -f examples/manifests/binding.yaml").await?;
        self.run("kubectl wait --for=condition=Ready serviceinstance/orders-db servicebinding/orders-db --timeout=2m")
            .await?;
        self.run("kubectl get serviceinstances,servicebindings").await?;
        self.expect_databases(1).await?;

        heading("The credentials from the Secret work");
        self.run(concat!(
            r#"psql -X "$(kubectl get secret orders-db -o go-template='{{base64decode .data.DATABASE_URL}}')" \"#,
            "\n    -c \"CREATE TABLE orders AS SELECT 'teapot' AS item, 3 AS amount; SELECT * FROM orders\"",
        ))
        .await
    }

    async fn deprovision(&self) -> Result<()> {
        heading("Unbinding revokes the credentials, and deprovisioning drops the database");
        self.run("kubectl catalog unbind orders-db --yes --wait").await?;
        self.run("kubectl catalog deprovision orders-db --yes --wait").await?;
        self.expect_databases(0).await
    }

    async fn expect_databases(&self, count: usize) -> Result<()> {
        self.run(r#"psql -X "$POSTGRES_ADMIN" -c "SELECT datname FROM pg_database WHERE datname LIKE 'db_%'""#).await?;
        let databases = self.broker.databases().await?;
        ensure!(
            databases.len() == count,
            "PostgreSQL should have {count} of the broker's databases, not {databases:?}"
        );
        Ok(())
    }

    fn keep(&self) -> Result<()> {
        let (dir, env) = (self.cluster.dir(), self.cluster.dir().join("env"));
        fs::write(&env, format!("{}export POSTGRES_ADMIN={}\n", fs::read_to_string(&env)?, self.broker.postgres.url))?;
        self.cluster.keep()?;
        heading("All of it is still running. Try:");
        println!(". '{}'", env.display());
        println!("kubectl catalog provision mydb --class postgresql --plan instant --wait");
        println!("kubectl catalog bind mydb --wait");
        println!("kubectl catalog exec mydb -- sh -c 'psql \"$uri\"'");
        heading("To stop it:");
        println!("cargo xtask down '{}'", dir.display());
        Ok(())
    }

    async fn run(&self, command: &str) -> Result<()> {
        ensure!(self.show(command).await?, "that command failed{}", self.cluster.log_tails(""));
        Ok(())
    }

    /// Prints the command, runs it, and returns whether it succeeded.
    async fn show(&self, command: &str) -> Result<bool> {
        println!("{}", style(format!("$ {command}")).cyan());
        Ok(self.shell(command).status().await?.success())
    }

    fn shell(&self, command: &str) -> tokio::process::Command {
        let shell = self.cluster.command("sh").args(["-c", &format!("exec {command}")]).env("PSQL_PAGER", "cat");
        let shell = shell.env("PASSWORD", &self.broker.password).env("POSTGRES_ADMIN", &self.broker.postgres.url);
        let mut shell = shell.into_command();
        shell.current_dir(crate::workspace()).stdin(Stdio::null()).kill_on_drop(true);
        shell
    }
}
