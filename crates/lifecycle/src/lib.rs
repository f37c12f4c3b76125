//! The pure decision core of instances and bindings.
//!
//! [`decide`] maps what was observed to one step, and [`absorb`] maps a broker's answer to a new record. Neither does
//! I/O. [`drive`] runs them against a [`World`], which is the cluster and a broker in the controller, and a model in
//! the simulation. Nothing here knows Kubernetes or HTTP.

mod absorb;
mod decide;
mod drive;
mod observed;
mod record;
mod step;
mod timing;

pub use absorb::absorb;
pub use decide::decide;
pub use drive::{Outcome, Saved, World, drive};
pub use observed::*;
pub use record::*;
pub use step::*;
pub use timing::{Limits, Time};
