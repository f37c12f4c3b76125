//! Reconciles the record of an instance.

use catalog_api::Reason;
use catalog_chart::Stage;
use catalog_template::Readiness;

use crate::binding;
use crate::context::Context;
use crate::record::{Binding, DeletionStep, Instance, OperationKind, Phase, Record};
use crate::resources::{Mode, Reconcile};

/// The caller holds the record's lock.
pub async fn reconcile(context: &Context, record: &mut Record<Instance>) -> anyhow::Result<()> {
    let (kind, phase) = (record.operation.kind, record.operation.phase);
    let revision = if phase == Phase::InProgress { record.latest() } else { &record.state.current }.clone();
    let mut reconcile = Reconcile::new(context, record, &revision.template)?;
    let mode = match (kind, phase) {
        (OperationKind::Delete, Phase::InProgress) => {
            let outcome = deprovision(context, &mut reconcile).await?;
            return reconcile.finish(outcome, &revision.parameters).await;
        }
        // After a failed provision or deletion, nothing is done until the platform sends another request.
        (OperationKind::Delete, _) | (OperationKind::Create, Phase::Failed) => {
            return reconcile.finish(Readiness::Ready, &revision.parameters).await;
        }
        (_, Phase::InProgress) => Mode::Operation,
        (_, Phase::Succeeded) => Mode::Repair,
        (_, Phase::Failed) => Mode::AfterFailedUpdate,
    };
    let (compiled, mut scope) = (context.compiled(&revision.template)?, reconcile.record.scope(&revision));
    let outcome = reconcile.apply(&Vec::from_iter(&compiled.resources), &mut scope, mode).await?;
    if outcome == Readiness::Ready && mode != Mode::AfterFailedUpdate {
        reconcile.prune(mode).await;
        let Record { state: instance, releases, operation, .. } = &mut *reconcile.record;
        if mode == Mode::Operation {
            releases.values_mut().for_each(|releases| releases.commit(operation.number));
        }
        instance.is_provisioned = true;
        if let Some(update) = instance.update.take() {
            instance.current = update;
        }
    }
    reconcile.finish(outcome, &revision.parameters).await
}

async fn deprovision(context: &Context, reconcile: &mut Reconcile<'_, Instance>) -> anyhow::Result<Readiness> {
    // From here on a crash must not lead to a repair.
    reconcile.save().await?;
    // The API server reads every record to list an instance's bindings, so that is not repeated at each poll.
    if !reconcile.record.operation.unbound {
        match revoke_abandoned_bindings(context, reconcile).await? {
            Readiness::Ready => reconcile.record.operation.unbound = true,
            unfinished => return Ok(unfinished),
        }
    }
    delete_with_hooks(context, reconcile).await
}

/// The platform unbinds first, so a binding that is left was abandoned. Its credentials are revoked all the same,
/// because they may be for a server that outlives the instance. If that fails, the deprovision goes on, since the usual
/// reason to abandon a binding is that its server is broken.
async fn revoke_abandoned_bindings(
    context: &Context,
    reconcile: &mut Reconcile<'_, Instance>,
) -> anyhow::Result<Readiness> {
    for name in context.records.bindings_of(reconcile.record.name()).await? {
        let Some(mut abandoned) = context.records.get::<Binding>(&name).await? else { continue };
        let is_of_this_attempt = abandoned.operation.started >= reconcile.record.operation.started;
        if abandoned.operation.kind != OperationKind::Delete || !is_of_this_attempt {
            abandoned.start(OperationKind::Delete);
        }
        binding::reconcile(context, &mut abandoned).await?;
        let why = format!("revoking an abandoned binding: {}", abandoned.operation.description);
        match abandoned.operation.phase {
            Phase::Succeeded => {}
            Phase::InProgress => return Ok(Readiness::Waiting(why)),
            Phase::Failed if abandoned.state.is_revoked => return Ok(Readiness::Failed(why)),
            Phase::Failed => {
                let message = format!("An abandoned binding could not be revoked: {}", abandoned.operation.description);
                let mut parameters = reconcile.record.state.current.parameters.clone();
                parameters.insert("binding".into(), abandoned.state.parameters.clone().into());
                reconcile.publish(Reason::Abandoned, &message, &parameters).await;
                abandoned.state.is_revoked = true;
                abandoned.start(OperationKind::Delete);
                context.records.save(&mut abandoned).await?;
                return Ok(Readiness::Waiting(why));
            }
        }
    }
    Ok(Readiness::Ready)
}

/// The offered template can skip a hook that fails, because an instance that is being deleted takes no upgrade.
async fn delete_with_hooks(context: &Context, reconcile: &mut Reconcile<'_, Instance>) -> anyhow::Result<Readiness> {
    if reconcile.record.releases.is_empty() {
        return Ok(reconcile.delete_all().await);
    }
    let offered = context.offerings.stored_spec(&reconcile.record.state.template).unwrap_or_default();
    let is_skipped = |id: &str| offered.charts().any(|(own, chart)| own == id && chart.skip_hooks);
    loop {
        let (outcome, next) = match reconcile.record.deletion {
            DeletionStep::PreDeleteHooks => {
                (reconcile.run_delete_hooks(Stage::BeforeDelete, is_skipped).await?, DeletionStep::Objects)
            }
            DeletionStep::Objects => (reconcile.delete_all().await, DeletionStep::PostDeleteHooks),
            DeletionStep::PostDeleteHooks => {
                (reconcile.run_delete_hooks(Stage::AfterDelete, is_skipped).await?, DeletionStep::ObjectsOfHooks)
            }
            DeletionStep::ObjectsOfHooks => return Ok(reconcile.delete_all().await),
        };
        if outcome != Readiness::Ready {
            return Ok(outcome);
        }
        reconcile.record.deletion = next;
        reconcile.save().await?;
    }
}
