//! One history: a storm, a calm, a deletion, and an audit after each.

use std::collections::BTreeSet;
use std::time::Duration;

use catalog_lifecycle::{
    Credentials, DeletionOutcome, Expiry, Origin, Outcome, Record, SecretState, State, Time, TransientState, reconcile,
};
use fastrand::Rng;
use futures::FutureExt;

use crate::broker::{Broker, Resource};
use crate::cluster::{Cluster, Object, Wish};
use crate::{Bug, Invariant};

/// The object's `externalID`.
pub const ID: &str = "id";

pub struct History {
    pub dice: Rng,
    pub bug: Option<Bug>,
    pub now: Time,
    pub stormy: bool,
    pub cluster: Cluster,
    pub broker: Broker,
    pub retrievable: bool,
    pub polling_limit: Option<Duration>,
    pub ids: u32,

    /// The object as the controller last saw it.
    pub view: Object,
    pub crashed: bool,
    /// A watch event is on its way to the controller.
    pub woken: bool,
    timer: Option<Time>,
    transient: TransientState<Wish>,

    /// The object as it really was when the controller last read it live or wrote it.
    pub last_live: Object,
    pub saw_bindings: bool,
    /// Ids that existed before the object did, or that have been in use.
    pub precious: Vec<String>,
    /// Something was under the id before the object was made.
    pub foreign: bool,
    /// The broker has agreed that the object is that thing.
    pub accepted_foreign: bool,
    pub just_accepted: Option<String>,
    pub outcome: Option<DeletionOutcome>,
    /// The kinds of call that it has made, and how it has ended.
    pub met: BTreeSet<&'static str>,
    broken: Option<Invariant>,
    printing: bool,
}

impl History {
    pub fn new(seed: u64, bug: Option<Bug>) -> Self {
        let mut dice = Rng::with_seed(seed);
        let origin = [Origin::Generated, Origin::Generated, Origin::Supplied, Origin::Adopted][dice.usize(..4)];
        let (is_binding, foreign) = (dice.bool(), origin != Origin::Generated && dice.u8(..3) > 0);
        let mut broker = Broker {
            fault_rate: dice.f64() * 0.6,
            reveals_credentials_once: dice.u8(..4) == 0,
            lenient: dice.u8(..4) == 0,
            ..Broker::default()
        };
        if foreign {
            broker.resources.insert(ID.into(), Resource::existing(Wish { inline: dice.u8(..2), ..Wish::default() }));
        }
        let secret = match is_binding && foreign && origin == Origin::Adopted && dice.bool() {
            true => SecretState::Owned { id: ID.into(), intact: true, expiry: Expiry::default() },
            false => SecretState::Absent,
        };
        let object = Object {
            version: 0,
            generation: 1,
            wish: Wish::default(),
            origin,
            deleting: false,
            paused: false,
            abandon: false,
            retain: false,
            watches_source: false,
            rotate_every: None,
            record: Record {
                credentials: Credentials { id: ID.into(), ..Credentials::default() },
                ..Record::default()
            },
            state: None,
        };
        Self {
            bug,
            now: Time(0),
            stormy: true,
            cluster: Cluster {
                is_binding,
                versions: vec![object.clone()],
                cached: 0,
                gone: false,
                secret,
                sourced: 0,
                obstructed: false,
                has_bindings: false,
                broker_generation: 1,
            },
            broker,
            retrievable: dice.bool(),
            polling_limit: (dice.u8(..4) == 0).then_some(Duration::from_secs(10)),
            ids: 0,
            view: object.clone(),
            crashed: false,
            woken: true,
            timer: None,
            transient: TransientState::default(),
            last_live: object,
            saw_bindings: false,
            precious: if foreign { vec![ID.into()] } else { Vec::new() },
            foreign,
            accepted_foreign: false,
            just_accepted: None,
            outcome: None,
            met: BTreeSet::new(),
            broken: None,
            printing: false,
            dice,
        }
    }

    pub fn printing(self) -> Self {
        Self { printing: true, ..self }
    }

    pub fn log(&self, line: std::fmt::Arguments) {
        if self.printing {
            println!("{:>7} {line}", self.now.0);
        }
    }

    pub fn broke(&mut self, invariant: Invariant) {
        self.log(format_args!("BROKE {invariant:?}"));
        self.broken.get_or_insert(invariant);
    }

    pub fn meddle(&mut self) {
        self.cluster.meddle(&mut self.dice);
        self.woken = true;
        let (cluster, object) = (&self.cluster, self.cluster.latest());
        let (generation, wish, deleting, origin) = (object.generation, object.wish, object.deleting, object.origin);
        self.log(format_args!(
            "user: g{generation} {wish:?} {deleting} {origin:?} {:?} {}",
            cluster.secret, cluster.sourced
        ));
    }

