//! What a run's records say that it did at each path, and which versions it ended.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::Undo;
use crate::edit::Edit;
use crate::sql::params;
use crate::versions::{Version, below, numbered, of_path, select_versions, within};
use crate::{Actor, Space, Store};
use ctxfs_core::error::Result;
use ctxfs_core::node::Kind;
use ctxfs_core::record::{Record, RecordPath, Rename, from_hex};

/// A record's time is cut to this, so its change may be up to this much later.
pub const TICK: Duration = Duration::from_millis(1);

pub type Trails = BTreeMap<PathBuf, Trail>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Made,
    /// By a rename, which may have replaced something.
    Arrived,
    Saved(Option<u64>),
    Removed,
}

#[derive(Default)]
pub struct Trail {
    pub first: Option<(Step, SystemTime)>,
    pub last: Option<Step>,
    /// The numbers of the versions that the run made, also of those that have expired.
    pub saves: BTreeSet<u64>,
    /// The number and end of each version that the run deleted or moved away.
    pub ended: BTreeSet<(u64, SystemTime)>,
    /// The last mode that a record gives, and when. `touch` leaves such a record too.
    pub attr: Option<(u32, SystemTime)>,
    /// The paths that were renamed to this one.
    pub sources: BTreeSet<PathBuf>,
    arrived: Option<SystemTime>,
    /// For each removal, the earliest that it can have been, and the time of its record.
    removals: Vec<(SystemTime, SystemTime)>,
}

impl Trail {
    fn step(&mut self, step: Step, time: SystemTime) -> &mut Self {
        self.first.get_or_insert((step, time));
        self.last = Some(step);
        self
    }

    fn arrive(&mut self, step: Step, time: SystemTime) -> &mut Self {
        self.arrived = Some(time);
        self.step(step, time)
    }

    fn remove(&mut self, time: SystemTime, undo: &Undo) {
        self.removals.push((self.arrived.unwrap_or(undo.began), time));
        self.step(Step::Removed, time);
    }
}

impl Store {
    /// Of each space that the run changed. Its records no longer change, so this needs no lock.
    pub(super) fn trails(&self, by: &Actor, undo: &Undo) -> Result<Vec<(Space, Trails)>> {
        let paths: BTreeSet<_> = undo.records.iter().filter_map(|it| subject(&it.1)).collect();
        let mut spaces = self.spaces()?;
        spaces.retain(|space| paths.iter().any(|path| within(space, undo.agent, path).is_some()));
        let follow = |space: Space| {
            let trails = self.survey(by, &space, |edit| edit.follow(undo))?;
            Ok((space, trails))
        };
        spaces.into_iter().map(follow).collect()
    }
}

