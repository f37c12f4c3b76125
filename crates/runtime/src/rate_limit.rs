//! [`RateLimit`]: a token bucket of bytes for each namespace.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A namespace that has been quiet may use this much of its rate at once.
const BURST: Duration = Duration::from_secs(1);
/// A server that hangs for a while must not stop a namespace's work for minutes afterwards.
const MAX_POSTPONEMENT: Duration = Duration::from_secs(15);

pub struct RateLimit {
    bytes_per_second: f64,
    /// When each namespace's bucket is full again.
    full_at: Mutex<HashMap<String, Instant>>,
}

impl RateLimit {
    pub fn per_second(bytes: u32) -> Self {
        Self { bytes_per_second: bytes.into(), full_at: Mutex::default() }
    }

    /// Takes `bytes` from the namespace's bucket, and returns how long the caller has to wait first. An amount above
    /// the burst is allowed, and delays the callers that follow.
    pub fn delay(&self, namespace: &str, bytes: usize) -> Duration {
        let refill_time = Duration::from_secs_f64(bytes as f64 / self.bytes_per_second);
        self.change_debt(namespace, |debt| debt + refill_time).saturating_sub(BURST)
    }

    /// Delays the namespace's next callers by `time` more, but not beyond [`MAX_POSTPONEMENT`] from now.
    pub fn postpone(&self, namespace: &str, time: Duration) {
        self.change_debt(namespace, |debt| (debt + time).min(MAX_POSTPONEMENT).max(debt));
    }

    /// The debt is the time until the bucket is full again. Returns the debt before the change.
    fn change_debt(&self, namespace: &str, change: impl FnOnce(Duration) -> Duration) -> Duration {
        let (mut full_at, now) = (self.full_at.lock(), Instant::now());
        full_at.retain(|_, full_at| *full_at > now);
        let full_at = full_at.entry(namespace.into()).or_insert(now);
        let debt = full_at.duration_since(now);
        *full_at = now + change(debt);
        debt
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_namespace_waits_only_for_what_it_has_used_itself() {
        let (limit, start) = (RateLimit::per_second(100), Instant::now());
        for (second, namespace, bytes, expected) in
            [(0, "a", 100, 0), (0, "a", 500, 0), (0, "a", 100, 5), (0, "b", 900, 0), (4, "a", 100, 2), (60, "a", 1, 0)]
        {
            tokio::time::sleep_until(start + Duration::from_secs(second)).await;
            let delay = limit.delay(namespace, bytes);
            assert_eq!(delay, Duration::from_secs(expected), "{bytes} bytes of {namespace} at {second} s");
        }
        assert_eq!(limit.full_at.lock().len(), 1);
    }

    #[tokio::test(start_paused = true)]
    async fn postponements_add_up_to_a_limit_and_cancel_no_debt() {
        let limit = RateLimit::per_second(100);
        for (bytes, seconds, expected) in [(0, 4, 3), (0, 4, 7), (0, 60, 14), (0, 60, 14), (1000, 5, 24)] {
            limit.delay("a", bytes);
            limit.postpone("a", Duration::from_secs(seconds));
            assert_eq!([limit.delay("a", 0), limit.delay("b", 0)], [expected, 0].map(Duration::from_secs));
        }
    }
}
