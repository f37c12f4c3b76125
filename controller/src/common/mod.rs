//! What instances and bindings share on their way between the cluster and the decision core.

pub mod answers;
mod calling;
pub mod conditions;
mod confidential;
pub mod record;
pub mod sources;
mod subject;

use std::time::Duration;

use catalog_api::{Broker, Reason};
use catalog_lifecycle::{Outcome, Time};
use catalog_rules::offerings::ResolveError;
use jiff::Timestamp;

use crate::context::Context;
use crate::links::api_version;
use crate::queue::Next;
pub use subject::{Managed, Patience, Subject, Whole};

/// What keeps a call from being made.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Obstacle {
    pub reason: Reason,
    pub message: String,
    /// It will not go away by itself.
    pub needs_a_person: bool,
}

impl Obstacle {
    pub fn waiting(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), needs_a_person: false }
    }

    pub fn stalled(reason: Reason, message: impl Into<String>) -> Self {
        Self { needs_a_person: true, ..Self::waiting(reason, message) }
    }
}

impl From<ResolveError> for Obstacle {
    fn from(why: ResolveError) -> Self {
        Self { reason: why.reason(), message: why.to_string(), needs_a_person: !why.is_pending() }
    }
}

/// Why preparing a call has stopped.
pub enum Halt {
    Blocked(Obstacle),
    /// The object has changed, and has to be read again.
    Changed,
    Error(anyhow::Error),
}

impl<T: Into<Obstacle>> From<T> for Halt {
    fn from(obstacle: T) -> Self {
        Self::Blocked(obstacle.into())
    }
}

/// Changes once the controller has tried a broker's new spec or credentials, or has found another API version. `None`
/// before the first such attempt.
pub fn broker_revision(context: &Context, broker: &Broker) -> Option<String> {
    let (uid, status) = (broker.metadata.uid.as_deref().unwrap_or_default(), &broker.status);
    let generation = status.observed_generation.filter(|generation| *generation > 0)?;
    Some(format!("{uid}/{generation}/{}/{}", status.auth_secret_version, api_version(context, broker)))
}

pub fn time(timestamp: Timestamp) -> Time {
    Time(timestamp.as_millisecond())
}

pub fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_millisecond(time.0).unwrap_or(Timestamp::MAX)
}

/// `recheck` is when to show a state that has been held back.
pub fn next(outcome: Outcome, recheck: Option<Duration>) -> Next {
    let Outcome::Resting(until) = outcome else { return Next::Never };
    let wait = until.map(|until| until.since(time(Timestamp::now())) + Duration::from_millis(1));
    wait.into_iter().chain(recheck).min().map_or(Next::OnChange, Next::After)
}
