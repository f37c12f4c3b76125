//! `--wait`: follows one object until it gets where a command sent it.

use std::{cell::Cell, pin::pin, time::Duration};

use anyhow::{Result, anyhow, bail};
use catalog_api::ConditionType;
use futures::StreamExt;
use kube::{
    ResourceExt,
    runtime::watcher::{self, watch_object},
};

use crate::{
    cluster::Cluster,
    state::Tracked,
    terminal::{self, Tone, progress::Progress},
    value_parsers::parse_duration,
};

#[derive(clap::Args, Clone, Copy)]
pub struct Patience {
    /// How long to wait; -1 is for ever
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_timeout, allow_hyphen_values = true)]
    timeout: Duration,
    /// How often to look, if you may not watch
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration, hide_short_help = true)]
    interval: Duration,
}

#[derive(clap::Args, Clone, Copy)]
pub struct WaitFlags {
    /// Show progress until it is done; exit 1 if it fails
    #[arg(long)]
    pub wait: bool,
    #[command(flatten)]
    patience: Patience,
}

impl WaitFlags {
    pub fn waiter(self, cluster: &Cluster) -> Option<Waiter<'_>> {
        self.wait.then(|| self.patience.waiter(cluster))
    }
}

impl Patience {
    pub fn waiter(self, cluster: &Cluster) -> Waiter<'_> {
        Waiter { cluster, patience: self, alone: true }
    }
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    if text == "-1" { Ok(Duration::MAX) } else { parse_duration(text) }
}

#[derive(Clone, Copy)]
pub struct Waiter<'a> {
    cluster: &'a Cluster,
    patience: Patience,
    alone: bool,
}

