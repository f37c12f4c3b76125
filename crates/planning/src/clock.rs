//! The current time, and conversions to and from the state machine's [`Time`].

use catalog_lifecycle::Time;
use jiff::Timestamp;

pub fn now() -> Time {
    time(Timestamp::now())
}

pub fn time(timestamp: Timestamp) -> Time {
    Time(timestamp.as_millisecond())
}

pub fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_millisecond(time.0).unwrap_or(Timestamp::MAX)
}
