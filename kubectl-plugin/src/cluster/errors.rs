//! Classifies the API server's errors and formats them for the user.

use anyhow::{Error, Result, anyhow};
use kube::core::Status;

pub fn status_of(error: &Error) -> Option<&Status> {
    match error.downcast_ref()? {
        kube::Error::Api(status) => Some(status),
        _ => None,
    }
}

/// Whether RBAC denied the request. A 403 from the admission webhook does not count.
pub fn is_forbidden(error: &Error) -> bool {
    status_of(error).is_some_and(|status| status.is_forbidden() && !has_field_errors(status))
}

/// Whether admission, or the API server's own validation, refused the object.
pub fn is_refusal(error: &Error) -> bool {
    status_of(error).is_some_and(has_field_errors)
}

/// Whether the request was rejected as invalid. The webhook rejects an update with 403 and anything else with 422. The
/// API server's 403 for a terminating namespace also has a cause, so the message is checked too.
fn has_field_errors(status: &Status) -> bool {
    let is_refusal = status.code == 422 || status.code == 403 && status.message.starts_with("admission webhook");
    is_refusal && status.details.as_ref().is_some_and(|details| !details.causes.is_empty())
}

/// Whether it is a 401 or a 403, which a retry cannot fix, unlike the errors of an API server that is restarting.
pub fn is_denied(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if matches!(status.code, 401 | 403))
}

pub fn is_unreachable(error: &Error) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Service(_) | kube::Error::HyperError(_)))
}

/// Turns an RBAC denial into `None`, for data that a command can do without.
pub fn unless_forbidden<T>(result: Result<T, impl Into<Error>>) -> Result<Option<T>> {
    match result.map_err(Into::into) {
        Err(error) if is_forbidden(&error) => Ok(None),
        result => result.map(Some),
    }
}

/// Explains a 404 that means that the CRD is missing. Unlike the 404 for a missing namespace, it names no object.
pub fn on_collection(error: Error) -> Error {
    match status_of(&error) {
        Some(status) if status.code == 404 && status.details.as_ref().is_none_or(|about| about.name.is_empty()) => {
            anyhow!("Service Catalog is not installed in this cluster: install the Helm chart, or check your context")
        }
        _ => error,
    }
}

/// Formats the error and its causes. Each invalid field gets a line of its own.
pub fn describe_error(error: &Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        match cause.downcast_ref() {
            Some(kube::Error::Api(status)) => {
                parts.push(describe_status(status));
                break;
            }
            Some(kube::Error::Service(_) | kube::Error::HyperError(_) | kube::Error::Auth(_)) => {}
            // Many errors already include their cause in their own message.
            _ if parts.last().is_some_and(|last: &String| last.contains(&cause.to_string())) => {}
            _ => parts.push(cause.to_string()),
        }
    }
    parts.join(": ")
}

fn describe_status(status: &Status) -> String {
    match &status.details {
        Some(details) if has_field_errors(status) => {
            let causes = details.causes.iter().map(|cause| format!("\n  {}: {}", cause.field, cause.message));
            format!("{} {:?} was refused:{}", details.kind, details.name, causes.collect::<String>())
        }
        _ if status.code == 401 => "the API server does not accept your credentials: log in again".into(),
        _ if status.message.contains("failed calling webhook") => {
            format!("{}\nAdmission does not answer. Run: {}", status.message, crate::terminal::command("doctor"))
        }
        _ => status.message.clone(),
    }
}
