//! The values that the flags of several commands take.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::{PathBufValueParser, TypedValueParser};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use ctxfs_config::expand_home;
use ctxfs_core::wording::parse_duration;

/// No shell expands the `~` in `--flag=~/x`, in an MCP client's config or in a systemd unit.
pub fn host_path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(|path| expand_home(&path))
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    parse_duration(text).ok_or("give a time above zero, such as 30s, 5m or 1h30m")
}

pub fn time(text: &str) -> Result<Timestamp, &'static str> {
    let in_utc = || text.parse::<DateTime>().ok()?.to_zoned_datetime(TimeZone::UTC).ok();
    let ago = || {
        let span: Span = text.parse().ok()?;
        Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(span.abs()).ok()
    };
    let other = || in_utc().or_else(ago).map(|time| time.timestamp());
    text.parse()
        .ok()
        .or_else(other)
        .ok_or("give a time such as 2h, 7d, 2026-01-31 or 2026-01-31T09:30")
}
