//! `--wait`: watches one object until it is ready or deleted.

use std::{cell::Cell, pin::pin, time::Duration};

use anyhow::{Result, anyhow, bail};
use catalog_api::ConditionType;
use futures::StreamExt;
use kube::{ResourceExt, runtime::watcher};

use crate::{
    cluster::{Cluster, is_denied},
    state::HasStatus,
    terminal::{self, Color, progress::Progress},
    unreadable::is_unreadable,
    value_parsers::parse_duration,
};

#[derive(clap::Args, Clone, Copy)]
pub struct TimeoutFlags {
    /// How long to wait; -1 means no limit
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_timeout, allow_hyphen_values = true)]
    timeout: Duration,
    /// The polling interval, used if you may not watch the object
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_duration, hide_short_help = true)]
    interval: Duration,
}

#[derive(clap::Args, Clone, Copy)]
pub struct WaitFlags {
    /// Show progress until it is done; exit 1 if it fails
    #[arg(long)]
    pub wait: bool,
    #[command(flatten)]
    pub limits: TimeoutFlags,
}

impl WaitFlags {
    pub fn waiter(self, cluster: &Cluster) -> Option<Waiter<'_>> {
        (self.wait && !cluster.is_dry_run()).then(|| self.limits.waiter(cluster))
    }

    /// With `--wait`, waits until the object is Ready and prints `message`. Returns the latest version that was seen.
    pub async fn ready<K: HasStatus>(self, cluster: &Cluster, written: K, message: String) -> Result<K> {
        let Some(waiter) = self.waiter(cluster) else { return Ok(written) };
        waiter.ready(&written).await.inspect(|_| terminal::done(message))
    }

    /// Prints `result` for a deletion, with `--wait` once the object is gone. `remains` is what the deletion returned.
    pub async fn deleted<K: HasStatus>(self, cluster: &Cluster, remains: Option<K>, result: String) -> Result<()> {
        if let (Some(remains), Some(waiter)) = (&remains, self.waiter(cluster)) {
            waiter.gone(remains).await?;
        }
        cluster.report(result)?;
        if remains.is_some() && !self.wait {
            terminal::info(
                Color::Dim.of(format!("The {} stays listed until that is done; --wait waits for it.", K::SINGULAR)),
            );
        }
        Ok(())
    }
}

impl TimeoutFlags {
    pub fn limit(self) -> Duration {
        self.timeout
    }

    pub fn waiter(self, cluster: &Cluster) -> Waiter<'_> {
        Waiter { cluster, limits: self, with_spinner: true }
    }
}

fn parse_timeout(text: &str) -> Result<Duration, String> {
    if text == "-1" { Ok(Duration::MAX) } else { parse_duration(text) }
}

#[derive(Clone, Copy)]
pub struct Waiter<'a> {
    cluster: &'a Cluster,
    limits: TimeoutFlags,
    with_spinner: bool,
}

