//! A binding's calls to its broker.

use catalog_lifecycle::{Answer, Call, Failure, Origin, Record, Source, Verb};
use catalog_osb::request::{self, Bind, BindResource};
use catalog_osb::response::BindingDetails;
use catalog_osb::{BrokerError, ErrorCode, Fetched, Outcome, Poll};
use catalog_rules::parameters::Parameters;
use jiff::Timestamp;
use serde_json::Value;

use super::Pass;
use crate::links::Link;
use crate::managed::record::Sent;
use crate::managed::{Obstacle, answers, time};

/// The binding that a call is about.
#[derive(Clone, Copy)]
struct Address<'a> {
    link: &'a Link<'a>,
    instance: request::Target<'a>,
    id: &'a str,
}

impl Pass<'_> {
    pub(super) async fn send(
        &mut self,
        call: &Call<Sent>,
        record: &Record<Sent>,
        parameters: Parameters,
    ) -> Result<Answer, Obstacle> {
        let (link, target) = self.subject.link(self.subject.user_info()).await?;
        let instance = request::Target {
            instance_id: &target.instance_id,
            service_id: &target.service_id,
            plan_id: &target.plan_id,
        };
        let at = Address { link: &link, instance, id: &record.credentials.id };
        Ok(match call {
            Call::Create { repeat, .. } => {
                let request = self.request(at, parameters, None)?;
                let may_exist = *repeat || self.subject.origin() != Origin::Generated;
                self.bind(at, request, !may_exist, true).await
            }
            Call::Rotate { id, repeat, .. } => {
                let is_rotatable = self.subject.route.plan.as_ref().is_some_and(|plan| plan.spec.binding_rotatable);
                let is_alive =
                    record.credentials.expiry.expires_at.is_none_or(|expiry| expiry > time(Timestamp::now()));
                let request = self.request(at, parameters, (is_rotatable && is_alive).then_some(at.id))?;
                let allows_empty = self.rotation_may_be_empty(record);
                let answer = self.bind(Address { id, ..at }, request, allows_empty && !repeat, allows_empty).await;
                self.unless_expired(answer, record)
            }
            Call::Delete | Call::Mitigate => unbind(at, record.is_cleanup(call)).await,
            Call::Revoke(id) => unbind(Address { id, ..at }, record.is_cleanup(call)).await,
            Call::Fetch => self.fetch(at).await,
            Call::Poll(verb) => {
                let at = Address { id: record.rotation_id().map_or(at.id, String::as_str), ..at };
                let token =
                    record.operation.as_ref().and_then(|operation| operation.polling.as_ref()?.token.as_deref());
                let allows_empty = *verb == Verb::Create || self.rotation_may_be_empty(record);
                let answer = self.poll(at, *verb, token, allows_empty).await;
                if *verb == Verb::Rotate { self.unless_expired(answer, record) } else { answer }
            }
            Call::PollRevocation(id) => {
                let unbind = record.credentials.find_retired(id).and_then(|retired| retired.async_unbind.as_ref());
                self.poll(Address { id, ..at }, Verb::Revoke, unbind.and_then(|it| it.token.as_deref()), false).await
            }
            Call::Update { .. } => answers::later(BrokerError::new("a binding cannot be updated")),
        })
    }

    fn request(&self, at: Address, parameters: Parameters, predecessor: Option<&str>) -> Result<Bind, Obstacle> {
        Ok(Bind {
            service_id: at.instance.service_id.into(),
            plan_id: at.instance.plan_id.into(),
            context: Some(self.subject.osb_context(&self.binding().spec.instance_ref.name)),
            parameters: Some(parameters.values).filter(|values| !values.is_empty()),
            bind_resource: Some(BindResource { app_guid: self.subject.own_namespace()?.uid.clone() }),
            predecessor_binding_id: predecessor.map(Into::into),
        })
    }

    /// A binding may have no credentials at all, but working ones are never given up for none.
    fn rotation_may_be_empty(&self, record: &Record<Sent>) -> bool {
        self.has_empty_credentials() || (record.credentials.issued.is_none() && self.secret.is_none())
    }

    /// Fails a rotation whose credentials have expired already, while those in use have not.
    fn unless_expired(&mut self, answer: Answer, record: &Record<Sent>) -> Answer {
        let now = Timestamp::now();
        let old_ones_work =
            self.secret.is_some() && record.credentials.expiry.expires_at.is_none_or(|at| at > time(now));
        let is_useless = |held: &mut BindingDetails| old_ones_work && held.expires_at.is_some_and(|at| at <= now);
        if !matches!(answer, Answer::Done { credentials: true, .. }) || self.held.take_if(is_useless).is_none() {
            return answer;
        }
        let failure = Failure { source: Source::Broker, message: "the new credentials have expired already".into() };
        Answer::Failed { failure, usable: true, repeatable: true }
    }

    /// A broker may tell credentials only once, so an empty 200 to a repeated request does not mean that there are none.
    /// `allows_empty_200` and `allows_empty_201` say which empty answer is taken as it is.
    async fn bind(&mut self, at: Address<'_>, request: Bind, allows_empty_200: bool, allows_empty_201: bool) -> Answer {
        let put = |request: Bind, may_defer| {
            at.link.send(move |caller| async move {
                at.link.client.bind(&caller, at.instance.instance_id, at.id, request, may_defer).await
            })
        };
        let is_retrievable = self.is_retrievable();
        let mut outcome = put(request.clone(), is_retrievable).await;
        if !is_retrievable
            && matches!(&outcome, Outcome::Refused(problem) if problem.code == Some(ErrorCode::AsyncRequired))
        {
            outcome = put(request, true).await;
        }
        match outcome {
            Outcome::Done { created, details }
                if allows_empty_200 || (created && allows_empty_201) || !is_empty(&details) =>
            {
                self.hold(details, !created)
            }
            Outcome::Done { .. } if is_retrievable => match self.fetch(at).await {
                fetched @ Answer::Done { .. } => fetched,
                _ => Answer::Done { existed: true, credentials: false },
            },
            other => answers::of_outcome(other),
        }
    }

    async fn poll(&mut self, at: Address<'_>, verb: Verb, token: Option<&str>, allows_empty: bool) -> Answer {
        let poll = at
            .link
            .send(|caller| async move { at.link.client.poll_binding(&caller, at.instance, at.id, token).await })
            .await;
        if verb.deletes() || self.binding().is_deleting() || !matches!(poll, Poll::Succeeded { .. }) {
            return answers::of_poll(poll);
        }
        // A failed fetch counts as a failed poll, so it is tried again and the binding is not lost over it.
        match self.fetch(at).await {
            Answer::Done { credentials: false, .. } if allows_empty => self.hold(BindingDetails::default(), true),
            answer => answer,
        }
    }

    async fn fetch(&mut self, at: Address<'_>) -> Answer {
        match at
            .link
            .send(|caller| async move { at.link.client.fetch_binding(&caller, at.instance, at.id).await })
            .await
        {
            Fetched::Found(details) if is_empty(&details) => Answer::Done { existed: true, credentials: false },
            Fetched::Found(details) => self.hold(details, true),
            Fetched::NotFound(problem) => Answer::Gone { for_certain: false, failure: answers::failure(problem) },
            Fetched::Error(problem) if matches!(problem.status, None | Some(401 | 408 | 429)) => {
                answers::later(problem)
            }
            Fetched::Error(problem) => {
                Answer::Unclear { failure: answers::failure(problem), orphan: false, usable: true, repeatable: true }
            }
        }
    }

    fn hold(&mut self, details: BindingDetails, existed: bool) -> Answer {
        self.held = Some(details);
        Answer::Done { existed, credentials: true }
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
    details.credentials.values().all(is_blank)
}

async fn unbind(at: Address<'_>, is_cleanup: bool) -> Answer {
    let outcome = at.link.send(|caller| async move { at.link.client.unbind(&caller, at.instance, at.id).await }).await;
    answers::of_deletion(outcome, is_cleanup, at.link).await
}
