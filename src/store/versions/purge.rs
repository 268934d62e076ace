//! Removing content for good, with all its versions. It goes in short transactions, in an order
//! that lets a purge which was cut off find the rest when it is run again.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::passages::{Passages, passages};
use super::{Version, below, key, of_inode, select_versions};
use crate::edit::Edit;
use crate::pieces::CHUNK_ROW_BYTES;
use crate::sql::params;
use crate::sweep::{Budget, ROWS_AT_ONCE};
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

/// A few names to remove, or versions to forget, in one transaction.
const STEPS_AT_ONCE: usize = 16;

enum Step {
    Forget(Version),
    /// With every version that the file has there, also those saved since the purge began.
    Remove(PathBuf),
}

/// What one transaction took: a path, its inode, and how many versions.
type Taken = Vec<(PathBuf, InodeId, usize)>;

impl Store {
    /// Removes a file or folder with its versions, also those under its earlier names. Call
    /// [`Self::scrub`] afterwards.
    pub fn purge(&self, by: &Actor, space: &Space, path: &Path) -> Result<Purged> {
        let (steps, namesakes) = self.survey(by, space, |edit| edit.plan_purge(path))?;
        let mut purged = Purged { namesakes, ..Purged::default() };
        let mut inodes = HashSet::new();
        let outcome = steps.chunks(STEPS_AT_ONCE).try_for_each(|steps| {
            let take = |edit: &mut Edit| {
                let mut taken = Taken::new();
                steps.iter().try_for_each(|step| edit.take(step, &mut taken)).map(|()| taken)
            };
            self.engine.keep_pace();
            for (path, inode, versions) in self.freeing(|| self.edit(by, space, take))? {
                *purged.paths.entry(path).or_default() += versions;
                inodes.insert(inode);
            }
            Ok(())
        });
        self.free_in(space.id, |tx, _| {
            let sql = "DELETE FROM expiries WHERE space = ?1 AND path > ?2
                       AND (path = ?3 OR path >= ?4 AND path < ?5)";
            let (from, to) = below(path);
            tx.run(sql, params![space.id, &b""[..], key(path), &from[..], &to[..]])
        })?;
        if !purged.paths.is_empty() {
            let record = Record::Purge {
                path: RecordPath::new(space.name.path_for(&by.agent).join(path)),
                paths: purged.paths.len(),
                versions: purged.paths.values().sum(),
            };
            self.freeing(|| self.edit(by, space, |edit| edit.record(|_| Ok(record.clone()))))?;
        }
        for inodes in Vec::from_iter(inodes).chunks(STEPS_AT_ONCE) {
            purged.survivors.extend(self.erase_unnamed(by, space, inodes)?);
        }
        outcome.map(|()| purged)
    }

    /// Gives the paths that still have, or once had, the content of any.
    fn erase_unnamed(&self, by: &Actor, space: &Space, inodes: &[InodeId]) -> Result<Vec<PathBuf>> {
        let mut survivors = Vec::new();
        let mut unnamed = Vec::new();
        self.survey(by, space, |edit| {
            for &inode in inodes {
                let mut names = edit.paths_of(inode)?;
                names.extend(of_inode(edit.tx, inode)?.into_iter().map(|version| version.path));
                unnamed.extend(names.is_empty().then_some(inode));
                let copies = select_versions!("WHERE source = ?1");
                let copies = edit.tx.all(copies, params![inode], Version::from_row)?;
                names.extend(copies.into_iter().map(|copy| copy.path));
                if !Inode::load(edit.tx, inode).is_ok_and(|it| it.kind == Kind::Folder) {
                    survivors.extend(names);
                }
            }
            Ok(())
        })?;
        let mut rest = &unnamed[..];
        while !rest.is_empty() {
            let erase = |edit: &mut Edit| {
                let mut budget = Budget::default();
                let mut done = 0;
                while done < rest.len() && edit.erase(rest[done], &mut budget)? {
                    done += 1;
                }
                Ok(done)
            };
            self.engine.keep_pace();
            rest = &rest[self.freeing(|| self.edit(by, space, erase))?..];
        }
        Ok(survivors)
    }

