//! Whether the calls to a broker for instances and bindings are failing. The condition `Ready` cannot tell, because the
//! catalog may be fetched only once a day.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use catalog_osb::Operation;
use catalog_runtime::ObjectKey;
use parking_lot::Mutex;

/// So many calls in a row have to fail, so that one lost connection is not reported.
const THRESHOLD: u32 = 3;

#[derive(Default)]
pub struct CallHealth(Mutex<HashMap<ObjectKey, Streak>>);

/// The calls that have failed since the last one that did not.
struct Streak {
    failures: u32,
    last: Instant,
    /// The HTTP status of the last failure, if it had a response.
    status: Option<u16>,
    message: String,
}

impl CallHealth {
    /// Returns whether the broker's condition has to change.
    pub fn record(&self, broker: &ObjectKey, operation: Operation, status: Option<u16>) -> bool {
        let mut all = self.0.lock();
        let has_failed = status.is_none_or(|status| status >= 500 || matches!(status, 401 | 403));
        let streak = all.entry(broker.clone()).or_insert_with(|| Streak::of(0, ""));
        let was_failing = streak.failures >= THRESHOLD;
        match (operation, has_failed) {
            // A catalog that is served shows that the broker is up again, but not that it has stopped failing.
            (Operation::Catalog, _) if has_failed || streak.status.is_some() => {}
            (_, false) => *streak = Streak::of(0, ""),
            (_, true) => {
                (streak.failures, streak.last, streak.status) =
                    (streak.failures.saturating_add(1), Instant::now(), status);
                // Everyone may read a cluster broker's status, so its own words, which may be about a tenant, stay out.
                let answer = status.map_or("no response".into(), |status| format!("the status {status}"));
                streak.message = format!(
                    "At least {THRESHOLD} calls in a row have failed, the last with {answer}. The instances and \
                     bindings that made them have the details"
                );
            }
        }
        was_failing != (streak.failures >= THRESHOLD)
    }

    /// The message of the condition `CallsFailing`, and how long it holds if no more calls are made. `stored` is the
    /// message in status, which is all that is known after a restart.
    pub fn failing(&self, broker: &ObjectKey, stored: Option<&str>, expiry: Duration) -> Option<(String, Duration)> {
        let mut all = self.0.lock();
        if let Some(message) = stored {
            all.entry(broker.clone()).or_insert_with(|| Streak::of(THRESHOLD, message));
        }
        let streak = all.get_mut(broker).filter(|streak| streak.failures >= THRESHOLD)?;
        let left = expiry.checked_sub(streak.last.elapsed());
        if left.is_none() {
            streak.failures = 0;
        }
        Some((streak.message.clone(), left?))
    }

    pub fn remove(&self, broker: &ObjectKey) {
        self.0.lock().remove(broker);
    }
}

impl Streak {
    fn of(failures: u32, message: &str) -> Self {
        Self { failures, last: Instant::now(), status: None, message: message.into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_failures_in_a_row_count_until_a_call_shows_otherwise() {
        use Operation::{Bind, Catalog};
        let down = [(Bind, None); 3];
        let broken = [(Bind, Some(500)); 3];
        for (calls, is_failing) in [
            (down[1..].to_vec(), false),
            (down.to_vec(), true),
            (vec![(Bind, Some(400)); 3], false),
            (vec![(Catalog, None); 3], false),
            ([&down[..], &[(Catalog, Some(200))]].concat(), false),
            ([&broken[..], &[(Catalog, Some(200))]].concat(), true),
            ([&broken[..], &[(Bind, Some(201)), (Bind, None)]].concat(), false),
        ] {
            let (health, broker) = (CallHealth::default(), ObjectKey::new(None, "acme"));
            calls.iter().for_each(|(operation, status)| _ = health.record(&broker, *operation, *status));
            assert_eq!(health.failing(&broker, None, Duration::MAX).is_some(), is_failing, "{calls:?}");
            assert_eq!(health.failing(&broker, None, Duration::ZERO), None);
        }
    }
}
