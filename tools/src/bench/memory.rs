//! Memory use of the idle servers.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use super::Report;
use crate::measure::{Fleet, Usage};

pub async fn rest(fleet: &Fleet, seconds: usize, report: &mut Report) -> Result<()> {
    let before = fleet.writes().await?;
    tokio::time::sleep(Duration::from_secs(seconds as u64)).await;
    let writes = fleet.writes().await?.minus(&before);
    report.target("writes at rest, Leases aside", (writes.events_aside() + writes.events()) as f64, "", 0.0);
    for server in ["controller", "webhook"] {
        let usage = Usage::of(&fleet.sandbox.cluster, server).await?;
        report.target(&format!("memory at rest, {server}"), usage.resident_mib, "MiB", 15.0);
    }
    Ok(())
}

/// Secrets reach a server by its watch while it runs, and by a list when it starts.
pub async fn secrets(fleet: &Fleet, count: usize, report: &mut Report) -> Result<()> {
    let peak = async || -> Result<f64> {
        fleet.writes().await?;
        Usage::total(&fleet.sandbox.cluster, |usage| usage.peak_mib).await
    };
    // `restart_servers` needs an instance and a binding to tell that the controller has synced.
    let broker = fleet.register("main", 1).await?;
    fleet.create_pairs(&broker, 0..1).await?;
    let before = peak().await?;
    fleet.create_plain(0..count, &json!({"kind": "Secret", "stringData": {"blob": "x".repeat(100_000)}})).await;
    report.target("peak memory that unrelated Secrets add", peak().await? - before, "MiB", 10.0);
    fleet.restart_servers(1).await?;
    report.target("the same, after a restart", peak().await? - before, "MiB", 10.0);
    Ok(())
}
