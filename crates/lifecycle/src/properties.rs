//! What a request asks of a broker, as far as the state machine needs to know it.

use std::fmt::Debug;
use std::ops::{BitAnd, BitOr};

/// The plan, parameters and maintenance version of one request. The state machine only compares them.
pub trait Properties: Clone + Debug + PartialEq {
    fn changes_to(&self, other: &Self) -> Changes;
    /// The value of `spec.updateRequests` or `spec.rotateRequests` when the request was made.
    fn requests(&self) -> i64;
}

/// In what two requests differ.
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
