//! One pass over one object: decide, act, and again, until there is something to wait for.
//!
//! This is where the write-ahead rule and the rule against stale views are enforced.

use std::time::Duration;

use crate::absorb::retry_later;
use crate::decide::write_ahead;
use crate::{
    Answer, Call, Failure, Farewell, Intent, Memory, Observed, Prepared, Properties, Record, Secret, State, Step, Time,
    Verb, Write, absorb, decide,
};

/// A pass that takes more steps yields to others. It is not reached unless an object changes all the time.
const MAX_STEPS: usize = 64;

/// One object, the cluster around it, and its broker.
#[allow(async_fn_in_trait, reason = "`drive` is only used with concrete worlds, whose futures show their own bounds")]
pub trait World {
    type Properties: Properties;
    type Error;

    fn now(&self) -> Time;
    /// A random number between 0 and 1.
    fn jitter(&mut self) -> f64;
    fn new_id(&mut self) -> String;

    /// The object from the cache, or `live` from the API server. `None` if it is gone.
    async fn observe(&mut self, live: bool) -> Result<Option<Intent>, Self::Error>;
    /// `None` if preparing has changed the object, which must then be observed again.
    async fn prepare(
        &mut self,
        record: &Record<Self::Properties>,
    ) -> Result<Option<Prepared<Self::Properties>>, Self::Error>;
    /// Writes status, on condition that the object is still as last seen.
    async fn save(&mut self, seen: &Observed<Self::Properties>, state: State) -> Result<Saved, Self::Error>;
    /// Writes on condition that the object is still as last seen. A conflict is not an error.
    async fn write(&mut self, write: Write) -> Result<(), Self::Error>;
    /// The record as last read or written. Status keeps some of it less exactly than it was given.
    fn stored(&self) -> Record<Self::Properties>;
    /// Whether the broker can take a call now. If not, the object is woken when it can.
    fn take_turn(&mut self) -> bool;
    async fn call(&mut self, call: &Call<Self::Properties>, record: &Record<Self::Properties>) -> Answer;
    /// Writes the credentials at hand to the Secret, or says why not.
    async fn store(&mut self, id: &str) -> Result<Secret, Failure>;
    async fn eject(&mut self) -> Result<(), Self::Error>;
    /// Removes the finalizer, on the same condition as `save`.
    async fn release(&mut self, seen: &Observed<Self::Properties>, farewell: Farewell) -> Result<Saved, Self::Error>;
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Saved {
    Written,
    /// There was nothing to write, so nothing is learnt about whether the view is current.
    Unchanged,
    Conflict,
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Outcome {
    Gone,
    /// Nothing is to be done until something changes, or until that time.
    Resting(Option<Time>),
}

pub async fn drive<W: World>(world: &mut W, memory: &mut Memory<W::Properties>) -> Result<Outcome, W::Error> {
    let Some(intent) = world.observe(false).await? else { return Ok(Outcome::Gone) };
    let stored = world.stored();
    let unsaved = memory.unsaved.take().filter(|unsaved| unsaved.0 == stored);
    let record = unsaved.map_or_else(|| stored.clone(), |unsaved| unsaved.1);
    let seen =
        Observed { now: world.now(), jitter: 0.0, intent, record, prepared: None, memory: std::mem::take(memory) };
    let mut pass = Pass { world, seen, stored, view: View::Cached, queued: false };

    let outcome = pass.run().await;
    *memory = pass.seen.memory;
    memory.nudged &= outcome.is_err() || pass.queued;
    if pass.seen.record != pass.stored && !matches!(outcome, Ok(Outcome::Gone)) {
        memory.unsaved = Some(Box::new((pass.stored, pass.seen.record)));
    }
    outcome
}

/// How far what was observed can be trusted.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
enum View {
    Cached,
    /// The record is the latest, since only we write it. A call has taken time in which a user may have acted.
    OwnRecord,
    Live,
}

struct Pass<'a, W: World> {
    world: &'a mut W,
    /// Its record runs ahead of `stored`, so that several changes cost one write.
    seen: Observed<W::Properties>,
    stored: Record<W::Properties>,
    view: View,
    queued: bool,
}

/// `None` goes on with the next step.
type Progress<W> = Result<Option<Outcome>, <W as World>::Error>;

impl<W: World> Pass<'_, W> {
    async fn run(&mut self) -> Result<Outcome, W::Error> {
        for _ in 0..MAX_STEPS {
            self.seen.now = self.world.now();
            self.seen.jitter = self.world.jitter();
            if let Some(outcome) = self.take(decide(&self.seen)).await? {
                return Ok(outcome);
            }
        }
        Ok(Outcome::Resting(Some(self.seen.now + Duration::from_secs(1))))
    }

