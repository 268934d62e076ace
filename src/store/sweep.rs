//! Freeing what nothing refers to any more.

use std::sync::Arc;
use std::time::Duration;

use super::chunks::ChunkRow;
use super::engine::WriteLock;
use super::pieces::{CHUNK_ROW_BYTES, Pieces};
use super::sql::{Tx, params};
use super::{InodeId, Space, Store};
use ctxfs_core::blocking;
use ctxfs_core::error::Result;

/// Long enough for a view, on any host, that has just looked a file up to open it.
const GRACE: Duration = Duration::from_secs(2);
/// The same where writers are waiting, and all views are this daemon's.
const SHORT_GRACE: Duration = Duration::from_millis(50);
/// Keeps each transaction short, so that writers hardly wait for the sweeper.
pub(super) const ROWS_AT_ONCE: usize = 64;
/// The same, since what is freed is overwritten.
const BYTES_AT_ONCE: i64 = 512 << 10;

/// What is left of one short transaction.
pub struct Budget(i64);

impl Default for Budget {
    fn default() -> Self {
        Self(BYTES_AT_ONCE)
    }
}

impl Budget {
    pub fn is_left(&self) -> bool {
        self.0 > 0
    }

    /// Charges for one row, or for the bytes that `work` frees if they cost more.
    pub fn spend_on<T>(&mut self, pieces: &Pieces, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = pieces.growth();
        let value = work()?;
        self.0 -= (before - pieces.growth()).max(BYTES_AT_ONCE / ROWS_AT_ONCE as i64);
        Ok(value)
    }
}

#[derive(Clone, Copy)]
struct Garbage {
    inode: InodeId,
    /// The revision up to which it may go.
    up_to: u64,
    /// When it was found. If it has lost its last name since, that has had no grace yet.
    had_name: bool,
    mark: i64,
}

/// How far a sweep has got with a list of inodes.
#[derive(Clone, Copy, Default)]
struct Place {
    inode: usize,
    chunk: usize,
    /// A chunk of this inode had to stay, because it is open.
    has_spared: bool,
}

/// What keeps an inode's chunks, besides its versions.
pub(super) struct Holders {
    inode: InodeId,
    pinned_here: Vec<u64>,
    pinned: Vec<u64>,
    has_name: bool,
}

impl Holders {
    pub fn is_in_use(&self) -> bool {
        self.has_name || !self.pinned.is_empty()
    }

    pub fn keep(&self, chunk: &ChunkRow) -> bool {
        chunk.died.is_none() && self.is_in_use() || self.pinned.iter().any(|it| chunk.is_in(*it))
    }
}

impl Store {
    pub(super) async fn keep_sweeping(self: Arc<Self>) {
        loop {
            let store = self.clone();
            let found = blocking::run(move || store.garbage(0, i64::MAX)).await;
            tokio::time::sleep(GRACE).await;
            let store = self.clone();
            let sweep = move || store.sweep(&found?).and_then(|_| store.clear_crowded());
            if let Err(error) = blocking::run(sweep).await {
                tracing::warn!("cannot free unused content: {error}");
            }
            self.pins.sweep_wanted().await;
        }
    }

    /// For tests, in which no kernel can be about to open what has just lost its name.
    pub fn sweep_without_grace(&self) -> Result<()> {
        self.sweep(&self.garbage(0, i64::MAX)?).map(drop)
    }

    /// Frees all that is garbage now, and returns when that is done.
    pub(super) fn sweep_now(&self) -> Result<()> {
        let found = self.garbage(0, i64::MAX)?;
        std::thread::sleep(GRACE);
        self.sweep(&found).map(drop)
    }

    /// Frees the pieces that stay only as others' bases, since their content was to be gone.
    pub(super) fn free_unused_bases(&self) -> Result<()> {
        const PATCHES_AT_ONCE: usize = 8;
        let sql = "SELECT space, id FROM refcounts JOIN pieces ON base = piece WHERE uses = 0
                   AND NOT EXISTS (SELECT 1 FROM refcounts AS own WHERE own.piece = id AND own.uses = 0)
                   ORDER BY space";
        let patches: Vec<(i64, i64)> =
            self.engine.read(|tx| tx.all(sql, &[], |row| Ok((row.int(0)?, row.int(1)?))))?;
        let spaces = patches.chunk_by(|one, next| one.0 == next.0);
        spaces.flat_map(|patches| patches.chunks(PATCHES_AT_ONCE)).try_for_each(|batch| {
            self.free_in(batch[0].0, |_, pieces| {
                batch.iter().try_for_each(|it| pieces.rebase(it.1))
            })
        })
    }

    /// Frees one space's garbage as soon as is safe. Gives the bytes that it freed.
    pub(super) fn sweep_in_haste(&self, space: &Space) -> Result<i64> {
        let found = self.garbage(space.root().0, space.end().0)?;
        std::thread::sleep(if self.engine.shared().is_some() { GRACE } else { SHORT_GRACE });
        self.await_pinning();
        self.sweep(&found)
    }

    /// From its return on, no view of this daemon pins a revision that was replaced before the call.
    pub(super) fn await_pinning(&self) {
        self.advance_epoch();
        self.pins.await_tickets(GRACE);
    }

    /// One short transaction that frees something in a space.
    pub(super) fn free_in<T>(
        &self,
        space: i64,
        mut work: impl FnMut(Tx, &Pieces) -> Result<T>,
    ) -> Result<T> {
        self.engine.keep_pace();
        self.freeing(|| {
            self.engine.write(&[WriteLock::Space(space)], |tx| {
                let pieces = Pieces::new(tx, space);
                let value = work(tx, &pieces)?;
                pieces.save_growth().map(|_| value)
            })
        })
    }

