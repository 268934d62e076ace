//! Disk space that is taken before it is needed. The database gets the room for a transaction before
//! that commits, so the log can always be moved into it. A spare file holds room for freeing.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use rustix::fs::{FallocateFlags, fallocate, fstatvfs};
use rustix::io::Errno;

use super::files::Files;
use crate::disk::disk_full;
use ctxfs_core::error::Result;

pub const RESERVE_BYTES: u64 = 8 << 20;
/// The reserve is given up, and the database grows, by this much at a time.
const STEP_BYTES: u64 = 256 << 10;

pub struct Reserve {
    /// A disk may be too full even for an empty file.
    spare: Option<File>,
    /// How many are drawing on it just now.
    drawing: AtomicUsize,
    /// The database has room up to here.
    allocated: AtomicU64,
}

/// The reserve is not filled again while this lasts.
pub struct Drawing<'a>(&'a Reserve);

impl Reserve {
    /// Leaves SQLite room for the files that it makes as it opens a store.
    pub fn open(files: &Files) -> Self {
        let mut options = File::options();
        let spare = options.create(true).write(true).mode(0o600).open(&files.reserve).ok();
        let reserve = Self { spare, drawing: 0.into(), allocated: 0.into() };
        if reserve.free_on_disk() < STEP_BYTES {
            reserve.draw().take_step(0);
        }
        reserve
    }

    pub fn draw(&self) -> Drawing<'_> {
        self.drawing.fetch_add(1, SeqCst);
        Drawing(self)
    }

    /// Makes sure that the database can grow to `bytes`.
    pub fn allocate(&self, database: &File, bytes: u64) -> Result<()> {
        if bytes <= self.allocated.load(SeqCst) {
            return Ok(());
        }
        let file = database.metadata()?;
        if bytes <= file.len() {
            self.allocated.store(file.len(), SeqCst);
            return Ok(());
        }
        let end = bytes.next_multiple_of(STEP_BYTES);
        // What was given up for freeing comes back before anything else takes new space.
        if file.blocks() * 512 < end {
            self.fill()?;
        }
        let start = file.len().max(self.allocated.load(SeqCst));
        allocated(fallocate(database, FallocateFlags::KEEP_SIZE, start, end - start))?;
        self.allocated.store(end, SeqCst);
        Ok(())
    }

    /// A checkpoint cuts the database to its size, and the room beyond that with it.
    pub fn forget_allocation(&self) {
        self.allocated.store(0, SeqCst);
    }

    pub fn fill(&self) -> Result<()> {
        let is_in_use = self.drawing.load(SeqCst) > 0;
        let Some(spare) = self.spare.as_ref().filter(|_| !is_in_use) else { return Ok(()) };
        let length = spare.metadata()?.len();
        if length >= RESERVE_BYTES {
            return Ok(());
        }
        if self.free_on_disk() < RESERVE_BYTES - length + STEP_BYTES {
            return Err(disk_full());
        }
        allocated(fallocate(spare, FallocateFlags::empty(), 0, RESERVE_BYTES))
    }

    fn free_on_disk(&self) -> u64 {
        let disk = self.spare.as_ref().and_then(|spare| fstatvfs(spare).ok());
        disk.map_or(0, |disk| disk.f_bavail * disk.f_frsize)
    }
}

impl Drawing<'_> {
    /// Gives some of the reserve to the disk, and says whether there was any above `floor`.
    pub fn take_step(&self, floor: u64) -> bool {
        self.0.spare.as_ref().is_some_and(|spare| {
            let length = spare.metadata().map_or(0, |file| file.len());
            length > floor && spare.set_len(length.saturating_sub(STEP_BYTES)).is_ok()
        })
    }
}

impl Drop for Drawing<'_> {
    fn drop(&mut self) {
        self.0.drawing.fetch_sub(1, SeqCst);
    }
}

fn allocated(outcome: rustix::io::Result<()>) -> Result<()> {
    match outcome {
        // Such a filesystem promises room to no file.
        Ok(()) | Err(Errno::OPNOTSUPP) => Ok(()),
        Err(Errno::NOSPC | Errno::DQUOT) => Err(disk_full()),
        Err(other) => Err(other.into()),
    }
}
