//! What `diff` reports. It is also the form of its JSON output.

use catalog_api::Properties;
use catalog_rules::{Findings, cost::Money};
use serde::Serialize;
use serde_json::{Value, json};

use crate::cluster::CatalogKind;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub items: Vec<Item>,
    /// The sum over the items, those that wait for approval included.
    pub monthly_cost_change: Money,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub action: Action,
    /// The calls that follow the apply, in order, without polls.
    pub calls: Vec<BrokerCall>,
    /// The policies that require an approval first.
    pub approval_required_by: Vec<String>,
    pub calls_after_approval: Vec<BrokerCall>,
    pub monthly_cost_change: Money,
    /// Why it is refused, blocked or unknown.
    pub reasons: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Default, Eq, Ord, PartialEq, PartialOrd, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Provision,
    /// The broker is asked for a service that exists.
    Adopt,
    Update,
    /// An update that changes only the maintenance version.
    Upgrade,
    Bind,
    Rotate,
    /// The credentials in use are fetched, to write the Secret again.
    Fetch,
    /// Old credentials are unbound, or what a failed attempt has left is deleted.
    Revoke,
    /// The object would be stored, but the controller would not call the broker.
    Blocked,
    /// The apply would fail.
    Refused,
    Unknown,
    #[default]
    None,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BrokerCall {
    pub operation: Action,
    #[serde(rename = "planID", skip_serializing_if = "String::is_empty")]
    pub plan_id: String,
    pub sends_parameters: bool,
    /// The `maintenance_info.version` that is sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maintenance_version: Option<String>,
    /// What differs from the last request that the broker accepted.
    pub changes: Vec<FieldChange>,
}

/// A value from a Secret is `<redacted>`.
#[derive(Serialize)]
pub struct FieldChange {
    pub field: String,
    pub from: Option<Value>,
    pub to: Option<Value>,
}

impl Item {
    pub fn about<K: CatalogKind>(object: &K) -> Self {
        let (namespace, name) = object.key();
        Self { kind: object.kind_name(), namespace: namespace.into(), name: name.into(), ..Self::default() }
    }

    pub fn stopped(self, action: Action, reasons: impl IntoIterator<Item = String>) -> Self {
        Self { action, reasons: reasons.into_iter().collect(), ..self }
    }

    /// Takes over admission's warnings and, if there are errors, its refusal.
    pub fn with_findings(self, findings: Findings) -> Self {
        let item = Self { warnings: findings.warnings, ..self };
        match findings.errors.is_empty() {
            true => item,
            false => item.stopped(Action::Refused, findings.errors.iter().map(ToString::to_string)),
        }
    }

    pub fn with_unreadable_source(self, source: &str) -> Self {
        self.stopped(Action::Unknown, [format!("you may not read {source}, which has parameters for it")])
    }

    pub fn with_calls(mut self, calls: Vec<BrokerCall>) -> Self {
        self.action = calls.iter().map(|call| call.operation).min().unwrap_or_default();
        *(if self.approval_required_by.is_empty() { &mut self.calls } else { &mut self.calls_after_approval }) = calls;
        self
    }
}

impl FieldChange {
    /// `has_other_values` is whether the parameters differ, which those from Secrets do not show.
    pub fn between(before: Option<&Properties>, after: &Properties, has_other_values: bool) -> Vec<Self> {
        let [from, to] = [before, Some(after)].map(crate::fields::of_request);
        let change = |(field, from, to): (String, Option<&Value>, Option<&Value>)| Self {
            field,
            from: from.cloned(),
            to: to.cloned(),
        };
        let mut changes = Vec::from_iter(crate::fields::changed(&from, &to).into_iter().map(change));
        if has_other_values && changes.iter().all(|change| !change.field.starts_with("parameters")) {
            let redacted = Some(json!(catalog_api::REDACTED));
            changes.push(Self { field: "parametersFrom".into(), from: redacted.clone(), to: redacted });
        }
        changes
    }
}
