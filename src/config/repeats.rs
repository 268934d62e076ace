//! How often an agent's call may fail in the same way: `max_failures` and `failure_window`.

use std::time::Duration;

use super::document::{Item, Table, boolean, count, duration};
use super::keys::{Keys, keys};
use ctxfs_core::error::Result;

pub const KEYS: Keys = keys! {
    /// How often a call may fail in the same way before it is refused, or false for no limit.
    max_failures: OrFalse(&Count) = 3,
    /// A failure is forgotten once it has not recurred for this long.
    failure_window: Duration = "1m",
};

#[derive(Clone, Copy)]
pub struct RepeatLimit {
    pub failures: u64,
    /// A failure is forgotten once it has not recurred for this long.
    pub window: Duration,
}

impl RepeatLimit {
    pub(super) fn read(agent: &Table) -> Result<Option<Self>> {
        let window = agent.or_default(KEYS, "failure_window", duration)?;
        let failures = agent.or_default(KEYS, "max_failures", count_or_off)?;
        Ok(failures.map(|failures| Self { failures, window }))
    }
}

fn count_or_off(item: &Item) -> Result<Option<u64>> {
    if matches!(boolean(item), Ok(false)) {
        return Ok(None);
    }
    let advice = "expected a whole number above zero, or false for no limit";
    count(item).map(Some).map_err(|_| item.error(advice))
}