impl Edit<'_> {
    fn follow(&self, undo: &Undo) -> Result<Trails> {
        let mut trails = Trails::new();
        for &(time, ref record) in undo.records {
            let path = subject(record).and_then(|path| within(self.space, undo.agent, &path));
            let Some(path) = path else { continue };
            if let Record::Rename(rename) = record {
                self.follow_rename(undo, &mut trails, rename, &path, time)?;
                continue;
            }
            let trail = trails.entry(path).or_default();
            match record {
                Record::Create { .. } => _ = trail.arrive(Step::Made, time),
                Record::Write(write) => {
                    trail.step(Step::Saved(write.version), time).saves.extend(write.version);
                }
                Record::Attr { mode, .. } => {
                    trail.attr = u32::from_str_radix(mode, 8).ok().map(|mode| (mode, time));
                }
                _ => trail.remove(time, undo),
            }
        }
        // A save is a version under each hard link, and its record names only one.
        let sql = "SELECT DISTINCT path FROM versions WHERE space = ?1 AND run = ?2";
        let saved = self.tx.all(sql, params![self.space.id, undo.run], |row| {
            Ok(PathBuf::from(OsStr::from_bytes(row.bytes(0)?)))
        })?;
        saved.into_iter().for_each(|path| _ = trails.entry(path).or_default());
        trails.retain(|path, _| !self.space.name.is_episode(path));
        for (path, trail) in trails.iter_mut().filter(|(_, trail)| !trail.removals.is_empty()) {
            claim_removals(undo, trail, &of_path(self.tx, self.space, path)?);
        }
        Ok(trails)
    }

    fn follow_rename(
        &self,
        undo: &Undo,
        trails: &mut Trails,
        rename: &Rename,
        to: &Path,
        time: SystemTime,
    ) -> Result<()> {
        let from = exact(&rename.from, rename.from_hex.as_deref());
        let Some(from) = within(self.space, undo.agent, &from) else { return Ok(()) };
        let both = [(&*from, to), (to, &*from)];
        let moves = &both[..1 + usize::from(rename.exchange)];
        for (from, _) in moves {
            trails.entry(from.into()).or_default().remove(time, undo);
        }
        for (from, to) in moves {
            let trail = trails.entry(to.into()).or_default();
            trail.arrive(Step::Arrived, time).sources.insert(from.into());
        }
        trails.entry(to.into()).or_default().saves.extend(rename.version);

        let Some(moment) = self.moment_of_folders_move(undo, rename, (&from, to), time)? else {
            return Ok(());
        };
        let mut arrivals = Vec::new();
        for (from, to) in moves {
            let mut names = BTreeSet::new();
            for old in self.versions_below(from, moment)? {
                if old.ended == Some(moment) {
                    names.extend(old.path.strip_prefix(from).map(Path::to_owned));
                    trails.entry(old.path).or_default().ended.insert((old.number, moment));
                }
            }
            for new in self.versions_below(to, moment)? {
                if new.saved == moment {
                    names.extend(new.path.strip_prefix(to).map(Path::to_owned));
                }
            }
            arrivals.extend(names.iter().map(|name| (from.join(name), to.join(name))));
        }
        for (from, _) in &arrivals {
            trails.entry(from.clone()).or_default().step(Step::Removed, time);
        }
        for (from, to) in arrivals {
            trails.entry(to).or_default().arrive(Step::Arrived, time).sources.insert(from);
        }
        Ok(())
    }

    /// All versions that one rename begins or ends have the same time. `None` if it moved a file.
    fn moment_of_folders_move(
        &self,
        undo: &Undo,
        rename: &Rename,
        (from, to): (&Path, &Path),
        time: SystemTime,
    ) -> Result<Option<SystemTime>> {
        let arrival = rename.version.map(|number| numbered(self.tx, self.space, to, number));
        let is_its = |it: &Version| it.is_of(undo.run) && it.saved < time + TICK;
        if let Some(arrival) = arrival.transpose()?.flatten().filter(is_its) {
            return Ok((arrival.kind == Kind::Folder || rename.exchange).then_some(arrival.saved));
        }
        let folders = of_path(self.tx, self.space, from)?.into_iter();
        let ends = folders.filter(|it| it.kind == Kind::Folder).filter_map(|it| it.ended);
        Ok(ends.filter(|end| (undo.began..time + TICK).contains(end)).max())
    }

    fn versions_below(&self, folder: &Path, moment: SystemTime) -> Result<Vec<Version>> {
        let sql = select_versions!(
            "WHERE space = ?1 AND path >= ?2 AND path < ?3 AND (saved = ?4 OR ended = ?4)"
        );
        let (from, to) = below(folder);
        self.tx.all(sql, params![self.space.id, &from[..], &to[..], moment], Version::from_row)
    }
}

/// A removal ended the last version that went before its record was written. Several can share a
/// tick, so each takes an older version than the one after it did.
fn claim_removals(undo: &Undo, trail: &mut Trail, versions: &[Version]) {
    let mut end = versions.len();
    for &(earliest, recorded) in trail.removals.iter().rev() {
        let fits = |index: &usize| {
            let version = &versions[*index];
            let is_overwritten = versions.get(index + 1).is_some_and(|next| {
                version.ended == Some(next.saved)
                    && (!next.is_of(undo.run) || next.content.inode == version.content.inode)
            });
            !is_overwritten
                && version.ended.is_some_and(|it| (earliest..recorded + TICK).contains(&it))
        };
        if let Some(index) = (0..end).rev().find(fits) {
            trail.ended.extend(versions[index].ended.map(|ended| (versions[index].number, ended)));
            end = index;
        }
    }
}

/// The path that a record says was changed, from the root of its agent's view.
fn subject(record: &Record) -> Option<PathBuf> {
    let RecordPath { path, path_hex } = match record {
        Record::Create { path, .. } | Record::Attr { path, .. } | Record::Delete(path) => path,
        Record::Write(write) => &write.path,
        Record::Rename(rename) => &rename.path,
        _ => return None,
    };
    Some(exact(path, path_hex.as_deref()))
}

fn exact(path: &str, hex: Option<&str>) -> PathBuf {
    hex.map_or_else(|| path.into(), |hex| OsString::from_vec(from_hex(hex)).into())
}
