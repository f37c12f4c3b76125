//! [`Request`]: the key of the work queue.

use crate::{IndexKey, ObjectKey};

/// Which object to reconcile.
#[derive(Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Request<Kind> {
    pub kind: Kind,
    pub key: ObjectKey,
}

impl<Kind> Request<Kind> {
    pub(super) fn namespace(&self) -> IndexKey {
        IndexKey::of(&self.key.namespace)
    }
}
