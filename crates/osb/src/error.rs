//! The error of a broker call, with secrets redacted.

use std::time::Duration;

use crate::{Redactor, error_text, json::Fields};

/// How the message of a failed TLS handshake starts.
pub(crate) const TLS_FAILURE: &str = "cannot connect to the broker over TLS";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct BrokerError {
    /// The HTTP status, if the broker answered.
    pub status: Option<u16>,
    pub code: Option<ErrorCode>,
    /// One line with the status and the broker's message, redacted and truncated.
    pub message: String,
    /// False only if the broker said so of a failed update or deprovision.
    pub instance_usable: bool,
    /// False only if the broker said so of a failed update.
    pub update_repeatable: bool,
    pub retry_after: Option<Duration>,
}

/// The error codes that the specification defines. Any other shows only in the message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
pub enum ErrorCode {
    AsyncRequired,
    ConcurrencyError,
    RequiresApp,
    MaintenanceInfoConflict,
}

impl BrokerError {
    /// An error that did not come from the broker.
    pub fn new(message: impl Into<String>) -> Self {
        Self {
            status: None,
            code: None,
            message: message.into(),
            instance_usable: true,
            update_repeatable: true,
            retry_after: None,
        }
    }

    /// Whether the broker was reached, but the TLS handshake with it failed.
    pub fn is_tls_failure(&self) -> bool {
        self.status.is_none() && self.message.starts_with(TLS_FAILURE)
    }

    /// Reads an error body, which may be empty or not JSON, and appends its message to `prefix`.
    pub(crate) fn from_body(prefix: &str, body: &str, redactor: &Redactor) -> Self {
        let fields = Fields::parse(body).unwrap_or_default();
        let text = error_text::extract(body, redactor);
        Self {
            code: fields.text("error").and_then(|code| code.parse().ok()),
            instance_usable: fields.lenient("instance_usable").unwrap_or(true),
            update_repeatable: fields.lenient("update_repeatable").unwrap_or(true),
            ..Self::new(if text.is_empty() { prefix.to_owned() } else { format!("{prefix}: {text}") })
        }
    }
}
