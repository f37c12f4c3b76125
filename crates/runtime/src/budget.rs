//! [`Budget`]: a limit on work in flight, of which no namespace can take more than its share.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::PerNamespace;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// The unit is the caller's, such as bytes or threads. Waiters are served in order.
pub struct Budget {
    total: Arc<Semaphore>,
    share: u32,
    namespaces: PerNamespace<Semaphore>,
}

/// Returns its amount to the budget when it is dropped.
pub struct Reservation {
    share: OwnedSemaphorePermit,
    total: OwnedSemaphorePermit,
}

impl Reservation {
    /// Returns to the budget whatever it holds above `amount`.
    pub fn shrink_to(&mut self, amount: usize) {
        let excess = self.share.num_permits().saturating_sub(amount);
        drop((self.share.split(excess), self.total.split(excess)));
    }
}

impl Budget {
    pub fn new(total: usize, share: u32) -> Self {
        Self { total: Arc::new(Semaphore::new(total)), share, namespaces: PerNamespace::default() }
    }

    /// An amount above the share takes the whole share, so that it runs alone in its namespace.
    pub async fn reserve(&self, namespace: &str, amount: usize) -> Reservation {
        let amount = self.capped(amount);
        // A namespace waits for its own share first, so that its backlog does not queue ahead of other namespaces.
        let share = self.share_of(namespace).acquire_many_owned(amount).await.expect("it is never closed");
        let total = self.total.clone().acquire_many_owned(amount).await.expect("it is never closed");
        Reservation { share, total }
    }

    /// Like [`Self::reserve`], but it does not queue. A queued waiter takes all that becomes free, so until its turn
    /// every [`Self::try_reserve`] of others would fail.
    pub async fn reserve_when_free(&self, namespace: &str, amount: usize) -> Reservation {
        loop {
            match self.try_reserve(namespace, amount) {
                Some(reservation) => return reservation,
                None => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// Like [`Self::reserve`], for a caller that holds something which others wait for.
    pub fn try_reserve(&self, namespace: &str, amount: usize) -> Option<Reservation> {
        let amount = self.capped(amount);
        let share = self.share_of(namespace).try_acquire_many_owned(amount).ok()?;
        Some(Reservation { share, total: self.total.clone().try_acquire_many_owned(amount).ok()? })
    }

    /// Adds `amount` to what `reservation` holds, up to the whole share. Returns false if that is not free now.
    pub fn try_extend(&self, namespace: &str, reservation: &mut Option<Reservation>, amount: usize) -> bool {
        let held = reservation.as_ref().map_or(0, |held| held.share.num_permits());
        let Some(more) = self.try_reserve(namespace, amount.min(self.share as usize - held)) else { return false };
        match reservation {
            Some(held) => {
                held.share.merge(more.share);
                held.total.merge(more.total);
            }
            None => *reservation = Some(more),
        }
        true
    }

    fn capped(&self, amount: usize) -> u32 {
        amount.try_into().unwrap_or(u32::MAX).min(self.share)
    }

    fn share_of(&self, namespace: &str) -> Arc<Semaphore> {
        self.namespaces.get_or_create(namespace, || Semaphore::new(self.share as usize))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_namespace_that_has_used_its_share_delays_no_other() {
        let budget = Budget::new(25, 10);
        let mut oversized = budget.reserve("a", 1000).now_or_never().unwrap();
        let mut waiting = Box::pin(budget.reserve("a", 1));
        assert!((&mut waiting).now_or_never().is_none());

        let mut growing = None;
        assert!([4, 4, 4, 4].into_iter().all(|amount| budget.try_extend("b", &mut growing, amount)));
        assert!(budget.try_reserve("b", 1).is_none());
        assert!(budget.try_reserve("c", 6).is_none() && budget.try_reserve("c", 5).is_some());

        oversized.shrink_to(8);
        assert!(waiting.now_or_never().is_some());
        assert!(budget.try_reserve("a", 3).is_none() && budget.try_reserve("c", 7).is_some());
        drop(oversized);
        assert!(budget.try_reserve("a", 10).is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn a_waiter_that_does_not_queue_leaves_what_is_free_to_others() {
        let budget = Budget::new(20, 10);
        let held = [budget.try_reserve("a", 10).unwrap(), budget.try_reserve("b", 1).unwrap()];
        let mut waiting = Box::pin(budget.reserve_when_free("c", 10));
        assert!((&mut waiting).now_or_never().is_none());
        assert!(budget.try_reserve("c", 9).is_some() && budget.try_reserve("d", 9).is_some());
        drop(held);
        let _whole_share = waiting.await;
        assert!(budget.try_reserve("c", 1).is_none());
    }
}
