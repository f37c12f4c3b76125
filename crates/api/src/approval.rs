//! What an instance's status shows of the approval of its request.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::apply;

use crate::values::is_default;
use crate::{Properties, Time};

#[apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApprovalStatus {
    /// Identifies this object's request for this plan with these parameters, the values from Secrets included.
    #[serde(rename = "requestID")]
    pub request_id: String,
    /// Pending, Approved or Denied.
    #[serde_with(skip_apply)]
    pub state: ApprovalState,
    /// The policies that require the approval.
    pub policies: Vec<String>,
    /// What is to be sent to the broker. It is absent once it is approved.
    pub request: Option<Box<Properties>>,
    /// The user who approved or denied the request.
    pub decided_by: String,
    /// When that was.
    pub decided_at: Option<Time>,
    /// The reason that the user gave.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
pub enum ApprovalState {
    #[default]
    Pending,
    Approved,
    Denied,
}

impl ApprovalStatus {
    pub fn is_approved(&self) -> bool {
        self.state == ApprovalState::Approved
    }
}
