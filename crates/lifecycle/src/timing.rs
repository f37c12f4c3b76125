//! When to retry, poll and renew.

use std::ops::Add;
use std::time::Duration;

use crate::Expiry;

const SECOND: Duration = Duration::from_secs(1);
/// With the time that a poll itself takes, a finished operation is noticed within half a minute.
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(25);
/// A broker's `Retry-After` beyond this is taken for a mistake.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// Credentials that are due on arrival would otherwise be replaced in a tight loop.
const RENEWAL_OF_STALE_CREDENTIALS: Duration = Duration::from_secs(300);

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub struct Time(pub i64);

impl Time {
    /// Zero if `earlier` is not earlier.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, length: Duration) -> Time {
        Time(self.0.saturating_add(length.as_millis().try_into().unwrap_or(i64::MAX)))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How long a create or update is retried, and the longest that anything is polled.
    pub retry_duration: Duration,
    pub max_backoff: Duration,
    /// The plan's `maximum_polling_duration`.
    pub plan_polling_duration: Option<Duration>,
}

impl Limits {
    /// The wait after so many failed attempts. `jitter` is between 0 and 1.
    pub(crate) fn backoff(&self, attempts: u32, asked: Option<Duration>, jitter: f64) -> Duration {
        let doubled = SECOND.saturating_mul(2_u32.saturating_pow(attempts.saturating_sub(1)));
        let own = doubled.min(self.max_backoff).mul_f64(1.0 - jitter / 5.0).max(SECOND);
        own.max(asked.unwrap_or_default().min(MAX_RETRY_AFTER))
    }

    /// A tenth of the operation's age, so that the end is noticed late by no more than that.
    pub(crate) fn poll_interval(&self, age: Duration, asked: Option<Duration>, jitter: f64) -> Duration {
        let own = (age / 10).min(MAX_POLL_INTERVAL).min(self.max_backoff).mul_f64(1.0 - jitter / 5.0);
        asked.map_or(own, |asked| asked.min(MAX_RETRY_AFTER)).max(SECOND)
    }

    pub(crate) fn polling_duration(&self) -> Duration {
        self.plan_polling_duration.map_or(self.retry_duration, |plan| plan.min(self.retry_duration))
    }

    /// Status keeps the start in whole seconds, so it may read up to a second early.
    pub(crate) fn polling_deadline(&self, started: Time) -> Time {
        started + self.polling_duration() + SECOND
    }
}

impl Expiry {
    /// When to replace credentials issued at that time, leaving room for failed attempts.
    pub(crate) fn renewal(&self, issued: Time) -> Option<Time> {
        let ahead_of = |limit: Time, share: f64| match limit.since(issued) {
            Duration::ZERO => issued + RENEWAL_OF_STALE_CREDENTIALS,
            life => issued + life.mul_f64(share).max(SECOND),
        };
        let by_renewal = self.renew_before.map(|limit| ahead_of(limit, 0.9));
        earliest(by_renewal, self.expires_at.map(|limit| ahead_of(limit, 0.8)))
    }
}

pub(crate) fn earliest(one: Option<Time>, other: Option<Time>) -> Option<Time> {
    one.into_iter().chain(other).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits {
        retry_duration: Duration::from_secs(7 * 86_400),
        max_backoff: Duration::from_secs(1200),
        plan_polling_duration: None,
    };

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    #[test]
    fn backoff_doubles_from_a_second_to_the_maximum_unless_the_broker_asks_for_more() {
        let waits = [1, 2, 3, 11, 12, u32::MAX].map(|attempts| LIMITS.backoff(attempts, None, 0.0).as_secs());
        assert_eq!(waits, [1, 2, 4, 1024, 1200, 1200]);
        assert_eq!(LIMITS.backoff(1, None, 1.0), SECOND);
        assert_eq!(LIMITS.backoff(12, None, 1.0), seconds(960));
        assert_eq!(LIMITS.backoff(1, Some(seconds(90)), 0.5), seconds(90));
        assert_eq!(LIMITS.backoff(1, Some(Duration::MAX), 0.5), MAX_RETRY_AFTER);
    }

    #[test]
    fn polls_follow_the_age_of_the_operation_unless_the_broker_asks_otherwise() {
        let waits = [0, 20, 100, 86_400].map(|age| LIMITS.poll_interval(seconds(age), None, 0.0).as_secs());
        assert_eq!(waits, [1, 2, 10, 25]);
        assert_eq!(LIMITS.poll_interval(seconds(0), Some(seconds(120)), 0.9), seconds(120));
        assert_eq!(LIMITS.poll_interval(seconds(900), Some(seconds(0)), 0.9), SECOND);
    }

    #[test]
    fn renewal_comes_ahead_of_both_limits_and_never_at_once() {
        let renewal = |renew_before: Option<i64>, expires_at: Option<i64>| {
            Expiry { renew_before: renew_before.map(Time), expires_at: expires_at.map(Time) }.renewal(Time(0))
        };
        assert_eq!(renewal(None, None), None);
        assert_eq!(renewal(Some(10_000), Some(60_000)), Some(Time(9_000)));
        assert_eq!(renewal(None, Some(60_000)), Some(Time(48_000)));
        assert_eq!(renewal(Some(-5), None), Some(Time(300_000)));
    }
}
