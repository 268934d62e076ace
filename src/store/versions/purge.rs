//! Removing content for good, with all its versions.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::passages::{Passages, passages, share_text};
use super::track::ONE_SAVE;
use super::{Version, key, of_inode, of_path, of_tree, select_versions};
use crate::edit::Edit;
use crate::sql::params;
use crate::{Actor, Inode, InodeId, Space, Store};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::Kind;
use ctxfs_core::record::{Record, RecordPath};

/// Its paths are within the space.
#[derive(Default)]
pub struct Purged {
    /// How many versions each path lost.
    pub paths: BTreeMap<PathBuf, usize>,
    /// Paths that the content went on to. They were not asked for, and so are left alone.
    pub survivors: BTreeSet<PathBuf>,
    /// Other files that once had one of the names, and keep the versions that they had under it.
    pub namesakes: BTreeSet<PathBuf>,
}

/// Bounds the memory that looking for them takes.
const MAX_PASSAGE_BYTES: usize = 32 << 20;

type VersionsToPurge = BTreeMap<(PathBuf, u64), Version>;

impl Store {
    /// Removes a file or folder with its versions, also those under its earlier names. Call
    /// [`Self::scrub`] afterwards.
    pub fn purge(&self, by: &Actor, space: &Space, path: &Path) -> Result<Purged> {
        self.edit(by, space, |edit| edit.purge(path))
    }

    /// The passages of all that [`Self::purge`] would remove.
    pub fn passages_to_purge(&self, by: &Actor, space: &Space, path: &Path) -> Result<Passages> {
        self.edit(by, space, |edit| {
let mut found = Passages::new();
let mut bytes = 0;
            let (to_purge, _) = edit.to_purge(path)?;
            let mut seen = HashSet::new();
            // An earlier size of a file that only grew holds nothing of its own.
            for version in to_purge.values().rev() {
                let inode = Inode::load(edit.tx, version.content.inode)?;
                if !seen.insert((inode.id, version.content.number.min(inode.rewritten))) {
                    continue;
                }
                for passage in passages(edit.tx, version)? {
                    bytes += if found.contains(&passage) { 0 } else { passage.len() };
                    found.insert(passage);
                }
                if bytes > MAX_PASSAGE_BYTES {
                    return Err(Error::new(libc::EFBIG, "nothing was purged: it holds too much text to look for in the history; purge its files one at a time"));
                }
            }
            Ok(found)
        })
    }
}

