//! Pure rules shared by the webhook, the controller and the plugin.

pub mod catalog;
pub mod credentials;
mod findings;
pub mod restrictions;
pub mod syntax;
pub mod access;
pub mod offerings;
pub mod parameters;
pub mod schema;
pub mod wording;

pub use findings::{Fault, FaultKind, Findings};
