//! How often an agent's call may fail in the same way: `max_failures` and `failure_window`.

use std::time::Duration;

use super::Config;
use super::document::{Item, Table, boolean, count, duration};
use crate::error::Result;

#[derive(Clone, Copy)]
pub struct RepeatLimit {
    pub failures: u64,
    /// A failure is forgotten once it has not recurred for this long.
    pub window: Duration,
}

const USUAL: RepeatLimit = RepeatLimit { failures: 3, window: Duration::from_secs(60) };

impl RepeatLimit {
    pub(super) fn read(agent: &Table) -> Result<Option<Self>> {
        let window = agent.optional("failure_window", duration)?.unwrap_or(USUAL.window);
        let failures = agent.optional("max_failures", count_or_off)?;
        Ok(failures.unwrap_or(Some(USUAL.failures)).map(|failures| Self { failures, window }))
    }
}

fn count_or_off(item: &Item) -> Result<Option<u64>> {
    if matches!(boolean(item), Ok(false)) {
        return Ok(None);
    }
    let advice = "expected a whole number above zero, or false for no limit";
    count(item).map(Some).map_err(|_| item.error(advice))
}

impl Config {
    pub fn repeat_limit(&self, agent: &str) -> Option<RepeatLimit> {
        self.agent(agent).map_or(Some(USUAL), |agent| agent.repeat_limit)
    }
}
