//! A binding's calls to its broker.

use catalog_lifecycle::{Answer, Call, Origin, Record, Verb};
use catalog_osb::request::{self, Bind, BindResource};
use catalog_osb::response::BindingDetails;
use catalog_osb::{ErrorCode, Fetched, Outcome, Poll, Problem};
use catalog_rules::parameters::Parameters;
use jiff::Timestamp;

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
        let binding = self.subject.object.clone();
        let (link, target) = self.subject.link(binding.spec.user_info.as_ref()).await?;
        let instance = request::Target {
            instance_id: &target.instance_id,
            service_id: &target.service_id,
            plan_id: &target.plan_id,
        };
        let at = Address { link: &link, instance, id: &record.credentials.id };
        Ok(match call {
            Call::Create { repeat, .. } => {
                let request = self.request(at, parameters, None)?;
                self.bind(at, request, *repeat || self.subject.origin() != Origin::Generated).await
            }
            Call::Rotate { id, repeat, .. } => {
                let is_rotatable = self.subject.route.plan.as_ref().is_some_and(|plan| plan.spec.binding_rotatable);
                let is_alive =
                    record.credentials.expiry.expires_at.is_none_or(|expiry| expiry > time(Timestamp::now()));
                let request = self.request(at, parameters, (is_rotatable && is_alive).then_some(at.id))?;
                self.bind(Address { id, ..at }, request, *repeat).await
            }
            Call::Delete | Call::Mitigate => unbind(at).await,
            Call::Revoke(id) => unbind(Address { id, ..at }).await,
            Call::Fetch => self.fetch(at).await,
            Call::Poll(verb) => {
                let operation = record.operation.as_ref();
                let at =
                    Address { id: operation.and_then(|operation| operation.subject.as_deref()).unwrap_or(at.id), ..at };
                self.poll(at, *verb, operation.and_then(|operation| operation.polling.as_ref()?.token.as_deref())).await
            }
            Call::Update { .. } => answers::later(Problem::new("a binding cannot be updated")),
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

    /// `may_exist`: the broker may have told the credentials before, so an answer without any does not mean none.
    async fn bind(&mut self, at: Address<'_>, request: Bind, may_exist: bool) -> Answer {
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
            Outcome::Done { created, details } if created || !may_exist || !details.credentials.is_empty() => {
                self.hold(details, !created)
            }
            Outcome::Done { .. } if is_retrievable => match self.fetch(at).await {
                fetched @ Answer::Done { .. } => fetched,
                _ => Answer::Done { existed: true, credentials: false },
            },
            other => answers::of_outcome(other),
        }
    }

    async fn poll(&mut self, at: Address<'_>, verb: Verb, token: Option<&str>) -> Answer {
        let poll = at
            .link
            .send(|caller| async move { at.link.client.poll_binding(&caller, at.instance, at.id, token).await })
            .await;
        if verb.deletes() || self.binding().is_deleting() || !matches!(poll, Poll::Succeeded { .. }) {
            return answers::of_poll(poll);
        }
        // A failed fetch counts as a failed poll, so it is tried again and the binding is not lost over it.
        match self.fetch(at).await {
            // A binding may have no credentials at all. Those that work are never given up for none.
            Answer::Done { credentials: false, .. } if verb == Verb::Create => {
                self.hold(BindingDetails::default(), true)
            }
            answer => answer,
        }
    }

    async fn fetch(&mut self, at: Address<'_>) -> Answer {
        match at
            .link
            .send(|caller| async move { at.link.client.fetch_binding(&caller, at.instance, at.id).await })
            .await
        {
            Fetched::Found(details) if details.credentials.is_empty() => {
                Answer::Done { existed: true, credentials: false }
            }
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

async fn unbind(at: Address<'_>) -> Answer {
    answers::of_outcome(
        at.link.send(|caller| async move { at.link.client.unbind(&caller, at.instance, at.id).await }).await,
    )
}
