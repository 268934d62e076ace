//! Folders and the names in them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::edit::Edit;
use super::inode::select_inodes;
use super::sql::{Tx, params};
use super::{Actor, Inode, InodeId, Space, Store};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::marks::FileMarks;
use ctxfs_core::node::{Entry, Kind, NewNode, RenameMode, check_path};
use ctxfs_core::record::{Record, RecordPath, Rename};

/// A name in a folder.
pub type Slot<'a> = (InodeId, &'a OsStr);

impl Store {
    pub fn lookup(&self, slot: Slot) -> Result<Inode> {
        self.engine.glance(|tx| find(tx, slot))?.ok_or(Error::not_found())
    }

    pub fn list(&self, folder: InodeId) -> Result<Vec<Entry>> {
        let sql = "SELECT name, mode, marks FROM entries JOIN inodes ON id = inode
                   WHERE folder = ?1 ORDER BY name";
        self.engine.read(|tx| {
            tx.all(sql, params![folder], |row| {
                let entry =
                    Entry::new(OsStr::from_bytes(row.bytes(0)?), Kind::from_mode(row.int(1)?));
                Ok(Entry { marks: FileMarks::from_bits(row.int(2)?).name, ..entry })
            })
        })
    }

    pub fn make(&self, by: &Actor, space: &Space, slot: Slot, new: &NewNode) -> Result<Inode> {
        self.make_room(space, &by.agent)?;
        self.edit(by, space, |edit| edit.make(slot, new))
    }

    pub fn link(&self, by: &Actor, space: &Space, slot: Slot, existing: InodeId) -> Result<()> {
        self.make_room(space, &by.agent)?;
        self.edit(by, space, |edit| {
            vacant(edit.tx, slot)?;
            let inode = Inode::load(edit.tx, existing)?;
            if inode.is_folder() {
                return Err(Error::plain(libc::EPERM));
            }
            if inode.links == 0 {
                return Err(Error::not_found());
            }

            edit.link(slot, inode).map(drop)
        })
    }

    /// `rmdir` if `folder` is set, and otherwise `unlink`.
    pub fn remove(&self, by: &Actor, space: &Space, slot: Slot, folder: bool) -> Result<()> {
        self.freeing(|| self.edit(by, space, |edit| edit.remove(slot, folder)))
    }

    pub fn rename(
        &self,
        by: &Actor,
        space: &Space,
        from: Slot,
        to: Slot,
        mode: RenameMode,
    ) -> Result<()> {
        self.make_room(space, &by.agent)?;
        self.edit(by, space, |edit| edit.rename(from, to, mode))
    }
}