    async fn take(&mut self, step: Step<W::Properties>) -> Progress<W> {
        match step {
            Step::Note(record) => self.seen.record = record,
            Step::Prepare => match self.world.prepare(&self.seen.record).await? {
                None => return self.reload().await,
                prepared => self.seen.prepared = prepared,
            },
            Step::BeginRotation(properties) => {
                let id = self.world.new_id();
                let ahead = write_ahead(&self.seen, Verb::Rotate, Some(id.clone()), &properties);
                return self.call(Call::Rotate { id, properties, repeat: false }, Some(ahead)).await;
            }
            Step::Call { call, ahead } => return self.call(call, ahead).await,
            Step::Write(write) => {
                self.world.write(write).await?;
                return self.reload().await;
            }
            // A deletion cannot be taken back, so no view of it is too old for this. A pause can, but guards only calls.
            Step::Eject if self.seen.intent.deleting || self.view >= View::OwnRecord => {
                self.world.eject().await?;
                self.see_secret(Secret::Absent);
            }
            Step::Store if self.view >= View::OwnRecord => self.store().await,
            Step::Eject | Step::Store => return self.reload().await,
            Step::Release(farewell) => {
                return match self.world.release(&self.seen, farewell).await? {
                    Saved::Conflict => self.reload().await,
                    _ => Ok(Some(Outcome::Gone)),
                };
            }
            Step::Rest(state, until) => return self.rest(state, until).await,
        }
        Ok(None)
    }

    async fn rest(&mut self, state: State, until: Option<Time>) -> Progress<W> {
        match self.save(state).await? {
            Saved::Conflict => self.reload().await,
            _ => Ok(Some(Outcome::Resting(until))),
        }
    }

    async fn call(&mut self, call: Call<W::Properties>, ahead: Option<Record<W::Properties>>) -> Progress<W> {
        let polls = matches!(call, Call::Poll(_) | Call::PollRevocation(_));
        if !self.world.take_turn() {
            self.queued = true;
            return self.rest(if polls { State::Polling(call.verb()) } else { State::Queued(call.verb()) }, None).await;
        }

        // A write under a precondition survives a crash and proves the view current, both at once.
        let before = self.seen.record.clone();
        if let Some(ahead) = ahead {
            self.seen.record = ahead;
        }
        if self.must_save_before(&call) {
            let saved = self.save(if polls { State::Polling(call.verb()) } else { State::Calling(call.verb()) }).await;
            if !matches!(saved, Ok(Saved::Written | Saved::Unchanged)) {
                self.seen.record = before;
                saved?;
                return self.reload().await;
            }
        }
        // A stale poll of an instance does no harm, since its result cannot be saved. One of a binding gets credentials.
        let harmless = polls && self.seen.intent.delivery.is_none();
        if self.view < View::Live && !harmless {
            self.seen.record = before;
            return self.reload().await;
        }

        let answer = self.world.call(&call, &self.seen.record).await;
        self.view = self.view.min(View::OwnRecord);
        self.seen.now = self.world.now();
        self.seen.prepared = None;
        absorb(&mut self.seen, &call, answer);
        Ok(None)
    }

    /// A requested deletion needs no record: the deletion timestamp is one.
    fn must_save_before(&self, call: &Call<W::Properties>) -> bool {
        let (record, stored) = (&self.seen.record, &self.stored);
        match call {
            Call::Delete => record.operation != stored.operation || record.credentials != stored.credentials,
            _ => record != stored,
        }
    }

    async fn store(&mut self) {
        let Some(id) = self.seen.memory.held.clone() else { return };
        self.seen.memory.nudged = false;
        match self.world.store(&id).await {
            Ok(secret) => {
                self.see_secret(secret);
                (self.seen.memory.held, self.seen.memory.unfetchable) = (None, false);
                self.seen.record.retry = None;
            }
            Err(failure) => retry_later(&mut self.seen, (failure, None)),
        }
    }

    fn see_secret(&mut self, secret: Secret) {
        if let Some(delivery) = &mut self.seen.intent.delivery {
            delivery.secret = secret;
        }
    }

    async fn save(&mut self, state: State) -> Result<Saved, W::Error> {
        let saved = self.world.save(&self.seen, state).await?;
        if saved != Saved::Conflict {
            self.stored = self.world.stored();
            self.seen.record.clone_from(&self.stored);
        }
        if saved == Saved::Written {
            self.view = View::Live;
        }
        Ok(saved)
    }

    /// Reads the object live. What is not yet saved, a broker's answer above all, is kept if it still applies.
    async fn reload(&mut self) -> Progress<W> {
        let Some(intent) = self.world.observe(true).await? else { return Ok(Some(Outcome::Gone)) };
        let record = self.world.stored();
        if record != self.stored {
            self.seen.record.clone_from(&record);
            self.stored = record;
        }
        (self.seen.intent, self.seen.prepared, self.view) = (intent, None, View::Live);
        Ok(None)
    }
}
