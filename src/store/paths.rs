//! From paths within a space to inodes, and back.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::edit::Edit;
use super::names::{Slot, find};
use super::sql::params;
use super::{Inode, InodeId};
use ctxfs_core::error::{Error, Result};

impl Edit<'_> {
    pub(super) fn path_in(&self, (folder, name): Slot) -> Result<PathBuf> {
        Ok(self.path_of(folder)?.unwrap_or_default().join(name))
    }

    /// One for each hard link.
    pub(super) fn paths_of(&self, id: InodeId) -> Result<Vec<PathBuf>> {
        self.tx.all(
            "SELECT folder, name FROM entries WHERE inode = ?1 ORDER BY folder, name",
            params![id],
            |row| self.path_in((InodeId(row.int(0)?), OsStr::from_bytes(row.bytes(1)?))),
        )
    }

    /// It follows no symlink.
    pub(super) fn inode_at(&self, path: &Path) -> Result<Option<Inode>> {
        let root = Inode::load(self.tx, self.space.root())?;
        path.iter().try_fold(Some(root), |folder, name| {
            folder.map_or(Ok(None), |folder| find(self.tx, (folder.id, name)))
        })
    }

    pub(super) fn remove_at(&mut self, path: &Path, is_folder: bool) -> Result<()> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(Error::not_found())?;
        let folder = self.inode_at(folder)?.ok_or(Error::not_found())?;
        self.remove((folder.id, name), is_folder)
    }

    /// What is at a path, if anything, and then its descendants.
    pub(super) fn tree(&self, path: &Path) -> Result<Vec<(PathBuf, Inode)>> {
        let Some(top) = self.inode_at(path)? else { return Ok(Vec::new()) };
        let descendants = self.descendants(path, &top)?;
        Ok([(path.to_owned(), top)].into_iter().chain(descendants).collect())
    }

    /// All that lies below `top`, which is at `path`; each folder comes before what it holds.
    pub(super) fn descendants(&self, path: &Path, top: &Inode) -> Result<Vec<(PathBuf, Inode)>> {
        let mut found = Vec::new();
        let mut folders = Vec::from_iter(top.is_folder().then(|| (path.to_owned(), top.id)));
        while let Some((path, folder)) = folders.pop() {
            for (name, id) in self.entries(folder)? {
                let path = path.join(name);
                let inode = Inode::load(self.tx, id)?;
                if inode.is_folder() {
                    folders.push((path.clone(), id));
                }
                found.push((path, inode));
            }
        }
        Ok(found)
    }

    pub(super) fn entries(&self, folder: InodeId) -> Result<Vec<(OsString, InodeId)>> {
        self.tx.all(
            "SELECT name, inode FROM entries WHERE folder = ?1 ORDER BY name",
            params![folder],
            |row| Ok((OsStr::from_bytes(row.bytes(0)?).to_owned(), InodeId(row.int(1)?))),
        )
    }
}
