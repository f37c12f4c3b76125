//! Changes many objects, a few at a time. The objects themselves show how far an earlier run got, so a rerun goes on
//! from there.

use std::num::NonZeroUsize;

use anyhow::{Result, bail};
use catalog_api::{ConditionType, Reason};
use futures::{StreamExt, stream::FuturesUnordered};

use crate::{
    cluster::{CatalogKind, Cluster, describe_error, is_refusal},
    state::HasStatus,
    terminal::{self, prompt::Confirmation, text::counted},
    wait::Waiter,
};

#[derive(clap::Args, Clone, Copy)]
pub struct BatchFlags {
    /// Start at most this many; a rerun takes the next ones
    #[arg(long, value_name = "COUNT", help_heading = HEADING)]
    limit: Option<NonZeroUsize>,
    /// How many to change at a time
    #[arg(long, value_name = "COUNT", default_value = "3", help_heading = HEADING)]
    concurrency: NonZeroUsize,
    /// Start no more once this many have failed in this run. One failed broker call counts
    #[arg(long, value_name = "COUNT", default_value = "1", help_heading = HEADING)]
    max_failures: usize,
    /// Also try those again that have failed in an earlier run
    #[arg(long, help_heading = HEADING)]
    retry_failed: bool,
}

const HEADING: &str = "Many at once";

/// The controller waits under these reasons for something that a user has to supply.
const BLOCKERS: [Reason; 7] = [
    Reason::ErrorWithParameters,
    Reason::ErrorFindingNamespaceForInstance,
    Reason::ReferencesNonexistentBroker,
    Reason::ReferencesNonexistentInstance,
    Reason::ReferencesNonexistentServiceClass,
    Reason::ReferencesNonexistentServicePlan,
    Reason::RotationFailed,
];

/// Where an object stands that does not have the change yet.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Stage {
    /// An earlier run has asked for the change, and the controller is at work.
    UnderWay,
    NotStarted,
    /// An earlier run has asked for the change, and it has failed.
    Failed,
    WaitingForApproval,
}

impl Stage {
    /// For an object whose spec asks for the change already.
    pub fn of_requested(object: &impl HasStatus) -> Self {
        let has_failed_call =
            object.progress().and_then(|it| it.retry.as_ref()).is_some_and(|retry| retry.attempts > 0);
        let reason = object.primary_condition().map(|primary| primary.reason.as_str());
        if object.conditions().holds(ConditionType::Paused) {
            Self::Failed
        } else if !object.is_current() {
            Self::UnderWay
        } else if reason == Some(Reason::WaitingForApproval.as_str()) {
            Self::WaitingForApproval
        } else if has_failed_call
            || reason.and_then(Reason::parse).is_some_and(|it| BLOCKERS.contains(&it))
            || object.blocking_condition().is_some()
        {
            Self::Failed
        } else {
            Self::UnderWay
        }
    }
}

/// One kind of change.
pub trait Operation {
    type Kind: HasStatus;
    /// `Upgrade`
    const VERB: &str;
    /// `upgraded`
    const DONE: &str;

    /// Writes the change into the spec. With `is_retry` the spec has it already, and the controller is to try again.
    async fn request(&self, cluster: &Cluster, object: &Self::Kind, is_retry: bool) -> Result<Self::Kind>;
    /// Whether `current` has the change that `requested` asked for.
    fn is_done(&self, requested: &Self::Kind, current: &Self::Kind) -> bool;
    /// The line that reports one success.
    fn success(&self, object: &Self::Kind) -> String;
}

/// The objects of one run.
pub struct Batch<'a, K> {
    flags: BatchFlags,
    chosen: Vec<(&'a K, Stage)>,
    failed_earlier: Vec<&'a K>,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    done: usize,
    failed: usize,
    refused: usize,
    waiting_for_approval: usize,
    not_started: usize,
}

impl BatchFlags {
    /// A change that admission would refuse is reported here. It takes no place under `--limit` and stops nothing, because
    /// it leaves no trace by which a rerun could skip it.
    pub async fn choose<'a, O: Operation>(
        self,
        cluster: &Cluster,
        operation: &O,
        unfinished: impl IntoIterator<Item = (&'a O::Kind, Stage)>,
    ) -> Result<Batch<'a, O::Kind>> {
        let mut batch = Batch { flags: self, chosen: Vec::new(), failed_earlier: Vec::new(), tally: Tally::default() };
        let (mut unfinished, mut room) = (Vec::from_iter(unfinished), self.limit.map_or(usize::MAX, NonZeroUsize::get));
        unfinished.sort_by_key(|(_, stage)| *stage);
        for (object, stage) in unfinished {
            match stage {
                Stage::UnderWay => batch.chosen.push((object, stage)),
                Stage::WaitingForApproval => batch.tally.waiting_for_approval += 1,
                Stage::Failed if !self.retry_failed => batch.failed_earlier.push(object),
                _ if room == 0 => batch.tally.not_started += 1,
                _ => match operation.request(&cluster.rehearsal(), object, stage == Stage::Failed).await {
                    Ok(_) => {
                        room -= 1;
                        batch.chosen.push((object, stage));
                    }
                    Err(error) if is_refusal(&error) => {
                        terminal::report_error(&format!("{}: {}", object.namespaced_name(), describe_error(&error)));
                        batch.tally.refused += 1;
                    }
                    Err(error) => return Err(error),
                },
            }
        }
        Ok(batch)
    }
}

