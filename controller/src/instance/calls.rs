//! An instance's calls to its broker.

use catalog_api::{Origin as Mark, Properties, Reason, Target};
use catalog_lifecycle::{Answer, Call, Changes, Origin, Record};
use catalog_osb::request::{self, Maintenance, PreviousValues, Provision, Update};
use catalog_osb::response::InstanceDetails;
use catalog_osb::{BrokerError, ErrorCode, Fetched, Outcome, Poll};
use catalog_rules::parameters::Parameters;
use catalog_rules::schema::Quote;
use catalog_rules::wording::quoted;

use super::Pass;
use crate::links::Link;
use crate::managed::record::Sent;
use crate::managed::{Obstacle, answers};
use crate::queue::JobKind;

impl Pass<'_> {
    pub(super) async fn send(
        &mut self,
        call: &Call<Sent>,
        record: &Record<Sent>,
        parameters: Parameters,
    ) -> Result<Answer, Obstacle> {
        let instance = self.subject.object.clone();
        let (sending, accepted) =
            (record.operation.as_ref().and_then(|it| it.properties.as_ref()), record.accepted.as_ref());
        let user = sending.and_then(|sent| sent.0.user_info.as_ref()).or(self.subject.user_info());
        let (link, target) = self.subject.link(user).await?;
        // While a change of plan is polled, the instance still has the old one.
        let plan_id = accepted.or(sending).map(|sent| sent.0.plan_id()).filter(|id| !id.is_empty());
        let at = request::Target {
            instance_id: &instance.spec.external_id,
            service_id: &target.service_id,
            plan_id: plan_id.unwrap_or(&target.plan_id),
        };
        let client = &link.client;
        Ok(match call {
            Call::Create { properties, repeat, .. } => {
                self.provision(&link, at, &properties.0, parameters, *repeat).await?
            }
            Call::Update { properties, changes, .. } => {
                let previous = accepted.cloned().unwrap_or_default().0;
                let request = self.update_request(&target, &previous, &properties.0, parameters, *changes).await;
                self.changed(
                    link.send(|caller| async move { client.update(&caller, at.instance_id, request).await }).await,
                )
            }
            Call::Poll(_) => {
                let token =
                    record.operation.as_ref().and_then(|operation| operation.polling.as_ref()?.token.as_deref());
                answers::of_poll(
                    link.send(|caller| async move { client.poll_instance(&caller, at, token).await }).await,
                )
            }
            Call::Delete | Call::Mitigate => {
                let outcome = link.send(|caller| async move { client.deprovision(&caller, at).await }).await;
                answers::of_deletion(outcome, record.is_cleanup(call), &link).await
            }
            Call::Rotate { .. } | Call::Revoke(_) | Call::PollRevocation(_) | Call::Fetch => {
                answers::later(BrokerError::new(format!("{:?} is not a call for an instance", call.verb())))
            }
        })
    }

    async fn provision(
        &mut self,
        link: &Link<'_>,
        at: request::Target<'_>,
        properties: &Properties,
        parameters: Parameters,
        repeat: bool,
    ) -> Result<Answer, Obstacle> {
        let (client, origin) = (&link.client, self.subject.origin());
        if let Some(answer) = self.look_before_adopting(link, at).await {
            return Ok(answer);
        }
        let cluster_id = self.subject.context.cluster_id.read().clone();
        let request = Provision {
            service_id: at.service_id.into(),
            plan_id: properties.plan_id().into(),
            organization_guid: cluster_id,
            space_guid: self.subject.own_namespace()?.uid.clone(),
            context: Some(self.subject.osb_context(self.instance().name())),
            parameters: Some(parameters.values).filter(|values| !values.is_empty()),
            maintenance_info: maintenance(properties),
        };
        let outcome = link.send(|caller| async move { client.provision(&caller, at.instance_id, request).await }).await;
        // Only this very request can be under a generated id, and the broker may be able to say how it went. After a
        // mitigation it would speak of that.
        if matches!(outcome, Outcome::Conflict(_)) && repeat && origin == Origin::Generated {
            match link.send(|caller| async move { client.poll_instance(&caller, at, None).await }).await {
                Poll::InProgress { retry_after, .. } => return Ok(Answer::Accepted { token: None, retry_after }),
                succeeded @ Poll::Succeeded { .. } => return Ok(answers::of_poll(succeeded)),
                _ => {}
            }
        }
        Ok(self.changed(outcome))
    }

    /// A mistyped id should not order a new, empty service. Where the broker cannot be asked, the PUT has to tell.
    async fn look_before_adopting(&mut self, link: &Link<'_>, at: request::Target<'_>) -> Option<Answer> {
        let adopts = self.subject.origin() == Origin::Claimed && self.instance().origin() == Some(Mark::Supplied);
        let class = self.subject.route.class.as_ref()?;
        if !adopts || !class.spec.instance_retrievable || !self.subject.api_version().can_fetch() {
            return None;
        }
        let client = &link.client;
        match link.send(|caller| async move { client.fetch_instance(&caller, at).await }).await {
            Fetched::Found(details) => Some(self.changed(Outcome::Done { created: false, details })),
            Fetched::NotFound(problem) => {
                let message = format!("there is nothing to adopt under id {}: {problem}", quoted(at.instance_id));
                self.subject.publish(true, Reason::NothingToAdopt, &message);
                Some(self.changed(Outcome::Refused(BrokerError { message, ..problem })))
            }
            Fetched::Error(_) => None,
        }
    }

    async fn update_request(
        &self,
        target: &Target,
        previous: &Properties,
        properties: &Properties,
        parameters: Parameters,
        changes: Changes,
    ) -> Update {
        // A forced update of an instance that never had parameters must not read as "remove them all".
        let sends_parameters = changes.parameters
            && !(parameters.values.is_empty() && previous.parameter_checksum.is_empty() && !self.is_unconfirmed());
        let context = self.subject.context.clone();
        let class = self.subject.route.class.as_ref();
        let plan =
            class.and_then(|class| context.cache.read().offerings.plan_by_id(class, properties.plan_id()).cloned());
        let (all, before) = (parameters.values.clone(), previous.clone());
        let to_send =
            move || plan.map(|plan| parameters.check_update(&context.schemas, &plan, &before, Quote::Nothing).send);
        let parameters = match sends_parameters {
            true => Some(tokio::task::spawn_blocking(to_send).await.ok().flatten().unwrap_or(all)),
            false => None,
        };
        Update {
            service_id: target.service_id.clone(),
            // The specification makes it optional where the plan stays, but widely used brokers fail without it.
            plan_id: Some(properties.plan_id().to_owned()).filter(|id| !id.is_empty()),
            context: Some(self.subject.osb_context(self.instance().name())),
            parameters,
            maintenance_info: maintenance(properties).filter(|_| changes.maintenance || changes.plan),
            previous_values: PreviousValues {
                service_id: Some(target.service_id.clone()),
                plan_id: Some(previous.plan_id().to_owned()).filter(|id| !id.is_empty()),
                maintenance_info: maintenance(previous),
            },
        }
    }

    fn is_unconfirmed(&self) -> bool {
        !self.status().unconfirmed.is_empty()
    }

    /// Takes from the answer to a provision or update what only an instance has.
    fn changed(&mut self, outcome: Outcome<InstanceDetails>) -> Answer {
        match &outcome {
            Outcome::Done { details: InstanceDetails { dashboard_url, .. }, .. }
            | Outcome::Accepted { dashboard_url, .. } => {
                self.dashboard_url = dashboard_url.clone().or(self.dashboard_url.take());
            }
            Outcome::Refused(problem) if problem.code == Some(ErrorCode::MaintenanceInfoConflict) => {
                // Our copy of the catalog is out of date. With a fresh one the next attempt may work.
                if let Some(broker) = self.subject.broker_key() {
                    self.subject.context.queue.nudge(JobKind::Broker, broker);
                }
                return answers::later(problem.clone());
            }
            _ => {}
        }
        answers::of_outcome(outcome)
    }
}

fn maintenance(properties: &Properties) -> Option<Maintenance> {
    Some(Maintenance { version: properties.maintenance_version.clone() }).filter(|info| !info.version.is_empty())
}
