//! The custom resources of `servicecatalog.k8s.io/v1beta1`, with their conditions, labels and names.
//!
//! A cluster-scoped kind and its namespaced counterpart are one type here: [`Broker`], [`Class`] and [`Plan`] take a
//! [`Scope`]. Doc comments on fields become the text of `kubectl explain`.

mod admission;
mod binding;
mod broker;
pub mod checksum;
mod condition;
pub mod crd;
mod instance;
pub mod keys;
mod kinds;
pub mod names;
mod object;
mod offering;
mod operation;
mod reason;
mod signing;
mod values;

pub use admission::*;
pub use binding::*;
pub use broker::*;
pub use condition::*;
pub use instance::*;
pub use object::*;
pub use offering::*;
pub use operation::*;
pub use reason::*;
pub use signing::*;
pub use values::*;

pub const GROUP: &str = "servicecatalog.k8s.io";
pub const VERSION: &str = "v1beta1";
pub const API_VERSION: &str = "servicecatalog.k8s.io/v1beta1";
