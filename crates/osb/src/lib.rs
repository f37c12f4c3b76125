//! The Open Service Broker protocol, versions 2.11 to 2.17, from the platform's side. Knows no Kubernetes.
//!
//! [`request`] holds what is sent, [`response`] and [`catalog`] what comes back, and [`meaning`] what each
//! answer means. The `client` feature adds the HTTP client that ties them together.

mod caller;
pub mod catalog;
#[cfg(feature = "client")]
mod client;
mod error_text;
mod json;
pub mod limits;
pub mod meaning;
mod problem;
mod redact;
#[cfg(feature = "client")]
mod redirect;
pub mod request;
pub mod response;
#[cfg(feature = "client")]
mod tls;
mod url;
mod version;

pub use caller::{Auth, CallOptions, Identity};
pub use catalog::Catalog;
#[cfg(feature = "client")]
pub use client::{Client, Endpoint, EndpointError, Reply};
pub use json::{Malformed, Object};
pub use meaning::{Fetched, Operation, Outcome, Poll};
pub use problem::{BrokerError, ErrorCode};
pub use redact::Redactor;
pub use url::{BrokerUrl, UnusableId, UrlError, check_id, percent_encode};
pub use version::{ApiVersion, UnknownVersion};
