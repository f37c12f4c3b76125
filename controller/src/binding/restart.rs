//! Restarts the workloads that use a binding's Secret, on behalf of the recorded user.

use std::collections::HashMap;
use std::time::Duration;

use catalog_api::{Reason, keys};
use catalog_lifecycle::{POD_CREATION_MARGIN, Rollouts, Time};
use catalog_planning::clock::{now, timestamp};
use catalog_rules::wording::some_of;
use catalog_rules::workloads::Replacement;
use catalog_runtime::low_priority;
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use serde_json::json;

use super::BindingEnvironment;
use super::restart_access::Permissions;
use crate::admission;
use crate::queue::Dependency;
use crate::workloads::{ListError, Workload};

/// It owns nothing but the one annotation, so that tools which apply the workload see no conflict and no drift.
const FIELD_MANAGER: &str = "service-catalog-restart";
const FAILED_PATCH_INTERVAL: Duration = Duration::from_secs(30);
const MAX_NAMED_WORKLOADS: usize = 8;
/// A longer list of workloads is gone through on the low-priority thread.
const MAX_ORDINARY_WORKLOADS: usize = 200;
/// About what a map takes for a workload's uid and a small value.
const ENTRY_BYTES: usize = 128;

/// What is remembered of the restarts that follow one rotation.
#[derive(Default, PartialEq)]
pub(super) struct Restarts {
    replaced: Time,
    /// By the uid of the workload. Its owner may remove the annotation again, which must not cause another restart.
    started: HashMap<String, Started>,
    pub permissions: Permissions,
    failed: HashMap<String, FailedPatch>,
}

impl Restarts {
    /// An estimate of the memory that it takes.
    pub fn bytes(&self) -> usize {
        let errors: usize = self.failed.values().map(|failed| failed.error.len()).sum();
        errors + ENTRY_BYTES * (self.started.len() + self.permissions.count() + self.failed.len())
    }
}

#[derive(PartialEq)]
struct FailedPatch {
    retry_at: Time,
    /// From then on it counts as blocked, and no longer as queued.
    give_up_at: Time,
    error: String,
}

