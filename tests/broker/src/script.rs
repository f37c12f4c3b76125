//! Scripts that change how the broker handles a call.

use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Call, Op};

/// Blocks a call or an asynchronous operation until the test opens the gate. An opened gate stays open.
#[derive(Clone, Debug, Default)]
pub struct Gate(CancellationToken);

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.cancel();
    }
}

/// For how long something waits: until a [`Gate`] opens, or for a [`Duration`].
#[derive(Clone, Debug)]
pub enum Wait {
    Gate(Gate),
    Time(Duration),
}

impl From<&Gate> for Wait {
    fn from(gate: &Gate) -> Self {
        Self::Gate(gate.clone())
    }
}

impl From<Duration> for Wait {
    fn from(time: Duration) -> Self {
        Self::Time(time)
    }
}

impl Wait {
    pub(super) fn is_over(&self, start: Instant) -> bool {
        match self {
            Self::Gate(gate) => gate.0.is_cancelled(),
            Self::Time(time) => start.elapsed() >= *time,
        }
    }

    pub(super) async fn elapsed(&self) {
        match self {
            Self::Gate(gate) => gate.0.cancelled().await,
            Self::Time(time) => tokio::time::sleep(*time).await,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) enum Reply {
    /// The response that the ledger produced.
    #[default]
    FromLedger,
    Fixed(u16, String),
    Dropped,
}

/// How to handle a call. The broker waits, does the work (it applies the call to its ledger), waits again, and replies.
#[derive(Clone, Debug, Default)]
pub struct Script {
    pub(super) before: Option<Wait>,
    pub(super) skips_work: bool,
    pub(super) defer: Option<Wait>,
    pub(super) failure: Option<Value>,
    pub(super) interrupts: bool,
    pub(super) members: serde_json::Map<String, Value>,
    pub(super) after: Option<Wait>,
    pub(super) reply: Reply,
    pub(super) headers: Vec<(String, String)>,
}

impl Script {
    /// Does the work and answers at once.
    pub fn normal() -> Self {
        Self::default()
    }

    /// Sends this response without doing the work.
    pub fn answer(status: u16, body: Value) -> Self {
        Self::raw(status, &body.to_string())
    }

    /// Sends an error with this description without doing the work.
    pub fn error(status: u16, description: &str) -> Self {
        Self::answer(status, json!({"description": description}))
    }

    /// Sends a response that need not be JSON, without doing the work.
    pub fn raw(status: u16, body: &str) -> Self {
        Self { skips_work: true, reply: Reply::Fixed(status, body.into()), ..Self::default() }
    }

    /// Closes the connection without responding or doing the work.
    pub fn dropped() -> Self {
        Self { skips_work: true, reply: Reply::Dropped, ..Self::default() }
    }

    /// Answers 202 and finishes when the wait is over; or 422 `AsyncRequired` if the call does not allow that.
    pub fn deferred(wait: impl Into<Wait>) -> Self {
        Self { defer: Some(wait.into()), ..Self::default() }
    }

    /// Makes the deferred operation end in `failed`, with these extra fields. A failed create leaves an incomplete
    /// resource.
    pub fn failing(self, poll_body: Value) -> Self {
        Self { failure: Some(poll_body), ..self }
    }

    /// Does the work before sending the scripted response.
    pub fn after_work(self) -> Self {
        Self { skips_work: false, ..self }
    }

    /// Replaces an operation in progress, where the call would otherwise get `ConcurrencyError`.
    pub fn interrupting(self) -> Self {
        Self { interrupts: true, ..self }
    }

    /// Waits before the work, which then happens even if the caller has disconnected.
    pub fn hold_work(self, wait: impl Into<Wait>) -> Self {
        Self { before: Some(wait.into()), ..self }
    }

    /// Waits between the work and the answer.
    pub fn hold_answer(self, wait: impl Into<Wait>) -> Self {
        Self { after: Some(wait.into()), ..self }
    }

    /// Adds a field such as `dashboard_url` to the normal response. On a bind, `credentials` and `metadata` are also
    /// stored, and returned when the binding is fetched.
    pub fn with(mut self, member: &str, value: Value) -> Self {
        self.members.insert(member.into(), value);
        self
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }
}

type Chooser = Box<dyn FnMut(&Call) -> Script + Send + Sync>;

#[derive(Default)]
pub(super) struct Scripts {
    pub once: HashMap<Op, VecDeque<Script>>,
    pub always: HashMap<Op, Script>,
    pub otherwise: Option<Chooser>,
}

impl Scripts {
    pub fn next_for(&mut self, call: &Call) -> Script {
        (self.once.get_mut(&call.operation).and_then(VecDeque::pop_front))
            .or_else(|| self.always.get(&call.operation).cloned())
            .or_else(|| self.otherwise.as_mut().map(|choose| choose(call)))
            .unwrap_or_default()
    }
}
