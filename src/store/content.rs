//! File content. A save changes only the chunks that differ, and leaves earlier revisions readable.

use std::collections::BTreeMap;
use std::time::{Instant, SystemTime};

use tracing::debug;

use super::edit::Edit;
use super::sql::{Tx, params};
use super::{Actor, Inode, InodeId, Space, Store};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::record::Write;

pub const CHUNK_BYTES: u64 = 64 * 1024;

/// A file's content at one moment. It stays readable for as long as it is pinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Revision {
    pub inode: InodeId,
    pub number: u64,
    pub size: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PieceId(i64);

/// The whole content of one slot; what it lacks of [`CHUNK_BYTES`] is zeros.
#[derive(Debug)]
pub enum Chunk {
    Held(Vec<u8>),
    /// Already in the store, though part of no file yet.
    Staged(PieceId),
}

/// New content, as its difference from a revision.
#[derive(Debug)]
pub struct Draft {
    pub base: Revision,
    /// How much of the base was never cut off. If this ends inside a slot and below the base's
    /// size, `chunks` holds that slot.
    pub kept: u64,
    pub size: u64,
    pub chunks: BTreeMap<u64, Chunk>,
    /// No byte of the base was overwritten or cut off.
    pub only_grew: bool,
    pub modified: SystemTime,
}

impl Draft {
    pub fn on(base: Revision) -> Self {
        let size = base.size;
        let modified = SystemTime::now();
        Self { base, kept: size, size, chunks: BTreeMap::new(), only_grew: true, modified }
    }

    pub(super) fn replacing(base: Revision, data: &[u8]) -> Self {
        let chunks =
            (0..).zip(data.chunks(CHUNK_BYTES as usize).map(|chunk| Chunk::Held(chunk.to_vec())));
        Self {
            kept: 0,
            size: data.len() as u64,
            chunks: chunks.collect(),
            only_grew: false,
            ..Self::on(base)
        }
    }
}

impl Store {
    /// Fills `buffer`, which starts out as zeros, from byte `offset` of a revision.
    pub fn read(&self, revision: Revision, offset: u64, buffer: &mut [u8]) -> Result<()> {
        self.engine.read(|tx| read(tx, revision, offset, buffer))
    }

