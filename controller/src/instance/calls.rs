//! Sends an instance's calls to its broker.

use catalog_api::{self as api, InstanceResource, Properties, Reason, Target};
use catalog_lifecycle::{Call, Changes, Origin, Record, Response};
use catalog_osb::request::{self, Maintenance, PreviousValues, Provision, Update};
use catalog_osb::response::{InstanceDetails, Resource};
use catalog_osb::{BrokerError, ErrorCode, Fetched, Outcome, Poll};
use catalog_planning::instance::{sends_parameters, sent_version};
use catalog_planning::{Blocker, Request};
use catalog_rules::parameters::Parameters;
use catalog_rules::schema::Quote;
use catalog_rules::wording::{printable, quoted};

use super::InstanceEnvironment;
use crate::broker_client::BrokerClient;
use crate::common::responses;
use crate::queue::Controller;

/// The longest name of a Kubernetes object.
const MAX_NAME_CHARS: usize = 253;

impl InstanceEnvironment<'_> {
    pub(super) async fn send(
        &mut self,
        call: &Call<Request>,
        record: &Record<Request>,
        parameters: Parameters,
    ) -> Result<Response, Blocker> {
        let instance = self.common.object.clone();
        let (sending, accepted) = (record.in_progress_properties(), record.accepted.as_ref());
        let user = sending.and_then(|sent| sent.properties.user_info.as_ref()).or(self.common.user_info());
        let (broker, target) = self.common.broker_client(user).await?;
        // While a change of plan is polled, the specification wants the old plan's id.
        let plan_id = accepted.or(sending).map(|sent| sent.properties.plan_id()).filter(|id| !id.is_empty());
        let at = request::Target {
            instance_id: &instance.spec.external_id,
            service_id: &target.service_id,
            plan_id: plan_id.unwrap_or(&target.plan_id),
        };
        let client = &broker.client;
        Ok(match call {
            Call::Create { properties, repeat, .. } => {
                self.provision(&broker, at, &properties.properties, parameters, *repeat).await?
            }
            Call::Update { properties, changes, .. } => {
                let previous = accepted.cloned().unwrap_or_default().properties;
                let request =
                    self.update_request(&target, &previous, &properties.properties, parameters, *changes).await;
                self.response_of(broker.send(client.update(at.instance_id, request)).await)
            }
            Call::Poll(_) => {
                let token = record.poll_token();
                let poll = broker.send(client.poll_instance(at, token)).await;
                if let Poll::InProgress { resources, .. } | Poll::Succeeded { resources, .. } = &poll {
                    self.keep_resources(resources.as_deref());
                }
                responses::of_poll(poll)
            }
            Call::Delete | Call::OrphanMitigation => {
                let outcome = broker.send(client.deprovision(at)).await;
                responses::of_deletion(outcome, call.is_cleanup(record), &broker).await
            }
            Call::Rotate { .. } | Call::Revoke(_) | Call::PollRevocation(_) | Call::Fetch => responses::try_later(
                BrokerError::new(format!("{:?} is not a call for an instance", call.operation_kind())),
            ),
        })
    }

    async fn provision(
        &mut self,
        broker: &BrokerClient<'_>,
        at: request::Target<'_>,
        properties: &Properties,
        parameters: Parameters,
        repeat: bool,
    ) -> Result<Response, Blocker> {
        let (client, origin) = (&broker.client, self.common.origin());
        if let Some(response) = self.fetch_before_adopting(broker, at).await {
            return Ok(response);
        }
        let cluster_id = self.common.context.cluster_id.get();
        let request = Provision {
            service_id: at.service_id.into(),
            plan_id: properties.plan_id().into(),
            organization_guid: cluster_id,
            space_guid: self.common.own_namespace()?.uid.clone(),
            context: Some(self.common.osb_context(self.instance().name())),
            parameters: Some(parameters.values).filter(|values| !values.is_empty()),
            maintenance_info: maintenance(properties),
        };
        let outcome = broker.send(client.provision(at.instance_id, request)).await;
        // Under a generated id, a conflict can only be with the earlier copy of this request, so the broker is asked how
        // that went. This is done only for a repeat, because after an orphan mitigation the poll would describe the DELETE.
        if matches!(outcome, Outcome::Conflict(_)) && repeat && origin == Origin::Generated {
            match broker.send(client.poll_instance(at, None)).await {
                Poll::InProgress { retry_after, .. } => return Ok(Response::Accepted { token: None, retry_after }),
                succeeded @ Poll::Succeeded { .. } => return Ok(responses::of_poll(succeeded)),
                _ => {}
            }
        }
        Ok(self.response_of(outcome))
    }

    /// A PUT under a mistyped id would create a new, empty service, so the instance is fetched first. `None` means that
    /// it could not be fetched, and that the PUT is sent after all.
    async fn fetch_before_adopting(&mut self, broker: &BrokerClient<'_>, at: request::Target<'_>) -> Option<Response> {
        let adopts = self.common.origin() == Origin::Adopted && self.instance().origin() == Some(api::Origin::Supplied);
        let class = self.common.lookup.class.as_ref()?;
        if !adopts || !class.spec.instance_retrievable || !self.common.api_version().can_fetch() {
            return None;
        }
        match broker.send(broker.client.fetch_instance(at)).await {
            Fetched::Found(details) => Some(self.response_of(Outcome::Done { created: false, details })),
            Fetched::NotFound(error) => {
                let message = format!("there is nothing to adopt under id {}: {error}", quoted(at.instance_id));
                self.common.warning_event(Reason::NothingToAdopt, &message);
                Some(self.response_of(Outcome::Refused(BrokerError { message, ..error })))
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
        let sends_parameters = sends_parameters(changes, previous, &parameters, !self.status().unconfirmed.is_empty());
        let context = self.common.context;
        let class = self.common.lookup.class.as_ref();
        let plan =
            class.and_then(|class| context.cache.read().offerings.plan_by_id(class, properties.plan_id()).cloned());
        let (all, before) = (parameters.values.clone(), previous.clone());
        let to_send = move |own: &Parameters, schemas: &_| {
            plan.map(|plan| own.check_update(schemas, &plan, &before, Quote::Nothing).send)
        };
        let parameters = match sends_parameters {
            true => Some(self.common.with_schemas(parameters, to_send).await.ok().flatten().unwrap_or(all)),
            false => None,
        };
        Update {
            service_id: target.service_id.clone(),
            // The specification makes it optional where the plan stays, but widely used brokers fail without it.
            plan_id: Some(properties.plan_id().to_owned()).filter(|id| !id.is_empty()),
            context: Some(self.common.osb_context(self.instance().name())),
            parameters,
            maintenance_info: sent_version(changes, properties).map(|version| Maintenance { version: version.into() }),
            previous_values: PreviousValues {
                service_id: Some(target.service_id.clone()),
                plan_id: Some(previous.plan_id().to_owned()).filter(|id| !id.is_empty()),
                maintenance_info: maintenance(previous),
            },
        }
    }

    fn keep_resources(&mut self, resources: Option<&[Resource]>) {
        let text = |text: &str| printable(text, MAX_NAME_CHARS);
        let convert = |Resource { kind, namespace, name, state }: &Resource| InstanceResource {
            kind: text(kind),
            namespace: text(namespace),
            name: text(name),
            state: text(state),
        };
        if let Some(resources) = resources {
            self.unsaved.resources = Some(resources.iter().map(convert).collect());
        }
    }

    /// Converts the outcome of a provision or update, and keeps what it says of the instance.
    fn response_of(&mut self, outcome: Outcome<InstanceDetails>) -> Response {
        match &outcome {
            Outcome::Done { details: InstanceDetails { dashboard_url, resources, .. }, .. }
            | Outcome::Accepted { dashboard_url, resources, .. } => {
                self.unsaved.dashboard_url = dashboard_url.clone().or(self.unsaved.dashboard_url.take());
                self.keep_resources(resources.as_deref());
            }
            Outcome::Refused(error) if error.code == Some(ErrorCode::MaintenanceInfoConflict) => {
                // The listed plan is out of date, so the next attempt may work after a relist.
                if let Some(broker) = self.common.broker_key() {
                    self.common.context.queue.retry_now(Controller::Broker, broker);
                }
                return responses::try_later(error.clone());
            }
            _ => {}
        }
        responses::of_outcome(outcome)
    }
}

fn maintenance(properties: &Properties) -> Option<Maintenance> {
    Some(Maintenance { version: properties.maintenance_version.clone() }).filter(|info| !info.version.is_empty())
}
