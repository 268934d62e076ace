//! Free space on the disk. Content is refused before the disk is quite full, so that a `write` gets the
//! error and not a later `close`, and so that deleting and recording still work.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Store;
use ctxfs_core::error::{Error, Result};

/// Space for content that was accepted but is only in memory so far.
pub struct DiskClaim {
    store: Arc<Store>,
    bytes: u64,
}

/// The sum of all claims.
#[derive(Default)]
pub struct Claimed(AtomicU64);

impl Store {
    /// It starts out empty.
    pub fn disk_claim(self: &Arc<Self>) -> DiskClaim {
        DiskClaim { store: self.clone(), bytes: 0 }
    }

    /// How much more content the store can take.
    pub fn free_bytes(&self) -> Result<u64> {
        Ok(self.engine.free_bytes()?.saturating_sub(self.claimed.0.load(Ordering::Relaxed)))
    }

    pub(super) fn check_disk(&self, bytes: u64) -> Result<()> {
        if self.engine.has_free_bytes(self.claimed.0.load(Ordering::Relaxed) + bytes)? {
            return Ok(());
        }
        Err(disk_full())
    }
}

impl DiskClaim {
    pub fn grow_to(&mut self, bytes: u64) -> Result<()> {
        if bytes > self.bytes {
            self.store.check_disk(bytes - self.bytes)?;
            self.store.claimed.0.fetch_add(bytes - self.bytes, Ordering::Relaxed);
            self.bytes = bytes;
        }
        Ok(())
    }

    pub fn release(&mut self) {
        self.store.claimed.0.fetch_sub(std::mem::take(&mut self.bytes), Ordering::Relaxed);
    }
}

impl Drop for DiskClaim {
    fn drop(&mut self) {
        self.release();
    }
}

pub(super) fn disk_full() -> Error {
    Error::new(libc::ENOSPC, "the disk that holds the store is full; free some space")
}
