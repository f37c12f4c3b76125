//! What any Kubernetes controller needs, with no knowledge of the catalog: an [`Informer`] that feeds an indexed
//! [`Store`], a [`WorkQueue`], conditional writes, limits on work in flight, leader election, Events, probes, metrics
//! and logs.
//!
//! A server's `main` parses its flags and hands the rest to [`run`]. Without the feature `server` there is only the
//! store, which does no I/O.

mod store;

pub use store::{IndexKey, ObjectKey, Store};

#[cfg(feature = "server")]
mod blocking;
#[cfg(feature = "server")]
mod budget;
#[cfg(feature = "server")]
mod client;
#[cfg(feature = "server")]
mod compressed;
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
pub mod low_priority;
#[cfg(feature = "server")]
mod metrics;
#[cfg(feature = "server")]
mod per_namespace;
#[cfg(feature = "server")]
mod queue;
#[cfg(feature = "server")]
mod rate_limit;
#[cfg(feature = "server")]
pub mod reads;
#[cfg(feature = "server")]
pub mod request_time;
#[cfg(feature = "tls-server")]
pub mod serving_cert;
#[cfg(feature = "server")]
mod shared_value;
#[cfg(feature = "server")]
pub mod streaming;
#[cfg(feature = "server")]
pub mod versions;
#[cfg(feature = "server")]
pub mod writes;

#[cfg(feature = "server")]
pub use {
    blocking::{BlockingPool, MAX_ORDINARY_BYTES},
    budget::{Budget, Reservation},
    client::{client_config, impersonating},
    compressed::{Compressed, Compressor},
    daemon::{Daemon, install_tls_provider, run},
    events::Events,
    flags::{Flags, parse_duration, parse_positive_duration},
    health::Probe,
    informer::{Change, Delivery, Informer, Source, Synced},
    leader::Election,
    metrics::{Metrics, Sample, UnsuffixedCounter},
    per_namespace::PerNamespace,
    queue::{Priority, Request, Requeue, WorkItem, WorkQueue, backoff},
    rate_limit::RateLimit,
    shared_value::SharedValue,
};
