//! A view's copy of an open file: a pinned revision, and what was written over it since.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::SystemTime;

use super::edits::Edits;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::share::Claim;
use ctxfs_store::{
    Actor, Basis, CHUNK_BYTES, Chunk, DiskClaim, Draft, Inode, Pin, Revision, Space, Store,
};

/// Beyond this many chunks in memory, they are staged in the store.
const MAX_HELD_CHUNKS: u64 = 32;
/// The same for all of a view's files together.
const MAX_HELD_IN_VIEW: u64 = 1024;
const MAX_FILE_BYTES: u64 = 1 << 44;

pub struct WorkingCopy {
    store: Arc<Store>,
    space: Arc<Space>,
    draft: Draft,
    /// How many chunks it has in memory.
    held: Claim,
    disk: DiskClaim,
    dirty: bool,
    edits: Edits,
    pin: Pin,
}

impl WorkingCopy {
    pub fn new(store: Arc<Store>, space: Arc<Space>, held: Claim, pin: Pin) -> Self {
        let base = pin.revision;
        Self {
            pin,
            disk: store.disk_claim(),
            store,
            space,
            draft: Draft::on(base),
            held,
            dirty: false,
            edits: Edits::default(),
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
            let from = start.max(offset);
            let to = end.min(start + CHUNK_BYTES);
            let data = data.get((from - start) as usize..).unwrap_or_default();
            let part = &mut buffer[(from - offset) as usize..(to - offset) as usize];
            let (filled, rest) = part.split_at_mut(data.len().min(part.len()));
            filled.copy_from_slice(&data[..filled.len()]);
            rest.fill(0);
        }
        Ok(buffer)
    }

    pub fn write(&mut self, offset: u64, data: &[u8]) -> Result<()> {
        self.put(offset, data)?;
        self.edits.write(offset..offset + data.len() as u64);
        Ok(())
    }

    /// The kernel hands over whole pages of a mapping, of which only what differs was written.
    pub fn write_pages(&mut self, offset: u64, data: &[u8]) -> Result<()> {
        let old = self.read(offset, data.len())?;
        self.put(offset, data)?;
        self.edits.change(offset, &old, data);
        Ok(())
    }

    pub fn is_anew(&self) -> bool {
        self.edits.is_anew
    }

    /// From now on, a save replaces another view's content rather than mix with it.
    pub fn mark_anew(&mut self) {
        self.edits.is_anew = true;
    }

