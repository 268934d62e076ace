//! Versions: what each path in memory has held, and when.
//!
//! A version holds no content. It names a revision of an inode, which the sweeper then keeps.

mod lineage;
mod passages;
mod purge;
mod restore;
mod retention;
mod temporary;
mod thinning;
mod track;
mod undo;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub use self::restore::{Restoration, Wanted};
pub use self::undo::{Interference, PathState, PathUndo, Undo};
use super::inode::time_at;
use super::sql::{Row, Tx, params};
use super::{Basis, InodeId, Revision, Space, SpaceName, Store};
use ctxfs_core::error::Result;
use ctxfs_core::marks::{FileMarks, Marks};
use ctxfs_core::node::Kind;

#[derive(Clone, Debug)]
pub struct Version {
    /// Within its space.
    pub path: PathBuf,
    pub number: u64,
    pub content: Revision,
    pub kind: Kind,
    pub mode: u32,
    pub agent: String,
    pub run: Option<String>,
    pub saved: SystemTime,
    /// When it was replaced, renamed or deleted.
    pub ended: Option<SystemTime>,
    pub marks: FileMarks,
    pub basis: Basis,
    credit: Box<Credit>,
    began: SystemTime,
    save: Option<SaveId>,
}

/// When and by whom a text was written. It keeps that when it is moved or brought back.
#[derive(Clone, Debug)]
pub struct Credit {
    pub written: SystemTime,
    pub author: String,
}

/// Stands for one opening of a file, whose writes make one version between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SaveId(i64);

impl SaveId {
    pub fn unique() -> Self {
        Self(fastrand::i64(..))
    }
}

/// What [`Version::from_row`] reads.
macro_rules! version_columns {
    () => {
        "path, number, inode, revision, size, mode, agent, COALESCE(run, ''), saved, ended, began,
         save, marks, sources, expires, COALESCE(modified, saved), COALESCE(author, agent)"
    };
}
const COLUMNS: usize = 17;

macro_rules! select_versions {
    ($rest:literal) => {
        concat!("SELECT ", $crate::versions::version_columns!(), " FROM versions ", $rest)
    };
}
use {select_versions, version_columns};

/// What a version counts for, apart from its content.
fn row_bytes(path: &Path, kind: Kind, size: u64, basis: &Basis) -> i64 {
    let target = if kind == Kind::Symlink { size } else { 0 };
    (256 + (key(path).len() + basis.sources.len()) as u64 + target).cast_signed()
}

impl Revision {
    /// That of the version which first had it. Later ones come of a rename or a change of mode.
    pub(crate) fn credit(self, tx: Tx) -> Result<Option<Credit>> {
        let sql = select_versions!("WHERE inode = ?1 AND revision = ?2 ORDER BY saved LIMIT 1");
        let first = tx.first(sql, params![self.inode, self.number], Version::from_row)?;
        Ok(first.map(|version| *version.credit))
    }

    pub(crate) fn set_credit(self, tx: Tx, credit: &Credit) -> Result<()> {
        let sql = "UPDATE versions SET author = ?3 WHERE inode = ?1 AND revision = ?2";
        tx.run(sql, params![self.inode, self.number, &*credit.author]).map(drop)
    }

    /// A `touch` to the present leaves the past as it was.
    pub(crate) fn backdate(self, tx: Tx, time: SystemTime) -> Result<()> {
        let sql = "UPDATE versions SET modified = ?3 WHERE inode = ?1 AND revision = ?2
                   AND ?3 < (SELECT MIN(saved) FROM versions WHERE inode = ?1 AND revision = ?2)";
        tx.run(sql, params![self.inode, self.number, time]).map(drop)
    }

    pub(crate) fn has_version(self, tx: Tx) -> Result<bool> {
        let sql = "SELECT 1 FROM versions WHERE inode = ?1 AND revision = ?2 LIMIT 1";
        tx.exists(sql, params![self.inode, self.number])
    }
}

