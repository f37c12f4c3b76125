//! When to retry a call, and when to poll an asynchronous operation.

use std::time::Duration;

use crate::time::{SECOND, Time};

/// With this interval a finished operation is seen within 30 seconds, including the time of the poll itself.
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(25);
/// Jitter shortens a wait by at most this fraction.
const MAX_JITTER: f64 = 0.2;
/// A longer `Retry-After` from a broker is cut to this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    /// How long a create or update is retried, and the longest that anything is polled.
    pub retry_duration: Duration,
    /// The longest wait between retries or polls, unless `Retry-After` asks for more.
    pub max_backoff: Duration,
    /// The plan's `maximum_polling_duration`.
    pub plan_polling_duration: Option<Duration>,
}

impl RetryPolicy {
    /// The wait after `attempts` failures. `jitter` is between 0 and 1.
    pub(crate) fn backoff(&self, attempts: u32, retry_after: Option<Duration>, jitter: f64) -> Duration {
        let doubled = SECOND.saturating_mul(2_u32.saturating_pow(attempts.saturating_sub(1)));
        let computed = doubled.min(self.max_backoff).mul_f64(1.0 - jitter * MAX_JITTER).max(SECOND);
        computed.max(retry_after.unwrap_or_default().min(MAX_RETRY_AFTER))
    }

    /// Without `Retry-After` it is a tenth of the operation's age, so polling adds at most a tenth to its duration.
    pub(crate) fn poll_interval(&self, age: Duration, retry_after: Option<Duration>, jitter: f64) -> Duration {
        let computed = (age / 10).min(MAX_POLL_INTERVAL).min(self.max_backoff).mul_f64(1.0 - jitter * MAX_JITTER);
        retry_after.map_or(computed, |retry_after| retry_after.min(MAX_RETRY_AFTER)).max(SECOND)
    }

    pub(crate) fn polling_duration(&self) -> Duration {
        self.plan_polling_duration.map_or(self.retry_duration, |plan| plan.min(self.retry_duration))
    }

    /// The extra second is there because status rounds the start time down to whole seconds.
    pub(crate) fn polling_deadline(&self, started: Time) -> Time {
        started + self.polling_duration() + SECOND
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: RetryPolicy = RetryPolicy {
        retry_duration: Duration::from_secs(7 * 86_400),
        max_backoff: Duration::from_secs(1200),
        plan_polling_duration: None,
    };

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    #[test]
    fn backoff_doubles_from_a_second_to_the_maximum_unless_the_broker_asks_for_more() {
        let waits = [1, 2, 3, 11, 12, u32::MAX].map(|attempts| POLICY.backoff(attempts, None, 0.0).as_secs());
        assert_eq!(waits, [1, 2, 4, 1024, 1200, 1200]);
        assert_eq!(POLICY.backoff(1, None, 1.0), SECOND);
        assert_eq!(POLICY.backoff(12, None, 1.0), seconds(960));
        assert_eq!(POLICY.backoff(1, Some(seconds(90)), 0.5), seconds(90));
        assert_eq!(POLICY.backoff(1, Some(Duration::MAX), 0.5), MAX_RETRY_AFTER);
    }

    #[test]
    fn polls_follow_the_age_of_the_operation_unless_the_broker_asks_otherwise() {
        let waits = [0, 20, 100, 86_400].map(|age| POLICY.poll_interval(seconds(age), None, 0.0).as_secs());
        assert_eq!(waits, [1, 2, 10, 25]);
        assert_eq!(POLICY.poll_interval(seconds(0), Some(seconds(120)), 0.9), seconds(120));
        assert_eq!(POLICY.poll_interval(seconds(900), Some(seconds(0)), 0.9), SECOND);
    }
}
