//! What any Kubernetes controller needs, with no knowledge of the catalog: an [`Informer`] that feeds an indexed
//! [`Store`], a [`WorkQueue`], conditional writes, leader election, Events, probes, metrics and logs.
//!
//! A server's `main` parses its flags and hands the rest to [`run`]. Without the feature `server` there is only the
//! store, which does no I/O.

#[cfg(feature = "server")]
mod client;
#[cfg(feature = "server")]
mod daemon;
#[cfg(feature = "server")]
mod events;
#[cfg(feature = "server")]
mod flags;
#[cfg(feature = "server")]
mod health;
#[cfg(feature = "server")]
mod informer;
#[cfg(feature = "server")]
mod leader;
#[cfg(feature = "server")]
mod logs;
#[cfg(feature = "server")]
mod metrics;
#[cfg(feature = "server")]
mod queue;
#[cfg(feature = "server")]
mod shared_value;
mod store;
#[cfg(feature = "server")]
pub mod versions;
#[cfg(feature = "server")]
pub mod writes;

pub use store::{IndexKey, ObjectKey, Store};

#[cfg(feature = "server")]
pub use {
    daemon::{Daemon, install_tls_provider, run},
    events::Events,
    flags::{Flags, parse_duration, parse_positive_duration},
    informer::{Change, Informer, Synced},
    leader::Election,
    metrics::{Metrics, Sample, UnsuffixedCounter},
    queue::{Request, Requeue, WorkItem, WorkQueue, backoff},
    shared_value::SharedValue,
};