impl Edit<'_> {
    pub(super) fn make(&mut self, slot: Slot, new: &NewNode) -> Result<Inode> {
        let folder = vacant(self.tx, slot)?;
        let mut inode = Inode::new(self.space.next_inode(self.tx)?, new);
        if folder.mode & libc::S_ISGID != 0 {
            inode.gid = folder.gid;
            inode.mode |= if inode.is_folder() { libc::S_ISGID } else { 0 };
        }
        inode.marks = self.marks_as(&inode, slot.1);
        inode.insert(self.tx, new.target.as_deref())?;
        self.note_link_author(&inode)?;
        add_entry(self.tx, slot.0, slot.1, inode.id)?;
        self.entry_changed(slot.0, slot.1, inode.is_folder().into())?;
        self.arrived(slot, &inode)?;
        self.record_creation(slot, new.kind.name(), None)?;
        Ok(inode)
    }

    pub(super) fn link(&mut self, slot: Slot, mut inode: Inode) -> Result<Inode> {
        let from = self.path_of(inode.id)?.map(|path| RecordPath::new(self.shown(path)).path);
        inode.links += 1;
        inode.marks = inode.marks | self.marks_as(&inode, slot.1);
        self.disown_moved_links(&inode)?;
        self.update(&mut inode)?;
        add_entry(self.tx, slot.0, slot.1, inode.id)?;
        self.entry_changed(slot.0, slot.1, 0)?;
        self.arrived(slot, &inode)?;
        self.record_creation(slot, "link", from)?;
        Ok(inode)
    }

    pub(super) fn remove(&mut self, slot: Slot, folder: bool) -> Result<()> {
        let inode = find(self.tx, slot)?.ok_or(Error::not_found())?;
        let subfolders = -i64::from(inode.is_folder());
        self.unlink(slot, inode, folder)?;
        self.entry_changed(slot.0, slot.1, subfolders)?;
        self.record(|edit| edit.recorded_path(slot).map(Record::Delete))
    }

    /// Takes a name away from `inode`, which is expected to be a folder or expected not to be.
    pub(super) fn unlink(&mut self, slot: Slot, mut inode: Inode, folder: bool) -> Result<()> {
        match (folder, inode.is_folder()) {
            (true, false) => return Err(Error::plain(libc::ENOTDIR)),
            (false, true) => return Err(Error::plain(libc::EISDIR)),
            (true, true) if has_entries(self.tx, inode.id)? => {
                return Err(Error::plain(libc::ENOTEMPTY));
            }
            (true, true) => inode.links = 0,
            (false, false) => inode.links = inode.links.saturating_sub(1),
        }
        remove_entry(self.tx, slot)?;

        self.left(slot, &inode, None)?;
        self.update(&mut inode)?;
        if inode.links == 0 {
            self.leave_garbage(&inode)?;
        }
        Ok(())
    }

    fn rename(&mut self, from: Slot, to: Slot, mode: RenameMode) -> Result<()> {
        let moved = find(self.tx, from)?.ok_or(Error::not_found())?;
        living_folder(self.tx, to.0)?;
        let mut displaced = None;
        match (find(self.tx, to)?, mode) {
            (Some(_), RenameMode::NoReplace) => return Err(Error::plain(libc::EEXIST)),
            (None, RenameMode::Exchange) => return Err(Error::not_found()),
            (Some(other), _) if other.id == moved.id => return Ok(()),
            (Some(other), RenameMode::Exchange) => {
                remove_entry(self.tx, to)?;
                self.left(to, &other, None)?;
                displaced = Some(other);
            }
            (Some(other), RenameMode::Replace) => {
                self.unlink(to, other, moved.is_folder())?;
                self.entry_changed(to.0, to.1, -i64::from(moved.is_folder()))?;
            }
            (None, _) => {}
        }
        remove_entry(self.tx, from)?;
        self.left(from, &moved, Some(to))?;
        let version = self.place(moved, from, to)?;
        if let Some(other) = displaced {
            self.place(other, to, from)?;
        }
        self.record(|edit| {
            let RecordPath { path: from, path_hex: from_hex } = edit.recorded_path(from)?;
            let exchange = mode == RenameMode::Exchange;
            let path = edit.recorded_path(to)?;
            Ok(Record::Rename(Rename { path, from, from_hex, version, exchange }))
        })
    }

    /// Gives `inode`, whose entry at `from` is gone, the name `to`, and gives its version there.
    fn place(&mut self, mut inode: Inode, from: Slot, to: Slot) -> Result<Option<u64>> {
        // Each kernel refuses this too, but two views can race past their own checks.
        if inode.is_folder() && lies_within(self.tx, to.0, inode.id)? {
            return Err(Error::plain(libc::EINVAL));
        }
        if inode.is_folder() {
            self.check_paths_below(&inode, from, to)?;
            self.mark_descendants(&inode)?;
        }
        inode.marks = self.marks_as(&inode, to.1);
        add_entry(self.tx, to.0, to.1, inode.id)?;
        self.disown_moved_links(&inode)?;
        self.update(&mut inode)?;
        self.entry_changed(from.0, from.1, -i64::from(inode.is_folder()))?;
        self.entry_changed(to.0, to.1, inode.is_folder().into())?;
        self.arrived(to, &inode)
    }

    /// The view has checked the folder's own new path.
    fn check_paths_below(&self, folder: &Inode, from: Slot, to: Slot) -> Result<()> {
        let length = |path: &Path| path.as_os_str().len();
        let new = self.shown_path(to.0, to.1)?;
        if length(&new) > length(&self.shown_path(from.0, from.1)?) {
            self.descendants(&new, folder)?.iter().try_for_each(|(path, _)| check_path(path))?;
        }
        Ok(())
    }

    fn record_creation(&mut self, slot: Slot, r#type: &str, from: Option<String>) -> Result<()> {
        let r#type = r#type.to_owned();
        self.record(|edit| Ok(Record::Create { path: edit.recorded_path(slot)?, r#type, from }))
    }

    fn recorded_path(&self, (folder, name): Slot) -> Result<RecordPath> {
        Ok(RecordPath::new(self.shown_path(folder, name)?))
    }
}

pub(super) fn find(tx: Tx, (folder, name): Slot) -> Result<Option<Inode>> {
    let sql = select_inodes!("JOIN entries ON inode = id WHERE folder = ?1 AND name = ?2");
    tx.first(sql, params![folder, name.as_bytes()], Inode::from_row)
}

/// Checks that a name can be made, and gives its folder.
fn vacant(tx: Tx, slot: Slot) -> Result<Inode> {
    match find(tx, slot)? {
        Some(_) => Err(Error::plain(libc::EEXIST)),
        None => living_folder(tx, slot.0),
    }
}

fn living_folder(tx: Tx, id: InodeId) -> Result<Inode> {
    match Inode::load(tx, id)? {
        inode if !inode.is_folder() => Err(Error::plain(libc::ENOTDIR)),
        inode if inode.links == 0 => Err(Error::not_found()),
        inode => Ok(inode),
    }
}

fn lies_within(tx: Tx, mut id: InodeId, ancestor: InodeId) -> Result<bool> {
    while id != ancestor {
        match tx
            .first("SELECT folder FROM entries WHERE inode = ?1", params![id], |row| row.int(0))?
        {
            Some(folder) => id = InodeId(folder),
            None => return Ok(false),
        }
    }
    Ok(true)
}

pub(super) fn has_entries(tx: Tx, folder: InodeId) -> Result<bool> {
    tx.exists("SELECT 1 FROM entries WHERE folder = ?1 LIMIT 1", params![folder])
}

pub(super) fn add_entry(tx: Tx, folder: InodeId, name: &OsStr, inode: InodeId) -> Result<()> {
    tx.run("INSERT INTO entries VALUES (?1, ?2, ?3)", params![folder, name.as_bytes(), inode])
        .map(drop)
}

fn remove_entry(tx: Tx, (folder, name): Slot) -> Result<()> {
    let sql = "DELETE FROM entries WHERE folder = ?1 AND name = ?2";
    tx.run(sql, params![folder, name.as_bytes()]).map(drop)
}
