//! Removing content for good, with all its versions.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::track::ONE_SAVE;
use super::{Version, of_inode, of_path, of_tree, select_versions};
use crate::error::{Context, Result};
use crate::node::Kind;
use crate::record::Record;
use crate::store::edit::Edit;
use crate::store::sql::params;
use crate::store::{Actor, Inode, InodeId, Space, Store};

/// Its paths are within the space.
#[derive(Default)]
pub struct Purged {
    /// How many versions each path lost.
    pub paths: BTreeMap<PathBuf, usize>,
    /// Paths that the content went on to. They were not asked for, and so are left alone.
    pub survivors: BTreeSet<PathBuf>,
}

type Doomed = BTreeMap<(PathBuf, u64), Version>;

impl Store {
    /// Removes a file or folder with its versions, also those under its earlier names, and then
    /// every trace of them in the database's files.
    pub fn purge(&self, by: &Actor, space: &Space, path: &Path) -> Result<Purged> {
        let purged = self.edit(by, space, |edit| edit.purge(path))?;
        // Also when nothing was found, so that a purge that was cut short can be finished.
        self.sweep_now().and_then(|()| self.engine.scrub()).context(
            || "the content is out of reach, but may still be in the store's files; purge it again",
        )?;
        Ok(purged)
    }
}

impl Edit<'_> {
    fn purge(&mut self, path: &Path) -> Result<Purged> {
        let (mut purged, mut inodes) = (Purged::default(), HashSet::new());
        let mut asked = of_tree(self.tx, self.space, path)?;
        for (_, inode) in self.tree(path)?.into_iter().rev() {
            // A hard link is the same file.
            for name in self.paths_of(inode.id)? {
                self.remove_at(&name, inode.is_folder())?;
                if !name.starts_with(path) {
                    asked.extend(of_path(self.tx, self.space, &name)?);
                }
                purged.paths.insert(name, 0);
            }
            inodes.insert(inode.id);
        }
        for version in self.with_earlier_names(asked)?.into_values() {
            self.forget(&version)?;
            inodes.insert(version.content.inode);
            *purged.paths.entry(version.path).or_default() += 1;
        }
        for inode in inodes {
            let mut names = self.paths_of(inode)?;
            names.extend(of_inode(self.tx, inode)?.into_iter().map(|version| version.path));
            if names.is_empty() {
                self.erase(inode)?;
            }
            let copies = select_versions!("WHERE source = ?1");
            let copies = self.tx.all(copies, params![inode], Version::from_row)?;
            names.extend(copies.into_iter().map(|copy| copy.path));
            if Inode::load(self.tx, inode)?.kind != Kind::Folder {
                purged.survivors.extend(names);
            }
        }
        if !purged.paths.is_empty() {
            let versions: usize = purged.paths.values().sum();
            self.record(|edit| {
                let record = Record::about("purge", edit.shown(path.to_owned()));
                Ok(record.with("paths", purged.paths.len()).with("versions", versions))
            })?;
        }
        Ok(purged)
    }

    /// Adds the names that these files had before, each with its versions up to the renaming:
    /// a save may have given the file a new inode while it was there.
    fn with_earlier_names(&self, mut found: Vec<Version>) -> Result<Doomed> {
        let mut doomed = Doomed::new();
        while !found.is_empty() {
            let mut last_seen = HashMap::<InodeId, SystemTime>::new();
            for version in found.drain(..) {
                let (inode, saved, kind) = (version.content.inode, version.saved, version.kind);
                let is_new =
                    doomed.insert((version.path.clone(), version.number), version).is_none();
                if is_new && kind != Kind::Folder {
                    let last = last_seen.entry(inode).or_insert(saved);
                    *last = saved.max(*last);
                }
            }
            let mut up_to = HashMap::<PathBuf, u64>::new();
            for (inode, last) in last_seen {
                for earlier in of_inode(self.tx, inode)? {
                    if earlier.saved <= last && earlier.ended.is_some() {
                        let number = up_to.entry(earlier.path).or_default();
                        *number = earlier.number.max(*number);
                    }
                }
            }
            for (path, number) in up_to {
                let mut versions = of_path(self.tx, self.space, &path)?;
                versions.retain(|version| version.number <= number);
                found
                    .extend(versions.chunk_by(are_of_one_file).last().unwrap_or_default().to_vec());
            }
        }
        Ok(doomed)
    }

    /// Does not wait for the sweeper, which would spare a file that some program holds open.
    fn erase(&self, inode: InodeId) -> Result<()> {
        let sql = "DELETE FROM pieces WHERE id IN (SELECT piece FROM chunks WHERE inode = ?1)";
        self.tx.run(sql, params![inode])?;
        self.tx.run("DELETE FROM chunks WHERE inode = ?1", params![inode]).map(drop)
    }
}

/// Some editors save by removing a file and making it anew, so only a long gap parts two files.
fn are_of_one_file(earlier: &Version, later: &Version) -> bool {
    earlier.ended.is_none_or(|ended| later.began < ended + ONE_SAVE)
}