    /// The passages of all that [`Self::purge`] would remove.
    pub fn passages_to_purge(&self, by: &Actor, space: &Space, path: &Path) -> Result<Passages> {
        self.survey(by, space, |edit| {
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
                    let why = "nothing was purged: it holds too much text to look for in the \
                               history; purge its files one at a time";
                    return Err(Error::new(libc::EFBIG, why));
                }
            }
            Ok(found)
        })
    }
}

impl Edit<'_> {
    /// A file's earlier names are found from its later ones, so the oldest versions go first.
    /// Also gives [`Purged::namesakes`].
    fn plan_purge(&self, path: &Path) -> Result<(Vec<Step>, BTreeSet<PathBuf>)> {
        let (versions, namesakes) = self.to_purge(path)?;
        // Those that lead to a survivor go last, so that a second attempt names it too.
        let mut lives_on = HashMap::new();
        for inode in versions.values().filter(|it| it.ended.is_some()).map(|it| it.content.inode) {
            if let Entry::Vacant(entry) = lives_on.entry(inode) {
                let all = of_inode(self.tx, inode)?;
                entry.insert(
                    all.into_iter().any(|it| !versions.contains_key(&(it.path, it.number))),
                );
            }
        }
        let (mut past, last): (Vec<_>, Vec<_>) = versions
            .into_values()
            .partition(|it| it.ended.is_some() && !lives_on[&it.content.inode]);
        past.sort_by_key(|version| version.saved);
        let removals = self.tree(path)?.into_iter().rev().map(|(path, _)| Step::Remove(path));
        let steps = past.into_iter().map(Step::Forget).chain(removals);
        Ok((steps.chain(last.into_iter().map(Step::Forget)).collect(), namesakes))
    }

    fn take(&mut self, step: &Step, taken: &mut Taken) -> Result<()> {
        let path = match step {
            Step::Forget(version) => return self.forget_for_good(version, taken),
            Step::Remove(path) => path,
        };
        let Some(inode) = self.inode_at(path)? else { return Ok(()) };
        for name in self.paths_of(inode.id)? {
            self.remove_at(&name, inode.is_folder()).map_err(|error| match error.errno {
                libc::ENOTEMPTY => error.reworded("files were added meanwhile; run it again"),
                _ => error,
            })?;
            for version in of_inode(self.tx, inode.id)?.iter().filter(|it| it.path == name) {
                self.forget_for_good(version, taken)?;
            }
            taken.push((name, inode.id, 0));
        }
        Ok(())
    }

    fn forget_for_good(&mut self, version: &Version, taken: &mut Taken) -> Result<()> {
        if self.forget(version)? {
            let sql = "DELETE FROM expiries WHERE space = ?1 AND path = ?2";
            self.tx.run(sql, params![self.space.id, key(&version.path)])?;
            taken.push((version.path.clone(), version.content.inode, 1));
        }
        Ok(())
    }

    /// Does not wait for the sweeper, which would spare a file that some program holds open.
    /// Says whether it got to the end.
    pub(crate) fn erase(&self, inode: InodeId, budget: &mut Budget) -> Result<bool> {
        let sql = "SELECT slot, born, piece FROM chunks WHERE inode = ?1 LIMIT ?2";
        let chunks = self.tx.all(sql, params![inode, ROWS_AT_ONCE as u64], |row| {
            Ok((row.int::<u64>(0)?, row.int::<u64>(1)?, row.int(2)?))
        })?;
        for &(slot, born, piece) in &chunks {
            if !budget.is_left() {
                return Ok(false);
            }
            let sql = "DELETE FROM chunks WHERE inode = ?1 AND slot = ?2 AND born = ?3";
            self.tx.run(sql, params![inode, slot, born])?;
            self.pieces.count(-CHUNK_ROW_BYTES);
            budget.spend_on(&self.pieces, || self.pieces.release(piece))?;
        }
        Ok(chunks.len() < ROWS_AT_ONCE)
    }
}
