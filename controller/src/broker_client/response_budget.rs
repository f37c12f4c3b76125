//! Counts the responses of a ServiceBroker against its namespace's share of memory.

use std::sync::Arc;
use std::time::Duration;

use catalog_osb::BodyLimit;
use catalog_runtime::Reservation;
use parking_lot::Mutex;

use crate::context::Context;

/// Ordinary responses are smaller, and so are never refused for lack of memory.
const MAX_UNCOUNTED_BYTES: usize = 256 << 10;
/// After this time the relist fails, so that the broker's status says why nothing is listed.
const MAX_WAIT_FOR_SHARE: Duration = Duration::from_secs(180);

/// What one client has received. It stays counted for as long as the client lives.
pub struct ResponseBudget {
    context: Arc<Context>,
    namespace: String,
    usage: Mutex<Usage>,
}

#[derive(Default)]
struct Usage {
    received: usize,
    reservation: Option<Reservation>,
    was_cut_off: bool,
}

impl ResponseBudget {
    pub fn new(context: &Arc<Context>, namespace: &str) -> Arc<Self> {
        Arc::new(Self { context: context.clone(), namespace: namespace.into(), usage: Mutex::default() })
    }

    pub fn body_limit(self: &Arc<Self>) -> BodyLimit {
        let budget = self.clone();
        BodyLimit(Arc::new(move |bytes| budget.count(bytes)))
    }

    /// Whether a response was cut off because the namespace had no room for it.
    pub fn was_cut_off(&self) -> bool {
        self.usage.lock().was_cut_off
    }

    /// Waits for the namespace's whole share, with which no response is cut off. Returns false if that takes too long.
    pub async fn reserve_whole_share(&self) -> bool {
        // What the client holds is returned first, or two clients would wait for each other.
        *self.usage.lock() = Usage::default();
        let share = self.context.responses.reserve_when_free(&self.namespace, usize::MAX);
        let Ok(share) = tokio::time::timeout(MAX_WAIT_FOR_SHARE, share).await else { return false };
        self.usage.lock().reservation = Some(share);
        true
    }

    /// Keeps only as much of the share as the client has received.
    pub fn release_unused(&self) {
        let Usage { received, reservation, .. } = &mut *self.usage.lock();
        reservation.iter_mut().for_each(|reservation| reservation.shrink_to(*received));
    }

    fn count(&self, bytes: usize) -> Option<Duration> {
        let mut usage = self.usage.lock();
        usage.received += bytes;
        if usage.received <= MAX_UNCOUNTED_BYTES {
            return Some(Duration::ZERO);
        }
        let fits = self.context.responses.try_extend(&self.namespace, &mut usage.reservation, bytes);
        usage.was_cut_off |= !fits;
        fits.then(|| self.context.response_rate.delay(&self.namespace, bytes))
    }
}
