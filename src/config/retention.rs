//! `[versions]`: how long memory's past is kept.

use std::time::Duration;

use super::document::{Table, count, duration};
use super::keys::{Keys, keys};
use super::quota;
use ctxfs_core::error::Result;

pub const KEYS: Keys = keys! {
    /// How long a version is kept after it was replaced or deleted.
    max_age: Duration = "90d",
    /// The most versions to keep of each path. By default there is no limit.
    max_count: Count,
    /// The most that the old versions of one memory or shared space may take. By default that is four times its quota, or else a tenth of the disk.
    max_size: Size,
};

#[derive(Clone, Copy)]
pub struct Retention {
    /// Counts from when a version was replaced or deleted.
    pub max_age: Duration,
    /// For each path. There is none by default, or a burst of saves could push out the good one.
    pub max_count: Option<u64>,
    /// In bytes, for each space.
    pub max_size: Option<u64>,
}

impl Retention {
    pub(super) fn read(root: &Table) -> Result<Self> {
        let table = root.section("versions", KEYS)?;
        Ok(Self {
            max_age: table.or_default(KEYS, "max_age", duration)?,
            max_count: table.optional("max_count", count)?,
            max_size: table.optional("max_size", quota::size)?,
        })
    }
}
