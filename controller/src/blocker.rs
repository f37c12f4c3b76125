//! Why a request could not be resolved.

use catalog_planning::Blocker;

/// A blocker is reported in status, whereas an error fails the reconcile.
pub enum Blocked {
    By(Blocker),
    ApiError(anyhow::Error),
}

impl<T: Into<Blocker>> From<T> for Blocked {
    fn from(blocker: T) -> Self {
        Self::By(blocker.into())
    }
}
