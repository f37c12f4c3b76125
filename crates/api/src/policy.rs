//! ClusterServicePolicy.

use std::collections::BTreeMap;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::apply;

use crate::values::{is_default, null_as_default};
use crate::{GoDuration, LabelSelector, NoStatus, Object};

pub type Policy = Object<PolicySpec, NoStatus>;

/// Rules for the instances of some plans in some namespaces. Every policy that matches an instance applies to it.
#[apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PolicySpec {
    /// The namespaces that the policy applies to. Without it, the policy applies to all.
    pub namespace_selector: Option<LabelSelector>,
    /// The plans that the policy applies to. Without any, it applies to all.
    #[serde(deserialize_with = "null_as_default")]
    pub plans: Vec<PlanPattern>,
    /// How many instances of these plans each namespace may have.
    pub max_instances: Option<i64>,
    /// What the instances of these plans may cost each namespace in a month, by currency, at the catalog's prices.
    #[serde(deserialize_with = "null_as_default")]
    pub max_monthly_cost: BTreeMap<String, f64>,
    /// A new instance, or a change of plan or parameters, waits until someone runs "kubectl catalog approve".
    pub require_approval: bool,
    /// How long a deleted instance is kept at its broker, such as 72h. "kubectl catalog undelete" brings it back.
    pub deletion_delay: Option<GoDuration>,
    /// Tells the users of these plans to move to another.
    pub deprecated: Option<Deprecation>,
}

/// A class, or one of its plans, by the names that the marketplace shows.
#[apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct PlanPattern {
    /// Name of the class.
    pub class: String,
    /// Name of the plan. Without it, all plans of the class are meant.
    pub plan: String,
}

#[apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default)]
pub struct Deprecation {
    /// Why, in words for the plan's users.
    pub message: String,
    /// The name of the plan to use instead.
    pub replacement: String,
    /// The last day, in UTC, on which the plan can be ordered, such as 2027-06-01; or a time in RFC 3339.
    pub deadline: String,
}

impl Deprecation {
    /// When new orders end. `None` if there is no deadline, or it is neither a date nor a time.
    pub fn orders_end(&self) -> Option<Timestamp> {
        let end_of_day = || {
            let start = Date::strptime("%Y-%m-%d", &self.deadline).ok()?.to_zoned(TimeZone::UTC).ok()?.timestamp();
            Some(start.checked_add(SignedDuration::from_hours(24)).unwrap_or(Timestamp::MAX))
        };
        self.deadline.parse().ok().or_else(end_of_day)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadline_is_a_whole_day_or_an_instant() {
        let end = |deadline: &str| Deprecation { deadline: deadline.into(), ..Default::default() }.orders_end();
        assert_eq!(end("2027-06-01"), "2027-06-02T00:00:00Z".parse().ok());
        assert_eq!(end("2027-06-01T12:00:00+02:00"), "2027-06-01T10:00:00Z".parse().ok());
        for text in ["", "soon", "01.06.2027", "2027-02-30", "2027-06-01T12:00:00"] {
            assert_eq!(end(text), None, "{text}");
        }
    }
}
