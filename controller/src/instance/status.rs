//! The parts of status that only an instance has.

use catalog_api::ApprovalStatus;
use catalog_api::ConditionType::{Deprecated, Drifted, Ready};
use catalog_api::{Aspect, Class, InstanceStatus, Kind, MaintenanceInfo, Properties, ProvisionStatus, Reason};
use catalog_lifecycle::{Changes, DeletionStatus, Observed, OperationKind, Record, State, WriteResult};
use catalog_planning::Request;
use catalog_planning::record;
use catalog_planning::{clock::timestamp, deletion_delay};
use catalog_rules::wording::quoted;
use jiff::Timestamp;

use super::InstanceEnvironment;
use crate::common::conditions::{self, Severity, Summary};

impl InstanceEnvironment<'_> {
    pub(super) fn record(&self) -> Record<Request> {
        catalog_planning::instance::record(self.instance(), self.status(), &self.common.checksum_key())
    }

    pub(super) async fn save(&mut self, observed: &Observed<Request>, state: State) -> anyhow::Result<WriteResult> {
        self.waits_for_permit = matches!(state, State::WaitingForPermit(_));
        if self.waits_for_permit && self.common.defer_status(observed, &self.record()) {
            return Ok(WriteResult::Unchanged);
        }
        let mut status = self.status_from(&observed.record);
        if state == State::Calling(OperationKind::Create) {
            status.default_provision_parameters = self.defaults.clone().filter(|defaults| !defaults.is_empty());
        }
        let summary = if state == State::Paused {
            conditions::set_paused(&mut status.progress.conditions, self.common.unreadable_blocker())
        } else {
            let summary = self.summary(observed, state);
            conditions::set(&mut status.progress.conditions, observed, &summary, None);
            summary
        };
        let deprecation = self.deprecation().filter(|_| observed.record.accepted.is_some());
        let cause = deprecation.as_deref().map(|message| (Reason::PlanDeprecated, message));
        status.progress.conditions.toggle(Deprecated, cause, Timestamp::now());

        let before = self.common.object.clone();
        let result = self.common.save_status(status, observed, &summary).await?;
        if result != WriteResult::Conflict {
            (self.completed_status, self.unsaved) = Default::default();
            self.send_policy_events(&before.status);
        }
        Ok(result)
    }

    fn send_policy_events(&self, before: &InstanceStatus) {
        let now = &self.instance().status;
        let message = |status: &InstanceStatus| Some(status.progress.conditions.get(Deprecated)?.message.clone());
        if let Some(deprecation) = message(now).filter(|_| message(now) != message(before)) {
            self.common.warning_event(Reason::PlanDeprecated, &deprecation);
        }
        let changed = now.approval.as_ref().filter(|_| now.approval != before.approval);
        if let Some(approval) = changed.filter(|approval| approval.is_approved()) {
            let message = format!("Request {} was approved by {}", approval.request_id, quoted(&approval.decided_by));
            self.common.normal_event(Reason::Approved, &message);
        }
    }

    /// What a deletion delay means for the user, if one applies.
    fn delay_message(&self, observed: &Observed<Request>) -> Option<String> {
        let until = timestamp(observed.desired.instance.kept_until.filter(|until| *until > observed.now)?);
        let (name, namespace) = (self.instance().name(), self.common.namespace());
        let mut message = format!(
            "The service is kept at the broker until {until}. Until then the name {name} stays taken, and a deletion of \
             its namespace waits. To bring it back, run: kubectl catalog undelete {name} -n {namespace}"
        );
        let is_in_namespace = self.common.lookup.plan.as_ref().is_some_and(|plan| plan.traits().deleted_with_namespace);
        if is_in_namespace && self.common.context.cache.read().is_terminating(Some(namespace)) {
            message +=
                ". The service runs in this namespace, which is being deleted, so the delay cannot save its data";
        }
        Some(message)
    }

    fn summary(&self, observed: &Observed<Request>, state: State) -> Summary {
        conditions::summary(observed, state).unwrap_or_else(|| match (state, &self.common.blocker) {
            (State::WaitingForBindings, _) => {
                let mut summary = self.bindings.summary(observed.desired.instance.cascading_deletion);
                summary.message.extend(self.delay_message(observed).map(|delay| format!(". {delay}")));
                summary
            }
            (State::DeletionDelayed, _) => Summary::new(
                Severity::Warning,
                Reason::DeletionDelayed,
                self.delay_message(observed).unwrap_or_default(),
            ),
            (State::Blocked(_), Some(blocker)) => blocker.into(),
            _ if observed.record.unusable => {
                let message = "The broker has said that the instance cannot be used until an update repairs it";
                Summary::new(Severity::Stalled, Reason::UpdateInstanceCallFailed, message)
            }
            _ => self.ready_summary(),
        })
    }

    /// An instance that stays Ready keeps its reason. One that becomes Ready again has been updated.
    fn ready_summary(&self) -> Summary {
        let was_updated =
            match self.status().progress.conditions.holding(Ready).and_then(|ready| Reason::parse(&ready.reason)) {
                Some(reason) => reason == Reason::InstanceUpdatedSuccessfully,
                None => self.status().provision_status == ProvisionStatus::Provisioned,
            };
        let (reason, what) = match was_updated {
            true => (Reason::InstanceUpdatedSuccessfully, "updated"),
            false => (Reason::ProvisionedSuccessfully, "provisioned"),
        };
        Summary::new(Severity::Ready, reason, format!("The instance was {what} successfully"))
    }

    /// The status for `record`, apart from the conditions that report the state.
    pub(super) fn status_from(&self, record: &Record<Request>) -> InstanceStatus {
        let (spec, mut status) = (&self.instance().spec, self.status().clone());
        let accepted = record.accepted.as_ref().map(|sent| &*sent.properties);
        if accepted.is_none() || status.progress.external_properties.as_deref() != accepted {
            status.progress.conditions.toggle(Drifted, None, Timestamp::now());
        }
        status.deprovision_status = record::write(record, &mut status.progress, false);
        status.provision_status = match (accepted, record.deletion, status.provision_status) {
            (Some(_), ..) => ProvisionStatus::Provisioned,
            (None, DeletionStatus::Succeeded, _) | (None, _, ProvisionStatus::Provisioned) => {
                ProvisionStatus::NotProvisioned
            }
            (None, _, stored) => stored,
        };
        let Changes { plan, parameters, maintenance } = record.unconfirmed;
        let aspects = [(plan, Aspect::Plan), (parameters, Aspect::Parameters), (maintenance, Aspect::Maintenance)];
        status.unconfirmed = aspects.into_iter().filter_map(|(is, aspect)| is.then_some(aspect)).collect();
        status.unusable = record.unusable;
        status.dashboard_url = self.unsaved.dashboard_url.clone().or(status.dashboard_url);
        status.resources = self.unsaved.resources.clone().unwrap_or(status.resources);
        // After a failure the broker has reported nothing newer, and mitigation may have deleted the resources.
        if record.operation.is_none() && (accepted.is_none() || record.unconfirmed != Changes::NONE) {
            status.resources.clear();
        }
        status.upgrade_available = self.upgrade_available(accepted);
        status.shared_bindings = self.bindings.shared();
        let is_open = |approval: &ApprovalStatus| !approval.is_approved();
        status.approval = self.approval.clone().filter(|it| !(is_open(it) && self.instance().is_deleting()));
        if !self.instance().is_deleting() {
            let by_policy = self.delay_by_policy(&status);
            status.deletion_delay =
                deletion_delay::recorded(status.deletion_delay.as_ref(), by_policy.as_ref(), Timestamp::now());
        }
        status.kept_until = self.kept_until().filter(|_| accepted.is_some());
        if let Some(class) = spec.class_choice() {
            status.user_specified_class_name = format!("{}/{}", Class::kind_in(class.scope), class.value);
        }
        status.user_specified_plan_name = spec.plan_choice().map_or("", |plan| plan.value).into();
        status
    }

    pub(super) fn upgrade_available(&self, accepted: Option<&Properties>) -> Option<MaintenanceInfo> {
        let (accepted, class) = (accepted?, self.common.lookup.class.as_ref()?);
        let offerings = &self.common.context.cache.read().offerings;
        catalog_planning::instance::upgrade_available(offerings, class, accepted, self.common.api_version())
    }
}
