//! What is done before and after each call to a broker, for instances and bindings alike.

use catalog_api::{JsonObject, Object, Reason, Target, UserInfo};
use catalog_lifecycle::{Call, OperationKind, Origin, Record, Response};
use catalog_osb::request;
use catalog_planning::{Blocker, Request};
use catalog_rules::parameters::Parameters;

use super::kinds::{ManagedKind, ManagedStatus};
use super::object::ManagedObject;
use super::responses;
use crate::broker_client::BrokerClient;

impl<'a, Spec: Clone, Status: ManagedStatus> ManagedObject<'a, Spec, Status>
where
    Object<Spec, Status>: ManagedKind,
{
    /// An object with no known broker needs no permit. Its call then fails, and reports the missing broker.
    pub fn try_acquire_permit(&self) -> bool {
        self.broker_key().is_none_or(|broker| self.item.try_acquire_permit(&broker))
    }

    pub async fn regain_permit(&self) -> bool {
        let Some(broker) = self.broker_key() else { return true };
        self.item.regain_permit(&broker).await
    }

    /// Returns the real parameters to send with the call, and whether the broker's messages can be redacted, which
    /// takes knowing every secret parameter that the broker has been sent.
    pub async fn start_call(&mut self, call: &Call<Request>, record: &Record<Request>) -> (Parameters, bool) {
        let mut parameters = Parameters::default();
        let secret_values = &mut self.memory.secret_values;
        if let Call::Create { properties, .. } | Call::Update { properties, .. } | Call::Rotate { properties, .. } =
            call
            && let Some((request, resolved)) = self.resolved.iter().find(|(request, _)| request == properties)
        {
            parameters.clone_from(resolved);
            secret_values.remember_parameters(&request.properties.parameter_checksum, &parameters.secrets);
        }
        if secret_values.unknown(record).is_empty() && !secret_values.must_guess(record) {
            return (parameters, true);
        }
        let current = self.merge_parameters(&JsonObject::new(), None).await;
        (parameters, current.is_ok_and(|current| self.memory.secret_values.recover(record, &current)))
    }

    pub async fn broker_client(&self, user: Option<&UserInfo>) -> Result<(BrokerClient<'a>, Target), Blocker> {
        let (broker, target) = self.broker()?;
        let client = self.clients.get(broker).await?.on_behalf_of(user, self.memory.secret_values.redactor());
        self.responses.lock().extend(client.client.options.body_limit.clone());
        Ok((client, target.clone()))
    }

    pub fn osb_context(&self, instance_name: &str) -> request::Context {
        request::Context::kubernetes(&self.context.cluster_id.get(), self.namespace(), instance_name)
    }

    /// Releases the broker's permit, and sends an Event for the results that no condition shows.
    pub fn finish_call(&self, call: &Call<Request>, response: Result<Response, Blocker>, can_redact: bool) -> Response {
        self.item.release_permit();
        let mut response = response.unwrap_or_else(responses::not_sent);
        if !can_redact {
            responses::withhold_broker_message(&mut response);
        }
        match (call.operation_kind(), &response) {
            (OperationKind::OrphanMitigation, _) if response.is_deleted() => {
                self.normal_event(
                    Reason::OrphanMitigationSuccessful,
                    "What the failed attempt may have made is deleted",
                );
            }
            (OperationKind::Revoke, _) if response.is_deleted() && !self.object.is_deleting() => {
                self.normal_event(Reason::OldCredentialsRevoked, "Old credentials are revoked");
            }
            (OperationKind::Create, Response::Done { existed: false, .. }) if self.origin() == Origin::Adopted => {
                self.warning_event(
                    Reason::CreatedAnew,
                    "The broker says that it had nothing under this id, and has made it anew",
                );
            }
            _ => {}
        }
        response
    }
}
