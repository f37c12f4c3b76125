//! The status fields that instances and bindings share.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::{apply, skip_serializing_none};

use crate::values::is_default;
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
    /// `None` for an object that the Go release stored. An unknown value reads as `Supplied`, which is never
    /// orphan-mitigated.
    pub fn origin(&self) -> Option<Origin> {
        let annotation = self.annotation(keys::ORIGIN)?;
        let known = [Origin::Generated, Origin::Restored].into_iter().find(|origin| origin.as_str() == annotation);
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
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    /// Ready means that the broker has applied the spec. Stalled means that a user has to act.
    pub conditions: Conditions,
    /// The state in one word.
    pub last_condition_state: String,
    /// The generation that is being, or was last, reconciled; -1 until the controller has seen the object.
    pub observed_generation: Option<i64>,
    /// The generation of the last successful operation.
    pub reconciled_generation: i64,
    /// The operation in progress. It is recorded before the broker is called.
    pub current_operation: Option<Operation>,
    /// When that operation was last sent.
    pub operation_start_time: Option<Time>,
    /// The broker has accepted the operation, and is being polled.
    pub async_op_in_progress: bool,
    /// The operation token that the broker returned with its 202 response.
    pub last_operation: Option<String>,
    /// Orphan mitigation is deleting what a provision or bind with an unknown outcome may have created.
    pub orphan_mitigation_in_progress: bool,
    /// The broker, service and plan that calls are sent to. It is recorded before the first call, and outlives the
    /// class and plan.
    pub target: Option<Target>,
    /// The properties of the request in progress.
    pub in_progress_properties: Option<Box<Properties>>,
    /// The properties of the last request that the broker accepted.
    pub external_properties: Option<Box<Properties>>,
    /// The consecutive failed attempts of the current operation.
    pub retry: Option<Retry>,
    /// Why no further attempt is made until the spec or the broker changes.
    pub refusal: Option<Refusal>,
    /// The admission checks that the controller has verified for this object.
    pub admission: Option<Box<AdmissionStatus>>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    /// Name of the broker.
    pub broker_name: String,
    /// Namespace of a ServiceBroker; absent for a ClusterServiceBroker.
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

/// The properties of one request to the broker. Those of a binding have no plan and no maintenance version.
#[apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Properties {
    /// Name of the ClusterServicePlan in the broker's catalog.
    pub cluster_service_plan_external_name: String,
    /// Id of the ClusterServicePlan in the broker's catalog.
    #[serde(rename = "clusterServicePlanExternalID")]
    pub cluster_service_plan_external_id: String,
    /// Name of the ServicePlan in the broker's catalog.
    pub service_plan_external_name: String,
    /// Id of the ServicePlan in the broker's catalog.
    #[serde(rename = "servicePlanExternalID")]
    pub service_plan_external_id: String,
    /// The parameters, with those from Secrets redacted.
    pub parameters: Option<JsonObject>,
    /// SHA-256 of the real parameters. If any came from a Secret, it is keyed, so that it cannot be used to guess them.
    pub parameter_checksum: String,
    /// The user who caused the request.
    pub user_info: Option<UserInfo>,
    /// The maintenance version.
    pub maintenance_version: String,
    /// The value of spec.updateRequests (on a binding, spec.rotateRequests) when the request was made.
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

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retry {
    /// How many attempts have failed.
    pub attempts: i64,
    /// When the first of them failed.
    pub since: Option<Time>,
    /// When the next attempt is due; absent while one is in progress.
    pub next_attempt_time: Option<MicroTime>,
    /// Where the last attempt failed: at the Broker, on the Connection to it, or on writing the Secret.
    pub cause: RetryCause,
    /// The error of the last attempt, including the broker's message.
    pub last_error: String,
    /// The error of the last attempt at orphan mitigation.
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

#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Refusal {
    /// Refused (the broker rejected the request), Conflict (it answered 409), NotRepeatable (it reported
    /// update_repeatable: false) or TimedOut (the retry duration has passed).
    pub cause: RefusalCause,
    /// The error, including the broker's message.
    pub message: String,
    /// The properties of the rejected request.
    pub properties: Option<Box<Properties>>,
    /// Identifies the broker's spec, credentials and API version at the time. If they change, the request is retried.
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
