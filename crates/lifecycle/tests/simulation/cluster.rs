//! A model API server with one object, and the user who edits it.

use std::time::Duration;

use catalog_lifecycle::{Changes, Origin, Properties, Record, SecretState, State};
use fastrand::Rng;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wish {
    pub plan: u8,
    pub inline: u8,
    /// A parameter from a Secret: it changes with no new generation, and status cannot give it back.
    pub sourced: u8,
    pub requests: i64,
}

impl Wish {
    pub fn same_service(&self, other: &Wish) -> bool {
        (self.plan, self.inline, self.sourced) == (other.plan, other.inline, other.sourced)
    }
}

impl Properties for Wish {
    fn changes_to(&self, wanted: &Self) -> Changes {
        Changes {
            plan: self.plan != wanted.plan,
            parameters: (self.inline, self.sourced, self.requests) != (wanted.inline, wanted.sourced, wanted.requests),
            maintenance: false,
        }
    }

    fn requests(&self) -> i64 {
        self.requests
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub version: u32,
    pub generation: i64,
    pub wish: Wish,
    pub origin: Origin,
    pub deleting: bool,
    pub paused: bool,
    pub abandon: bool,
    pub retain: bool,
    pub watches_source: bool,
    pub rotate_every: Option<Duration>,
    pub record: Record<Wish>,
    pub state: Option<State>,
}

pub struct Cluster {
    pub is_binding: bool,
    /// Every version so far, the latest last.
    pub versions: Vec<Object>,
    /// The index of the version that the controller's cache has.
    pub cached: usize,
    pub gone: bool,
    pub secret: SecretState,
    pub sourced: u8,
    /// A class, plan or source of parameters is missing.
    pub obstructed: bool,
    pub has_bindings: bool,
    pub broker_generation: u32,
}

impl Cluster {
    pub fn latest(&self) -> &Object {
        self.versions.last().expect("an object has a version")
    }

    pub fn write(&mut self, change: impl FnOnce(&mut Object)) {
        let mut object = self.latest().clone();
        object.version += 1;
        change(&mut object);
        self.versions.push(object);
    }

    pub fn edit_spec(&mut self, change: impl FnOnce(&mut Object)) {
        self.write(|object| {
            object.generation += 1;
            change(object);
        });
    }

    pub fn delete(&mut self) {
        if !self.latest().deleting {
            self.edit_spec(|object| object.deleting = true);
        }
    }

    /// One thing that a user might do.
    pub fn meddle(&mut self, dice: &mut Rng) {
        let (value, flag) = (dice.u8(..3), dice.bool());
        match (dice.u8(..20), self.is_binding) {
            (0 | 1, _) => self.delete(),
            (2 | 3, _) => self.edit_spec(|object| object.wish.requests += 1),
            (4, _) => self.write(|object| object.paused = flag),
            (5, _) if value == 0 => self.write(|object| object.abandon = true),
            (6, _) => self.obstructed = flag,
            (7, _) => self.sourced = value,
            (8..=10, false) => self.edit_spec(|object| object.wish.inline = value),
            (11 | 12, false) => self.edit_spec(|object| object.wish.plan = value),
            (13, false) => self.edit_spec(|object| object.retain = flag),
            (14, false) => self.edit_spec(|object| object.watches_source = flag),
            (15, false) => self.has_bindings = flag,
            (16, false) if value == 0 => self.write(|object| object.origin = Origin::Adopted),
            (8..=10, true) => self.secret = SecretState::Absent,
            (11 | 12, true) => {
                if let SecretState::Owned { intact, .. } = &mut self.secret {
                    *intact = false;
                }
            }
            (13, true) if self.secret == SecretState::Absent => self.secret = SecretState::NotOwned,
            (14, true) => self.edit_spec(|object| object.rotate_every = flag.then_some(Duration::from_secs(45))),
            (17, _) => self.broker_generation += 1,
            _ => self.write(|_| ()),
        }
    }
}
