//! Large catalogs.

use anyhow::{Result, ensure};

use super::{Report, timed};
use crate::measure::{Fleet, Usage};

pub async fn register(fleet: &Fleet, plans: usize, report: &mut Report) -> Result<()> {
    let (seconds, broker) = timed(fleet.register("main", plans)).await?;
    report.target(&format!("register {} classes and plans", objects(plans)), seconds, "s", 10.0);
    let before = fleet.writes().await?;
    fleet.relist(&broker).await;
    report.target("writes of an unchanged relist", fleet.writes().await?.minus(&before).events_aside() as f64, "", 2.0);
    Ok(())
}

pub async fn growth(fleet: &Fleet, plans: usize, report: &mut Report) -> Result<()> {
    let few = plans.div_ceil(10);
    let (short, _small) = timed(fleet.register("small", few)).await?;
    let (long, large) = timed(fleet.register("large", plans)).await?;
    report.figure(&format!("register {few} plans"), short, "s");
    report.figure(&format!("register {plans} plans"), long, "s");
    let ratio = (long / objects(plans) as f64) / (short / objects(few) as f64);
    report.target("time a plan, large catalog against small", ratio, "times", 1.5);

    let (seconds, listing) = timed(fleet.sandbox.catalog("marketplace").checked()).await?;
    ensure!(listing.contains(large.name()), "the marketplace does not show the large catalog");
    report.target("kubectl catalog marketplace", seconds, "s", 5.0);
    for server in ["controller", "webhook"] {
        report.figure(
            &format!("peak memory, {server}"),
            Usage::of(&fleet.sandbox.cluster, server).await?.peak_mib,
            "MiB",
        );
    }
    Ok(())
}

fn objects(plans: usize) -> usize {
    plans + plans.div_ceil(10)
}
