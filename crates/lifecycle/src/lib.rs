//! The lifecycle of instances and bindings, as a state machine with no I/O.
//!
//! [`decide`] maps the [`Observed`] state to one [`Step`], and [`apply_response`] maps a broker's [`Response`] to a new
//! [`Record`]. [`reconcile`] runs both in a loop, and carries the steps out in an [`Environment`]: the cluster and a
//! broker in the controller, and a model of them in the simulation. Nothing here knows Kubernetes or HTTP.

mod apply_response;
mod decide;
mod observed;
mod properties;
mod reconcile;
mod record;
mod retry_policy;
mod step;
mod time;
mod workloads;

pub use apply_response::apply_response;
pub use decide::{Hold, decide, hold, write_ahead};
pub use observed::*;
pub use properties::{Changes, Properties};
pub use reconcile::{Environment, Outcome, WriteResult, reconcile};
pub use record::*;
pub use retry_policy::RetryPolicy;
pub use step::*;
pub use time::{Expiry, Time};
pub use workloads::*;
