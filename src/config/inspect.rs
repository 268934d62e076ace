//! `inspect` and `inspect_timeout`

use std::time::Duration;

use super::document::{Table, duration, text};
use super::keys::{Keys, keys};
use ctxfs_core::error::Result;

pub const KEYS: Keys = keys! {
    /// A program and its arguments, which vets every result before an agent sees it.
    inspect: List(&Text),
    /// How long `inspect` may take.
    inspect_timeout: Duration = "30s",
};

#[derive(Clone)]
pub struct InspectConfig {
    pub command: Vec<String>,
    pub timeout: Duration,
}

impl InspectConfig {
    pub fn read(root: &Table) -> Result<Self> {
        Ok(Self {
            command: root.list("inspect", text)?,
            timeout: root.or_default(KEYS, "inspect_timeout", duration)?,
        })
    }
}
