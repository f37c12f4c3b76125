//! Throughput with many instances and bindings at once.

use std::{ops::Range, time::Duration};

use anyhow::{Context, Result, ensure};
use scripted_broker::{Op, Script, ScriptedBroker};
use serde_json::json;

use super::{Report, median, timed};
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

/// One measurement of `lifecycle`.
struct Round {
    config_map_seconds: f64,
    create: Cost,
    delete: Cost,
}

impl Round {
    async fn run(fleet: &Fleet, broker: &ScriptedBroker, numbers: Range<usize>) -> Result<Self> {
        let config_map = json!({"kind": "ConfigMap", "data": {"option_0": "on"}});
        let (config_map_seconds, ()) = timed(async {
            fleet.create_plain(2 * numbers.start..2 * numbers.end, &config_map).await;
            Ok(())
        })
        .await?;
        let create = cost(fleet, fleet.create_pairs(broker, numbers.clone())).await?;
        let delete = cost(fleet, fleet.delete_pairs(numbers)).await?;
        ensure!(broker.instances().is_empty() && broker.bindings().is_empty(), "something is left at the broker");
        Ok(Self { config_map_seconds, create, delete })
    }
}

/// The ConfigMaps take a fraction of a second, which one garbage collection in the API server can double. So times are the
/// median of several rounds. Counts of writes are those of the worst round.
pub async fn lifecycle(fleet: &Fleet, pairs: usize, report: &mut Report) -> Result<()> {
    const ROUNDS: usize = 7;
    let (broker, mut rounds) = (fleet.register("main", 1).await?, Vec::new());
    for number in 0..ROUNDS {
        rounds.push(Round::run(fleet, &broker, number * pairs..(number + 1) * pairs).await?);
    }
    let each = |figure: fn(&Round) -> f64| rounds.iter().map(figure).collect::<Vec<_>>();
    let highest = |figure| each(figure).into_iter().fold(0.0, f64::max);
    let lowest = |figure| each(figure).into_iter().fold(f64::INFINITY, f64::min);
    let (objects, cores) = (2.0 * pairs as f64, std::thread::available_parallelism()?.get() as f64);

    report.figure("create as many ConfigMaps", median(each(|round| round.config_map_seconds)), "s");
    report.figure("create, until all are Ready", median(each(|round| round.create.seconds)), "s");
    let ratio: fn(&Round) -> f64 = |round| round.create.seconds / round.config_map_seconds;
    report.target("create, against the ConfigMaps", median(each(ratio)), "times", 9.0);
    report.figure("the same, in the best round", lowest(ratio), "times");
    report.figure("the same, in the worst round", highest(ratio), "times");
    // The API server and etcd would take this long even if no other process used any CPU.
    let shortest = median(each(|round| round.create.control_plane_seconds / round.config_map_seconds)) / cores;
    report.figure("the same, for the CPU of API server and etcd alone", shortest, "times");
    report.target("create, CPU of controller and webhook", median(each(|round| round.create.cpu_seconds)), "s", 2.0);
    let writes = highest(|round| round.create.writes.events_aside() as f64);
    report.target("create, writes an object, Events aside", writes / objects, "", 3.0);
    report.figure("create, Events an object", highest(|round| round.create.writes.events() as f64) / objects, "");

    report.figure("delete, until all are gone", median(each(|round| round.delete.seconds)), "s");
    let writes = highest(|round| round.delete.writes.events_aside() as f64);
    report.target("delete, writes an object, Events aside", writes / objects, "", 2.5);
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