impl<'a, K: HasStatus> Batch<'a, K> {
    pub fn objects(&self) -> impl Iterator<Item = &'a K> {
        self.chosen.iter().map(|(object, _)| *object)
    }

    /// Fails if any object has failed, in this run or an earlier one. `on_written` gets each object as it was last seen.
    pub async fn run<O: Operation<Kind = K>>(
        mut self,
        cluster: &Cluster,
        operation: &O,
        confirmation: &Confirmation,
        waiter: Waiter<'_>,
        mut on_written: impl FnMut(K),
    ) -> Result<()> {
        for object in &self.failed_earlier {
            terminal::warn(format!(
                "{} {} is skipped: {}",
                K::SINGULAR,
                object.namespaced_name(),
                object.status_message()
            ));
        }
        if !cluster.is_dry_run() && !self.chosen.is_empty() {
            confirmation.require(&format!("{} {}?", O::VERB, counted(self.chosen.len(), K::SINGULAR)))?;
        }
        let concurrency = self.flags.concurrency.get().min(self.chosen.len());
        let waiter = if concurrency > 1 { waiter.without_spinner() } else { waiter };
        let start = async |(object, stage): &(&K, Stage)| {
            (object.namespaced_name(), change(cluster, operation, waiter, *object, *stage).await)
        };
        let mut queued = self.chosen.iter();
        let mut running: FuturesUnordered<_> = queued.by_ref().take(concurrency).map(&start).collect();
        while let Some((name, outcome)) = running.next().await {
            match outcome {
                Ok((object, is_done)) => {
                    *(if is_done { &mut self.tally.done } else { &mut self.tally.waiting_for_approval }) += 1;
                    on_written(object);
                }
                Err(error) => {
                    terminal::report_error(&format!("{name}: {}", describe_error(&error)));
                    self.tally.failed += 1;
                }
            }
            if self.tally.failed < self.flags.max_failures.max(1) {
                running.extend(queued.next().map(&start));
            }
        }
        let is_stopped = queued.len() > 0;
        self.tally.not_started += queued.len();
        self.report::<O>(cluster, is_stopped)
    }

    fn report<O: Operation>(&self, cluster: &Cluster, is_stopped: bool) -> Result<()> {
        let Tally { done, failed, refused, waiting_for_approval, not_started } = self.tally;
        let others = [
            (failed, "failed"),
            (refused, "refused"),
            (self.failed_earlier.len(), "failed earlier"),
            (waiting_for_approval, "waiting for approval"),
            (not_started, "not started"),
        ];
        let others =
            others.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!(", {count} {what}"));
        let summary = format!("{done} {}{}{}", O::DONE, String::from_iter(others), cluster.dry_run.remark());
        let next =
            if not_started > 0 && !cluster.is_dry_run() { "\nTo go on, run the same command again." } else { "" };
        if failed + refused + self.failed_earlier.len() == 0 {
            format!("{summary}.{next}").lines().for_each(terminal::info);
            return Ok(());
        }
        let stopped = if is_stopped { "stopped: " } else { "" };
        let retry = "\nA rerun skips those that have failed, unless it has --retry-failed.";
        bail!("{stopped}{summary}{next}{}", if failed + self.failed_earlier.len() > 0 { retry } else { "" })
    }
}

/// Returns the object, and whether it has the change. One that waits for approval has not, but has not failed either.
async fn change<O: Operation>(
    cluster: &Cluster,
    operation: &O,
    waiter: Waiter<'_>,
    object: &O::Kind,
    stage: Stage,
) -> Result<(O::Kind, bool)> {
    let requested = match stage {
        Stage::UnderWay => object.clone(),
        _ => operation.request(cluster, object, stage == Stage::Failed).await?,
    };
    if cluster.is_dry_run() {
        return Ok((requested, true));
    }
    let is_done = |current: &O::Kind| operation.is_done(&requested, current);
    let has_ended = |current: &O::Kind| {
        is_done(current) || (current.is_current() && Stage::of_requested(current) != Stage::UnderWay)
    };
    let current = waiter.until(&requested, has_ended).await?;
    if is_done(&current) {
        terminal::done(operation.success(&current));
        return Ok((current, true));
    }
    match Stage::of_requested(&current) {
        Stage::WaitingForApproval => Ok((current, false)),
        _ if current.blocking_condition().is_some() => Err(waiter.failure(&current, "failed")),
        _ => Err(waiter.failure(&current, "failed, and the controller will try again")),
    }
}
