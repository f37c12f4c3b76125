//! Parsers for the values of flags.

use std::time::Duration;

use catalog_api::GoDuration;

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    match text.parse::<kube::core::Duration>() {
        Ok(duration) if !duration.is_negative() => Ok(duration.into()),
        _ => Err("expected a duration with a unit, such as 90s, 15m or 720h (there is no unit for days)".into()),
    }
}

/// A duration for a spec, kept as it was typed.
pub fn parse_spec_duration(text: &str) -> Result<GoDuration, String> {
    match parse_duration(text)?.is_zero() {
        true => Err("expected more than zero".into()),
        false => Ok(GoDuration(text.into())),
    }
}

/// `KEY=VALUE`
pub fn parse_pair(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or_else(|| "expected KEY=VALUE".into())
}