    /// Moves a draft's chunks out of memory, so that a large file needs neither much memory nor
    /// one long transaction.
    pub fn stage<'a>(&self, chunks: impl Iterator<Item = &'a mut Chunk>) -> Result<()> {
        let chunks: Vec<_> = chunks.collect();
        let pieces = self.engine.write(&[], |tx| {
            let stage = |chunk: &&mut Chunk| match chunk {
                Chunk::Held(data) => stage_piece(tx, data),
                Chunk::Staged(piece) => Ok(*piece),
            };
            chunks.iter().map(stage).collect::<Result<Vec<_>>>()
        })?;
        for (chunk, piece) in chunks.into_iter().zip(pieces) {
            *chunk = Chunk::Staged(piece);
        }
        Ok(())
    }

    pub fn read_staged(&self, piece: PieceId) -> Result<Vec<u8>> {
        let sql = "SELECT data FROM pieces WHERE id = ?1";
        let data = self
            .engine
            .read(|tx| tx.first(sql, params![piece.0], |row| Ok(row.bytes(0)?.to_vec())))?;
        data.ok_or_else(lost_piece)
    }

    /// Frees staged pieces that will not be saved.
    pub fn discard(&self, pieces: &[PieceId]) -> Result<()> {
        self.engine.write(&[], |tx| {
            for piece in pieces {
                if tx.run("DELETE FROM staged WHERE piece = ?1", params![piece.0])? > 0 {
                    tx.run("DELETE FROM pieces WHERE id = ?1", params![piece.0])?;
                }
            }
            Ok(())
        })
    }

    /// Makes a draft the file's content, and records that. Gives `None`, and saves nothing, if
    /// another view has changed the file since the draft's base.
    pub fn save(&self, by: &Actor, space: &Space, draft: &Draft) -> Result<Option<Inode>> {
        let began = Instant::now();
        let saved = self.edit(by, space, |edit| {
            edit.reserved = true;
            self.locks.check_kept(edit.tx, draft.base.inode.into())?;
            let inode = Inode::load(edit.tx, draft.base.inode)?;
            if inode.revision != draft.base.number {
                return Ok(None);
            }
            // Only `append` adds at the true end. This may have written anywhere.
            let inode = Inode { rewritten: inode.revision + 1, ..inode };
            let inode = edit.apply(inode, draft)?;
            edit.written(&inode, |write| write)?;
            Ok(Some(inode))
        });
        log_save(by, draft.base.inode, began, saved.as_ref().map(Option::as_ref));
        saved
    }

    /// Adds `data`, whole, at the file's true end, and records that.
    pub fn append(&self, by: &Actor, space: &Space, id: InodeId, data: &[u8]) -> Result<Inode> {
        let began = Instant::now();
        let saved = self.edit(by, space, |edit| {
            self.locks.check_kept(edit.tx, id.into())?;
            let inode = Inode::load(edit.tx, id)?;
            let first_slot = inode.size / CHUNK_BYTES;
            let mut tail = vec![0; (inode.size % CHUNK_BYTES) as usize];
            read(edit.tx, inode.content(), first_slot * CHUNK_BYTES, &mut tail)?;
            tail.extend_from_slice(data);
            let chunks = tail.chunks(CHUNK_BYTES as usize).map(|chunk| Chunk::Held(chunk.to_vec()));
            let draft = Draft {
                size: inode.size + data.len() as u64,
                chunks: (first_slot..).zip(chunks).collect(),
                ..Draft::on(inode.content())
            };
            let inode = edit.apply(inode, &draft)?;
            edit.written(&inode, |write| Write { appended: Some(data.len()), ..write })?;
            Ok(inode)
        });
        log_save(by, id, began, saved.as_ref().map(Some));
        saved
    }
}

/// It names the file by its number, since a name may hold a secret.
pub(super) fn log_save(
    by: &Actor,
    id: InodeId,
    began: Instant,
    outcome: Result<Option<&Inode>, &Error>,
) {
    let agent = &*by.agent;
    let took = began.elapsed();
    match outcome {
        Ok(Some(file)) => debug!(agent, file = id.0, size = file.size, ?took, "file saved"),
        Ok(None) => debug!(agent, file = id.0, "another view saved the file first"),
        Err(error) => debug!(agent, file = id.0, errno = error.errno, ?took, "file not saved"),
    }
}

