//! Which piece a revision has in each slot. No query here reads the rows of other revisions, so
//! none gets slower as a file gains versions.

use super::pieces;
use super::sql::{Row, Tx, params};
use super::{CHUNK_BYTES, InodeId, Revision};
use ctxfs_core::error::Result;

/// A row of `chunks`.
#[derive(Clone, Copy)]
pub struct ChunkRow {
    pub slot: u64,
    pub born: u64,
    pub died: Option<u64>,
    pub piece: i64,
}

impl ChunkRow {
    /// From `slot, born, died, piece`.
    pub fn from_row(row: Row) -> Result<Self> {
        Ok(Self {
            slot: row.int(0)?,
            born: row.int(1)?,
            died: row.maybe_int(2)?,
            piece: row.int(3)?,
        })
    }

    pub fn is_in(&self, revision: u64) -> bool {
        self.born <= revision && self.died.is_none_or(|died| revision < died)
    }
}

/// What a slot holds now.
pub fn current(tx: Tx, inode: InodeId, slot: u64) -> Result<Option<ChunkRow>> {
    let sql = "SELECT slot, born, died, piece FROM chunks WHERE inode = ?1 AND slot = ?2
               ORDER BY born DESC LIMIT 1";
    let last = tx.first(sql, params![inode, slot], ChunkRow::from_row)?;
    Ok(last.filter(|chunk| chunk.died.is_none()))
}

/// Those of a revision, from a slot on, in order.
pub fn of(tx: Tx, revision: Revision, from: u64) -> Result<Vec<ChunkRow>> {
    let end = revision.size.div_ceil(CHUNK_BYTES);
    if from >= end {
        return Ok(Vec::new());
    }
    // It steps from one slot that has rows to the next.
    let sql = "WITH RECURSIVE slots (n) AS (
                   SELECT MIN(slot) FROM chunks WHERE inode = ?1 AND slot >= ?3
                   UNION ALL
                   SELECT (SELECT MIN(slot) FROM chunks WHERE inode = ?1 AND slot > n)
                   FROM slots WHERE n + 1 < ?4),
               latest AS MATERIALIZED (
                   SELECT n, (SELECT MAX(born) FROM chunks
                              WHERE inode = ?1 AND slot = n AND born <= ?2) AS since FROM slots)
               SELECT n, since,
                   (SELECT died FROM chunks WHERE inode = ?1 AND slot = n AND born = since),
                   (SELECT piece FROM chunks WHERE inode = ?1 AND slot = n AND born = since)
               FROM latest WHERE since IS NOT NULL ORDER BY n";
    let values = params![revision.inode, revision.number, from, end];
    let mut chunks = tx.all(sql, values, ChunkRow::from_row)?;
    chunks.retain(|chunk| chunk.is_in(revision.number));
    Ok(chunks)
}

/// Fills `buffer`, which starts out as zeros, from byte `offset` of a revision.
pub fn read(tx: Tx, revision: Revision, offset: u64, buffer: &mut [u8]) -> Result<()> {
    let end = revision.size.min(offset + buffer.len() as u64);
    if offset >= end {
        return Ok(());
    }
    let mut has_holes = false;
    for slot in offset / CHUNK_BYTES..end.div_ceil(CHUNK_BYTES) {
        let start = slot * CHUNK_BYTES;
        let mut fill = |data: &[u8]| {
            let from = start.max(offset);
            let to = end.min(start + data.len() as u64);
            if from < to {
                buffer[(from - offset) as usize..(to - offset) as usize]
                    .copy_from_slice(&data[(from - start) as usize..(to - start) as usize]);
            }
        };
        let sql = "SELECT data, base, id FROM
                   (SELECT piece, died FROM chunks WHERE inode = ?1 AND slot = ?3 AND born <= ?2
                    ORDER BY born DESC LIMIT 1) AS latest
                   JOIN pieces ON id = piece WHERE died IS NULL OR died > ?2";
        let found = tx.first(sql, params![revision.inode, revision.number, slot], |row| {
            match row.maybe_int::<i64>(1)? {
                None => fill(row.bytes(0)?),
                Some(_) => fill(&pieces::content(tx, row.int(2)?)?),
            }
            Ok(())
        })?;
        has_holes |= found.is_none();
    }
    if has_holes { revision.check_intact(tx) } else { Ok(()) }
}
