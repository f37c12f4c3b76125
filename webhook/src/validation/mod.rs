//! The API server's own validation, repeated in the webhook.
//!
//! The API server validates an object after mutating admission and rejects it with 422, on which
//! `kubectl apply --force` and Flux delete the object. So the webhook denies such an update first, with 403.

pub mod metadata;

pub use catalog_rules::structure::unknown_fields::{self, Options};
pub use catalog_rules::structure::{MAX_ERRORS, schema};
