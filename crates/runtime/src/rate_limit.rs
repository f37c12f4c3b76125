//! [`RateLimit`]: a token bucket of bytes for each namespace.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// A namespace that has been quiet may use this much of its rate at once.
const BURST: Duration = Duration::from_secs(1);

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
        self.take(Instant::now(), namespace, self.refill_time(bytes))
    }

    /// Takes what the namespace's bucket gains in `time`, which delays the callers that follow.
    pub fn postpone(&self, namespace: &str, time: Duration) {
        self.take(Instant::now(), namespace, time);
    }

    fn refill_time(&self, bytes: usize) -> Duration {
        Duration::from_secs_f64(bytes as f64 / self.bytes_per_second)
    }

    fn take(&self, now: Instant, namespace: &str, refill_time: Duration) -> Duration {
        let mut full_at = self.full_at.lock();
        full_at.retain(|_, full_at| *full_at > now);
        let full_at = full_at.entry(namespace.into()).or_insert(now);
        let delay = full_at.duration_since(now).saturating_sub(BURST);
        *full_at += refill_time;
        delay
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_waits_only_for_what_it_has_used_itself() {
        let (limit, start) = (RateLimit::per_second(100), Instant::now());
        for (second, namespace, bytes, expected) in
            [(0, "a", 100, 0), (0, "a", 500, 0), (0, "a", 100, 5), (0, "b", 900, 0), (4, "a", 100, 2), (60, "a", 1, 0)]
        {
            let delay = limit.take(start + Duration::from_secs(second), namespace, limit.refill_time(bytes));
            assert_eq!(delay, Duration::from_secs(expected), "{bytes} bytes of {namespace} at {second} s");
        }
        assert_eq!(limit.full_at.lock().len(), 1);
    }
}