impl FailedPatch {
    fn report(&self) -> Report {
        let rollouts = if now() < self.give_up_at { Rollouts::Queued } else { Rollouts::Blocked };
        Report::new(rollouts, format!("cannot be restarted: {}", self.error))
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Started {
    at: Time,
    generation: i64,
}

/// The state of all rollouts, for the condition `RestartingWorkloads`.
pub(super) struct Report {
    pub rollouts: Rollouts,
    pub waits_for_slot: bool,
    pub message: String,
}

impl Report {
    fn new(rollouts: Rollouts, message: impl Into<String>) -> Self {
        Self { rollouts, waits_for_slot: false, message: message.into() }
    }

    pub fn reason(&self) -> Reason {
        match self.rollouts {
            Rollouts::Queued => Reason::RolloutQueued,
            Rollouts::UnderWay(_) | Rollouts::Complete => Reason::RolloutInProgress,
            Rollouts::Blocked | Rollouts::Stuck => Reason::RolloutStuck,
        }
    }
}

impl BindingEnvironment<'_> {
    pub(super) async fn restart_all(&mut self, replaced: Time) -> Report {
        let (context, namespace) = (self.common.context, self.common.namespace().to_owned());
        self.common.item.release_worker();
        let namespaces_with_restarts = || {
            let cache = context.cache.read();
            let keys = cache.find::<catalog_api::Binding>(Dependency::RestartingWorkloads);
            let mut namespaces: Vec<_> = keys.filter_map(|(key, _)| key.namespace.clone()).collect();
            namespaces.dedup();
            namespaces
        };
        context.workloads.recover_slots(namespaces_with_restarts).await;
        if self.restarts.replaced != replaced {
            self.restarts = Restarts { replaced, ..Restarts::default() };
        }

        let list = context.workloads.workloads(&namespace, replaced + POD_CREATION_MARGIN).await;
        let workloads = match &list.items {
            Ok(workloads) => workloads,
            Err(error) => {
                let rollouts = if matches!(error, ListError::Forbidden) { Rollouts::Blocked } else { Rollouts::Queued };
                return Report::new(rollouts, format!("The workloads cannot be restarted: {error}"));
            }
        };
        if workloads.len() > MAX_ORDINARY_WORKLOADS {
            low_priority::switch().await;
        }
        self.restarts.permissions.forget_denials();
        let (secret, mut all) = (self.binding().secret_name().to_owned(), Report::new(Rollouts::Complete, ""));
        let (mut messages, mut unfinished) = (Vec::new(), 0);
        for workload in workloads.iter().filter(|workload| workload.secrets.contains(&secret)) {
            let report = self.restart(workload, replaced + POD_CREATION_MARGIN).await;
            if report.rollouts != Rollouts::Complete {
                all.rollouts = all.rollouts.max(report.rollouts);
                all.waits_for_slot |= report.waits_for_slot;
                messages.extend((unfinished < MAX_NAMED_WORKLOADS).then(|| format!("{workload} {}", report.message)));
                unfinished += 1;
            }
        }
        // The workloads past those that are named are only counted.
        let messages = messages.iter().map(String::as_str).chain(std::iter::repeat("")).take(unfinished);
        Report {
            message: format!("The Secret has new credentials, and {}", some_of(messages, MAX_NAMED_WORKLOADS)),
            ..all
        }
    }

    /// Pods that are created from `current_since` on have the new credentials. The message follows the workload's name.
    async fn restart(&mut self, workload: &Workload, current_since: Time) -> Report {
        let annotated = workload.restarted.filter(|at| *at >= current_since).map(|at| Started { at, generation: 0 });
        let started = self.restarts.started.get(&workload.uid).copied().or(annotated);
        let stuck = |why: &str| Report::new(Rollouts::Stuck, why);
        let started = match (workload.replacement, started) {
            _ if workload.created >= current_since => return Report::new(Rollouts::Complete, ""),
            (Replacement::OnDelete, _) => {
                return stuck("has the update strategy OnDelete, so delete its pods yourself");
            }
            (Replacement::Paused, _) if annotated.is_none() || !workload.is_rolled_out => {
                return Report::new(Rollouts::Blocked, "is paused, so its pods are not replaced");
            }
            (_, None) => return self.start_rollout(workload).await,
            (_, Some(started)) => started,
        };
        let timeout = self.common.context.settings.rollout_timeout;
        match workload.is_rolled_out && workload.generation >= started.generation {
            true if annotated.is_none() => stuck("has had its restart undone, so old pods may be left"),
            true if workload.replacement == Replacement::Partitioned => stuck("has a partition, so old pods are left"),
            true => Report::new(Rollouts::Complete, ""),
            false if now() < started.at + timeout => Report::new(Rollouts::UnderWay(started.at), "is being rolled out"),
            false => stuck(&format!("has not finished its rollout within {}", kube::core::Duration::from(timeout))),
        }
    }

    async fn start_rollout(&mut self, workload: &Workload) -> Report {
        match self.why_user_may_not_restart(workload).await {
            Ok(None) => {}
            Ok(Some(why)) => {
                let command = admission::authorize_command(self.binding());
                let message = format!("is not restarted, because {why} (someone who may patch it can run: {command})");
                return Report::new(Rollouts::Blocked, message);
            }
            Err(error) => return Report::new(Rollouts::Queued, format!("cannot be restarted yet: {error:#}")),
        }
        let (context, failed) = (self.common.context, self.restarts.failed.get(&workload.uid));
        if let Some(failed) = failed.filter(|failed| now() < failed.retry_at) {
            return failed.report();
        }
        if !context.workloads.try_acquire_slot(&self.common.item.request.key, workload) {
            let queued = || Report::new(Rollouts::Queued, "waits for other rollouts to finish");
            return Report { waits_for_slot: true, ..failed.map_or_else(queued, FailedPatch::report) };
        }
        let (at, give_up_at) = (now(), failed.map(|failed| failed.give_up_at));
        let Err(error) = self.annotate_pod_template(workload, at).await else {
            self.restarts.started.insert(workload.uid.clone(), Started { at, generation: workload.generation + 1 });
            self.common
                .normal_event(Reason::RolloutInProgress, &format!("Restarted {workload}, for the new credentials"));
            return Report::new(Rollouts::UnderWay(at), "is being rolled out");
        };
        // After a timeout the patch may have been stored, so the slot is kept until a list shows that, or it expires.
        let code = if let kube::Error::Api(status) = &error { status.code } else { 504 };
        if code != 504 {
            context.workloads.release_slot(workload);
        }
        let is_refusal = matches!(code, 400 | 403 | 422);
        let failed = FailedPatch {
            retry_at: at + FAILED_PATCH_INTERVAL,
            give_up_at: if is_refusal { at } else { give_up_at.unwrap_or(at + context.settings.rollout_timeout) },
            error: format!("{:#}", catalog_runtime::reads::api_error(error)),
        };
        self.restarts.failed.entry(workload.uid.clone()).insert_entry(failed).get().report()
    }

    /// The uid keeps the patch from a new workload of the same name, which may not use the Secret.
    async fn annotate_pod_template(&self, workload: &Workload, at: Time) -> kube::Result<()> {
        let annotations = json!({ keys::RESTARTED_AT: timestamp(at).to_string() });
        let patch = json!({"metadata": {"uid": workload.uid}, "spec": {"template": {"metadata": {"annotations": annotations}}}});
        let options = PatchParams { field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() };
        let collection = Request::new(workload.kind.path(self.common.namespace()));
        let request = collection.patch_metadata(&workload.name, &options, &Patch::Merge(patch));
        self.common.context.client().request_text(request.map_err(kube::Error::BuildRequest)?).await.map(drop)
    }
}
