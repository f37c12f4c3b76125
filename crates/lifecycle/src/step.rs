//! What the core asks of the world, and what a broker can answer.

use std::time::Duration;

use crate::{Changes, Failure, Record, Time, Verb};

#[derive(Clone, Debug, PartialEq)]
pub enum Step<P> {
    /// Resolve class, plan and parameters, then decide again.
    Prepare,
    /// Go on from this record. It is saved with the next write.
    Note(Record<P>),
    /// Record a rotation under a new id, and start it.
    BeginRotation(P),
    /// Save `ahead`, if there is one, and then call the broker.
    Call { call: Call<P>, ahead: Option<Record<P>> },
    /// Make this write, and then read the object again.
    Write(Write),
    /// Write the credentials at hand to the Secret.
    Store,
    /// Delete the Secret.
    Eject,
    /// Remove the finalizer.
    Release(Farewell),
    /// Show this state, and wait for a change or for that time.
    Rest(State, Option<Time>),
}

/// A write to the cluster other than of status, credentials or the removal of the finalizer.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Write {
    AddFinalizer,
    /// Put back the id that the broker was sent or, if it was sent none, generate one.
    SetExternalId,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Call<P> {
    /// `repeat`: an earlier request may have arrived. `owed_before`: a DELETE was owed before this one was recorded.
    Create {
        properties: P,
        repeat: bool,
        owed_before: bool,
    },
    Update {
        properties: P,
        changes: Changes,
        repeat: bool,
    },
    Rotate {
        id: String,
        properties: P,
        repeat: bool,
    },
    Mitigate,
    Delete,
    Revoke(String),
    /// Ask how the asynchronous unbind of these retired credentials stands.
    PollRevocation(String),
    Fetch,
    /// Ask how the recorded operation stands. For a bind that has succeeded, also fetch the credentials.
    Poll(Verb),
}

impl<P> Call<P> {
    pub fn verb(&self) -> Verb {
        match self {
            Call::Create { .. } => Verb::Create,
            Call::Update { .. } => Verb::Update,
            Call::Rotate { .. } => Verb::Rotate,
            Call::Mitigate => Verb::Mitigate,
            Call::Delete => Verb::Delete,
            Call::Revoke(_) | Call::PollRevocation(_) => Verb::Revoke,
            Call::Fetch => Verb::Fetch,
            Call::Poll(verb) => *verb,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// It is so. `existed`: the broker may have had it already. `credentials`: they came with the answer.
    Done {
        existed: bool,
        credentials: bool,
    },
    Accepted {
        token: Option<String>,
        retry_after: Option<Duration>,
    },
    InProgress {
        description: String,
        retry_after: Option<Duration>,
    },
    /// The broker has no such thing: 410, or 404 from a poll or fetch.
    Gone {
        for_certain: bool,
        failure: Failure,
    },
    /// The id exists with other attributes.
    Conflict(Failure),
    /// The broker said no, and did nothing.
    Refused {
        failure: Failure,
        usable: bool,
        repeatable: bool,
    },
    /// Nothing was done, and the same request may work later.
    Later {
        failure: Failure,
        retry_after: Option<Duration>,
    },
    /// The broker may have acted, in whole or in part. `orphan`: the specification asks to undo a create.
    Unclear {
        failure: Failure,
        orphan: bool,
        usable: bool,
        repeatable: bool,
    },
    /// A poll says that the operation has failed.
    Failed {
        failure: Failure,
        usable: bool,
        repeatable: bool,
    },
}

/// What conditions are derived from.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum State {
    Ready,
    Paused,
    /// Preparing found something in the way.
    Blocked(Verb),
    /// The binding's Secret belongs to something else.
    SecretTaken,
    /// The broker has as many calls as it may.
    Queued(Verb),
    Calling(Verb),
    Polling(Verb),
    BackingOff(Verb),
    Refused(Verb),
    WaitingForBindings,
    /// The instance is being deleted, but is protected.
    Protected,
    /// A rotation waits until there are fewer old credentials.
    WaitingForRevocations,
}

/// How an object goes.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Farewell {
    /// Nothing of it was ever at the broker.
    Clean,
    Deleted,
    Retained,
    Abandoned,
    /// The broker never accepted an id that is not ours. Something may be under it.
    Unclaimed,
}
