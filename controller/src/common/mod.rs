//! What the reconcilers of instances and bindings share. [`ManagedObject`] is the object during one reconcile, and the
//! other files add methods to it.

mod calls;
pub mod conditions;
mod kinds;
mod load;
mod object;
mod redaction;
mod resolve;
pub mod responses;
mod sources;
mod status;
pub mod target;

pub use load::{Loaded, load};
pub use object::{ManagedObject, Memory};
pub use redaction::MAX_KEPT_BYTES;
