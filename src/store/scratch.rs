//! Copies a space, as it was at some time, into a store that will be thrown away.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::edit::Edit;
use super::{Actor, Basis, Inode, NewFile, Revision, Space, Store, Version, chunks};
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
    basis: Basis,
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
        for Item { path, kind, mode, content, modified, marks, basis, author } in items {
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
                    (&data, &basis),
                    modified,
                    marks,
                )
            })?;
        }
        Ok(self.forgotten_after(space, time)?.is_empty())
    }

    fn held_at(&self, space: &Space, time: SystemTime) -> Result<Vec<Item>> {
        let item = |Version { path, kind, mode, content, saved, marks, basis, agent, .. }| Item {
            path,
            kind,
            mode,
            content,
            modified: saved,
            marks,
            // What expired after that time had not yet.
            basis: Basis { expires: None, ..basis },
            author: Some(agent),
        };
        Ok(self.versions_at(space, time)?.into_iter().map(item).collect())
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
            basis: Basis::default(),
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
        (data, basis): (&[u8], &Basis),
        modified: SystemTime,
        marks: FileMarks,
    ) -> Result<()> {
        let Some((folder, name)) = path.parent().zip(path.file_name()) else { return Ok(()) };
        let inode = match node.kind {
            Kind::File => self.put_file(path, &NewFile { data, basis, keeps_credit: false })?,
            Kind::Folder => Inode::load(self.tx, self.make_folders(path)?)?,
            _ => {
                let folder = self.make_folders(folder)?;
                self.make((folder, name), node)?
            }
        };
        self.update(&mut Inode { mode: node.mode, modified, marks, ..inode })
    }
}
