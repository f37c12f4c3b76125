//! What instances and bindings both record about their dealings with a broker.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::values::{FreeForm, is_default};
use crate::{AdmissionStatus, Conditions, JsonObject, Object, Scope, Time, UserInfo, keys};

/// Replaces, in status, each parameter value that came from a Secret.
pub const REDACTED: &str = "<redacted>";

/// The keys that lead to each [`REDACTED`] value. Lists are not searched, because no source can write into one.
pub fn redacted_paths(shown: &JsonObject) -> Vec<Vec<&str>> {
    let mut paths = Vec::new();
    for (key, value) in shown {
        if let Some(inner) = value.as_object() {
            paths.extend(redacted_paths(inner).into_iter().map(|rest| [vec![key.as_str()], rest].concat()));
        } else if *value == REDACTED {
            paths.push(vec![key.as_str()]);
        }
    }
    paths
}

/// Where an `externalID` came from, which decides what may be deleted at the broker.
#[derive(Clone, Copy, Debug, Eq, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Origin {
    Generated,
    Supplied,
    Restored,
}

impl Origin {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl<Spec, Status> Object<Spec, Status> {
    /// `None` on what the Go release stored. An unknown mark reads as the most careful one.
    pub fn origin(&self) -> Option<Origin> {
        let mark = self.annotation(keys::ORIGIN)?;
        let known = [Origin::Generated, Origin::Restored].into_iter().find(|origin| origin.as_str() == mark);
        Some(known.unwrap_or(Origin::Supplied))
    }
}

#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum Operation {
    Provision,
    Update,
    Deprovision,
    Bind,
    Unbind,
}

/// Whether deleting the object has to call the broker.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum DeletionStatus {
    #[default]
    #[serde(rename = "")]
    Unset,
    NotRequired,
    Required,
    Succeeded,
    Failed,
}

/// The part of status that instances and bindings share. On the wire its fields are those of status itself.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    /// Ready says whether the broker has what the spec asks for. Stalled says that a person has to act.
    pub conditions: Conditions,
    /// The state in one word.
    pub last_condition_state: String,
    /// The generation being or last worked on; -1 until the controller has seen the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The generation of the last success.
    pub reconciled_generation: i64,
    /// The operation under way. It is recorded before the broker is called.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_operation: Option<Operation>,
    /// When that operation was last sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operation_start_time: Option<Time>,
    /// The broker has accepted the operation, and is being polled.
    pub async_op_in_progress: bool,
    /// The broker's token for that operation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_operation: Option<String>,
    /// A creation with an unclear result is being undone.
    pub orphan_mitigation_in_progress: bool,
    /// Where calls go. It is recorded before the first one, and outlives the class and plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Target>,
    /// What is being sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub in_progress_properties: Option<Box<Properties>>,
    /// What the broker last accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_properties: Option<Box<Properties>>,
    /// The current run of failed attempts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    /// Why no further attempt is made until the spec or the broker changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refusal: Option<Refusal>,
    /// What the controller knows to have passed the admission webhook.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission: Option<Box<AdmissionStatus>>,
}

#[derive(Clone, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    /// Name of the broker.
    pub broker_name: String,
    /// Namespace of a ServiceBroker; absent for a ClusterServiceBroker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker_namespace: Option<String>,
    /// The broker's id of the service.
    #[serde(rename = "serviceID")]
    pub service_id: String,
    /// The broker's id of the plan at the time of provisioning or binding.
    #[serde(rename = "planID", skip_serializing_if = "String::is_empty")]
    pub plan_id: String,
    /// On a binding: the broker's id of the instance.
    #[serde(rename = "instanceID", skip_serializing_if = "String::is_empty")]
    pub instance_id: String,
}

impl Target {
    pub fn scope(&self) -> Scope {
        self.broker_namespace.as_ref().map_or(Scope::Cluster, |_| Scope::Namespaced)
    }
}

/// What one request asks of the broker. A binding's has no plan and no version.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Properties {
    /// Name of the ClusterServicePlan in the broker's catalog.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cluster_service_plan_external_name: String,
    /// Id of the ClusterServicePlan in the broker's catalog.
    #[serde(rename = "clusterServicePlanExternalID", skip_serializing_if = "String::is_empty")]
    pub cluster_service_plan_external_id: String,
    /// Name of the ServicePlan in the broker's catalog.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub service_plan_external_name: String,
    /// Id of the ServicePlan in the broker's catalog.
    #[serde(rename = "servicePlanExternalID", skip_serializing_if = "String::is_empty")]
    pub service_plan_external_id: String,
    /// The parameters, with those from Secrets redacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<FreeForm>")]
    pub parameters: Option<JsonObject>,
    /// SHA-256 of the real parameters. If any came from a Secret, it is keyed, so that it cannot be used to guess them.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub parameter_checksum: String,
    /// Who asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_info: Option<UserInfo>,
    /// The maintenance version.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub maintenance_version: String,
    /// The value of spec.updateRequests (on a binding, spec.rotateRequests) that it serves.
    #[serde(skip_serializing_if = "is_default")]
    pub requests: i64,
}

impl Properties {
    /// The OSB id of the plan, in either scope.
    pub fn plan_id(&self) -> &str {
        first_set(&self.cluster_service_plan_external_id, &self.service_plan_external_id)
    }

    pub fn plan_name(&self) -> &str {
        first_set(&self.cluster_service_plan_external_name, &self.service_plan_external_name)
    }

    /// Whether any of the parameters came from a Secret.
    pub fn has_secrets(&self) -> bool {
        self.parameters.as_ref().is_some_and(|shown| !redacted_paths(shown).is_empty())
    }

    pub fn set_plan(&mut self, scope: Scope, id: &str, name: &str) {
        *scope.pick(&mut self.cluster_service_plan_external_id, &mut self.service_plan_external_id) = id.into();
        *scope.pick(&mut self.cluster_service_plan_external_name, &mut self.service_plan_external_name) = name.into();
    }
}

fn first_set<'a>(first: &'a str, second: &'a str) -> &'a str {
    if first.is_empty() { second } else { first }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retry {
    /// How many attempts have failed.
    pub attempts: i64,
    /// When the first of them failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// When the next is due; absent while one is under way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_attempt_time: Option<MicroTime>,
    /// Where the last attempt failed: at the Broker, on the Connection to it, or on writing the Secret.
    pub cause: RetryCause,
    /// What went wrong last, in the broker's words.
    pub last_error: String,
    /// Why orphan mitigation has not worked yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mitigation_error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum RetryCause {
    #[default]
    Broker,
    Connection,
    Secret,
    Spec,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Refusal {
    /// Refused by the broker, in Conflict with what it has, NotRepeatable by its word, or retried until TimedOut.
    pub cause: RefusalCause,
    /// What went wrong, in the broker's words.
    pub message: String,
    /// What was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub properties: Option<Box<Properties>>,
    /// Identifies the broker's spec, credentials and API version at the time. A change of them brings a new attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker_revision: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum RefusalCause {
    #[default]
    Refused,
    Conflict,
    NotRepeatable,
    TimedOut,
}
