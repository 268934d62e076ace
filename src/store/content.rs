//! File content. A save changes only the chunks that differ, and leaves earlier revisions readable.

use std::collections::BTreeMap;
use std::time::{Instant, SystemTime};

use tracing::debug;

use super::chunks::{self, ChunkRow, read};
use super::edit::Edit;
use super::pieces::CHUNK_ROW_BYTES;
use super::sql::params;
use super::staging::{self, StagedId};
use super::{Actor, Basis, Inode, InodeId, Space, Store};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::marks::FileMarks;
use ctxfs_core::record::Write;

pub const CHUNK_BYTES: u64 = 64 * 1024;
/// A save of more chunks than this first lets the log catch up.
const FEW_CHUNKS: usize = 2;

/// A file's content at one moment. It stays readable for as long as it is pinned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Revision {
    pub inode: InodeId,
    pub number: u64,
    pub size: u64,
}

/// The whole content of one slot; what it lacks of [`CHUNK_BYTES`] is zeros.
#[derive(Debug)]
pub enum Chunk {
    Held(Vec<u8>),
    /// Already in the store, though part of no file yet.
    Staged(StagedId),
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
    /// Those of what it has taken from other revisions than its base.
    pub marks: FileMarks,
    /// With none, the file keeps the one that it has.
    pub basis: Option<Basis>,
}

impl Draft {
    pub fn on(base: Revision) -> Self {
        let size = base.size;
        let modified = SystemTime::now();
        let marks = FileMarks::default();
        Self {
            base,
            kept: size,
            size,
            chunks: BTreeMap::new(),
            only_grew: true,
            modified,
            marks,
            basis: None,
        }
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

    /// Makes a draft the file's content, and records that. Gives `None`, and saves nothing, if
    /// another view has changed the file since the draft's base.
    pub fn save(&self, by: &Actor, space: &Space, draft: &Draft) -> Result<Option<Inode>> {
        let began = Instant::now();
        let save = || {
            self.edit(by, space, |edit| {
                edit.reserved = true;
                self.locks.check_kept(edit.tx, draft.base.inode.into())?;
                let inode = Inode::load(edit.tx, draft.base.inode)?;
                if inode.revision != draft.base.number {
                    return Ok(None);
                }
                // Only `append` adds at the true end. This may have written anywhere.
                let inode = Inode { rewritten: inode.revision + 1, ..inode };
                let inode = edit.apply(inode, draft)?;
                edit.written(&inode, |write| Write { partial: draft.kept > 0, ..write })?;
                Ok(Some(inode))
            })
        };
        if draft.chunks.len() > FEW_CHUNKS {
            self.engine.keep_pace();
        }
        let only_cuts = draft.size < draft.base.size && draft.size == draft.kept;
        let saved = if only_cuts { self.freeing(save) } else { save() };
        log_save(by, draft.base.inode, began, saved.as_ref().map(Option::as_ref));
        saved
    }

    /// Adds `data`, whole, at the file's true end, and records that.
    pub fn append(
        &self,
        by: &Actor,
        space: &Space,
        id: InodeId,
        data: &[u8],
        basis: Option<&Basis>,
    ) -> Result<Inode> {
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
                basis: basis.cloned(),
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
        for ChunkRow { slot, .. } in chunks::of(self.tx, source, 0)? {
            let start = slot * CHUNK_BYTES;
            let mut data = vec![0; source.size.saturating_sub(start).min(CHUNK_BYTES) as usize];
            read(self.tx, source, start, &mut data)?;
            let staged = staging::stage(self.tx, &self.pieces, self.space, &data)?;
            draft.chunks.insert(slot, Chunk::Staged(staged));
        }
        Ok(draft)
    }

    pub(super) fn apply(&mut self, mut inode: Inode, draft: &Draft) -> Result<Inode> {
        let tx = self.tx;
        let old = inode.content();
        let only_grew = draft.only_grew && inode.revision == draft.base.number;
        inode.revision += 1;
        let mut replaced = BTreeMap::new();
        if !only_grew {
            inode.rewritten = inode.revision;
            let cut = chunks::of(tx, old, draft.kept.div_ceil(CHUNK_BYTES))?;
            replaced.extend(cut.into_iter().map(|chunk| (chunk.slot, chunk)));
        }
        for (&slot, chunk) in &draft.chunks {
            if slot * CHUNK_BYTES < draft.kept
                && let Some(current) = chunks::current(tx, inode.id, slot)?
            {
                // Earlier revisions end before the added bytes, so they can go on sharing the
                // piece. That keeps the cost of many small appends in proportion to their bytes.
                if let (true, Chunk::Held(data)) = (only_grew, chunk)
                    && self.pieces.extend(current.piece, data)?
                {
                    continue;
                }
                replaced.insert(slot, current);
            }
            let piece = self.piece_for(chunk, replaced.get(&slot))?;
            let sql = "INSERT INTO chunks VALUES (?1, ?2, ?3, NULL, ?4)";
            tx.run(sql, params![inode.id, slot, inode.revision, piece])?;
            self.pieces.count(CHUNK_ROW_BYTES);
        }
        for chunk in replaced.values() {
            let sql = "UPDATE chunks SET died = ?4 WHERE inode = ?1 AND slot = ?2 AND born = ?3";
            tx.run(sql, params![inode.id, chunk.slot, chunk.born, inode.revision])?;
        }
        inode.size = draft.size;
        inode.modified = draft.modified;
        inode.basis = draft.basis.clone().unwrap_or(inode.basis);
        inode.marks = self.marks_after_write(&inode, draft.kept > 0) | draft.marks;
        self.update(&mut inode)?;
        if inode.links == 0 {
            self.leave_garbage(&inode)?;
        } else if !replaced.is_empty() {
            self.superseded.push(old);
        }
        Ok(inode)
    }

    fn piece_for(&self, chunk: &Chunk, replaced: Option<&ChunkRow>) -> Result<i64> {
        let data = match chunk {
            Chunk::Held(data) => data,
            Chunk::Staged(id) => {
                return staging::take(self.tx, &self.pieces, *id)?.ok_or_else(staging::lost);
            }
        };
        let piece = self.pieces.add(data)?;
        if let Some(old) = replaced.filter(|_| !self.space.name.is_scratch()) {
            self.pieces.shrink(old.piece, piece, data)?;
        }
        Ok(piece)
    }
}
