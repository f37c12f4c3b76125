//! The steps before and after a call that are the same for instances and bindings.

use std::sync::Arc;

use catalog_api::{Broker, JsonObject, Object, ParametersFrom, Reason, Target, UserInfo};
use catalog_lifecycle::{Answer, Call, Origin, Prepared, Record, Verb};
use catalog_osb::request;
use catalog_rules::Findings;
use catalog_rules::parameters::Parameters;
use catalog_rules::schema::Schemas;
use catalog_rules::wording::quoted;

use super::record::Sent;
use super::subject::Whole;
use super::{Halt, Managed, Obstacle, Subject, answers, sources};
use crate::cache::{Namespace, Stored};
use crate::links::Link;
use crate::topic::Topic;

impl<'a, Spec: Clone, Status: Managed> Subject<'a, Spec, Status>
where
    Object<Spec, Status>: Whole,
{
    pub fn own_namespace(&self) -> Result<Arc<Namespace>, Obstacle> {
        self.run.hope_for(Topic::Namespace(self.namespace()));
        let namespace = self.context.cache.read().namespaces.get(self.namespace()).cloned();
        let message = "its namespace is being deleted, or is not known yet";
        namespace
            .filter(|it| !it.terminating)
            .ok_or(Obstacle::waiting(Reason::ErrorFindingNamespaceForInstance, message))
    }

    pub fn broker(&self) -> Result<(&Arc<Broker>, &Target), Obstacle> {
        let missing = |message| Obstacle::waiting(Reason::ReferencesNonexistentBroker, message);
        let Some(target) = &self.route.target else {
            return Err(missing("its class is not listed, so its broker is not known".into()));
        };
        let unregistered = || missing(format!("broker {} is not registered", quoted(&target.broker_name)));
        Ok((self.route.broker.as_ref().ok_or_else(unregistered)?, target))
    }

    pub fn check_broker_takes_orders(&self) -> Result<(), Obstacle> {
        let (broker, _) = self.broker()?;
        let message = || {
            format!(
                "broker {} is being deleted, and takes no new orders; to keep it, run `kubectl catalog recover broker {}`",
                quoted(broker.name()),
                broker.name()
            )
        };
        if broker.is_deleting() {
            Err(Obstacle::stalled(Reason::ReferencesNonexistentBroker, message()))
        } else {
            Ok(())
        }
    }

    /// Two webhooks can admit one id at the same moment. Whoever has it at the broker keeps it, or else the older.
    pub fn check_sole_holder(
        &self,
        id: &str,
        holds: impl Fn(&Arc<Object<Spec, Status>>) -> bool,
    ) -> Result<(), Obstacle> {
        self.run.depend_on(Topic::HoldersOf(id));
        let cache = self.context.cache.read();
        let rank =
            |object: &Object<Spec, Status>| (object.metadata.creation_timestamp.clone(), object.metadata.uid.clone());
        let has_sent = |object: &Object<Spec, Status>| object.status.progress().current_operation.is_some();
        let mut others =
            Object::store(&cache).find(Topic::HoldersOf(id)).filter(|other| rank(other) != rank(&self.object));
        let outranked = others.any(|other| {
            let is_ahead = (!has_sent(other), rank(other)) < (!has_sent(&self.object), rank(&self.object));
            holds(other) || (is_ahead && other.status.progress().refusal.is_none())
        });
        let message = || format!("another {} in this cluster has the externalID {}", Status::NOUN, quoted(id));
        if outranked { Err(Obstacle::stalled(Reason::ExternalIDInUse, message())) } else { Ok(()) }
    }

    /// A broker writes the schema, and a bad one can take long, so it is checked off the runtime's threads.
    pub async fn check_schema(&self, check: impl FnOnce(&Schemas) -> Findings + Send + 'static) -> Result<(), Halt> {
        let context = self.context.clone();
        let findings = tokio::task::spawn_blocking(move || check(&context.schemas)).await;
        match findings.map_err(|panic| Halt::Error(panic.into()))?.error_summary() {
            Some(faults) => Err(Obstacle::stalled(Reason::ErrorWithParameters, faults).into()),
            None => Ok(()),
        }
    }

    /// Ends `prepare`: keeps what can be sent, be it what is wanted or the recorded operation again.
    pub fn conclude(
        &mut self,
        wanted: Result<Sent, Halt>,
        current: Option<Parameters>,
        record: &Record<Sent>,
    ) -> anyhow::Result<Option<Prepared<Sent>>> {
        let wanted = match wanted {
            // The broker may have been found only now, after the pause was looked for.
            Ok(_) if self.is_broker_paused() => Err(Obstacle::waiting(Reason::Paused, "its broker is paused")),
            Ok(wanted) => Ok(wanted),
            Err(Halt::Blocked(obstacle)) => Err(obstacle),
            Err(Halt::Changed) => return Ok(None),
            Err(Halt::Error(error)) => return Err(error),
        };
        let recorded = record.unanswered().and_then(|operation| operation.properties.as_ref());
        let replay = recorded
            .and_then(|sent| Some((sent.clone(), sources::rebuild(&sent.0, current.as_ref(), &self.checksum_key())?)));
        let replayable = replay.is_some();
        self.obstacle = wanted.as_ref().err().cloned();
        self.prepared = wanted.clone().ok().zip(current).into_iter().chain(replay).collect();
        Ok(Some(Prepared { wanted: wanted.ok(), replayable }))
    }

    /// The parameters that go with a call, and whether the secret values that the broker has are known.
    pub async fn parameters_for(
        &mut self,
        call: &Call<Sent>,
        record: &Record<Sent>,
        from: &[ParametersFrom],
    ) -> (Parameters, bool) {
        let mut parameters = Parameters::default();
        let confidential = &mut self.patience.confidential;
        if let Call::Create { properties, .. } | Call::Update { properties, .. } | Call::Rotate { properties, .. } =
            call
            && let Some((_, prepared)) = self.prepared.iter().find(|(prepared, _)| prepared == properties)
        {
            parameters.clone_from(prepared);
            confidential.note_parameters(&properties.0.parameter_checksum, &parameters.secrets);
        }
        if confidential.unknown(record).is_empty() && !confidential.must_guess(record) {
            return (parameters, true);
        }
        let current = self.merge_parameters(&JsonObject::new(), None, from).await;
        (parameters, current.is_ok_and(|current| self.patience.confidential.recall(record, &current)))
    }

    pub async fn link(&self, user: Option<&UserInfo>) -> Result<(Link<'a>, Target), Obstacle> {
        let (broker, target) = self.broker()?;
        let secrets = self.patience.confidential.values();
        Ok((Link::to(self.context, broker).await?.on_behalf_of(user, secrets), target.clone()))
    }

    pub fn osb_context(&self, instance_name: &str) -> request::Context {
        request::Context::kubernetes(&self.context.cluster_id.read(), self.namespace(), instance_name)
    }

    /// Ends a call: frees the broker for the next, and publishes what no condition will show.
    pub fn conclude_call(&self, call: &Call<Sent>, answer: Result<Answer, Obstacle>, knows_secrets: bool) -> Answer {
        self.run.end_turn();
        let mut answer = answer.unwrap_or_else(answers::unsent);
        if !knows_secrets {
            answers::withhold_words(&mut answer);
        }
        let is_deleted = matches!(answer, Answer::Done { .. } | Answer::Gone { for_certain: true, .. });
        match (call.verb(), &answer) {
            (Verb::Mitigate, _) if is_deleted => {
                self.publish(
                    false,
                    Reason::OrphanMitigationSuccessful,
                    "What the failed attempt may have made is deleted",
                );
            }
            (Verb::Revoke, _) if is_deleted && !self.object.is_deleting() => {
                self.publish(false, Reason::OldCredentialsRevoked, "Old credentials are revoked")
            }
            (Verb::Create, Answer::Done { existed: false, .. }) if self.origin() == Origin::Claimed => {
                self.publish(
                    true,
                    Reason::CreatedAnew,
                    "The broker says that it had nothing under this id, and has made it anew",
                );
            }
            _ => {}
        }
        answer
    }
}
