//! `[versions]`: how long memory's past is kept.

use std::time::Duration;

use super::document::{Item, count, duration};
use crate::error::Result;

#[derive(Clone, Copy)]
pub struct Retention {
    /// Counts from when a version was replaced or deleted.
    pub max_age: Duration,
    /// For each path. There is none by default, or a burst of saves could push out the good one.
    pub max_count: Option<u64>,
}

impl Default for Retention {
    fn default() -> Self {
        Self { max_age: Duration::from_secs(90 * 24 * 60 * 60), max_count: None }
    }
}

impl Retention {
    pub(super) fn read(item: &Item) -> Result<Self> {
        let table = item.table()?;
        table.refuse_unknown(&["max_age", "max_count"])?;
        Ok(Self {
            max_age: table.optional("max_age", duration)?.unwrap_or(Self::default().max_age),
            max_count: table.optional("max_count", count)?,
        })
    }
}
