//! The parts of a broker request that the state machine compares.

use std::fmt::Debug;

/// The plan, parameters and maintenance version of one request. The state machine only compares them.
pub trait Properties: Clone + Debug + PartialEq {
    /// What would change at the broker if `other` were sent after `self`.
    fn changes_to(&self, other: &Self) -> Changes;
    /// The value of `spec.updateRequests` or `spec.rotateRequests` when the request was made.
    fn requests(&self) -> i64;
}

/// Which parts of two requests differ.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Changes {
    pub plan: bool,
    /// It is also true if only `updateRequests` or `rotateRequests` differs.
    pub parameters: bool,
    pub maintenance: bool,
}

impl Changes {
    pub const NONE: Changes = Changes { plan: false, parameters: false, maintenance: false };

    pub fn any(self) -> bool {
        self != Self::NONE
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            plan: self.plan || other.plan,
            parameters: self.parameters || other.parameters,
            maintenance: self.maintenance || other.maintenance,
        }
    }

    pub fn intersects(self, other: Self) -> bool {
        (self.plan && other.plan) || (self.parameters && other.parameters) || (self.maintenance && other.maintenance)
    }
}
