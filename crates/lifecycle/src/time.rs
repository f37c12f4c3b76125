//! Points in time, and the lifetime of credentials.

use std::ops::Add;
use std::time::Duration;

pub(crate) const SECOND: Duration = Duration::from_secs(1);
/// The wait before renewing credentials that were already due when issued, which would otherwise rotate in a tight loop.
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

/// The limits that a broker has put on a binding's credentials.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Expiry {
    pub renew_before: Option<Time>,
    pub expires_at: Option<Time>,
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
