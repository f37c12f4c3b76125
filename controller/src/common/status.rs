//! Writing an instance's or binding's status, and removing its finalizer.

use std::time::{Duration, Instant};

use catalog_api::ConditionType::{AdmissionBypassed, Paused, Ready, Reconciling, Stalled};
use catalog_api::{Object, Reason, keys};
use catalog_lifecycle::{DeletionOutcome, DeletionStatus, Observed, Record, WriteResult};
use catalog_planning::Request;
use catalog_rules::wording::quoted;
use catalog_runtime::writes;

use super::conditions::{self, Severity, Summary};
use super::kinds::{ManagedKind, ManagedStatus, SourceRef};
use super::object::ManagedObject;
use crate::admission;

/// A wait that is shorter than this is not reported in status.
const SHORT_WAIT: Duration = Duration::from_secs(3);

impl<Spec: Clone, Status: ManagedStatus> ManagedObject<'_, Spec, Status>
where
    Object<Spec, Status>: ManagedKind,
{
    /// Whether to skip a write of status that would only report a short wait. In a burst of orders such waits end
    /// before anyone could read of them. The object is requeued, to write status if the wait turns out to be long.
    pub fn defer_status(&mut self, observed: &Observed<Request>, stored: &Record<Request>) -> bool {
        let is_same_record =
            Record { observed_generation: stored.observed_generation, ..observed.record.clone() } == *stored;
        if !is_same_record || self.broker_key().is_some_and(|broker| self.context.queue.is_slow(&broker, SHORT_WAIT)) {
            return false;
        }
        let waited = self.memory.deferred_since.get_or_insert_with(Instant::now).elapsed();
        self.deferred_for = Some(waited.clamp(SHORT_WAIT, SHORT_WAIT * 10));
        true
    }

    /// Completes `status` and writes it, unless it equals the stored one. A changed summary is also sent as an Event.
    pub async fn save_status(
        &mut self,
        mut status: Status,
        observed: &Observed<Request>,
        summary: &Summary,
    ) -> anyhow::Result<WriteResult> {
        let (record, progress) = (&observed.record, status.progress_mut());
        // While nothing can be at the broker, the object may still move to another broker or get another id.
        let may_exist =
            record.deletion != DeletionStatus::NotRequired || record.operation.is_some() || record.unconfirmed.any();
        progress.target = self.lookup.target.clone().filter(|_| may_exist);

        let admission = progress.admission.get_or_insert_default();
        admission::record(&*self.object, self.is_checked, admission, &mut progress.conditions);
        admission.external_id = if may_exist { self.object.external_id() } else { "" }.into();
        admission.sources.extend(self.source_versions.clone());
        let sources = self.object.parameter_sources().into_iter().chain(self.object.copied_secrets());
        let sources: Vec<_> = sources.map(|source| SourceRef::status_key(&source)).collect();
        admission.sources.retain(|source, _| sources.contains(source));

        progress.conditions.observe(record.observed_generation.max(0));
        // A paused object's observedGeneration stays behind, but the condition Paused is about the latest spec.
        for pause in progress.conditions.0.iter_mut().filter(|condition| condition.type_ == Paused.as_str()) {
            pause.observed_generation = self.object.metadata.generation;
        }
        progress.last_condition_state = progress.conditions.summary().into();
        progress.warning = progress.conditions.warning();

        (self.memory.deferred_since, self.deferred_for) = (None, None);
        self.memory.secret_values.forget_unneeded(record, observed.desired.deleting);
        if status == self.object.status {
            return Ok(WriteResult::Unchanged);
        }
        let api = self.object.own_api(self.context.client());
        let written = writes::replace_status(&api, self.object.type_meta(), &self.object.metadata, &status).await?;
        if written.is_some() && self.needs_event(summary) {
            self.summary_event(summary);
        }
        if written.is_some() && !self.is_checked && !self.object.status.progress().conditions.holds(AdmissionBypassed) {
            self.warning_event(Reason::AdmissionBypassed, &admission::explanation(&*self.object));
        }
        Ok(self.after_write(written))
    }

    fn needs_event(&self, summary: &Summary) -> bool {
        let conditions = &self.object.status.progress().conditions;
        let mut stored = [Ready, Reconciling, Stalled, Paused].into_iter().filter_map(|type_| conditions.get(type_));
        match summary.severity {
            Severity::InFlight => false,
            // The broker's description of its progress may change at every poll, so only a new reason counts.
            Severity::Ready | Severity::Progressing => !stored.any(|stored| stored.reason == summary.reason.as_str()),
            _ => !stored.any(|stored| stored.message == summary.message),
        }
    }

    fn summary_event(&self, summary: &Summary) {
        match summary.severity {
            Severity::Warning | Severity::Stalled | Severity::Failed(_) => {
                self.warning_event(summary.reason, &summary.message)
            }
            Severity::Ready | Severity::InFlight | Severity::Progressing => {
                self.normal_event(summary.reason, &summary.message)
            }
        }
    }

    /// `ids` names what the broker may still have. `status` is written only if another finalizer keeps the object.
    pub async fn remove_finalizer(
        &mut self,
        mut status: Status,
        observed: &Observed<Request>,
        outcome: DeletionOutcome,
        ids: &str,
    ) -> anyhow::Result<WriteResult> {
        let summary = self.deletion_summary(outcome, ids);
        if self.object.metadata.finalizers.iter().flatten().any(|finalizer| finalizer != keys::FINALIZER) {
            let without_event = Summary { severity: Severity::InFlight, ..summary.clone() };
            conditions::set(&mut status.progress_mut().conditions, observed, &without_event, None);
            if self.save_status(status, observed, &without_event).await? == WriteResult::Conflict {
                return Ok(WriteResult::Conflict);
            }
        }
        let api = self.object.own_api(self.context.client());
        let written = writes::remove_finalizer(&api, &self.object.metadata, keys::FINALIZER).await?;
        if written.is_some() && outcome != DeletionOutcome::NeverSent {
            self.summary_event(&summary);
        }
        Ok(self.after_write(written))
    }

    fn deletion_summary(&self, outcome: DeletionOutcome, ids: &str) -> Summary {
        let (noun, target) = (Object::NOUN, self.lookup.target.as_ref());
        let broker = target.map_or("its broker".into(), |target| format!("broker {}", quoted(&target.broker_name)));
        let (reason, message) = match outcome {
            DeletionOutcome::NeverSent | DeletionOutcome::Deleted => {
                return Summary::new(
                    Severity::Progressing,
                    Object::DELETED,
                    format!("The {noun} is deleted at {broker}"),
                );
            }
            DeletionOutcome::Undeleted => {
                let message = format!("The {noun} {ids} stays at {broker}, and a new object takes it over");
                return Summary::new(Severity::Progressing, Reason::Undeleted, message);
            }
            DeletionOutcome::Retained => {
                (Reason::Retained, format!("The {noun} {ids} stays at {broker}, as deletionPolicy asks"))
            }
            DeletionOutcome::Abandoned => {
                (Reason::Abandoned, format!("The {noun} {ids} is abandoned, and left at {broker}"))
            }
            DeletionOutcome::NeverAccepted => (
                Reason::LeftAtBroker,
                format!("No DELETE is sent for {noun} {ids}: {broker} never accepted it as this object's"),
            ),
        };
        Summary::new(Severity::Warning, reason, message)
    }
}
