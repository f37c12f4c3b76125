//! Sends a binding's calls to its broker.

use catalog_lifecycle::{Call, Failure, FailureSource, OperationKind, Origin, Record, Response};
use catalog_osb::request::{self, Bind, BindResource};
use catalog_osb::response::BindingDetails;
use catalog_osb::{BrokerError, ErrorCode, Fetched, Outcome, Poll};
use catalog_planning::clock::time;
use catalog_planning::{Blocker, Request};
use catalog_rules::parameters::Parameters;
use jiff::Timestamp;
use serde_json::Value;

use catalog_planning::binding::fixed_parameters;

use super::BindingEnvironment;
use crate::broker_client::BrokerClient;
use crate::common::responses;

/// The broker, instance and binding id that a call goes to.
#[derive(Clone, Copy)]
struct Address<'a> {
    broker: &'a BrokerClient<'a>,
    instance: request::Target<'a>,
    id: &'a str,
}

impl BindingEnvironment<'_> {
    pub(super) async fn send(
        &mut self,
        call: &Call<Request>,
        record: &Record<Request>,
        parameters: Parameters,
    ) -> Result<Response, Blocker> {
        let (broker, target) = self.common.broker_client(self.common.user_info()).await?;
        let instance = request::Target {
            instance_id: &target.instance_id,
            service_id: &target.service_id,
            plan_id: &target.plan_id,
        };
        let at = Address { broker: &broker, instance, id: &record.credentials.id };
        Ok(match call {
            Call::Create { repeat, .. } => {
                let request = self.bind_request(at, parameters, None)?;
                let may_exist = *repeat || self.common.origin() != Origin::Generated;
                self.bind(at, request, !may_exist, true).await
            }
            Call::Rotate { id, repeat, properties } => {
                let is_rotatable = self.common.lookup.plan.as_ref().is_some_and(|plan| plan.spec.binding_rotatable);
                let has_not_expired =
                    record.credentials.expiry.expires_at.is_none_or(|expiry| expiry > time(Timestamp::now()));
                // A broker may give a successor the rights of its predecessor, whatever the owner has fixed since.
                let is_fixed = self.instance.as_ref().is_some_and(|it| fixed_parameters(self.binding(), it).is_some());
                let is_narrowed =
                    is_fixed && record.accepted.as_ref().is_some_and(|old| old.has_other_values(properties));
                let predecessor = (is_rotatable && has_not_expired && !is_narrowed).then_some(at.id);
                let request = self.bind_request(at, parameters, predecessor)?;
                let allows_empty = self.rotation_may_be_empty(record);
                let response = self.bind(Address { id, ..at }, request, allows_empty && !repeat, allows_empty).await;
                self.unless_expired(response, record)
            }
            Call::Delete | Call::OrphanMitigation => unbind(at, call.is_cleanup(record)).await,
            Call::Revoke(id) => unbind(Address { id, ..at }, call.is_cleanup(record)).await,
            Call::Fetch => self.fetch(at).await,
            Call::Poll(kind) => {
                let at = Address { id: record.rotation_id().map_or(at.id, String::as_str), ..at };
                let token = record.poll_token();
                let allows_empty = *kind == OperationKind::Create || self.rotation_may_be_empty(record);
                let response = self.poll(at, *kind, token, allows_empty).await;
                if *kind == OperationKind::Rotate { self.unless_expired(response, record) } else { response }
            }
            Call::PollRevocation(id) => {
                let unbind = record.credentials.find_superseded(id).and_then(|retired| retired.async_unbind.as_ref());
                self.poll(Address { id, ..at }, OperationKind::Revoke, unbind.and_then(|it| it.token.as_deref()), false)
                    .await
            }
            Call::Update { .. } => responses::try_later(BrokerError::new("a binding cannot be updated")),
        })
    }

    fn bind_request(&self, at: Address, parameters: Parameters, predecessor: Option<&str>) -> Result<Bind, Blocker> {
        Ok(Bind {
            service_id: at.instance.service_id.into(),
            plan_id: at.instance.plan_id.into(),
            context: Some(self.common.osb_context(&self.binding().spec.instance_ref.name)),
            parameters: Some(parameters.values).filter(|values| !values.is_empty()),
            bind_resource: Some(BindResource { app_guid: self.common.own_namespace()?.uid.clone() }),
            predecessor_binding_id: predecessor.map(Into::into),
        })
    }

    /// A binding may have no credentials at all, but working ones are never given up for none.
    fn rotation_may_be_empty(&self, record: &Record<Request>) -> bool {
        self.has_empty_credentials() || (record.credentials.issued.is_none() && self.secret.is_none())
    }

    /// Fails a rotation whose credentials have expired already, while those in use have not.
    fn unless_expired(&mut self, response: Response, record: &Record<Request>) -> Response {
        let now = Timestamp::now();
        let old_ones_work =
            self.secret.is_some() && record.credentials.expiry.expires_at.is_none_or(|at| at > time(now));
        let is_useless = |pending_credentials: &mut BindingDetails| {
            old_ones_work && pending_credentials.expires_at.is_some_and(|at| at <= now)
        };
        if !matches!(response, Response::Done { credentials: true, .. })
            || self.pending_credentials.take_if(is_useless).is_none()
        {
            return response;
        }
        let failure =
            Failure { source: FailureSource::Broker, message: "the new credentials have expired already".into() };
        Response::Failed { failure, usable: true, repeatable: true }
    }

    /// A broker may tell credentials only once, so an empty 200 to a repeated request does not mean that there are none.
    /// `allows_empty_200` and `allows_empty_201` say which empty answer is taken as it is.
    async fn bind(
        &mut self,
        at: Address<'_>,
        request: Bind,
        allows_empty_200: bool,
        allows_empty_201: bool,
    ) -> Response {
        let put = |request: Bind, may_defer| {
            at.broker.send(at.broker.client.bind(at.instance.instance_id, at.id, request, may_defer))
        };
        // The credentials of an asynchronous bind have to be fetched, so 202 is allowed up front only if they can be.
        let is_retrievable = self.is_retrievable();
        let mut outcome = put(request.clone(), is_retrievable).await;
        if !is_retrievable
            && matches!(&outcome, Outcome::Refused(error) if error.code == Some(ErrorCode::AsyncRequired))
        {
            outcome = put(request, true).await;
        }
        match outcome {
            Outcome::Done { created, details }
                if allows_empty_200 || (created && allows_empty_201) || !is_empty(&details) =>
            {
                self.keep_credentials(details, !created)
            }
            Outcome::Done { .. } if is_retrievable => match self.fetch(at).await {
                fetched @ Response::Done { .. } => fetched,
                _ => Response::Done { existed: true, credentials: false },
            },
            other => responses::of_outcome(other),
        }
    }

    async fn poll(
        &mut self,
        at: Address<'_>,
        kind: OperationKind,
        token: Option<&str>,
        allows_empty: bool,
    ) -> Response {
        let poll = at.broker.send(at.broker.client.poll_binding(at.instance, at.id, token)).await;
        if kind.deletes() || self.binding().is_deleting() || !matches!(poll, Poll::Succeeded { .. }) {
            return responses::of_poll(poll);
        }
        // A failed fetch counts as a failed poll, so that it is retried and does not start an orphan mitigation.
        match self.fetch(at).await {
            Response::Done { credentials: false, .. } if allows_empty => {
                self.keep_credentials(BindingDetails::default(), true)
            }
            response => response,
        }
    }

    async fn fetch(&mut self, at: Address<'_>) -> Response {
        match at.broker.send(at.broker.client.fetch_binding(at.instance, at.id)).await {
            Fetched::Found(details) if is_empty(&details) => Response::Done { existed: true, credentials: false },
            Fetched::Found(details) => self.keep_credentials(details, true),
            Fetched::NotFound(error) => Response::Gone { for_certain: false, failure: responses::failure(error) },
            Fetched::Error(error) if matches!(error.status, None | Some(401 | 408 | 429)) => {
                responses::try_later(error)
            }
            Fetched::Error(error) => {
                Response::Unclear { failure: responses::failure(error), orphan: false, usable: true, repeatable: true }
            }
        }
    }

    fn keep_credentials(&mut self, details: BindingDetails, existed: bool) -> Response {
        self.pending_credentials = Some(details);
        Response::Done { existed, credentials: true }
    }
}

/// Whether the broker gave no credentials, or only blank ones.
pub(super) fn is_empty(details: &BindingDetails) -> bool {
    fn is_blank(value: &Value) -> bool {
        match value {
            Value::Object(members) => members.values().all(is_blank),
            Value::Array(items) => items.iter().all(is_blank),
            _ => value.is_null() || value == "",
        }
    }
    details.credentials.parse().values().all(is_blank)
}

async fn unbind(at: Address<'_>, is_cleanup: bool) -> Response {
    let outcome = at.broker.send(at.broker.client.unbind(at.instance, at.id)).await;
    responses::of_deletion(outcome, is_cleanup, at.broker).await
}
