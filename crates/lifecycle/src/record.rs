//! An object's status, parsed: all that is remembered across a restart.

use std::fmt::Debug;
use std::ops::{BitAnd, BitOr};

use crate::{Call, Time};

/// What a request asks of the broker. The core only compares it.
pub trait Properties: Clone + Debug + PartialEq {
    fn changes_to(&self, wanted: &Self) -> Changes;
    /// The value of the spec's request counter that it serves.
    fn requests(&self) -> i64;
}

#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Changes {
    pub plan: bool,
    pub parameters: bool,
    pub maintenance: bool,
}

impl Changes {
    pub const NONE: Changes = Changes { plan: false, parameters: false, maintenance: false };

    pub fn any(self) -> bool {
        self != Self::NONE
    }

    fn zip(self, other: Self, combine: fn(bool, bool) -> bool) -> Self {
        Self {
            plan: combine(self.plan, other.plan),
            parameters: combine(self.parameters, other.parameters),
            maintenance: combine(self.maintenance, other.maintenance),
        }
    }
}

impl BitOr for Changes {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        self.zip(other, bool::bitor)
    }
}

impl BitAnd for Changes {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        self.zip(other, bool::bitand)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record<P> {
    pub observed_generation: i64,
    pub reconciled_generation: i64,
    pub debt: Debt,
    /// What the broker last accepted. `Some` exactly while the resource is known to exist.
    pub accepted: Option<P>,
    pub operation: Option<Operation<P>>,
    pub retry: Option<Retry>,
    pub refusal: Option<Refusal<P>>,
    /// In what the broker may differ from `accepted`, after a call with an unclear result.
    pub unconfirmed: Changes,
    pub unusable: bool,
    /// Of a binding only.
    pub credentials: Credentials,
}

impl<P> Default for Record<P> {
    fn default() -> Self {
        Self {
            observed_generation: 0,
            reconciled_generation: 0,
            debt: Debt::None,
            accepted: None,
            operation: None,
            retry: None,
            refusal: None,
            unconfirmed: Changes::NONE,
            unusable: false,
            credentials: Credentials::default(),
        }
    }
}

/// Whether the broker is owed a DELETE before the object may go.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Debt {
    None,
    Owed,
    Paid,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Verb {
    Create,
    Update,
    /// Undo a create that had no clear result.
    Mitigate,
    Delete,
    /// Get a binding's credentials from the broker again.
    Fetch,
    /// Bind anew under another id.
    Rotate,
    /// Unbind credentials that are no longer in use.
    Revoke,
}

impl Verb {
    pub fn deletes(self) -> bool {
        matches!(self, Verb::Mitigate | Verb::Delete | Verb::Revoke)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Operation<P> {
    pub verb: Verb,
    /// The new binding id of a rotation.
    pub subject: Option<String>,
    pub properties: Option<P>,
    pub started: Time,
    /// `Some` once the broker has answered 202.
    pub polling: Option<Polling>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Polling {
    pub token: Option<String>,
}

/// A run of failed attempts.
#[derive(Clone, Debug, PartialEq)]
pub struct Retry {
    pub attempts: u32,
    pub since: Time,
    /// `None` while an attempt is under way.
    pub due: Option<Time>,
    pub failure: Failure,
    pub mitigation_error: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub source: Source,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Source {
    Broker,
    Connection,
    /// The Secret could not be written.
    Secret,
    /// The spec's transforms or template do not fit the credentials.
    Spec,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Refusal<P> {
    pub cause: Cause,
    pub message: String,
    pub properties: Option<P>,
    /// The value of [`crate::Intent::broker_revision`] when the request was refused, if it was known.
    pub broker_revision: Option<String>,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Cause {
    Refused,
    Conflict,
    NotRepeatable,
    TimedOut,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Credentials {
    /// The broker's id of those in use.
    pub id: String,
    /// When they first reached the Secret. `None` until then.
    pub issued: Option<Time>,
    pub expiry: Expiry,
    pub served_requests: i64,
    pub retired: Vec<Retired>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Expiry {
    pub renew_before: Option<Time>,
    pub expires_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Retired {
    pub id: String,
    /// `None` for credentials that this controller did not deliver. They stay until a user asks for a rotation, or
    /// deletes the binding.
    pub revoke_at: Option<Time>,
    pub attempts: u32,
    pub last_error: String,
    /// The bind of this id failed, so the broker may never have had it.
    pub bind_failed: bool,
    /// `Some` while the broker works on the unbind.
    pub async_unbind: Option<AsyncUnbind>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AsyncUnbind {
    pub started: Time,
    pub token: Option<String>,
}

impl Retired {
    pub fn new(id: String, revoke_at: Option<Time>) -> Self {
        Self { id, revoke_at, attempts: 0, last_error: String::new(), bind_failed: false, async_unbind: None }
    }
}

impl Credentials {
    pub fn find_retired(&self, id: &str) -> Option<&Retired> {
        self.retired.iter().find(|retired| retired.id == id)
    }

    pub(crate) fn find_retired_mut(&mut self, id: &str) -> Option<&mut Retired> {
        self.retired.iter_mut().find(|retired| retired.id == id)
    }
}

impl<P: Properties> Record<P> {
    pub fn verb(&self) -> Option<Verb> {
        self.operation.as_ref().map(|operation| operation.verb)
    }

    pub fn is_polling(&self) -> bool {
        self.operation.as_ref().is_some_and(|operation| operation.polling.is_some())
    }

    /// The operation that was written ahead, if nothing is known of how it ended. After a restart, that is a crash.
    pub fn unanswered(&self) -> Option<&Operation<P>> {
        self.operation.as_ref().filter(|operation| operation.polling.is_none() && self.retry_due().is_none())
    }

    pub fn retry_due(&self) -> Option<Time> {
        self.retry.as_ref()?.due
    }

    /// The new binding id of the rotation that is in progress.
    pub fn rotation_id(&self) -> Option<&String> {
        self.operation.as_ref()?.subject.as_ref()
    }

    /// Whether `call` deletes something whose creation failed, and that the broker may therefore never have had.
    pub fn is_cleanup(&self, call: &Call<P>) -> bool {
        match call {
            Call::Mitigate => true,
            Call::Delete => self.accepted.is_none() && !self.is_polling(),
            Call::Revoke(id) => self.credentials.find_retired(id).is_some_and(|retired| retired.bind_failed),
            _ => false,
        }
    }

    /// The broker has what was sent.
    pub(crate) fn accept(&mut self) {
        self.accepted = self.operation.take().and_then(|operation| operation.properties);
        self.credentials.served_requests = self.accepted.as_ref().map_or(0, P::requests);
        self.debt = Debt::Owed;
        self.unusable = false;
        self.settle();
    }

    /// Nothing is left to do for the observed generation.
    pub(crate) fn settle(&mut self) {
        self.reconciled_generation = self.observed_generation;
        self.retry = None;
        self.refusal = None;
    }

    pub(crate) fn start_mitigation(&mut self, now: Time) {
        if let Some(operation) = &mut self.operation {
            (operation.verb, operation.started, operation.polling) = (Verb::Mitigate, now, None);
        }
        if let Some(retry) = &mut self.retry {
            retry.due = None;
        }
    }

    /// Ends a rotation whose credentials will not be used, but may exist.
    pub(crate) fn retire_subject(&mut self, revoke_at: Option<Time>) {
        if let Some(id) = self.operation.take().and_then(|operation| operation.subject) {
            self.credentials.retired.push(Retired { bind_failed: true, ..Retired::new(id, revoke_at) });
        }
    }
}
