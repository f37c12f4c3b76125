//! Puts instances and bindings into the terms of `catalog_lifecycle`, and works out the request that a spec asks for.
//!
//! There is no I/O. The controller acts on the results, and `kubectl catalog diff` prints them.

pub mod approval;
pub mod binding;
mod blocker;
pub mod clock;
pub mod deletion_delay;
pub mod instance;
pub mod legacy;
mod object;
mod order;
pub mod prediction;
pub mod record;
mod request;

pub use blocker::Blocker;
pub use object::{known_api_version, origin};
pub use order::Order;
pub use request::Request;
