//! The values that the flags of several commands take.

use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use clap::builder::{PathBufValueParser, TypedValueParser};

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