    fn put(&mut self, mut offset: u64, mut data: &[u8]) -> Result<()> {
        check_size(offset.saturating_add(data.len() as u64))?;
        self.stage_if_large()?;
        let slots = offset / CHUNK_BYTES..(offset + data.len() as u64).div_ceil(CHUNK_BYTES);
        let to_hold = slots.filter(|&slot| !self.is_held(slot)).count();
        self.disk.grow_to((self.held.amount() + to_hold as u64) * CHUNK_BYTES)?;
        self.mark_changed(offset);
        while !data.is_empty() {
            let within = (offset % CHUNK_BYTES) as usize;
            let (part, rest) = data.split_at(data.len().min(CHUNK_BYTES as usize - within));
            let chunk = self.hold(offset / CHUNK_BYTES)?;
            chunk.resize(chunk.len().max(within), 0);
            let overlap = part.len().min(chunk.len() - within);
            chunk[within..within + overlap].copy_from_slice(&part[..overlap]);
            chunk.extend_from_slice(&part[overlap..]);
            offset += part.len() as u64;
            data = rest;
            self.draft.size = self.draft.size.max(offset);
        }
        // The write stands either way, and the next one meets the error.
        if self.held.share().used() > MAX_HELD_IN_VIEW {
            _ = self.stage_if_large();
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
        self.edits.resize(self.size(), size);
        self.draft.size = size;
        Ok(())
    }

    /// Has its next save note what `basis_for` makes of its first chunk, if that was written.
    pub fn note(&mut self, basis_for: impl FnOnce(&[u8]) -> Basis) -> Result<()> {
        self.draft.basis = match self.draft.chunks.get(&0) {
            Some(Chunk::Held(start)) => Some(basis_for(start)),
            Some(Chunk::Staged(id)) => Some(basis_for(&self.store.read_staged(*id)?)),
            None => (self.draft.kept == 0).then(Basis::default),
        };
        Ok(())
    }

    /// Saves its changes. Also says whether they were merged with those of another view.
    pub fn publish(&mut self, by: &Actor) -> Result<(Inode, bool)> {
        let inode = loop {
            // This view's kernel has not seen the other's part either, so it must be told too.
            let by = if self.edits.is_merged { by.outside() } else { by.clone() };
            match self.store.save(&by, &self.space, &self.draft)? {
                Some(inode) => break inode,
                None => self.rebase(&self.store.inode(self.base().inode)?)?,
            }
        };
        // The staged pieces now belong to the file.
        self.draft.chunks.clear();
        let is_merged = self.edits.is_merged;
        *self = Self::new(
            self.store.clone(),
            self.space.clone(),
            self.held.share().claim(),
            self.store.pin(&self.pin.agent, inode.content()),
        );
        Ok((inode, is_merged))
    }

    /// Makes the same changes to what another view has saved meanwhile.
    fn rebase(&mut self, latest: &Inode) -> Result<()> {
        let old = self.base();
        let new = latest.content();
        let pin = self.store.pin(&self.pin.agent, new);
        if latest.rewritten <= old.number {
            self.keep_appended(old.size, new)?;
        } else {
            if self.edits.is_anew && self.edits.cut != Some(0) && !self.starts_with_base(new)? {
                self.rewrite_all()?;
            }
            self.replay_on(new)?;
        }
        self.pin = pin;
        self.draft.base = new;
        self.draft.marks = self.draft.marks | latest.marks;
        self.draft.only_grew = false;
        self.edits.is_merged = true;
        Ok(())
    }

    fn starts_with_base(&self, new: Revision) -> Result<bool> {
        let base = self.base();
        for start in (0..base.size).step_by(CHUNK_BYTES as usize) {
            let mut own = vec![0; (base.size - start).min(CHUNK_BYTES) as usize];
            let mut theirs = own.clone();
            self.store.read(base, start, &mut own)?;
            self.store.read(new, start, &mut theirs)?;
            if own != theirs {
                return Ok(false);
            }
        }
        Ok(new.size >= base.size)
    }

    fn rewrite_all(&mut self) -> Result<()> {
        for start in (0..self.size()).step_by(CHUNK_BYTES as usize) {
            self.write(start, &self.read(start, CHUNK_BYTES as usize)?)?;
        }
        self.edits.cut = Some(0);
        Ok(())
    }

    /// What was appended stays at the end, wherever this copy has moved that.
    fn keep_appended(&mut self, from: u64, new: Revision) -> Result<()> {
        if !self.draft.kept.is_multiple_of(CHUNK_BYTES) {
            self.hold(self.draft.kept / CHUNK_BYTES)?;
        }
        for start in (from..new.size).step_by(CHUNK_BYTES as usize) {
            let mut data = vec![0; (new.size - start).min(CHUNK_BYTES) as usize];
            self.store.read(new, start, &mut data)?;
            self.write(self.size(), &data)?;
        }
        Ok(())
    }

    /// Fills the bytes that this copy did not write with those of `new`.
    fn replay_on(&mut self, new: Revision) -> Result<()> {
        let kept =
            Revision { size: self.edits.cut.map_or(new.size, |cut| cut.min(new.size)), ..new };
        let size = kept.size.max(self.edits.end);
        self.draft.size = self.draft.size.max(size);
        let boundary = (kept.size < new.size && !kept.size.is_multiple_of(CHUNK_BYTES))
            .then_some(kept.size / CHUNK_BYTES);
        let slots: BTreeSet<_> = self.draft.chunks.keys().copied().chain(boundary).collect();
        for slot in slots {
            let start = slot * CHUNK_BYTES;
            let gaps = self.edits.gaps(start..start + CHUNK_BYTES);
            if gaps.is_empty() || start >= kept.size.max(self.draft.kept) {
                continue;
            }
            let mut theirs = vec![0; CHUNK_BYTES as usize];
            self.store.read(kept, start, &mut theirs)?;
            self.stage_if_large()?;
            let chunk = self.hold(slot)?;
            chunk.resize(CHUNK_BYTES as usize, 0);
            for gap in gaps {
                let gap = (gap.start - start) as usize..(gap.end - start) as usize;
                chunk[gap.clone()].copy_from_slice(&theirs[gap]);
            }
            chunk.truncate(size.saturating_sub(start) as usize);
        }
        let beyond = self.draft.chunks.split_off(&size.div_ceil(CHUNK_BYTES));
        self.discard(beyond.values());
        self.draft.kept = kept.size;
        self.draft.size = size;
        Ok(())
    }

    fn mark_changed(&mut self, from: u64) {
        self.draft.only_grew &= from >= self.draft.base.size;
        self.dirty = true;
        self.draft.modified = SystemTime::now();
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
            self.held.set(self.held.amount() + 1);
        }
        match self.draft.chunks.get_mut(&slot) {
            Some(Chunk::Held(data)) => Ok(data),
            _ => unreachable!("the slot was put in memory just above"),
        }
    }

    fn stage_if_large(&mut self) -> Result<()> {
        if self.held.amount() >= MAX_HELD_CHUNKS || self.held.share().used() > MAX_HELD_IN_VIEW {
            self.store.stage(&self.space, self.draft.chunks.values_mut())?;
            self.held.set(0);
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
            && let Err(error) = self.store.discard(&self.space, &staged)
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
