//! Throughput with many instances and bindings at once.

use std::{ops::Range, time::Duration};

use anyhow::{Context, Result, ensure};
use scripted_broker::{Op, Script, ScriptedBroker};
use serde_json::json;

use super::{Report, timed};
use crate::measure::{Fleet, Usage, Writes};

/// The time, CPU and API writes that one phase of a case used.
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    /// The CPU time of the API server and etcd.
    control_plane_seconds: f64,
    writes: Writes,
}

async fn cost(fleet: &Fleet, work: impl Future<Output = Result<()>>) -> Result<Cost> {
    let cpu = async || Usage::total(&fleet.sandbox.cluster, |usage| usage.cpu_seconds).await;
    let (writes_before, cpu_before) = (fleet.writes().await?, cpu().await?);
    let control_plane_before = control_plane_seconds(fleet).await?;
    let (seconds, ()) = timed(work).await?;
    // This is read before the writes, because the API server spends CPU on listing those.
    let control_plane_seconds = control_plane_seconds(fleet).await? - control_plane_before;
    let writes = fleet.writes().await?.minus(&writes_before);
    Ok(Cost { seconds, writes, cpu_seconds: cpu().await? - cpu_before, control_plane_seconds })
}

async fn control_plane_seconds(fleet: &Fleet) -> Result<f64> {
    let cluster = &fleet.sandbox.cluster;
    Ok(Usage::of(cluster, "apiserver").await?.cpu_seconds + Usage::of(cluster, "etcd").await?.cpu_seconds)
}

pub async fn lifecycle(fleet: &Fleet, pairs: usize, report: &mut Report) -> Result<()> {
    let broker = fleet.register("main", 1).await?;
    let objects = 2.0 * pairs as f64;
    let (baseline, ()) = timed(async {
        fleet.create_plain(0..2 * pairs, &json!({"kind": "ConfigMap", "data": {"option_0": "on"}})).await;
        Ok(())
    })
    .await?;
    report.figure("create as many ConfigMaps", baseline, "s");

    let create = cost(fleet, fleet.create_pairs(&broker, 0..pairs)).await?;
    report.figure("create, until all are Ready", create.seconds, "s");
    report.target("create, against the ConfigMaps", create.seconds / baseline, "times", 9.0);
    // The API server and etcd would take this long even if no other process used any CPU.
    let shortest = create.control_plane_seconds / std::thread::available_parallelism()?.get() as f64;
    report.figure("the same, for the CPU of API server and etcd alone", shortest / baseline, "times");
    report.target("create, CPU of controller and webhook", create.cpu_seconds, "s", 2.0);
    report.target("create, writes an object, Events aside", create.writes.events_aside() as f64 / objects, "", 3.0);
    report.figure("create, Events an object", create.writes.events() as f64 / objects, "");

    let delete = cost(fleet, fleet.delete_pairs(0..pairs)).await?;
    report.figure("delete, until all are gone", delete.seconds, "s");
    report.target("delete, writes an object, Events aside", delete.writes.events_aside() as f64 / objects, "", 2.5);
    ensure!(broker.instances().is_empty() && broker.bindings().is_empty(), "something is left at the broker");
    Ok(())
}

pub async fn burst(fleet: &Fleet, count: usize, report: &mut Report) -> Result<()> {
    const CALL: Duration = Duration::from_millis(500);
    let broker = fleet.register("main", 1).await?;
    broker.always(Op::Provision, Script::normal().hold_work(CALL));
    fleet.order(&broker, 0..count).await;
    fleet.wait_for_instances(0..count).await?;

    let arrivals: Vec<_> = broker.calls_of(Op::Provision).iter().map(|call| call.at).collect();
    let in_flight = |at| arrivals.iter().filter(|other| (**other..**other + CALL).contains(at)).count();
    let most = arrivals.iter().map(in_flight).max().unwrap_or(0);
    report.target("calls at once to one broker", most as f64, "", configured_concurrency(fleet).await?);
    Ok(())
}

async fn configured_concurrency(fleet: &Fleet) -> Result<f64> {
    let controller =
        fleet.sandbox.in_namespace("catalog").await.get("deployment/catalog-catalog-controller-manager").await;
    let mut args = controller["spec"]["template"]["spec"]["containers"][0]["args"].as_array().into_iter().flatten();
    let limit = args.find_map(|arg| arg.as_str()?.strip_prefix("--broker-concurrency="));
    Ok(limit.context("the chart passes no --broker-concurrency")?.parse()?)
}

/// The small run is the first tenth of the large run, so the objects are created only once.
pub async fn scale(fleet: &Fleet, pairs: usize, report: &mut Report) -> Result<()> {
    let broker = fleet.register("main", 1).await?;
    let few = pairs.div_ceil(10);
    let first = grow(fleet, &broker, 0..few, report).await?;
    let rest = grow(fleet, &broker, few..pairs, report).await?;
    let growth = |first: f64, rest: f64| ((first + rest) / pairs as f64) / (first / few as f64);
    report.target("time an object, all against the first tenth", growth(first.seconds, rest.seconds), "times", 1.5);
    report.target(
        "CPU an object, all against the first tenth",
        growth(first.cpu_seconds, rest.cpu_seconds),
        "times",
        1.5,
    );
    memory(fleet, "", report).await?;

    let broker_calls = || broker.calls().iter().filter(|call| call.operation != Op::Catalog).count();
    let calls_before = broker_calls();
    let mut restart = cost(fleet, fleet.restart_servers(pairs)).await?;
    let kinds = ["serviceinstances", "servicebindings", "secrets"];
    restart.writes.0.retain(|request, _| kinds.iter().any(|kind| request.contains(kind)));
    let writes = restart.writes.events_aside() as f64;
    report.figure("restart, until all are seen", restart.seconds, "s");
    report.target("restart, broker calls but catalog fetches", (broker_calls() - calls_before) as f64, "", 0.0);
    report.target("restart, writes to instances, bindings and Secrets", writes, "", 0.0);
    memory(fleet, " after the restart", report).await
}

async fn grow(fleet: &Fleet, broker: &ScriptedBroker, numbers: Range<usize>, report: &Report) -> Result<Cost> {
    let what = format!("pairs {} to {}", numbers.start + 1, numbers.end);
    let cost = cost(fleet, fleet.create_pairs(broker, numbers)).await?;
    report.figure(&format!("{what}, time"), cost.seconds, "s");
    report.figure(&format!("{what}, CPU of controller and webhook"), cost.cpu_seconds, "s");
    Ok(cost)
}

async fn memory(fleet: &Fleet, when: &str, report: &mut Report) -> Result<()> {
    for (server, limit) in [("controller", 60.0), ("webhook", 25.0)] {
        let peak = Usage::of(&fleet.sandbox.cluster, server).await?.peak_mib;
        report.target(&format!("peak memory{when}, {server}"), peak, "MiB", limit);
    }
    Ok(())
}
