//! What one team can send that is costly for the servers, while a neighbour orders.

use std::cell::Cell;
use std::thread::JoinHandle;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::hostile_loads::Load;
use super::{Report, median, timed};
use crate::measure::{Fleet, Usage};
use crate::{Cluster, Sandbox};

const SERVERS: [(&str, &str); 2] = [("controller", "controller-manager"), ("webhook", "webhook")];

/// The loads add up, because each leaves its objects in a namespace of its own.
pub async fn run(fleet: &Fleet, rounds: usize, report: &mut Report) -> Result<()> {
    let (cluster, broker, next) = (&fleet.sandbox.cluster, fleet.register("neighbour", 1).await?, Cell::new(0));
    let order = async || {
        let number = next.replace(next.get() + 1);
        let ordered = timed(async {
            fleet.order(&broker, number..number + 1).await;
            fleet.wait_for_instances(number..number + 1).await
        });
        let (seconds, ()) = ordered.await?;
        // The pause keeps the neighbour from being a load itself.
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        anyhow::Ok(seconds)
    };
    let mut alone = Vec::new();
    for _ in 0..rounds {
        alone.push(order().await?);
    }
    let alone = median(alone);
    report.figure("a neighbour's order, alone, p50", alone * 1e3, "ms");

    let pids = async || [cluster.pid("controller").await, cluster.pid("webhook").await];
    let started = pids().await;
    for load in Load::ALL {
        println!("  {}", load.description());
        for (server, _) in SERVERS {
            Usage::reset_peak(cluster, server).await?;
        }
        let (sending, mut beside) = (start_sending(load, cluster.sandbox().await), Vec::new());
        while beside.is_empty() || !sending.is_finished() {
            beside.push(order().await?);
        }
        sending.join().ok().context("the load panicked")?.with_context(|| load.description())?;
        ensure!(pids().await == started, "a server has restarted");
        report.figure(
            &format!("  the slowest of {} orders beside it", beside.len()),
            beside.iter().copied().fold(0.0, f64::max) * 1e3,
            "ms",
        );
        report.target("  their p50, against alone", median(beside) / alone, "times", 3.0);
        peak_memory(cluster, report).await?;
    }

    println!("  a restart of both, with all that the loads left");
    fleet.restart_servers(100).await?;
    order().await?;
    peak_memory(cluster, report).await
}

/// A team's client and brokers do not run on the control plane's machine. Here they have to, so they get a thread of the
/// lowest priority, which the threads and processes that it starts inherit.
fn start_sending(load: Load, tenant: Sandbox) -> JoinHandle<Result<()>> {
    let runtime = tokio::runtime::Handle::current();
    std::thread::spawn(move || {
        rustix::process::nice(19)?;
        runtime.block_on(load.send(tenant))
    })
}

/// A container is killed when it reaches its limit, so a peak below the limit means that it is not.
async fn peak_memory(cluster: &Cluster, report: &mut Report) -> Result<()> {
    let own = cluster.namespace("catalog").await;
    for (server, deployment) in SERVERS {
        let deployment: Value = own.get(&format!("deployment/catalog-catalog-{deployment}")).await;
        let limit = deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"].as_str();
        let limit = limit.and_then(|limit| limit.strip_suffix("Mi")?.parse().ok()).context("the limit is not in Mi")?;
        report.target(&format!("  peak memory, {server}"), Usage::of(cluster, server).await?.peak_mib, "MiB", limit);
    }
    Ok(())
}