impl Waiter<'_> {
    /// For one of several waits at once.
    pub fn among_others(self) -> Self {
        Self { alone: false, ..self }
    }

    /// Waits until the spec that was just written, or a later one, is Ready.
    pub async fn ready<K: Tracked>(&self, written: &K) -> Result<K> {
        self.until(written, |object| object.is_ready()).await
    }

    /// Waits until `arrived` holds, and fails once the object cannot get there by itself.
    pub async fn until<K: Tracked>(&self, written: &K, arrived: impl Fn(&K) -> bool) -> Result<K> {
        let failures_when_accepted = Cell::new(None);
        self.follow(written, |object| match object {
            Some(object) if arrived(object) => Ok(Some(object.clone())),
            Some(object) if !object.is_terminating() => {
                self.check(object)?;
                self.check_accepted_operation(object, &failures_when_accepted).map(|()| None)
            }
            _ => bail!("{} was deleted meanwhile", written.title()),
        })
        .await
    }

    /// Waits for the end of a deletion that has been asked for.
    pub async fn gone<K: Tracked>(&self, deleted: &K) -> Result<()> {
        self.follow(deleted, |object| match object {
            None => Ok(Some(())),
            Some(object) => self.check(object).map(|()| None),
        })
        .await
    }

    /// Waits for something that the object's own troubles do not hold up.
    pub async fn until_or_gone<K: Tracked>(&self, written: &K, arrived: impl Fn(&K) -> bool) -> Result<()> {
        self.follow(written, |object| Ok(object.is_none_or(&arrived).then_some(()))).await
    }

    fn check<K: Tracked>(&self, object: &K) -> Result<()> {
        let pause = object.conditions().holding(ConditionType::Paused);
        let paused = pause.is_some_and(|pause| pause.observed_generation >= object.meta().generation);
        match object.standstill() {
            Some(stop) => Err(self.failure(object, &format!("failed ({})", stop.reason))),
            None if paused => Err(self.failure(object, "is paused")),
            // It is retried for ever, but nearly always needs its URL or its Secret corrected.
            None if object.is_unreachable() => Err(self.failure(object, "is not ready")),
            None => Ok(()),
        }
    }

    /// A lost connection or a 500 is retried before the user's eyes. An operation that the broker took on and then
    /// reported as failed is a failure, although the controller will try that again too.
    fn check_accepted_operation<K: Tracked>(
        &self,
        object: &K,
        failures_when_accepted: &Cell<Option<i64>>,
    ) -> Result<()> {
        let Some(progress) = object.progress().filter(|_| object.is_current()) else { return Ok(()) };
        let failures = progress.retry.as_ref().map_or(0, |retry| retry.attempts);
        let is_polled = progress.async_op_in_progress && !progress.orphan_mitigation_in_progress;
        match failures_when_accepted.replace(is_polled.then_some(failures)) {
            Some(before) if failures > before => Err(self.failure(object, "failed, and will be tried again")),
            _ => Ok(()),
        }
    }

    fn failure<K: Tracked>(&self, object: &K, what: &str) -> anyhow::Error {
        let advice = object.advice().map(|advice| format!("\n{advice}")).unwrap_or_default();
        let details = terminal::command(self.cluster.aimed_at(object, format!("describe {}", object.title())));
        anyhow!("{} {what}: {}{advice}\nDetails: {details}", object.title(), object.story())
    }

    /// Gives `judge` each state of the object, or `None` once it is gone, until it has a result.
    async fn follow<K: Tracked, T>(&self, start: &K, judge: impl Fn(Option<&K>) -> Result<Option<T>>) -> Result<T> {
        let mut last = start.clone();
        let mut progress = Progress::start(self.alone);
        let following = async {
            let (api, name) = (self.cluster.api_of(start), start.name_any());
            let mut changes = pin!(watch_object(api.clone(), &name));
            let mut may_watch = true;
            loop {
                let object = match may_watch {
                    true => changes.next().await.unwrap_or(Ok(None)),
                    false => api.get_opt(&name).await.map_err(watcher::Error::InitialListFailed),
                };
                match object {
                    Ok(object) => {
                        let object = object.filter(|object| object.uid() == start.uid());
                        if let Some(result) = judge(object.as_ref())? {
                            return Ok(result);
                        }
                        if let Some(object) = object {
                            let story =
                                if object.is_current() { &object.story() } else { "Waiting for the controller." };
                            progress.update(&format!("{}: {story}", object.title()));
                            last = object;
                        }
                        if may_watch {
                            continue;
                        }
                    }
                    Err(error) => match refusal(error) {
                        Some(_) if may_watch => may_watch = false,
                        Some(refusal) => return Err(refusal.into()),
                        None => {}
                    },
                }
                tokio::time::sleep(self.patience.interval.max(Duration::from_millis(100))).await;
            }
        };
        let result = tokio::time::timeout(self.patience.timeout, following).await;
        drop(progress);
        let waited = kube::core::Duration::from(self.patience.timeout);
        result.unwrap_or_else(|_| Err(self.failure(&last, &format!("timed out after {waited}, and goes on"))))
    }
}

/// An error that asking again will not mend. Others, such as a restarting API server, pass.
fn refusal(error: watcher::Error) -> Option<kube::Error> {
    let (watcher::Error::InitialListFailed(error)
    | watcher::Error::WatchStartFailed(error)
    | watcher::Error::WatchFailed(error)) = error
    else {
        return None;
    };
    matches!(&error, kube::Error::Api(status) if matches!(status.code, 401 | 403)).then_some(error)
}

/// Reports a deletion that was asked for, after waiting for its end if there is a waiter.
pub async fn report_deletion<K: Tracked>(object: &K, remains: Option<K>, waiter: Option<Waiter<'_>>) -> Result<()> {
    if let (Some(remains), Some(waiter)) = (&remains, waiter) {
        waiter.gone(remains).await?;
    }
    terminal::show_line(format!("deleted {}", object.name_any()))?;
    if remains.is_some() && waiter.is_none() {
        terminal::say(Tone::Faint.of(format!("The {} stays listed until that is done; --wait waits for it.", K::NOUN)));
    }
    Ok(())
}
