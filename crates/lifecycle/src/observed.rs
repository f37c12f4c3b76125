//! Everything that a decision may depend on.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Changes, Expiry, Failure, Limits, Record, Time};

/// Whose the id is, which decides what may be deleted unasked.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Origin {
    /// Made here: nothing else can be under it.
    Generated,
    /// Given by a user, or stored by the Go release: it may name a live service of someone else's.
    Supplied,
    /// Restored or adopted: what is under it is ours, as it is.
    Claimed,
}

/// What users and neighbouring objects say.
#[derive(Clone, Debug)]
pub struct Intent {
    pub generation: i64,
    pub origin: Origin,
    pub deleting: bool,
    pub has_finalizer: bool,
    /// False if the spec was written while no webhook was registered.
    pub checked_by_webhook: bool,
    /// `spec.externalID` is empty, or is not the id that the broker was sent. The webhook allows neither.
    pub has_wrong_id: bool,
    pub paused: bool,
    pub abandon: bool,
    pub retain: bool,
    /// The webhook refuses to delete a protected instance, but the deletion of its CRD does not ask the webhook.
    pub protected: bool,
    /// An instance has bindings.
    pub has_dependants: bool,
    /// What is kept up to date even while the spec stands still.
    pub follows: Changes,
    pub limits: Limits,
    /// Changes whenever the broker's spec, credentials or API version change. `None` while that is not known.
    pub broker_revision: Option<String>,
    /// `Some` for a binding.
    pub delivery: Option<Delivery>,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub secret: Secret,
    pub retrievable: bool,
    /// The binding's `spec.externalID`.
    pub external_id: String,
    pub rotate_requests: i64,
    pub rotate_every: Option<Duration>,
    pub keep_old: Duration,
}

/// What is under the name of a binding's Secret.
#[derive(Clone, Debug, PartialEq)]
pub enum Secret {
    Absent,
    Foreign,
    Ours { id: String, intact: bool, expiry: Expiry },
}

impl Secret {
    /// Whether it has these credentials, exactly as they were written.
    pub fn delivers(&self, credentials: &str) -> bool {
        matches!(self, Secret::Ours { id, intact: true, .. } if id == credentials)
    }
}

/// The result of resolving class, plan and parameters. That costs reads, so it is asked for only when needed.
#[derive(Clone, Debug)]
pub struct Prepared<P> {
    /// `None` while something is in the way.
    pub wanted: Option<P>,
    /// Whether the recorded operation can be sent again as it was. Status has no secret values to rebuild it from.
    pub replayable: bool,
}

/// What is kept between passes, and may be lost in a restart.
#[derive(Clone, Debug, PartialEq)]
pub struct Memory<P> {
    /// The polling of the in-progress operation.
    pub poll: Option<PollState>,
    /// The polling of each asynchronous unbind of retired credentials, by binding id.
    pub revocation_polls: BTreeMap<String, PollState>,
    /// The id of credentials that are at hand, and not yet in the Secret.
    pub held: Option<String>,
    /// The broker will not hand out the credentials in use again.
    pub unfetchable: bool,
    /// What an attempt depends on has changed, so the next need not wait for its backoff.
    pub nudged: bool,
    /// A record that could not be saved, after the stored one that it replaces.
    pub(crate) unsaved: Option<Box<(Record<P>, Record<P>)>>,
}

impl<P> Default for Memory<P> {
    fn default() -> Self {
        Self {
            poll: None,
            revocation_polls: BTreeMap::new(),
            held: None,
            unfetchable: false,
            nudged: false,
            unsaved: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PollState {
    pub due: Time,
    /// The broker's description of the operation, or why the last poll failed.
    pub last: Result<String, Failure>,
    /// How many polls in a row have failed.
    pub errors: u32,
}

#[derive(Clone, Debug)]
pub struct Observed<P> {
    pub now: Time,
    /// A random number between 0 and 1.
    pub jitter: f64,
    pub intent: Intent,
    pub record: Record<P>,
    pub prepared: Option<Prepared<P>>,
    pub memory: Memory<P>,
}

impl<P> Observed<P> {
    pub(crate) fn secret(&self) -> &Secret {
        self.intent.delivery.as_ref().map_or(&Secret::Absent, |delivery| &delivery.secret)
    }

    /// A restored binding that has not yet been Ready. Nothing of it is deleted, whatever the broker answers.
    pub(crate) fn is_being_restored(&self) -> bool {
        self.intent.origin == Origin::Claimed && self.record.credentials.issued.is_none()
    }

    /// When to revoke what a failed rotation may have left.
    pub(crate) fn revocation_of_unused(&self) -> Option<Time> {
        (!self.is_being_restored()).then_some(self.now)
    }
}
