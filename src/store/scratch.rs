//! Copies a space, as it was at some time, into a store that will be thrown away.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::edit::Edit;
use super::inode::time_at;
use super::sql::params;
use super::{Actor, Inode, InodeId, Revision, Space, Store, chunks};
use ctxfs_core::error::Result;
use ctxfs_core::marks::FileMarks;
use ctxfs_core::node::{Kind, NewNode};

/// Their names come from their content, and recorded results refer to them.
const RESULTS: &str = "results";

/// One name, and what it led to.
struct Item {
    path: PathBuf,
    kind: Kind,
    mode: u32,
    content: Revision,
    modified: SystemTime,
    marks: FileMarks,
    /// Who saved it.
    author: Option<String>,
}

impl Store {
    /// Says whether all that the space held then is still known. A pad has no versions, so of
    /// that it copies what has not changed since, and the files of results.
    pub fn copy_space(
        &self,
        by: &Actor,
        space: &Space,
        time: SystemTime,
        to: &Self,
    ) -> Result<bool> {
        let copy = to.space(space.name.clone())?;
        let items = if space.name.is_scratch() {
            self.unchanged_since(by, space, time)?
        } else {
            self.held_at(space, time)?
        };
        for Item { path, kind, mode, content, modified, marks, author } in items {
            let mut data = vec![0; if kind == Kind::File { content.size as usize } else { 0 }];
            if !data.is_empty() {
                self.engine.read(|tx| chunks::read(tx, content, 0, &mut data))?;
            }
            let target =
                (kind == Kind::Symlink).then(|| self.symlink_target(content.inode)).transpose()?;
            // A symlink is followed only for whoever made it.
            let is_authors = |author: &&str| {
                target.is_none() || self.is_link_author(content.inode, author).unwrap_or(false)
            };
            let author = Some(author.as_deref().unwrap_or(&by.agent)).filter(is_authors);
            to.edit(&Actor::outside_views(author.unwrap_or("ctxfs")), &copy, |edit| {
                edit.reserved = true;
                edit.copy_in(
                    &path,
                    &NewNode { target: target.clone(), ..NewNode::new(kind, mode) },
                    &data,
                    modified,
                    marks,
                )
            })?;
        }
        let sql = "SELECT 1 FROM expiries WHERE space = ?1 AND until > ?2";
        Ok(!self.engine.read(|tx| tx.exists(sql, params![space.id, time]))?)
    }

    fn held_at(&self, space: &Space, time: SystemTime) -> Result<Vec<Item>> {
        let sql = "SELECT path, mode, inode, revision, size, agent, saved, marks FROM versions
                   WHERE space = ?1 AND saved <= ?2 AND (ended IS NULL OR ended > ?2) ORDER BY path";
        self.engine.read(|tx| {
            tx.all(sql, params![space.id, time], |row| {
                let mode: u32 = row.int(1)?;
                Ok(Item {
                    path: OsStr::from_bytes(row.bytes(0)?).into(),
                    kind: Kind::from_mode(mode),
                    mode: mode & 0o7777,
                    content: Revision {
                        inode: InodeId(row.int(2)?),
                        number: row.int(3)?,
                        size: row.int(4)?,
                    },
                    modified: time_at(row.int(6)?),
                    marks: FileMarks::from_bits(row.int(7)?),
                    author: Some(row.text(5)?.to_owned()),
                })
            })
        })
    }

    fn unchanged_since(&self, by: &Actor, space: &Space, time: SystemTime) -> Result<Vec<Item>> {
        let tree = self.survey(by, space, |edit| edit.tree(Path::new("")))?.into_iter().skip(1);
        let unchanged =
            tree.filter(|(path, inode)| inode.changed <= time || path.starts_with(RESULTS));
        let item = |(path, inode): (PathBuf, Inode)| Item {
            path,
            kind: inode.kind,
            mode: inode.mode,
            content: inode.content(),
            modified: inode.modified,
            marks: inode.marks,
            author: None,
        };
        Ok(unchanged.map(item).collect())
    }
}

impl Edit<'_> {
    fn copy_in(
        &mut self,
        path: &Path,
        node: &NewNode,
        data: &[u8],
        modified: SystemTime,
        marks: FileMarks,
    ) -> Result<()> {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return Ok(()) };
        let inode = match node.kind {
            Kind::File => self.put(path, data)?,
            Kind::Folder => Inode::load(self.tx, self.make_folders(path)?)?,
            _ => {
                let folder = self.make_folders(folder)?;
                self.make((folder, name), node)?
            }
        };
        self.update(&mut Inode { mode: node.mode, modified, marks, ..inode })
    }
}
