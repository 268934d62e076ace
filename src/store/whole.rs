//! Whole files by their paths, for what the daemon writes itself.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::content::Draft;
use super::content::log_save;
use super::edit::Edit;
use super::names::find;
use super::sql::params;
use super::{Actor, Basis, Inode, InodeId, Space, Store};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{Kind, NewNode};

pub struct NewFile<'a> {
    pub data: &'a [u8],
    pub basis: &'a Basis,
    /// Whether it keeps the date and the author of the file that is there.
    pub keeps_credit: bool,
}

impl Store {
    /// Saves `data` at a path of plain names within the space, making its folders.
    pub fn put(&self, by: &Actor, space: &Space, path: &Path, data: &[u8]) -> Result<Inode> {
        self.make_room(space, &by.agent)?;
        self.edit(by, space, |edit| edit.put(path, data))
    }

    /// Removes one file and saves another, both or neither. Either may be left out.
    pub fn supersede(
        &self,
        by: &Actor,
        old: Option<&(Space, PathBuf)>,
        new: Option<(&(Space, PathBuf), &NewFile)>,
    ) -> Result<()> {
        let began = Instant::now();
        let places = new.map(|(place, ..)| place).into_iter().chain(old);
        let mut spaces: Vec<_> = places.map(|(space, _)| space.clone()).collect();
        spaces.dedup();
        new.map_or(Ok(()), |((space, _), ..)| self.make_room(space, &by.agent))?;
        let saved = self.edit_all(by, &spaces, |edits| {
            let file = new.map(|((_, path), file)| edits[0].put_file(path, file));
            let file = file.transpose()?;
            old.map_or(Ok(()), |(_, path)| edits[spaces.len() - 1].remove_at(path, false))?;
            Ok(file)
        })?;
        saved.inspect(|file| log_save(by, file.id, began, Ok(Some(file))));
        Ok(())
    }
}

impl Edit<'_> {
    pub(super) fn put(&mut self, path: &Path, data: &[u8]) -> Result<Inode> {
        self.put_file(path, &NewFile { data, basis: &Basis::default(), keeps_credit: false })
    }

    pub(super) fn put_file(&mut self, path: &Path, new: &NewFile) -> Result<Inode> {
        let name = path.file_name().ok_or(Error::plain(libc::EISDIR))?;
        let slot = (self.make_folders(path.parent().unwrap_or(path))?, name);
        let file = match find(self.tx, slot)? {
            Some(file) if file.kind == Kind::File => file,
            Some(_) => return Err(Error::plain(libc::EEXIST)),
            None => {
                let mut file = self.make_communal(slot, Kind::File, 0o644)?;
                // ctxfs names a fact by a hash and an episode by its run, which tell a reader nothing.
                file.marks.name = file.marks.name.when(self.space.name.is_scratch());
                file
            }
        };
        let mut draft = Draft::replacing(file.content(), new.data);
        draft.basis = Some(new.basis.clone());
        let credit = if new.keeps_credit { file.content().credit(self.tx)? } else { None };
        credit.as_ref().inspect(|credit| draft.modified = credit.written);
        let file = self.apply(file, &draft)?;
        self.written(&file, |write| write)?;
        credit.map_or(Ok(()), |credit| file.content().set_credit(self.tx, &credit))?;
        Ok(file)
    }

    pub(super) fn make_folders(&mut self, path: &Path) -> Result<InodeId> {
        path.iter().try_fold(self.space.root(), |folder, name| {
            match find(self.tx, (folder, name))? {
                Some(found) if found.is_folder() => Ok(found.id),
                Some(_) => Err(Error::plain(libc::ENOTDIR)),
                None => Ok(self.make_communal((folder, name), Kind::Folder, 0o755)?.id),
            }
        })
    }

    /// No user of the mount made it, so it belongs to them all.
    fn make_communal(&mut self, slot: super::names::Slot, kind: Kind, mode: u32) -> Result<Inode> {
        let inode = self.make(slot, &NewNode::new(kind, mode))?;
        self.tx.run("UPDATE inodes SET communal = 1 WHERE id = ?1", params![inode.id])?;
        Ok(Inode { communal: true, ..inode })
    }
}