impl Waiter<'_> {
    /// For concurrent waits, which cannot share a spinner.
    pub fn without_spinner(self) -> Self {
        Self { with_spinner: false, ..self }
    }

    /// Waits until the spec that was just written, or a later one, is Ready.
    pub async fn ready<K: HasStatus>(&self, written: &K) -> Result<K> {
        self.until(written, |object| object.is_ready()).await
    }

    /// Waits until `is_done` holds. Fails early if the object is deleted, paused or has failed.
    pub async fn until<K: HasStatus>(&self, written: &K, is_done: impl Fn(&K) -> bool) -> Result<K> {
        let failures_when_accepted = Cell::new(None);
        self.follow(written, |object| match object {
            Some(object) if is_done(object) => Ok(Some(object.clone())),
            Some(object) if is_unreadable(object) => Err(self.failure(object, "is unreadable")),
            Some(object) if !object.is_terminating() => {
                self.check(object)?;
                self.check_accepted_operation(object, &failures_when_accepted).map(|()| None)
            }
            _ => bail!("{} was deleted meanwhile", written.title()),
        })
        .await
    }

    /// Waits until a deleted object is gone.
    pub async fn gone<K: HasStatus>(&self, deleted: &K) -> Result<()> {
        self.follow(deleted, |object| match object {
            None => Ok(Some(())),
            Some(object) => self.check(object).map(|()| None),
        })
        .await
    }

    /// Waits until `is_done` holds or the object is gone, whatever its conditions say.
    pub async fn until_or_gone<K: HasStatus>(&self, written: &K, is_done: impl Fn(&K) -> bool) -> Result<()> {
        self.follow(written, |object| Ok(object.is_none_or(&is_done).then_some(()))).await
    }

    /// The first version of the object of which `is_wanted` holds. It fails if the object is gone or paused.
    pub async fn seen<K: HasStatus>(&self, known: &K, is_wanted: impl Fn(&K) -> bool) -> Result<K> {
        if is_wanted(known) {
            return Ok(known.clone());
        }
        self.follow(known, |object| match object {
            Some(object) if is_wanted(object) => Ok(Some(object.clone())),
            Some(object) if object.conditions().holds(ConditionType::Paused) => Err(self.failure(object, "is paused")),
            Some(_) => Ok(None),
            None => bail!("{} was deleted meanwhile", known.title()),
        })
        .await
    }

    fn check<K: HasStatus>(&self, object: &K) -> Result<()> {
        let pause = object.conditions().holding(ConditionType::Paused);
        let paused = pause.is_some_and(|pause| pause.observed_generation >= object.meta().generation);
        match object.blocking_condition() {
            Some(stop) => Err(self.failure(object, &format!("failed ({})", stop.reason))),
            None if paused => Err(self.failure(object, "is paused")),
            // The controller keeps retrying, but the broker's URL or Secret nearly always has to be corrected.
            None if object.is_unreachable() => Err(self.failure(object, "is not ready")),
            None => Ok(()),
        }
    }

    /// Fails if the broker accepted an operation and then reported it as failed, although the controller will retry it.
    /// Transient errors, such as a lost connection or a 500, do not end the wait.
    fn check_accepted_operation<K: HasStatus>(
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

    pub fn failure<K: HasStatus>(&self, object: &K, what: &str) -> anyhow::Error {
        let advice = object.advice().map(|advice| format!("\n{advice}")).unwrap_or_default();
        let details =
            self.cluster.command_in(object.meta().namespace.as_deref(), format!("describe {}", object.title()));
        anyhow!("{} {what}: {}{advice}\nDetails: {details}", object.title(), object.status_message())
    }

    /// Calls `evaluate` with each version of the object, or `None` once it is gone, until it returns a result.
    async fn follow<K: HasStatus, T>(
        &self,
        start: &K,
        evaluate: impl Fn(Option<&K>) -> Result<Option<T>>,
    ) -> Result<T> {
        let mut last = start.clone();
        let mut progress = Progress::start(self.with_spinner);
        let following = async {
            let (api, name) = (self.cluster.api_of(start), start.name_any());
            let mut changes = pin!(api.watch_object(&name));
            let mut may_watch = true;
            loop {
                let object = match may_watch {
                    true => changes.next().await.unwrap_or(Ok(None)),
                    false => api.get_opt(&name).await.map_err(watcher::Error::InitialListFailed),
                };
                match object {
                    Ok(object) => {
                        let object = object.filter(|object| object.uid() == start.uid());
                        if let Some(result) = evaluate(object.as_ref())? {
                            return Ok(result);
                        }
                        if let Some(object) = object {
                            let message = if object.is_current() {
                                &object.status_message()
                            } else {
                                "Waiting for the controller."
                            };
                            progress.update(&format!("{}: {message}", object.title()));
                            last = object;
                        }
                        if may_watch {
                            continue;
                        }
                    }
                    Err(error) => match auth_error(error) {
                        Some(_) if may_watch => may_watch = false,
                        Some(auth_error) => return Err(auth_error.into()),
                        None => {}
                    },
                }
                tokio::time::sleep(self.limits.interval.max(Duration::from_millis(100))).await;
            }
        };
        let result = tokio::time::timeout(self.limits.timeout, following).await;
        drop(progress);
        let waited = kube::core::Duration::from(self.limits.timeout);
        result.unwrap_or_else(|_| {
            Err(self.failure(&last, &format!("timed out after {waited} (the operation continues)")))
        })
    }
}

/// Returns an error that a retry cannot fix.
fn auth_error(error: watcher::Error) -> Option<kube::Error> {
    let (watcher::Error::InitialListFailed(error)
    | watcher::Error::WatchStartFailed(error)
    | watcher::Error::WatchFailed(error)) = error
    else {
        return None;
    };
    is_denied(&error).then_some(error)
}