impl Edit<'_> {
    /// Also gives [`Purged::namesakes`].
    fn to_purge(&self, path: &Path) -> Result<(VersionsToPurge, BTreeSet<PathBuf>)> {
        let mut asked = of_tree(self.tx, self.space, path)?;
        let namesakes = self.spare_namesakes(path, &mut asked)?;
        for (_, inode) in self.tree(path)? {
            // A hard link is the same file.
            for name in self.paths_of(inode.id)?.iter().filter(|name| !name.starts_with(path)) {
                asked.extend(self.past_at(name, inode.id)?);
            }
        }
        Ok((self.with_earlier_names(asked)?, namesakes))
    }

    /// Leaves out the past of a file that was moved away before another took its name.
    fn spare_namesakes(&self, top: &Path, asked: &mut Vec<Version>) -> Result<BTreeSet<PathBuf>> {
        asked.sort_by(|a, b| (&a.path, a.number).cmp(&(&b.path, b.number)));
        let mut spared = HashSet::new();
        let mut namesakes = BTreeSet::new();
        for pair in asked.windows(2) {
            let earlier = &pair[0];
            let later = &pair[1];
            let path = &earlier.path;
            let inode = earlier.content.inode;
            if *path != later.path || inode == later.content.inode || earlier.kind != Kind::File {
                continue;
            }
            let onward = of_inode(self.tx, inode)?.into_iter();
            let onward = onward.filter(|it| it.path != *path && it.saved >= earlier.saved);
            let names: Vec<_> = onward.map(|it| it.path).collect();
            // `x.bak` and `x~` are what a save leaves of the same file.
            let is_own = |name: &PathBuf| name.starts_with(top) || key(name).starts_with(key(path));
            if names.is_empty() || names.iter().any(is_own) || share_text(self.tx, earlier, later)?
            {
                continue;
            }
            spared.extend(self.past_at(path, inode)?.into_iter().map(|it| (it.path, it.number)));
            namesakes.extend(names);
        }
        asked.retain(|it| !spared.contains(&(it.path.clone(), it.number)));
        Ok(namesakes)
    }

    fn purge(&mut self, path: &Path) -> Result<Purged> {
        let (to_purge, namesakes) = self.to_purge(path)?;
        let mut purged = Purged { namesakes, ..Purged::default() };
        let mut inodes = HashSet::new();
        for (_, inode) in self.tree(path)?.into_iter().rev() {
            for name in self.paths_of(inode.id)? {
                self.remove_at(&name, inode.is_folder())?;
                purged.paths.insert(name, 0);
            }
            inodes.insert(inode.id);
        }
        for version in to_purge.into_values() {
            self.forget(&version)?;
            let sql = "DELETE FROM expiries WHERE space = ?1 AND path = ?2";
            self.tx.run(sql, params![self.space.id, key(&version.path)])?;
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
                let path = RecordPath::new(edit.shown(path.to_owned()));
                Ok(Record::Purge { path, paths: purged.paths.len(), versions })
            })?;
        }
        Ok(purged)
    }

    /// Adds the names that these files had before, each with its versions up to the renaming:
    /// a save may have given the file a new inode while it was there.
    fn with_earlier_names(&self, mut found: Vec<Version>) -> Result<VersionsToPurge> {
        let mut to_purge = VersionsToPurge::new();
        while !found.is_empty() {
            let mut last_seen = HashMap::<InodeId, SystemTime>::new();
            for version in found.drain(..) {
                let inode = version.content.inode;
                let saved = version.saved;
                let kind = version.kind;
                let is_new =
                    to_purge.insert((version.path.clone(), version.number), version).is_none();
                if is_new && kind != Kind::Folder {
                    let last = last_seen.entry(inode).or_insert(saved);
                    *last = saved.max(*last);
                }
            }
            for (inode, last) in last_seen {
                let mut earlier = of_inode(self.tx, inode)?;
                earlier.retain(|it| {
                    it.saved <= last
                        && it.ended.is_some()
                        && !to_purge.contains_key(&(it.path.clone(), it.number))
                });
                for path in earlier.into_iter().map(|it| it.path).collect::<BTreeSet<_>>() {
                    found.extend(self.past_at(&path, inode)?);
                }
            }
        }
        Ok(to_purge)
    }

    /// The versions that a file had under one name, back to when it came there or was made.
    fn past_at(&self, path: &Path, inode: InodeId) -> Result<Vec<Version>> {
        let mut versions = of_path(self.tx, self.space, path)?;
        versions.truncate(
            versions.iter().rposition(|it| it.content.inode == inode).map_or(0, |at| at + 1),
        );
        let mut start = versions.iter().position(|it| it.content.inode == inode).unwrap_or(0);
        while start > 0 && self.is_saved_as(&versions[start - 1], &versions[start])? {
            start -= 1;
        }
        let is_other = |it: &Version| it.content.inode != inode;
        let mut own = versions.split_off(start);
        // Between two stays of this file, another may have had the name.
        let first = own.iter().position(|it| !is_other(it)).unwrap_or(0);
        let later = own.split_off(first);
        own.extend(later.into_iter().filter(|it| !is_other(it)));
        Ok(own)
    }

    /// Whether two versions of a path are of one file, though a save may have given it a new inode.
    fn is_saved_as(&self, earlier: &Version, later: &Version) -> Result<bool> {
        if earlier.content.inode == later.content.inode {
            return Ok(true);
        }
        let ended = earlier.ended.unwrap_or(later.saved);
        let elsewhere = |of: &Version| -> Result<Vec<Version>> {
            Ok(of_inode(self.tx, of.content.inode)?
                .into_iter()
                .filter(|it| it.path != of.path)
                .collect())
        };
        let has_moved_on = elsewhere(earlier)?.iter().any(|it| it.saved >= ended);
        if has_moved_on || later.began >= ended + ONE_SAVE {
            return Ok(false);
        }
        // A temporary file has no versions, and takes the name in one step.
        let has_moved_in = elsewhere(later)?.iter().any(|it| it.saved <= later.saved);
        // Some editors remove a file and make it anew. Only the content tells that from a new file.
        Ok(!has_moved_in && ended == later.saved && later.save.is_none()
            || share_text(self.tx, earlier, later)?)
    }

    /// Does not wait for the sweeper, which would spare a file that some program holds open.
    pub(crate) fn erase(&self, inode: InodeId) -> Result<()> {
        let sql = "DELETE FROM pieces WHERE id IN (SELECT piece FROM chunks WHERE inode = ?1)";
        self.tx.run(sql, params![inode])?;
        self.tx.run("DELETE FROM chunks WHERE inode = ?1", params![inode]).map(drop)
    }
}