impl Version {
    fn from_row(row: Row) -> Result<Self> {
        let mode: u32 = row.int(5)?;
        let inode = InodeId(row.int(2)?);
        Ok(Self {
            path: OsStr::from_bytes(row.bytes(0)?).into(),
            number: row.int(1)?,
            content: Revision { inode, number: row.int(3)?, size: row.int(4)? },
            kind: Kind::from_mode(mode),
            mode: mode & 0o7777,
            agent: row.text(6)?.to_owned(),
            run: Some(row.text(7)?).filter(|run| !run.is_empty()).map(Into::into),
            saved: time_at(row.int(8)?),
            ended: row.maybe_int(9)?.map(time_at),
            began: time_at(row.int(10)?),
            save: row.maybe_int(11)?.map(SaveId),
            marks: FileMarks::from_bits(row.int(12)?),
            basis: Basis::from_row(row, 13)?,
            credit: Box::new(Credit {
                // A program can set the first to any time.
                written: time_at(row.int(15)?).min(time_at(row.int(8)?)),
                author: row.text(16)?.to_owned(),
            }),
        })
    }
}

impl Store {
    /// The space of a path under `memory` in an agent's view, and the path within that space.
    /// It checks no grant.
    pub fn locate(&self, agent: &str, path: &Path) -> Result<Option<(Space, PathBuf)>> {
        let mut spaces = self.spaces()?.into_iter();
        Ok(spaces.find_map(|space| within(&space, agent, path).map(|path| (space, path))))
    }

    /// The number of the version that a path holds now, at the cost of one index lookup.
    pub fn current_version(&self, space: &Space, path: &Path) -> Result<Option<u64>> {
        Ok(self.present_version(space, path)?.map(|version| version.number))
    }

    pub fn present_version(&self, space: &Space, path: &Path) -> Result<Option<Version>> {
        self.engine.glance(|tx| present(tx, space, path))
    }

    pub fn version(&self, space: &Space, path: &Path, number: u64) -> Result<Option<Version>> {
        self.engine.read(|tx| numbered(tx, space, path, number))
    }

    /// Oldest first.
    pub fn versions(&self, space: &Space, path: &Path) -> Result<Vec<Version>> {
        self.engine.read(|tx| of_path(tx, space, path))
    }

    /// What each path of a space held at a time, as far as its versions are kept.
    pub fn versions_at(&self, space: &Space, time: SystemTime) -> Result<Vec<Version>> {
        let sql = select_versions!(
            "WHERE space = ?1 AND saved <= ?2 AND (ended IS NULL OR ended > ?2) ORDER BY path"
        );
        self.engine.read(|tx| tx.all(sql, params![space.id, time], Version::from_row))
    }

    /// The paths that have lost a version which lasted past a time. The empty one stands for any.
    pub fn forgotten_after(&self, space: &Space, time: SystemTime) -> Result<Vec<PathBuf>> {
        let sql = "SELECT path FROM expiries WHERE space = ?1 AND until > ?2";
        let path = |row: Row| Ok(OsStr::from_bytes(row.bytes(0)?).into());
        self.engine.read(|tx| tx.all(sql, params![space.id, time], path))
    }

    pub fn credit_of(&self, content: Revision) -> Result<Option<Credit>> {
        self.engine.glance(|tx| content.credit(tx))
    }

    /// The last version of every path that is or was below a folder.
    pub fn last_versions_below(&self, space: &Space, folder: &Path) -> Result<Vec<Version>> {
        let sql = select_versions!(
            "AS this WHERE space = ?1 AND path >= ?2 AND path < ?3 AND number =
             (SELECT MAX(number) FROM versions WHERE space = ?1 AND path = this.path) ORDER BY path"
        );
        let (from, to) = below(folder);
        self.engine.read(|tx| tx.all(sql, params![space.id, &from[..], &to[..]], Version::from_row))
    }

    /// Whether there are versions of this path, or of any below it.
    pub fn has_versions(&self, space: &Space, path: &Path) -> Result<bool> {
        let (from, to) = below(path);
        self.engine.read(|tx| {
            Ok(latest(tx, space, path)?.is_some() || first_path(tx, space, &from, &to)?.is_some())
        })
    }

