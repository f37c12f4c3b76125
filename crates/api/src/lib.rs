//! The custom resources of `servicecatalog.k8s.io/v1beta1`, with their conditions, labels and names.
//!
//! A cluster-scoped kind and its namespaced counterpart are one type here: [`Broker`], [`Class`] and [`Plan`] take a
//! [`Scope`]. Doc comments on fields become the text of `kubectl explain`.
//!
//! An attribute above a struct says which of its fields are left out of the JSON: `skip_serializing_none` those that
//! are `None`, and `apply` with `is_default` all that are empty, zero or false, except those marked `skip_apply`.

mod admission;
mod approval;
mod binding;
mod broker;
pub mod checksum;
mod condition;
pub mod crd;
mod decision;
mod directory;
mod instance;
pub mod keys;
mod kinds;
pub mod names;
mod object;
mod offering;
mod operation;
mod policy;
mod reason;
mod signing;
mod template;
mod undeletion;
mod values;

pub use admission::*;
pub use approval::*;
pub use binding::*;
pub use broker::*;
pub use condition::*;
pub use decision::*;
pub use directory::*;
pub use instance::*;
pub use object::*;
pub use offering::*;
pub use operation::*;
pub use policy::*;
pub use reason::*;
pub use signing::*;
pub use template::*;
pub use undeletion::*;
pub use values::*;

pub const GROUP: &str = "servicecatalog.k8s.io";
pub const VERSION: &str = "v1beta1";
pub const API_VERSION: &str = "servicecatalog.k8s.io/v1beta1";
