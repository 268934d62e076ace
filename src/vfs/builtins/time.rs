//! The times that built-in actions are given.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil};

use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::shown;

pub const PAST: &str = "A time such as 2026-03-01T09:30:00Z, or an age such as 10m";

/// A time, in UTC unless it says otherwise, or an age.
pub fn past(text: &str) -> Result<Timestamp> {
    let ago = || Timestamp::now().checked_sub(length(text)?).ok();
    named(text).or_else(ago).ok_or_else(|| no_time(text, "an age such as 10m"))
}

/// The same, or a time from now. It is in whole seconds, and still to come.
pub fn future(text: &str) -> Result<Timestamp> {
    let now = Timestamp::now();
    if text.trim_start().starts_with('-') || text.trim_end().ends_with("ago") {
        return Err(no_time(text, "one from now such as 7d"));
    }
    let ahead =
        || Timestamp::from_second(now.checked_add(length(text)?).ok()?.as_second() + 1).ok();
    match named(text).or_else(ahead) {
        Some(time) if time > now => Ok(time),
        Some(time) => Err(Error::invalid(format!(
            "{time} has passed; give a later time, or one from now such as 7d"
        ))),
        None => Err(no_time(text, "one from now such as 7d")),
    }
}

/// In UTC, unless it says otherwise.
pub fn named(text: &str) -> Option<Timestamp> {
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    text.parse().ok().or_else(in_utc)
}

fn length(text: &str) -> Option<SignedDuration> {
    Some(text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.abs())
}

fn no_time(text: &str, other: &str) -> Error {
    Error::invalid(format!(
        "{} is not a time; give one such as 2026-03-01T09:30:00Z, or {other}",
        shown(text)
    ))
}