    /// Among the inodes from `first` up to `end`.
    fn garbage(&self, first: i64, end: i64) -> Result<Vec<Garbage>> {
        let sql = "SELECT inode, garbage.revision, COALESCE(links, 0), mark
                   FROM garbage LEFT JOIN inodes ON id = inode
                   WHERE inode >= ?1 AND inode < ?2 ORDER BY inode";
        self.engine.read(|tx| {
            tx.all(sql, params![first, end], |row| {
                Ok(Garbage {
                    inode: InodeId(row.int(0)?),
                    up_to: row.int(1)?,
                    had_name: row.int::<u64>(2)? > 0,
                    mark: row.int(3)?,
                })
            })
        })
    }

    /// Gives the bytes that it freed.
    fn sweep(&self, found: &[Garbage]) -> Result<i64> {
        let spaces = found.chunk_by(|one, next| one.inode.space_id() == next.inode.space_id());
        let mut freed = 0;
        for batch in spaces.flat_map(|garbage| garbage.chunks(ROWS_AT_ONCE)) {
            // Looking takes as long as the file's past, so it is done while others can write.
            let unversioned = self.engine.read(|tx| {
                batch.iter().map(|it| unversioned(tx, it)).collect::<Result<Vec<_>>>()
            })?;
            let mut place = Place::default();
            while place.inode < batch.len() {
                let (reached, growth) = self.free_in(batch[0].inode.space_id(), |tx, pieces| {
                    let mut place = place;
                    let mut budget = Budget::default();
                    while place.inode < batch.len() && budget.is_left() {
                        let job = (&batch[place.inode], &unversioned[place.inode][..]);
                        place = self.sweep_inode(tx, pieces, job, place, &mut budget)?;
                    }
                    Ok((place, pieces.growth()))
                })?;
                place = reached;
                freed -= growth;
            }
        }
        Ok(freed)
    }

    fn sweep_inode(
        &self,
        tx: Tx,
        pieces: &Pieces,
        (garbage, chunks): (&Garbage, &[ChunkRow]),
        mut place: Place,
        budget: &mut Budget,
    ) -> Result<Place> {
        let Garbage { inode, had_name, mark, .. } = *garbage;
        let holders = self.holders(tx, inode)?;
        let is_in_use = had_name || holders.is_in_use();
        if !is_in_use {
            budget.spend_on(pieces, || self.remove_if_unversioned(tx, inode))?;
        }
        for chunk in &chunks[place.chunk..] {
            if !budget.is_left() {
                return Ok(place);
            }
            if holders.keep(chunk) {
                place.has_spared = true;
            } else {
                budget.spend_on(pieces, || self.free_chunk(tx, pieces, &holders, chunk))?;
            }
            place.chunk += 1;
        }
        if !is_in_use || holders.has_name && !place.has_spared {
            let sql = "DELETE FROM garbage WHERE inode = ?1 AND mark = ?2";
            budget.spend_on(pieces, || tx.run(sql, params![inode, mark]))?;
        }
        Ok(Place { inode: place.inode + 1, ..Place::default() })
    }

    pub(super) fn holders(&self, tx: Tx, inode: InodeId) -> Result<Holders> {
        let pinned_here = self.pins.in_the_way(inode);
        let pinned = [&pinned_here[..], &self.pinned_elsewhere(tx, inode)?].concat();
        let has_name =
            tx.exists("SELECT 1 FROM inodes WHERE id = ?1 AND links > 0", params![inode])?;
        Ok(Holders { inode, pinned_here, pinned, has_name })
    }

    /// Leaves it if a version names it.
    pub(super) fn free_chunk(
        &self,
        tx: Tx,
        pieces: &Pieces,
        holders: &Holders,
        chunk: &ChunkRow,
    ) -> Result<()> {
        let sql = "DELETE FROM chunks WHERE inode = ?1 AND slot = ?2 AND born = ?3
                   AND NOT EXISTS (SELECT 1 FROM versions WHERE versions.inode = ?1
                                   AND revision >= ?3 AND revision < ?4)
                   RETURNING piece";
        let end = chunk.died.unwrap_or(u64::MAX);
        let values = params![holders.inode, chunk.slot, chunk.born, end];
        let Some(piece) = tx.first(sql, values, |row| row.int(0))? else { return Ok(()) };
        self.note_swept(tx, holders.inode, end, &holders.pinned_here)?;
        pieces.count(-CHUNK_ROW_BYTES);
        pieces.release(piece)
    }

    /// It goes before its chunks do, so that nobody can open what is partly freed.
    pub(super) fn remove_if_unversioned(&self, tx: Tx, inode: InodeId) -> Result<()> {
        let sql = "DELETE FROM inodes WHERE id = ?1
                   AND NOT EXISTS (SELECT 1 FROM versions WHERE inode = ?1)";
        if tx.run(sql, params![inode])? > 0 {
            tx.run("DELETE FROM link_authors WHERE inode = ?1", params![inode])?;
            if tx.is_shared() {
                tx.run("DELETE FROM swept WHERE inode = ?1", params![inode])?;
            }
            self.advance_epoch();
        }
        Ok(())
    }
}

/// The chunks that are garbage, unless they are open.
fn unversioned(tx: Tx, garbage: &Garbage) -> Result<Vec<ChunkRow>> {
    let sql =
        "SELECT slot, born, died, piece FROM chunks WHERE inode = ?1 AND (died <= ?2 OR ?3 = 0)
               AND NOT EXISTS (SELECT 1 FROM versions WHERE versions.inode = ?1
                               AND revision >= born AND revision < COALESCE(died, ?4))";
    let values = params![garbage.inode, garbage.up_to, garbage.had_name, i64::MAX];
    tx.all(sql, values, ChunkRow::from_row)
}
