//! The API server's own validation, repeated in the webhook.
//!
//! The API server validates an object after mutating admission and rejects it with 422, on which
//! `kubectl apply --force` and Flux delete the object. So the webhook denies such an update first, with 403.

pub mod metadata;
pub mod schema;
pub mod unknown_fields;

pub const MAX_ERRORS: usize = 50;

/// The `CreateOptions` or `UpdateOptions` of a request.
#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    pub field_manager: Option<String>,
    pub field_validation: Option<String>,
}
