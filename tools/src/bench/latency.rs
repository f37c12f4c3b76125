//! Latency of admission, of provisioning beside a hung broker, and of polling.

use std::time::Duration;

use anyhow::{Result, ensure};
use kube::api::PostParams;
use scripted_broker::{Gate, Op, Script};
use serde_json::{Value, json};

use super::{Report, median, timed};
use crate::{measure::Fleet, poll};

const HUNG_INSTANCES: usize = 50;

pub async fn admission(fleet: &Fleet, rounds: usize, report: &mut Report) -> Result<()> {
    let broker = fleet.register("main", 1).await?;
    let instance = Fleet::instance(&broker, 0);
    let config_map = json!({"kind": "ConfigMap", "metadata": {"name": "floor"}});
    let mut invalid = instance.clone();
    invalid["spec"]["parameters"]["option_0"] = json!("NOT VALID");
    poll(|| async {
        let denial = dry_run(fleet, &invalid).await.err().map(|error| error.to_string()).unwrap_or_default();
        ensure!(denial.contains("option_0"), "the webhook does not check the schema: {denial}");
        Ok(())
    })
    .await?;

    let (mut instances, mut config_maps) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        instances.push(dry_run(fleet, &instance).await?);
    }
    for _ in 0..rounds {
        config_maps.push(dry_run(fleet, &config_map).await?);
    }
    let (instance, baseline) = (median(instances), median(config_maps));
    report.figure("admission of an instance, p50", instance * 1e3, "ms");
    report.figure("admission of a ConfigMap, p50", baseline * 1e3, "ms");
    report.target("admission, instance against ConfigMap", instance / baseline, "times", 4.0);
    Ok(())
}

async fn dry_run(fleet: &Fleet, object: &Value) -> Result<f64> {
    let params = PostParams { dry_run: true, ..PostParams::default() };
    Ok(timed(fleet.sandbox.create_with(&params, object.clone())).await?.0)
}

pub async fn neighbour(fleet: &Fleet, count: usize, report: &mut Report) -> Result<()> {
    let (healthy, hung) = (fleet.register("healthy", 1).await?, fleet.register("hung", 1).await?);
    let batch = async |first: usize| {
        fleet.order(&healthy, first..first + count).await;
        fleet.wait_for_instances(first..first + count).await
    };
    let (alone, ()) = timed(batch(0)).await?;

    let responses = Gate::new();
    hung.always(Op::Provision, Script::normal().hold_work(&responses));
    let stuck = 2 * count..2 * count + HUNG_INSTANCES;
    fleet.order(&hung, stuck.clone()).await;
    hung.wait_for_call(Op::Provision, 1).await;
    fleet.writes().await?;
    let (beside, ()) = timed(batch(count)).await?;
    report.figure("healthy instances, alone", alone, "s");
    report.target("healthy instances, beside a hung broker", beside, "s", (1.5 * alone).max(alone + 1.0));

    responses.open();
    fleet.wait_for_instances(stuck).await
}

pub async fn polling(fleet: &Fleet, seconds: usize, report: &mut Report) -> Result<()> {
    let broker = fleet.register("main", 1).await?;
    let operation = Duration::from_secs(seconds as u64);
    broker.always(Op::Provision, Script::deferred(operation));
    fleet.order(&broker, 0..5).await;
    let lateness = (0..5).map(async |number| {
        let id = fleet.sandbox.get(&format!("serviceinstance/db-{number}")).await["spec"]["externalID"].take();
        tokio::time::sleep(operation).await;
        fleet.wait_for_instances(number..number + 1).await?;
        let began = broker.calls_of(Op::Provision).into_iter().find(|call| id == call.id());
        anyhow::Ok(began.map_or(f64::INFINITY, |call| call.at.elapsed().saturating_sub(operation).as_secs_f64()))
    });
    let worst = futures::future::try_join_all(lateness).await?.into_iter().fold(0.0, f64::max);
    let limit = if seconds <= 20 { 3.0 } else { 30.0 };
    report.target("a finished operation is noticed, worst of 5", worst, "s", limit);
    report.figure("polls an operation", broker.calls_of(Op::PollInstance).len() as f64 / 5.0, "");
    Ok(())
}
