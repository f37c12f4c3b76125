//! `cargo xtask bench`: speed and memory on a real control plane, each figure beside its target.

mod catalog;
mod hostile;
mod hostile_loads;
mod latency;
mod memory;
mod report;
mod restart;
mod templates;
mod throughput;

use std::time::Instant;

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::{Cluster, measure::Fleet};
use report::Report;

#[derive(clap::Args)]
pub struct Args {
    /// What to run, each as CASE or CASE=SIZE [default: every case but restart]
    #[arg(value_name = "CASE[=SIZE]", value_parser = parse_choice, long_help = describe_cases())]
    cases: Vec<(Case, usize)>,
    /// A value for Helm
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

/// Cases run in this order, so that the objects which one case leaves behind do not slow a more sensitive case.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Case {
    /// Memory and writes with nothing to do, over SIZE seconds
    Rest,
    /// SIZE dry runs of an instance, against as many of a ConfigMap
    Admission,
    /// Create and delete SIZE instances and SIZE bindings
    Lifecycle,
    /// SIZE instances at once on a slow broker
    Burst,
    /// SIZE instances, alone and beside a hung broker
    Neighbour,
    /// How late the end of an operation of SIZE seconds is noticed
    Polling,
    /// Register and relist SIZE plans
    Catalog,
    /// SIZE plans against a tenth as many, and the marketplace over them
    Plans,
    /// Memory beside SIZE unrelated Secrets of 100 kB
    Secrets,
    /// SIZE instances and SIZE bindings against the first tenth; memory; a restart
    Scale,
    /// SIZE instances of a template, against scripted ones; the broker's memory with five times as many
    Templates,
    /// One team's costliest inputs, beside a neighbour whose time alone is taken from SIZE orders
    Hostile,
    /// A restart with SIZE settled instances and SIZE bindings. At the default size the API server needs 16 GiB
    Restart,
}

impl Case {
    /// The default size, for which the case's targets are set.
    fn size(self) -> usize {
        match self {
            Self::Rest => 5,
            Self::Neighbour | Self::Polling | Self::Hostile => 20,
            Self::Burst => 50,
            Self::Admission | Self::Lifecycle | Self::Templates => 200,
            Self::Catalog => 1_000,
            Self::Secrets => 5_000,
            Self::Plans | Self::Scale => 10_000,
            Self::Restart => 100_000,
        }
    }

    /// Whether the case measures memory, which earlier cases on the same cluster would have raised.
    fn needs_fresh_cluster(self) -> bool {
        matches!(self, Self::Rest | Self::Secrets | Self::Scale | Self::Templates | Self::Hostile | Self::Restart)
    }

    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    async fn run(self, fleet: &Fleet, size: usize, report: &mut Report) -> Result<()> {
        match self {
            Self::Rest => memory::rest(fleet, size, report).await,
            Self::Admission => latency::admission(fleet, size, report).await,
            Self::Lifecycle => throughput::lifecycle(fleet, size, report).await,
            Self::Burst => throughput::burst(fleet, size, report).await,
            Self::Neighbour => latency::neighbour(fleet, size, report).await,
            Self::Polling => latency::polling(fleet, size, report).await,
            Self::Catalog => catalog::register(fleet, size, report).await,
            Self::Plans => catalog::growth(fleet, size, report).await,
            Self::Secrets => memory::secrets(fleet, size, report).await,
            Self::Scale => throughput::scale(fleet, size, report).await,
            Self::Templates => templates::run(fleet, size, report).await,
            Self::Hostile => hostile::run(fleet, size, report).await,
            Self::Restart => restart::run(fleet, size, report).await,
        }
    }
}

pub async fn run(Args { mut cases, set }: Args) -> Result<()> {
    if cases.is_empty() {
        cases = Case::value_variants()
            .iter()
            .filter(|case| **case != Case::Restart)
            .map(|case| (*case, case.size()))
            .collect();
    }
    cases.sort();
    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    println!("Profile {profile}, {} cores, one webhook replica.", std::thread::available_parallelism()?);

    let mut report = Report::default();
    let mut running: Option<Cluster> = None;
    for (case, size) in cases {
        let started = Instant::now();
        let cluster = match running.take().filter(|_| !case.needs_fresh_cluster()) {
            Some(cluster) => cluster,
            None => set.iter().fold(Cluster::builder(), |builder, value| builder.set(value)).try_start().await?,
        };
        println!("\n{}={size}", case.name());
        report.applies_targets = size == case.size() && !cfg!(debug_assertions);
        let outcome = case.run(&Fleet::new(&cluster).await?, size, &mut report).await;
        outcome.with_context(|| format!("the case {} failed{}", case.name(), cluster.log_tails("")))?;
        println!("  (took {:.0} s)", started.elapsed().as_secs_f64());
        running = Some(cluster);
    }
    println!("\n{report}");
    Ok(())
}

fn parse_choice(text: &str) -> Result<(Case, usize), String> {
    let (name, size) = text.split_once('=').map_or((text, None), |(name, size)| (name, Some(size)));
    let case = Case::from_str(name, true).map_err(|_| format!("there is no such case.\n{}", describe_cases()))?;
    match size.map_or(Ok(case.size()), str::parse) {
        Ok(size @ 1..=1_000_000) => Ok((case, size)),
        _ => Err("the size must be a number from 1 to 1000000".into()),
    }
}

fn describe_cases() -> String {
    let line = |case: &Case| {
        let help = case.to_possible_value().and_then(|value| value.get_help().cloned()).unwrap_or_default();
        format!("\n  {:16}{help}", format!("{}={}", case.name(), case.size()))
    };
    format!("The cases, with their default sizes:{}", Case::value_variants().iter().map(line).collect::<String>())
}

/// Runs `work`, and returns the elapsed seconds with its result.
async fn timed<T>(work: impl Future<Output = Result<T>>) -> Result<(f64, T)> {
    let started = Instant::now();
    let outcome = work.await?;
    Ok((started.elapsed().as_secs_f64(), outcome))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