    /// The names in a folder, past and present, that have versions or lead to some. Each
    /// comes with the marks of its name.
    pub fn versioned_names(
        &self,
        space: &Space,
        folder: &Path,
    ) -> Result<BTreeMap<OsString, Marks>> {
        let (prefix, end) = below(folder);
        self.engine.read(|tx| {
            let mut names = BTreeMap::new();
            let mut from = prefix.clone();
            while let Some(path) = first_path(tx, space, &from, &end)? {
                let rest = &path[prefix.len()..];
                let name = rest.split(|&byte| byte == b'/').next().unwrap_or(rest);
                // Steps over this path's other versions, or over all that is below the name.
                let step = if name == rest { 0 } else { b'/' + 1 };
                from = [&prefix[..], name, &[step]].concat();
                let last = latest(tx, space, &folder.join(OsStr::from_bytes(name)))?;
                let marks = last.map(|version| version.marks.name).unwrap_or_default();
                names.insert(OsStr::from_bytes(name).to_owned(), marks);
            }
            Ok(names)
        })
    }
}

/// A path of an agent's view as one within a space that has versions, if it lies there.
fn within(space: &Space, agent: &str, path: &Path) -> Option<PathBuf> {
    let leads_out = path.starts_with("memory/shared") || path.starts_with("memory/agents");
    let is_own = matches!(&space.name, SpaceName::Memory(owner) if **owner == *agent);
    let within = path.strip_prefix(space.name.path_for(agent)).ok()?;
    (!space.name.is_scratch() && is_own != leads_out).then(|| within.to_owned())
}

fn key(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// The range of keys, without its end, of the paths below a folder.
fn below(folder: &Path) -> (Vec<u8>, Vec<u8>) {
    match key(folder) {
        // No name is as long as this.
        [] => (Vec::new(), vec![u8::MAX; ctxfs_core::node::MAX_NAME_BYTES + 1]),
        folder => ([folder, b"/"].concat(), [folder, &[b'/' + 1]].concat()),
    }
}

fn first_path(tx: Tx, space: &Space, from: &[u8], to: &[u8]) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT path FROM versions WHERE space = ?1 AND path >= ?2 AND path < ?3
               ORDER BY path LIMIT 1";
    tx.first(sql, params![space.id, from, to], |row| Ok(row.bytes(0)?.to_vec()))
}

fn latest(tx: Tx, space: &Space, path: &Path) -> Result<Option<Version>> {
    let sql = select_versions!("WHERE space = ?1 AND path = ?2 ORDER BY number DESC LIMIT 1");
    tx.first(sql, params![space.id, key(path)], Version::from_row)
}

pub(super) fn present(tx: Tx, space: &Space, path: &Path) -> Result<Option<Version>> {
    Ok(latest(tx, space, path)?.filter(|version| version.ended.is_none()))
}

fn numbered(tx: Tx, space: &Space, path: &Path, number: u64) -> Result<Option<Version>> {
    let sql = select_versions!("WHERE space = ?1 AND path = ?2 AND number = ?3");
    tx.first(sql, params![space.id, key(path), number], Version::from_row)
}

fn of_path(tx: Tx, space: &Space, path: &Path) -> Result<Vec<Version>> {
    let sql = select_versions!("WHERE space = ?1 AND path = ?2 ORDER BY number");
    tx.all(sql, params![space.id, key(path)], Version::from_row)
}

fn of_inode(tx: Tx, inode: InodeId) -> Result<Vec<Version>> {
    tx.all(select_versions!("WHERE inode = ?1"), params![inode], Version::from_row)
}

/// The versions of a path and of all below it, each folder before what it holds.
fn of_tree(tx: Tx, space: &Space, path: &Path) -> Result<Vec<Version>> {
    let sql = select_versions!("WHERE space = ?1 AND path >= ?2 AND path < ?3 ORDER BY path");
    let (from, to) = below(path);
    let mut versions = of_path(tx, space, path)?;
    versions.extend(tx.all(sql, params![space.id, &from[..], &to[..]], Version::from_row)?);
    Ok(versions)
}
