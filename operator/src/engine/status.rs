//! The status of an install, and how a pass's findings become conditions.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Deploying,
    Deployed,
    Upgrading,
    Deleting,
    Deleted,
    Error,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Where the install is in its lifecycle.
    pub phase: Option<Phase>,
    /// What is happening, or what is wrong and how to put it right.
    pub message: Option<String>,
    /// Available, Progressing and Degraded.
    #[serde(default)]
    pub conditions: Vec<Condition>,
    /// The generation of the spec that this status speaks of.
    pub observed_generation: Option<i64>,
    /// The version of the operator that wrote this status.
    pub operator_version: Option<String>,
    /// The version that is installed or being installed.
    pub target_version: Option<String>,
    /// The last version at which every Deployment was ready.
    pub observed_version: Option<String>,
    /// A digest of the manifests, set once they are rolled out in full.
    pub rolled_out: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Trend {
    Settled,
    Progressing,
    /// Held by a gate: no fault of the install, but someone has to act.
    Waiting,
    Degraded,
}

/// What a pass found.
pub(super) struct Situation {
    pub phase: Phase,
    pub trend: Trend,
    pub reason: &'static str,
    pub message: String,
}

impl Situation {
    pub fn progressing(phase: Phase, reason: &'static str, message: String) -> Self {
        Self { phase, trend: Trend::Progressing, reason, message }
    }

    pub fn degraded(phase: Phase, reason: &'static str, message: String) -> Self {
        Self { phase, trend: Trend::Degraded, reason, message }
    }

    pub fn error(reason: &'static str, message: String) -> Self {
        Self::degraded(Phase::Error, reason, message)
    }
}

impl Status {
    /// Whether it has been ready once, and is still this operator's to look after.
    pub(super) fn is_running(&self) -> bool {
        self.observed_version.is_some() && !matches!(self.phase, Some(Phase::Error | Phase::Deleted))
    }

    /// `available` is `None` where the pass did not get to see the Deployments.
    pub(super) fn describe(&mut self, situation: &Situation, available: Option<bool>) {
        let Situation { phase, trend, reason, message } = situation;
        self.phase = Some(*phase);
        self.message = Some(message.clone());
        let was_available = self.conditions.iter().any(|c| c.type_ == "Available" && c.status == "True");
        match available.unwrap_or(was_available) {
            true => self.set("Available", true, "Serving", "every Deployment has a replica available"),
            false => {
                self.set("Available", false, "NotServing", "not installed, or a Deployment has no replica available")
            }
        }
        self.set("Progressing", matches!(trend, Trend::Progressing | Trend::Waiting), reason, message);
        match trend {
            Trend::Degraded => self.set("Degraded", true, reason, message),
            _ => self.set("Degraded", false, "AsExpected", ""),
        }
    }

    fn set(&mut self, name: &str, holds: bool, reason: &str, message: &str) {
        let mut condition = Condition {
            type_: name.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: reason.into(),
            message: message.into(),
            observed_generation: self.observed_generation,
            last_transition_time: Time(Timestamp::now()),
        };
        match self.conditions.iter_mut().find(|old| old.type_ == name) {
            Some(old) => {
                if old.status == condition.status {
                    condition.last_transition_time = old.last_transition_time.clone();
                }
                *old = condition;
            }
            None => self.conditions.push(condition),
        }
    }
}
