//! Pieces of a large write that are in the store, and part of no file yet.

use super::engine::WriteLock;
use super::pieces::{self, Pieces};
use super::sql::{Row, Tx, params};
use super::sweep::Budget;
use super::{Chunk, Space, Store};
use ctxfs_core::error::{Error, Result};

/// Keeps each transaction short, so that other writers hardly wait.
const CHUNKS_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StagedId(i64);

impl Store {
    /// Moves a draft's chunks out of memory, so that a large file needs neither much memory nor
    /// one long transaction.
    pub fn stage<'a>(
        &self,
        space: &Space,
        chunks: impl Iterator<Item = &'a mut Chunk>,
    ) -> Result<()> {
        let mut held: Vec<_> = chunks.filter(|chunk| matches!(chunk, Chunk::Held(_))).collect();
        for batch in held.chunks_mut(CHUNKS_AT_ONCE) {
            self.engine.keep_pace();
            let staged = self.engine.write(&[WriteLock::Space(space.id)], |tx| {
                let pieces = Pieces::new(tx, space.id);
                let stage = |chunk: &&mut Chunk| match chunk {
                    Chunk::Held(data) => stage(tx, &pieces, space, data),
                    Chunk::Staged(id) => Ok(*id),
                };
                batch.iter().map(stage).collect::<Result<Vec<_>>>()
            })?;
            for (chunk, id) in batch.iter_mut().zip(staged) {
                **chunk = Chunk::Staged(id);
            }
        }
        Ok(())
    }

    pub fn read_staged(&self, id: StagedId) -> Result<Vec<u8>> {
        self.engine.read(|tx| {
            let sql = "SELECT piece FROM staged WHERE id = ?1";
            pieces::content(tx, tx.first(sql, params![id.0], |row| row.int(0))?.ok_or_else(lost)?)
        })
    }

    /// Frees staged pieces that will not be saved.
    pub fn discard(&self, space: &Space, ids: &[StagedId]) -> Result<()> {
        self.discard_in(space.id, ids)
    }

    fn discard_in(&self, space: i64, mut ids: &[StagedId]) -> Result<()> {
        while !ids.is_empty() {
            let done = self.free_in(space, |tx, pieces| {
                let mut budget = Budget::default();
                let mut done = 0;
                while done < ids.len() && budget.is_left() {
                    if let Some(piece) = take(tx, pieces, ids[done])? {
                        budget.spend_on(pieces, || pieces.release(piece))?;
                    }
                    done += 1;
                }
                Ok(done)
            })?;
            ids = &ids[done..];
        }
        Ok(())
    }

    /// `found` has the space and id of rows that a daemon which has ended left behind.
    pub(super) fn discard_abandoned(&self, mut found: Vec<(i64, StagedId)>) -> Result<()> {
        found.sort_by_key(|(space, _)| *space);
        found.chunk_by(|one, next| one.0 == next.0).try_for_each(|rows| {
            self.discard_in(rows[0].0, &rows.iter().map(|(_, id)| *id).collect::<Vec<_>>())
        })
    }
}

/// From `space, id`.
pub(super) fn from_row(row: Row) -> Result<(i64, StagedId)> {
    Ok((row.int(0)?, StagedId(row.int(1)?)))
}

/// What it adds does not count until it is taken, or it could push out versions and never be saved.
pub(super) fn stage(tx: Tx, pieces: &Pieces, space: &Space, data: &[u8]) -> Result<StagedId> {
    let before = pieces.take_growth();
    let piece = pieces.add(data)?;
    let bytes = pieces.take_growth();
    pieces.count(before);
    let sql = "INSERT INTO staged (space, piece, bytes) VALUES (?1, ?2, ?3)";
    tx.insert(sql, params![space.id, piece, bytes]).map(StagedId)
}

/// Gives the piece, whose use passes to the caller.
pub(super) fn take(tx: Tx, pieces: &Pieces, id: StagedId) -> Result<Option<i64>> {
    tx.first("DELETE FROM staged WHERE id = ?1 RETURNING piece, bytes", params![id.0], |row| {
        pieces.count(row.int(1)?);
        row.int(0)
    })
}

pub(super) fn lost() -> Error {
    Error::io("the store lost part of a file that was being written; write it again")
}
