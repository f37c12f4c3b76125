//! How long a deleted instance is kept at its broker.
//!
//! The tool that deletes an instance may delete its policy too, a moment earlier. So status records the delay while the
//! instance is alive, and a change of policy shortens it only after [`GRACE`].

use std::time::Duration;

use catalog_api::{DeletionDelay, GoDuration, Instance, Time, whole_seconds};
use jiff::Timestamp;

const GRACE: Duration = Duration::from_secs(60);
/// A deletion timestamp is rounded down to a second.
const ROUNDING: Duration = Duration::from_secs(1);

/// The next value of `status.deletionDelay`. `by_policy` is what the policies ask for now.
pub fn recorded(
    stored: Option<&DeletionDelay>,
    by_policy: Option<&GoDuration>,
    now: Timestamp,
) -> Option<DeletionDelay> {
    match stored.filter(|stored| stored.of_deletion_at(now) > by_policy.and_then(GoDuration::get)) {
        Some(longer) => {
            let applies_until = longer.applies_until.clone().or(Some(whole_seconds(now + GRACE)));
            Some(DeletionDelay { applies_until, ..longer.clone() })
        }
        None => by_policy.map(|duration| DeletionDelay { duration: duration.clone(), applies_until: None }),
    }
}

/// `None` if the instance is not deleted, or has no delay. A time that status has promised is never brought forward.
pub fn kept_until(instance: &Instance, by_policy: Option<&GoDuration>) -> Option<Time> {
    let deleted = instance.metadata.deletion_timestamp.as_ref()?.0;
    let recorded = instance.status.deletion_delay.as_ref().and_then(|delay| delay.of_deletion_at(deleted));
    let delay = by_policy.and_then(GoDuration::get).max(recorded);
    let end = delay.and_then(|delay| deleted.checked_add(delay + ROUNDING).ok());
    end.map(whole_seconds).max(instance.status.kept_until.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_delay_rises_at_once_and_falls_only_for_later_deletions() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let length = |text: &str| Some(GoDuration(text.into())).filter(|_| !text.is_empty());
        // The policy's delay at each reconcile, the time of the deletion, and how long the instance is then kept.
        for (reconciles, deleted, kept) in [
            (&[(0, "")][..], 10, None),
            (&[(0, "1h")], 1000, Some(3601)),
            (&[(0, "1h"), (100, "2h")], 101, Some(7201)),
            (&[(0, "1h"), (100, "")], 101, Some(3601)),
            (&[(0, "1h"), (100, ""), (150, "")], 161, None),
            (&[(0, "1h"), (100, "1m")], 161, Some(61)),
            (&[(0, "1h"), (100, ""), (110, "1h")], 1000, Some(3601)),
        ] {
            let (mut instance, mut policy) = (Instance::default(), None);
            for (now, delay) in reconciles {
                policy = length(delay);
                instance.status.deletion_delay =
                    recorded(instance.status.deletion_delay.as_ref(), policy.as_ref(), at(*now));
            }
            instance.metadata.deletion_timestamp = Some(Time(at(deleted)));
            let until = kept_until(&instance, policy.as_ref());
            assert_eq!(until.map(|until| until.0.as_second() - deleted), kept, "{reconciles:?}");
        }
    }
}
