//! Which versions are those of a file or folder, under all the names that it has had.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::passages::share_text;
use super::track::ONE_SAVE;
use super::{Version, key, of_inode, of_path, of_tree, select_versions};
use crate::edit::Edit;
use crate::sql::params;
use crate::{InodeId, Revision};
use ctxfs_core::error::Result;
use ctxfs_core::node::Kind;

type VersionsToPurge = BTreeMap<(PathBuf, u64), Version>;

impl Edit<'_> {
    /// Also gives the other files that once had one of the names.
    pub(super) fn to_purge(&self, path: &Path) -> Result<(VersionsToPurge, BTreeSet<PathBuf>)> {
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

    /// The older versions that a purge could no longer trace once this one has gone, oldest first.
    /// Retention removes them before it.
    pub(super) fn reached_through(&self, version: &Version) -> Result<Vec<Version>> {
        let Version { path, number, content: Revision { inode, .. }, .. } = version;
        let sql = "SELECT 1 FROM versions WHERE inode = ?1 AND path = ?2 AND number <> ?3 LIMIT 1";
        if version.kind == Kind::Folder
            || self.tx.exists(sql, params![*inode, key(path), *number])?
        {
            return Ok(Vec::new());
        }
        let sql = "SELECT 1 FROM versions WHERE inode = ?1 AND path <> ?2 AND saved >= ?3 LIMIT 1";
        if !self.tx.exists(sql, params![*inode, key(path), version.ended])? {
            let sql =
                select_versions!("WHERE inode = ?1 AND path <> ?2 AND ended <= ?3 ORDER BY saved");
            return self.tx.all(sql, params![*inode, key(path), version.saved], Version::from_row);
        }
        // It was renamed, and so ties its earlier saves to the new name.
        let sql = select_versions!(
            "WHERE space = ?1 AND path = ?2 AND number < ?3 ORDER BY number DESC LIMIT 1"
        );
        let mut earlier = Vec::new();
        loop {
            let later = earlier.last().unwrap_or(version);
            let values = params![self.space.id, key(path), later.number];
            match self.tx.first(sql, values, Version::from_row)? {
                Some(before) if self.is_saved_as(&before, later)? => earlier.push(before),
                _ => return Ok(earlier.into_iter().rev().collect()),
            }
        }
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
        // What has been thinned out between them may have joined them.
        if !has_moved_on && later.number > earlier.number + 1 {
            return Ok(true);
        }
        if has_moved_on || later.began >= ended + ONE_SAVE {
            return Ok(false);
        }
        // A temporary file has no versions, and takes the name in one step.
        let has_moved_in = elsewhere(later)?.iter().any(|it| it.saved <= later.saved);
        // Some editors remove a file and make it anew. Only the content tells that from a new file.
        Ok(!has_moved_in && ended == later.saved && later.save.is_none()
            || share_text(self.tx, earlier, later)?)
    }
}
