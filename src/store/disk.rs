//! Free space on the disk. Content is refused before the disk is quite full, so that a `write` gets the
//! error and not a later `close`, and so that deleting and recording still work.

use std::sync::Arc;

use super::Store;
use super::sqlite::RESERVE_BYTES;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::share::Claim;

/// Space for content that was accepted but is only in memory so far.
pub struct DiskClaim {
    store: Arc<Store>,
    bytes: Claim,
}

impl Store {
    /// It starts out empty.
    pub fn disk_claim(self: &Arc<Self>) -> DiskClaim {
        DiskClaim { store: self.clone(), bytes: self.claimed.claim() }
    }

    /// How much more content the store can take.
    pub fn free_bytes(&self) -> Result<u64> {
        Ok(self.engine.free_bytes()?.saturating_sub(self.claimed.used()))
    }

    /// For work that frees space, and so has to succeed on a full disk. It may be repeated.
    pub(super) fn freeing<T>(&self, work: impl FnMut() -> Result<T>) -> Result<T> {
        self.engine.with_reserve(0, work)
    }

    /// The same for the records of a run's start and end, which leave enough for freeing.
    pub(super) fn starting_or_ending<T>(&self, work: impl FnMut() -> Result<T>) -> Result<T> {
        self.engine.with_reserve(RESERVE_BYTES / 2, work)
    }

    pub(super) fn check_disk(&self, bytes: u64) -> Result<()> {
        if self.engine.has_free_bytes(self.claimed.used() + bytes)? {
            return Ok(());
        }
        Err(disk_full())
    }
}

impl DiskClaim {
    pub fn grow_to(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.bytes.amount() {
            self.store.check_disk(bytes - self.bytes.amount())?;
            self.bytes.set(bytes);
        }
        Ok(())
    }

    pub fn release(&mut self) {
        self.bytes.set(0);
    }
}

pub(super) fn disk_full() -> Error {
    Error::new(libc::ENOSPC, "the disk that holds the store is full; free some space")
}
