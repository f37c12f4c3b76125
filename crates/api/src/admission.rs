//! What the controller records in status about the admission of an object.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdmissionStatus {
    /// A digest of the fields that need permissions, as last checked by the webhook. Empty if they were never checked.
    pub digest: String,
    /// The value of spec.externalID that was sent to the broker. It is restored if it is removed from the spec.
    #[serde(rename = "externalID", skip_serializing_if = "String::is_empty")]
    pub external_id: String,
    /// The resourceVersion of each source Secret and ConfigMap when the user in spec.userInfo could last read it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub sources: BTreeMap<String, String>,
}
