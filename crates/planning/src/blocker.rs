//! Why a call to a broker cannot be made yet.

use catalog_api::Reason;
use catalog_rules::offerings::ResolveError;
use catalog_rules::wording::quoted;

/// It becomes the reason and message of the object's conditions.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Blocker {
    pub reason: Reason,
    pub message: String,
    pub needs_user_action: bool,
}

impl Blocker {
    /// Something that may go away by itself, such as a plan that is not listed yet.
    pub fn waiting(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), needs_user_action: false }
    }

    /// Something that a user has to correct.
    pub fn stalled(reason: Reason, message: impl Into<String>) -> Self {
        Self { needs_user_action: true, ..Self::waiting(reason, message) }
    }

    /// `whose` names the object that has the `field`, as in "its" or "the broker's".
    pub fn unreadable(whose: &str, field: &str) -> Self {
        let message = format!("{whose} field {} cannot be read; correct or remove it", quoted(field));
        Self::stalled(Reason::UnreadableField, message)
    }
}

impl From<ResolveError> for Blocker {
    fn from(error: ResolveError) -> Self {
        Self { reason: error.reason(), message: error.to_string(), needs_user_action: !error.is_pending() }
    }
}
