//! A view's copy of an open file: a pinned revision, and what was written over it since.

use std::sync::Arc;
use std::time::SystemTime;

use crate::error::{Error, Result};
use crate::store::{
    Actor, CHUNK_BYTES, Chunk, DiskClaim, Draft, Inode, Pin, Revision, Space, Store,
};

/// Beyond this many chunks in memory, they are staged in the store.
const MAX_HELD_CHUNKS: usize = 64;
const MAX_FILE_BYTES: u64 = 1 << 44;

pub struct WorkingCopy {
    store: Arc<Store>,
    draft: Draft,
    held: usize,
    disk: DiskClaim,
    dirty: bool,
    _base: Pin,
}

impl WorkingCopy {
    pub fn new(store: Arc<Store>, base: Revision) -> Self {
        Self {
            _base: store.pin(base),
            disk: store.disk_claim(),
            store,
            draft: Draft::on(base),
            held: 0,
            dirty: false,
        }
    }

    pub fn base(&self) -> Revision {
        self.draft.base
    }

    pub fn size(&self) -> u64 {
        self.draft.size
    }

    /// When it was last changed, if it differs from its base.
    pub fn modified(&self) -> Option<SystemTime> {
        self.dirty.then_some(self.draft.modified)
    }

    pub fn set_modified(&mut self, time: SystemTime) {
        self.draft.modified = time;
    }

    pub fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        let end = self.size().min(offset.saturating_add(length as u64));
        if offset >= end {
            return Ok(Vec::new());
        }
        let mut buffer = vec![0; (end - offset) as usize];
        self.store.read(self.kept_base(), offset, &mut buffer)?;
        for (&slot, chunk) in
            self.draft.chunks.range(offset / CHUNK_BYTES..=(end - 1) / CHUNK_BYTES)
        {
            let staged;
            let data = match chunk {
                Chunk::Held(data) => data,
                Chunk::Staged(piece) => {
                    staged = self.store.read_staged(*piece)?;
                    &staged
                }
            };
            let start = slot * CHUNK_BYTES;
            let (from, to) = (start.max(offset), end.min(start + CHUNK_BYTES));
            let data = data.get((from - start) as usize..).unwrap_or_default();
            let part = &mut buffer[(from - offset) as usize..(to - offset) as usize];
            let (filled, rest) = part.split_at_mut(data.len().min(part.len()));
            filled.copy_from_slice(&data[..filled.len()]);
            rest.fill(0);
        }
        Ok(buffer)
    }

    pub fn write(&mut self, mut offset: u64, mut data: &[u8]) -> Result<()> {
        check_size(offset.saturating_add(data.len() as u64))?;
        self.stage_if_large()?;
        let slots = offset / CHUNK_BYTES..(offset + data.len() as u64).div_ceil(CHUNK_BYTES);
        let to_hold = slots.filter(|&slot| !self.is_held(slot)).count();
        self.disk.grow_to((self.held + to_hold) as u64 * CHUNK_BYTES)?;
        self.mark_changed(offset);
        while !data.is_empty() {
            let within = (offset % CHUNK_BYTES) as usize;
            let (part, rest) = data.split_at(data.len().min(CHUNK_BYTES as usize - within));
            let chunk = self.hold(offset / CHUNK_BYTES)?;
            chunk.resize(chunk.len().max(within), 0);
            let overlap = part.len().min(chunk.len() - within);
            chunk[within..within + overlap].copy_from_slice(&part[..overlap]);
            chunk.extend_from_slice(&part[overlap..]);
            (offset, data) = (offset + part.len() as u64, rest);
            self.draft.size = self.draft.size.max(offset);
        }
        Ok(())
    }

    pub fn resize(&mut self, size: u64) -> Result<()> {
        check_size(size)?;
        if size < self.size() {
            if !size.is_multiple_of(CHUNK_BYTES) {
                self.hold(size / CHUNK_BYTES)?.truncate((size % CHUNK_BYTES) as usize);
            }
            let cut = self.draft.chunks.split_off(&size.div_ceil(CHUNK_BYTES));
            self.discard(cut.values());
            self.draft.kept = self.draft.kept.min(size);
        }
        self.mark_changed(size);
        self.draft.size = size;
        Ok(())
    }

    /// Makes this the file's whole content, whatever another view has saved meanwhile.
    pub fn publish(&mut self, by: &Actor, space: &Space) -> Result<Inode> {
        let inode = loop {
            match self.store.save(by, space, &self.draft)? {
                Some(inode) => break inode,
                None => self.detach_from_base()?,
            }
        };
        // The staged pieces now belong to the file.
        self.draft.chunks.clear();
        *self = Self::new(self.store.clone(), inode.content());
        Ok(inode)
    }

    fn detach_from_base(&mut self) -> Result<()> {
        for slot in self.store.slots(self.base())? {
            if slot * CHUNK_BYTES < self.draft.kept && !self.draft.chunks.contains_key(&slot) {
                self.stage_if_large()?;
                self.hold(slot)?;
            }
        }
        (self.draft.kept, self.draft.only_grew) = (0, false);
        Ok(())
    }

    fn mark_changed(&mut self, from: u64) {
        self.draft.only_grew &= from >= self.draft.base.size;
        (self.dirty, self.draft.modified) = (true, SystemTime::now());
    }

    fn kept_base(&self) -> Revision {
        Revision { size: self.draft.kept, ..self.draft.base }
    }

    fn is_held(&self, slot: u64) -> bool {
        matches!(self.draft.chunks.get(&slot), Some(Chunk::Held(_)))
    }

    /// A slot's content, in memory and ready to be changed.
    fn hold(&mut self, slot: u64) -> Result<&mut Vec<u8>> {
        if !self.is_held(slot) {
            let data = self.read(slot * CHUNK_BYTES, CHUNK_BYTES as usize)?;
            let replaced = self.draft.chunks.insert(slot, Chunk::Held(data));
            self.discard(replaced.iter());
            self.held += 1;
        }
        match self.draft.chunks.get_mut(&slot) {
            Some(Chunk::Held(data)) => Ok(data),
            _ => unreachable!("the slot was put in memory just above"),
        }
    }

    fn stage_if_large(&mut self) -> Result<()> {
        if self.held >= MAX_HELD_CHUNKS {
            self.store.stage(self.draft.chunks.values_mut())?;
            self.held = 0;
            self.disk.release();
        }
        Ok(())
    }

    fn discard<'a>(&self, chunks: impl Iterator<Item = &'a Chunk>) {
        let staged = chunks.filter_map(|chunk| match chunk {
            Chunk::Staged(piece) => Some(*piece),
            Chunk::Held(_) => None,
        });
        let staged: Vec<_> = staged.collect();
        if !staged.is_empty()
            && let Err(error) = self.store.discard(&staged)
        {
            tracing::warn!("unsaved content stays in the store until the next start: {error}");
        }
    }
}

impl Drop for WorkingCopy {
    fn drop(&mut self) {
        self.discard(self.draft.chunks.values());
    }
}

pub fn check_size(size: u64) -> Result<()> {
    if size > MAX_FILE_BYTES {
        return Err(Error::new(libc::EFBIG, "a file can hold at most 16 TiB"));
    }
    Ok(())
}