impl Edit<'_> {
    /// A draft that replaces `base` with the content of `source`. It holds one chunk at a time.
    pub(super) fn copy_of(&self, source: Revision, base: Revision) -> Result<Draft> {
        let mut draft = Draft { size: source.size, ..Draft::replacing(base, &[]) };
        for slot in slots(self.tx, source)? {
            let start = slot * CHUNK_BYTES;
            let mut data = vec![0; source.size.saturating_sub(start).min(CHUNK_BYTES) as usize];
            read(self.tx, source, start, &mut data)?;
            draft.chunks.insert(slot, Chunk::Staged(stage_piece(self.tx, &data)?));
        }
        Ok(draft)
    }

    pub(super) fn apply(&mut self, mut inode: Inode, draft: &Draft) -> Result<Inode> {
        let tx = self.tx;
        let id = inode.id;
        let only_grew = draft.only_grew && inode.revision == draft.base.number;
        inode.revision += 1;
        let mut ended = 0;
        if !only_grew {
            inode.rewritten = inode.revision;
            let sql =
                "UPDATE chunks SET died = ?2 WHERE inode = ?1 AND slot >= ?3 AND died IS NULL";
            ended += tx.run(sql, params![id, inode.revision, draft.kept.div_ceil(CHUNK_BYTES)])?;
        }
        for (&slot, chunk) in &draft.chunks {
            if slot * CHUNK_BYTES < draft.kept {
                if only_grew && extend_in_place(tx, id, slot, chunk)? {
                    continue;
                }
                let sql =
                    "UPDATE chunks SET died = ?2 WHERE inode = ?1 AND slot = ?3 AND died IS NULL";
                ended += tx.run(sql, params![id, inode.revision, slot])?;
            }
            let piece = match chunk {
                Chunk::Held(data) => add_piece(tx, data)?,
                Chunk::Staged(piece) => {
                    if tx.run("DELETE FROM staged WHERE piece = ?1", params![piece.0])? == 0 {
                        return Err(lost_piece());
                    }
                    piece.0
                }
            };
            let sql = "INSERT INTO chunks VALUES (?1, ?2, ?3, NULL, ?4)";
            tx.run(sql, params![id, slot, inode.revision, piece])?;
        }
        inode.size = draft.size;
        inode.modified = draft.modified;
        self.update(&mut inode)?;
        if ended > 0 {
            self.leave_garbage(&inode)?;
        }
        Ok(inode)
    }
}

/// Earlier revisions end before the added bytes, so they can go on sharing the piece. That keeps
/// the cost of many small appends in proportion to their bytes.
fn extend_in_place(tx: Tx, inode: InodeId, slot: u64, chunk: &Chunk) -> Result<bool> {
    let Chunk::Held(data) = chunk else { return Ok(false) };
    let sql = "UPDATE pieces SET data = ?3 WHERE id =
               (SELECT piece FROM chunks WHERE inode = ?1 AND slot = ?2 AND died IS NULL)";
    Ok(tx.run(sql, params![inode, slot, &data[..]])? > 0)
}

fn slots(tx: Tx, revision: Revision) -> Result<Vec<u64>> {
    let sql =
        "SELECT slot FROM chunks WHERE inode = ?1 AND born <= ?2 AND (died IS NULL OR died > ?2)";
    tx.all(sql, params![revision.inode, revision.number], |row| row.int(0))
}

fn add_piece(tx: Tx, data: &[u8]) -> Result<i64> {
    tx.insert("INSERT INTO pieces (data) VALUES (?1)", params![data])
}

fn stage_piece(tx: Tx, data: &[u8]) -> Result<PieceId> {
    let piece = add_piece(tx, data)?;
    tx.run("INSERT INTO staged (piece) VALUES (?1)", params![piece])?;
    Ok(PieceId(piece))
}

fn lost_piece() -> Error {
    Error::io("the store lost part of a file that was being written; write it again")
}

pub(super) fn read(tx: Tx, revision: Revision, offset: u64, buffer: &mut [u8]) -> Result<()> {
    let end = revision.size.min(offset + buffer.len() as u64);
    if offset >= end {
        return Ok(());
    }
    let sql = "SELECT slot, data FROM chunks JOIN pieces ON id = piece
               WHERE inode = ?1 AND slot BETWEEN ?3 AND ?4
               AND born <= ?2 AND (died IS NULL OR died > ?2)";
    let slots = (offset / CHUNK_BYTES, (end - 1) / CHUNK_BYTES);
    let found = tx.all(sql, params![revision.inode, revision.number, slots.0, slots.1], |row| {
        let start = row.int::<u64>(0)? * CHUNK_BYTES;
        let data = row.bytes(1)?;
        let from = start.max(offset);
        let to = end.min(start + data.len() as u64);
        if from < to {
            buffer[(from - offset) as usize..(to - offset) as usize]
                .copy_from_slice(&data[(from - start) as usize..(to - start) as usize]);
        }
        Ok(())
    })?;
    if found.len() as u64 > slots.1 - slots.0 { Ok(()) } else { revision.check_intact(tx) }
}
