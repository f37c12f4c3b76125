use anyhow::{Context, Result, bail, ensure};
use catalog_api::{ApprovalState, Decision, Instance, keys};
use kube::ResourceExt;

use crate::{
    catalog::Catalog,
    cluster::{CatalogKind, Cluster},
    completion,
    flags::DryRunFlag,
    state::HasStatus,
    terminal::{self, prompt::Confirmation},
    views,
    wait::WaitFlags,
};

#[derive(clap::Args)]
pub struct Args {
    /// The instance
    #[arg(add = completion::instances())]
    name: String,
    /// Why; it is shown in the instance's status
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Fail unless this is still the request, as `get approvals` names it
    #[arg(long, value_name = "ID")]
    request: Option<String>,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    dry_run: DryRunFlag,
}

impl Args {
    pub async fn decide(self, cluster: &Cluster, approved: bool) -> Result<()> {
        let (cluster, name) = (&self.dry_run.apply(cluster), &self.name);
        let reason = self.reason.clone().unwrap_or_default();
        ensure!(approved || !reason.trim().is_empty(), "say why with --reason, so that the team knows what to change");
        let (instance, waiter) = (cluster.get::<Instance>(name).await?, self.wait.limits.waiter(cluster));
        ensure!(!instance.is_deleting(), "instance {name} is being deleted");
        let is_polled = |instance: &Instance| instance.status.progress.async_op_in_progress;
        let instance = waiter.seen(&instance, |it| it.is_current() || is_polled(it)).await?;
        let Some(approval) = instance.status.approval.as_deref().filter(|it| !it.is_approved()) else {
            bail!("instance {name} is not waiting for approval: {}", instance.status_message());
        };
        let request_id = &approval.request_id;
        if self.request.as_ref().is_some_and(|shown| shown != request_id) {
            bail!(
                "the request of instance {name} has changed, and is now {request_id}; look at it again with --dry-run"
            );
        }
        let catalog = Catalog::for_instances(cluster, std::slice::from_ref(&instance)).await?;
        terminal::print(&views::approval::request(&instance, approval, &catalog))?;

        let decision = serde_json::to_string(&Decision { request_id: request_id.clone(), approved, reason })?;
        let edit =
            |instance: &mut Instance| drop(instance.annotations_mut().insert(keys::DECIDE.into(), decision.clone()));
        if !cluster.is_dry_run() && self.confirmation.is_needed() {
            cluster.rehearsal().change(&instance, edit).await?;
            self.confirmation.require(if approved { "Approve this request?" } else { "Deny this request?" })?;
        }
        let written = cluster.change(&instance, edit).await?;
        let (state, result) =
            if approved { (ApprovalState::Approved, "approved") } else { (ApprovalState::Denied, "denied") };
        if cluster.is_dry_run() {
            return cluster.report(format!("{result} {name}"));
        }
        ensure!(
            written.annotation(keys::DECIDE).is_none(),
            "the admission webhook has not signed the decision; run doctor"
        );
        let is_answered = |it: &Instance| {
            it.status.approval.as_ref().is_none_or(|now| now.request_id != *request_id || now.state == state)
        };
        let instance = waiter.seen(&written, is_answered).await?;
        let current = instance.status.approval.as_ref().filter(|now| now.request_id == *request_id);
        current.with_context(|| {
            format!(
                "the request of {} changed meanwhile, so the decision does not apply; run this again",
                instance.title()
            )
        })?;
        cluster.report(format!("{result} {name}"))?;
        if approved {
            self.wait.ready(cluster, instance, format!("Instance {name} is ready.")).await?;
        }
        Ok(())
    }
}