    pub fn run(&mut self) -> Result<(), Invariant> {
        self.storm();
        self.calm();
        self.audit_rest();
        if !self.cluster.gone {
            self.cluster.delete();
            self.settle();
            if !self.cluster.gone {
                self.broke(Invariant::EverythingSettles);
            }
        }
        self.audit_farewell();
        self.broken.map_or(Ok(()), Err)
    }

    fn storm(&mut self) {
        for _ in 0..self.dice.u8(1..40) {
            match self.dice.u8(..10) {
                0 if !self.cluster.gone => self.meddle(),
                1 | 2 => self.now = self.now + Duration::from_millis(self.dice.u64(..20_000)),
                3..=5 => self.now = self.now.max(self.timer.unwrap_or_default()),
                _ => {}
            }
            self.transient.retry_now |= self.dice.u8(..20) == 0;
            self.cluster.cached = self.dice.usize(self.cluster.cached..self.cluster.versions.len());
            self.pass();
        }
    }

    /// Faults stop, and users take away what they had put in the way.
    fn calm(&mut self) {
        self.log(format_args!("calm"));
        (self.stormy, self.broker.fault_rate) = (false, 0.0);
        (self.cluster.obstructed, self.cluster.has_bindings) = (false, false);
        if self.cluster.secret == SecretState::NotOwned {
            self.cluster.secret = SecretState::Absent;
        }
        if self.cluster.latest().rotate_every.is_some() {
            self.cluster.edit_spec(|object| object.rotate_every = None);
        }
        self.cluster.write(|object| object.paused = false);
        self.settle();
    }

    /// Runs the controller only when a watch event or its own timer would, until neither will.
    fn settle(&mut self) {
        for _ in 0..400 {
            let latest = self.cluster.versions.len() - 1;
            if self.cluster.gone {
                return;
            } else if self.cluster.cached != latest || self.woken {
                self.cluster.cached = latest;
            } else if let Some(due) = self.timer {
                self.now = self.now.max(due);
            } else {
                return;
            }
            self.pass();
        }
        self.broke(Invariant::EverythingSettles);
    }

    fn pass(&mut self) {
        self.woken = false;
        let mut transient = std::mem::take(&mut self.transient);
        let outcome = reconcile(self, &mut transient).now_or_never().expect("the model never waits");
        self.timer = match outcome {
            Ok(Outcome::Requeue(_)) if self.bug == Some(Bug::RetryNeverScheduled) => {
                transient.poll.as_ref().map(|poll| poll.due)
            }
            Ok(Outcome::Requeue(until)) => until,
            Ok(Outcome::Gone) => None,
            Err(_) => Some(self.now),
        };
        if std::mem::take(&mut self.crashed) {
            self.log(format_args!("crash"));
            (self.woken, self.just_accepted) = (true, None);
        } else {
            self.transient = transient;
        }
    }

    /// At rest, the broker has what the object says that it has, and nothing else.
    fn audit_rest(&mut self) {
        if self.cluster.gone {
            return;
        }
        let object = self.cluster.latest().clone();
        let credentials = &object.record.credentials;
        let own = self.broker.resources.get(&credentials.id);
        let settled = match object.state {
            _ if object.deleting || object.record.observed_generation != object.generation => false,
            Some(State::Ready) if self.cluster.is_binding => {
                let rotated = credentials.served_requests == object.wish.requests;
                own.is_some_and(|own| own.complete) && self.cluster.secret.contains(&credentials.id) && rotated
            }
            Some(State::Ready) => own.is_some_and(|own| {
                let sourced = if object.watches_source { self.cluster.sourced } else { own.wish.sourced };
                // What was taken over, or passed for ours with a lenient broker, is taken as it is.
                let as_it_is = object.origin == Origin::Adopted || self.foreign;
                own.complete && (as_it_is || own.wish.same_service(&Wish { sourced, ..object.wish }))
            }),
            Some(State::Refused(_)) => true,
            _ => false,
        };
        if !settled {
            self.broke(Invariant::EverythingSettles);
        }
        let accounted_for = |id: &String| match *id == credentials.id {
            true => object.record.accepted.is_some() || object.origin != Origin::Generated,
            false => {
                credentials.superseded.iter().any(|superseded| superseded.id == *id && superseded.revoke_at.is_none())
            }
        };
        if !self.broker.resources.keys().all(accounted_for) {
            self.broke(Invariant::NothingLeaks);
        }
    }

    /// Whatever stays at the broker does so because a user asked, or under an id that is not ours and was named.
    fn audit_farewell(&mut self) {
        let object = self.cluster.latest();
        let may_stay = |id: &String| match self.outcome {
            Some(DeletionOutcome::Retained) => object.retain,
            Some(DeletionOutcome::Abandoned) => object.abandon,
            Some(DeletionOutcome::NeverAccepted) => {
                id == ID && object.origin != Origin::Generated && object.record.accepted.is_none()
            }
            _ => false,
        };
        if self.cluster.gone && !self.broker.resources.keys().all(may_stay) {
            self.broke(Invariant::NothingLeaks);
        }
    }
}
