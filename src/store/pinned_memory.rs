//! Keeps a guarded run that is marked from taking a pinned memory out of later runs' packs.
//!
//! Any change would: `pack` leaves out what such a run has touched, and no later run is marked for
//! what it was not shown.

use std::sync::atomic::Ordering;

use super::sql::Tx;
use super::{Actor, Inode, InodeId, Space, Store, chunks};
use ctxfs_core::encoding::decode_document;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::front_matter::{MAX_BYTES, lines_and_body, says_pinned};
use ctxfs_core::node::Kind;

impl Store {
    /// For when a file is opened for writing. Its saves are not checked: shells lose errors at
    /// `close`, and to stop a writer that is marked halfway would leave half a file.
    pub fn check_unpinned(&self, by: &Actor, space: &Space, file: InodeId) -> Result<()> {
        match is_restricted(by, space) {
            true => self.engine.read(|tx| check_unpinned(tx, by, space, file)),
            false => Ok(()),
        }
    }
}

fn is_restricted(by: &Actor, space: &Space) -> bool {
    by.is_guarded.load(Ordering::SeqCst) && !by.marks.get().is_empty() && !space.name.is_scratch()
}

/// Fails if the actor may not change the file, as the store has it now.
pub(super) fn check_unpinned(tx: Tx, by: &Actor, space: &Space, file: InodeId) -> Result<()> {
    if !is_restricted(by, space) {
        return Ok(());
    }
    let file = Inode::load(tx, file)?;
    if file.kind != Kind::File || file.links == 0 || file.marks.content.has(by.marks.get()) {
        return Ok(());
    }
    let mut start = vec![0; file.size.min(MAX_BYTES as u64) as usize];
    chunks::read(tx, file.content(), 0, &mut start)?;
    if decode_document(&start).is_some_and(|text| says_pinned(&lines_and_body(&text).0)) {
        return Err(Error::denied(format!(
            "this run is marked {}, so it may not change, move or remove a pinned memory; \
             remember the new fact beside it, and tell a person",
            by.marks.get()
        )));
    }
    Ok(())
}
