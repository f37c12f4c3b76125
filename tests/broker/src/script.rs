//! How a call is to go.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Call, Op};

/// Holds something back until the test opens it. It stays open.
#[derive(Clone, Debug, Default)]
pub struct Gate(Arc<watch::Sender<bool>>);

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.send_replace(true);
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
            Self::Gate(gate) => *gate.0.borrow(),
            Self::Time(time) => start.elapsed() >= *time,
        }
    }

    pub(super) async fn pass(&self) {
        match self {
            Self::Gate(gate) => drop(gate.0.subscribe().wait_for(|open| *open).await),
            Self::Time(time) => tokio::time::sleep(*time).await,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) enum Reply {
    /// What the work came to.
    #[default]
    Truthful,
    Fixed(u16, String),
    Dropped,
}

/// In order: the wait before, the work, the wait after, the reply.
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

    /// This answer, and no work.
    pub fn answer(status: u16, body: Value) -> Self {
        Self::raw(status, &body.to_string())
    }

    /// An error with a description, and no work.
    pub fn error(status: u16, description: &str) -> Self {
        Self::answer(status, json!({"description": description}))
    }

    /// An answer that need not be JSON, and no work.
    pub fn raw(status: u16, body: &str) -> Self {
        Self { skips_work: true, reply: Reply::Fixed(status, body.into()), ..Self::default() }
    }

    /// Closes the connection with no answer, and no work.
    pub fn dropped() -> Self {
        Self { skips_work: true, reply: Reply::Dropped, ..Self::default() }
    }

    /// Answers 202 and finishes when the wait is over; or 422 `AsyncRequired` if the call does not allow that.
    pub fn deferred(wait: impl Into<Wait>) -> Self {
        Self { defer: Some(wait.into()), ..Self::default() }
    }

    /// The deferred operation ends in `failed`, with these further members. A failed create leaves a remnant.
    pub fn failing(self, poll_body: Value) -> Self {
        Self { failure: Some(poll_body), ..self }
    }

    /// Does the work all the same.
    pub fn after_work(self) -> Self {
        Self { skips_work: false, ..self }
    }

    /// Takes the place of an operation under way, where it would otherwise get `ConcurrencyError`.
    pub fn interrupting(self) -> Self {
        Self { interrupts: true, ..self }
    }

    /// Waits before the work, which then happens even if the caller has gone.
    pub fn hold_work(self, wait: impl Into<Wait>) -> Self {
        Self { before: Some(wait.into()), ..self }
    }

    /// Waits between the work and the answer.
    pub fn hold_answer(self, wait: impl Into<Wait>) -> Self {
        Self { after: Some(wait.into()), ..self }
    }

    /// Adds to a truthful answer's body, as `dashboard_url` or `metadata`. On a bind, `credentials` and `metadata` are
    /// also what the binding is fetched with later.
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
