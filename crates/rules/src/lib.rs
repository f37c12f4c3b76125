//! Pure rules shared by the webhook, the controller and the plugin.

pub mod access;
pub mod admission;
pub mod catalog;
pub mod cost;
pub mod credentials;
mod findings;
pub mod offerings;
pub mod parameters;
pub mod policies;
pub mod restrictions;
pub mod schema;
pub mod structure;
pub mod syntax;
pub mod wording;
pub mod workloads;

pub use findings::{FieldError, FieldErrorKind, Findings};
