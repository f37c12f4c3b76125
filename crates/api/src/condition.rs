//! Conditions, and the rules for changing them.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::values::null_as_default;
use crate::{Reason, Time};

pub const MAX_MESSAGE_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, Eq, PartialEq, strum::IntoStaticStr)]
pub enum ConditionType {
    Ready,
    Failed,
    OrphanMitigation,
    Reconciling,
    Stalled,
    Paused,
    Drifted,
    SharingWithdrawn,
    AdmissionBypassed,
    RestartingWorkloads,
    OldCredentialsInUse,
    Deprecated,
    CallsFailing,
}

impl ConditionType {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    Unknown,
}

/// One aspect of an object's state.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    /// Ready is always present. The others (Reconciling, Stalled, Failed, OrphanMitigation, Paused, Drifted,
    /// SharingWithdrawn, AdmissionBypassed, RestartingWorkloads, OldCredentialsInUse, Deprecated, CallsFailing) are
    /// present only while true.
    #[serde(rename = "type")]
    pub type_: String,
    /// True, False or Unknown.
    pub status: ConditionStatus,
    /// When status last changed.
    pub last_transition_time: Option<Time>,
    /// The cause, as a CamelCase identifier.
    pub reason: String,
    /// A human-readable description of the cause.
    pub message: String,
    /// The generation that this condition describes.
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
pub struct Conditions(#[serde(deserialize_with = "null_as_default")] pub Vec<Condition>);

impl Conditions {
    pub fn get(&self, type_: ConditionType) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.type_ == type_.as_str())
    }

    /// The condition, if it is true.
    pub fn holding(&self, type_: ConditionType) -> Option<&Condition> {
        self.get(type_).filter(|condition| condition.status == ConditionStatus::True)
    }

    pub fn holds(&self, type_: ConditionType) -> bool {
        self.holding(type_).is_some()
    }

    pub fn is_ready(&self) -> bool {
        self.holds(ConditionType::Ready)
    }

    /// Sets a condition. `lastTransitionTime` changes only when the status does.
    pub fn set(
        &mut self,
        type_: ConditionType,
        status: ConditionStatus,
        reason: Reason,
        message: &str,
        now: Timestamp,
    ) {
        let position = self.0.iter().position(|condition| condition.type_ == type_.as_str()).unwrap_or_else(|| {
            self.0.push(Condition { type_: type_.as_str().into(), ..Condition::default() });
            self.0.len() - 1
        });
        let condition = &mut self.0[position];
        if condition.status != status || condition.last_transition_time.is_none() {
            condition.last_transition_time = Some(whole_seconds(now));
        }
        condition.status = status;
        condition.reason = reason.as_str().into();
        condition.message = message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].into();
    }

    /// Makes a condition true with this cause, or removes it.
    pub fn toggle(&mut self, type_: ConditionType, cause: Option<(Reason, &str)>, now: Timestamp) {
        match cause {
            Some((reason, message)) => self.set(type_, ConditionStatus::True, reason, message, now),
            None => self.0.retain(|condition| condition.type_ != type_.as_str()),
        }
    }

    pub fn observe(&mut self, generation: i64) {
        self.0.iter_mut().for_each(|condition| condition.observed_generation = Some(generation));
    }

    /// The value of the Status column in `kubectl get`.
    pub fn summary(&self) -> &str {
        let by_priority = [ConditionType::OrphanMitigation, ConditionType::Failed, ConditionType::Ready];
        match by_priority.into_iter().find(|type_| self.holds(*type_)) {
            Some(type_) => type_.as_str(),
            None => self.get(ConditionType::Ready).map_or("", |ready| &ready.reason),
        }
    }

    /// The value of the Warning column in `kubectl get`: what the Status column hides when it says Ready.
    pub fn warning(&self) -> Option<String> {
        use ConditionType::*;
        // `Reconciling` and `RestartingWorkloads` also report ordinary progress.
        let is_progress = |condition: &&Condition| {
            use Reason::*;
            let reason = Reason::parse(&condition.reason);
            matches!(reason, Some(Rotating | Unbinding | BindingRequestInFlight | RolloutQueued | RolloutInProgress))
        };
        let by_priority = [Stalled, Reconciling, RestartingWorkloads, CallsFailing, Deprecated];
        let mut holding = by_priority.into_iter().filter_map(|type_| self.holding(type_));
        holding.find(|condition| !is_progress(condition)).filter(|_| self.is_ready()).map(|it| it.reason.clone())
    }
}

/// A time as the API server stores it, so that it compares equal after a round trip.
pub fn whole_seconds(time: Timestamp) -> Time {
    Time(Timestamp::from_second(time.as_second()).unwrap_or(time))
}

#[cfg(test)]
mod tests {
    use super::{ConditionStatus::*, ConditionType::*, *};

    #[test]
    fn the_time_moves_only_with_the_status_and_long_messages_are_cut() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut conditions = Conditions::default();
        conditions.set(Ready, False, Reason::ProvisionRequestInFlight, "", at(1));
        conditions.set(Ready, False, Reason::Provisioning, &"€".repeat(5000), at(2));
        assert_eq!(conditions.0[0].last_transition_time, Some(Time(at(1))));
        assert_eq!(conditions.0[0].message.len(), 4095);
        assert_eq!(conditions.summary(), "Provisioning");
        conditions.set(Ready, True, Reason::ProvisionedSuccessfully, "", at(3));
        assert_eq!(conditions.0[0].last_transition_time, Some(Time(at(3))));
        assert_eq!(conditions.summary(), "Ready");
    }
}
