//! One path: what it held before the run and after it, and whether anyone else has changed it.

use std::collections::BTreeSet;
use std::path::Path;

use super::trail::{Step, TICK, Trail};
use super::{Interference, PathState, PathUndo, Undo};
use crate::edit::Edit;
use crate::sql::params;
use crate::versions::{Version, of_path, select_versions, temporary};
use crate::{CHUNK_BYTES, Inode, Revision, chunks};
use ctxfs_core::error::Result;
use ctxfs_core::node::Kind;
use ctxfs_core::past_run::UndoVerdict;

/// That of a space's root and first folders, which have no versions.
const FIRST_MODE: u32 = 0o755;

/// The versions of a path, oldest first, with what the run did there.
struct Past<'a> {
    undo: &'a Undo<'a>,
    trail: &'a Trail,
    versions: &'a [Version],
}

impl Edit<'_> {
    /// `None` if the run left the path as it had found it.
    pub(super) fn judge(
        &self,
        undo: &Undo,
        path: &Path,
        trail: &Trail,
    ) -> Result<Option<PathUndo>> {
        let versions = of_path(self.tx, self.space, path)?;
        let past = Past { undo, trail, versions: &versions };
        let inode = self.inode_at(path)?;
        let present = inode.as_ref().map_or(PathState::Absent, Inode::state);
        let mut judged = PathUndo {
            space: self.space.clone(),
            path: path.to_owned(),
            before: PathState::Unknown,
            after: past.after(),
            present,
            renamed_from: None,
            has_only_moved: false,
            interference: None,
            verdict: UndoVerdict::Lost,
            source: past.before().cloned(),
        };
        let first = trail.first.map(|(step, _)| step);
        if past.last_touched().is_none() {
            let is_special = inode
                .is_some_and(|it| !matches!(it.kind, Kind::File | Kind::Folder | Kind::Symlink));
            let is_side_file = path.file_name().is_some_and(temporary::is_side_file);
            if first.is_none() {
                let verdict = self.judge_attr(&past, path)?;
                return Ok(verdict.map(|verdict| PathUndo { verdict, ..judged }));
            }
            if versions.is_empty() && (is_special || is_side_file) {
                if matches!(first, Some(Step::Made | Step::Arrived)) {
                    judged.before = PathState::Absent;
                }
                let is_gone = self.is_same(judged.before, present)?;
                judged.verdict = UndoVerdict::Unversioned;
                return Ok((!is_gone).then_some(judged));
            }
        }
        judged.before = match &judged.source {
            Some(version) => version.state(),
            None => self.before_without_version(&past, path)?,
        };
        if matches!(judged.before, PathState::Unknown) {
            return Ok(Some(judged));
        }
        if self.is_same(judged.before, judged.after)? {
            return Ok(None);
        }
        if self.is_same(judged.before, present)? {
            if let Some(moved) = self.moved_by_another(&past)? {
                let interference =
                    Some(Interference { moved_to: Some(moved.path.clone()), ..save_of(&moved) });
                return Ok(Some(PathUndo {
                    verdict: UndoVerdict::MovedAway,
                    interference,
                    ..judged
                }));
            }
            return Ok(Some(PathUndo { verdict: UndoVerdict::AlreadyUndone, ..judged }));
        }
        judged.interference = match self.is_same(judged.after, present)? {
            true => past.change_between(judged.source.as_ref()),
            false => Some(past.change_since()),
        };
        let is_in_the_way = judged.interference.is_some() && !undo.force;
        judged.verdict = if is_in_the_way { UndoVerdict::Changed } else { UndoVerdict::Undone };
        Ok(Some(judged))
    }

    /// Where the file that the run left at the path is now, if another run has renamed it.
    fn moved_by_another(&self, past: &Past) -> Result<Option<Version>> {
        let own = past
            .last_touched()
            .filter(|index| past.is_own(*index))
            .map(|index| &past.versions[index]);
        let Some((own, ended)) =
            own.filter(|it| it.kind != Kind::Folder).and_then(|it| Some((it, it.ended?)))
        else {
            return Ok(None);
        };
        let sql = select_versions!("WHERE inode = ?1 AND saved >= ?2 ORDER BY saved");
        let later = self.tx.all(sql, params![own.content.inode, ended], Version::from_row)?;
        // An undo has no run.
        let is_move = |it: &Version| {
            it.saved == ended && it.path != own.path && it.run.is_some() && it.run != own.run
        };
        let mover = later.iter().find(|it| is_move(it));
        let present = later.iter().find(|it| it.ended.is_none() && it.path != own.path);
        Ok(mover
            .zip(present)
            .map(|(mover, present)| Version { path: present.path.clone(), ..mover.clone() }))
    }

    /// The run set the path's attributes, and no version shows a new mode.
    fn judge_attr(&self, past: &Past, path: &Path) -> Result<Option<UndoVerdict>> {
        let Some((mode, time)) = past.trail.attr else { return Ok(None) };
        let is_of_then =
            |it: &Version| it.saved < time + TICK && it.ended.is_none_or(|end| end >= time);
        Ok(if past.versions.iter().any(is_of_then) {
            None
        } else if self.is_first_folder(path) {
            (mode != FIRST_MODE).then_some(UndoVerdict::Unversioned)
        } else {
            (self.known_since(path)? >= Some(past.undo.began)).then_some(UndoVerdict::Lost)
        })
    }

    /// Nothing was there only if that is certain.
    fn before_without_version(&self, past: &Past, path: &Path) -> Result<PathState> {
        let first_own = past.versions.iter().position(|it| it.is_of(past.undo.run));
        let was_absent = match (past.trail.first.map(|(step, _)| step), first_own) {
            (Some(Step::Made), _) => true,
            (Some(Step::Removed), _) if self.is_first_folder(path) => {
                let content = Revision { inode: self.space.root(), number: 0, size: 0 };
                return Ok(PathState::Held { kind: Kind::Folder, mode: FIRST_MODE, content });
            }
            (Some(Step::Removed | Step::Saved(_)), _) => false,
            // A temporary name, which keeps a version only where it replaced something.
            (_, None) => {
                past.trail.last == Some(Step::Removed)
                    && self.known_since(path)? < Some(past.undo.began)
            }
            (_, Some(index)) => {
                let own = &past.versions[index];
                let earlier = past.versions[..index].last();
                own.number == 1
                    || earlier.is_some_and(|it| {
                        it.number + 1 == own.number && it.ended != Some(own.saved)
                    })
                    || self.known_since(path)?.is_some_and(|since| since < past.undo.began)
            }
        };
        Ok(if was_absent { PathState::Absent } else { PathState::Unknown })
    }

    fn is_first_folder(&self, path: &Path) -> bool {
        path.as_os_str().is_empty()
            || self.space.name.first_folders().iter().any(|it| path == Path::new(it))
    }

    /// Of the same kind, mode and content. What is unknown is like nothing.
    pub(super) fn is_same(&self, one: PathState, other: PathState) -> Result<bool> {
        use PathState::{Absent, Held};
        match (one, other) {
            (Absent, Absent) => Ok(true),
            (
                Held { kind, mode, content: one },
                Held { kind: its_kind, mode: its_mode, content: other },
            ) if (kind, mode) == (its_kind, its_mode) => {
                if kind == Kind::Folder || one == other {
                    return Ok(true);
                }
                if kind == Kind::Symlink {
                    let sql = "SELECT 1 FROM inodes WHERE id = ?1
                               AND target = (SELECT target FROM inodes WHERE id = ?2)";
                    return self.tx.exists(sql, params![one.inode, other.inode]);
                }
                Ok(one.size == other.size && self.has_same_bytes(one, other)?)
            }
            _ => Ok(false),
        }
    }

    /// For revisions of one size. It reads no hole that both have.
    fn has_same_bytes(&self, one: Revision, other: Revision) -> Result<bool> {
        let rows = [chunks::of(self.tx, one, 0)?, chunks::of(self.tx, other, 0)?];
        for slot in rows.iter().flatten().map(|chunk| chunk.slot).collect::<BTreeSet<_>>() {
            let start = slot * CHUNK_BYTES;
            let read = |revision| {
                let mut data = vec![0; (one.size - start).min(CHUNK_BYTES) as usize];
                chunks::read(self.tx, revision, start, &mut data).map(|()| data)
            };
            if read(one)? != read(other)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Past<'_> {
    fn is_own(&self, index: usize) -> bool {
        self.versions[index].is_of(self.undo.run)
    }

    fn is_removed_by_run(&self, index: usize) -> bool {
        let version = &self.versions[index];
        version.ended.is_some_and(|ended| self.trail.ended.contains(&(version.number, ended)))
    }

    fn is_replaced(&self, index: usize) -> bool {
        self.versions
            .get(index + 1)
            .is_some_and(|next| self.versions[index].ended == Some(next.saved))
    }

    /// Whether the run saved that version or ended it.
    fn is_touched(&self, index: usize) -> bool {
        self.is_own(index)
            || self.is_removed_by_run(index)
            || self.is_replaced(index) && self.is_own(index + 1)
    }

    fn last_touched(&self) -> Option<usize> {
        (0..self.versions.len()).rfind(|index| self.is_touched(*index))
    }

    /// The version that the run's first change ended, if it is still there.
    fn before(&self) -> Option<&Version> {
        let first = self.trail.first;
        let was_there = |it: &&Version| {
            !it.is_of(self.undo.run)
                && it.ended >= Some(self.undo.began)
                && first.is_none_or(|(_, time)| it.saved < time + TICK)
        };
        let touched = (0..self.versions.len()).find(|index| self.is_touched(*index));
        let ended = touched.map(|index| &self.versions[index]).filter(was_there);
        match first {
            Some((Step::Made, _)) => None,
            // The run's own first version may have been thinned out.
            Some((Step::Saved(Some(number)), _)) => {
                ended.or(self.versions.iter().find(|it| it.number + 1 == number).filter(was_there))
            }
            _ => ended,
        }
    }

    fn after(&self) -> PathState {
        match (self.trail.last, self.last_touched()) {
            (Some(Step::Removed), _) => PathState::Absent,
            (_, Some(index))
                if self.is_own(index)
                    && !self.is_removed_by_run(index)
                    && self.trail.saves.last() <= Some(&self.versions[index].number) =>
            {
                self.versions[index].state()
            }
            _ => PathState::Unknown,
        }
    }

    /// The latest change, which is not the run's.
    fn change_since(&self) -> Interference {
        match self.versions.last() {
            Some(last) if last.ended.is_some() => deletion_of(last),
            Some(last) if !last.is_of(self.undo.run) => save_of(last),
            _ => Interference::default(),
        }
    }

    /// Another's change that one of the run's own has covered, and that an undo would take too.
    fn change_between(&self, before: Option<&Version>) -> Option<Interference> {
        let last = self.last_touched()?;
        let first = match before {
            Some(before) => self.versions.iter().position(|it| it.number == before.number)?,
            None => (0..=last).find(|index| self.is_touched(*index))?,
        };
        let change = (first..=last).rev().find_map(|index| {
            let version = &self.versions[index];
            if !self.is_own(index) && (index > first || before.is_none()) {
                return Some(save_of(version));
            }
            let next = self.versions.get(index + 1).filter(|_| index < last)?;
            let mut missing = version.number + 1..next.number;
            if missing.is_empty() {
                let is_explained = self.is_replaced(index) || self.is_removed_by_run(index);
                return (!is_explained).then(|| deletion_of(version));
            }
            missing.any(|number| !self.trail.saves.contains(&number)).then(Interference::default)
        })?;
        Some(Interference { is_between: true, ..change })
    }
}

fn save_of(version: &Version) -> Interference {
    let Version { agent, run, saved, .. } = version.clone();
    Interference { agent: Some(agent), run, time: Some(saved), ..Interference::default() }
}

fn deletion_of(version: &Version) -> Interference {
    Interference { time: version.ended, is_deletion: true, ..Interference::default() }
}

impl Version {
    pub(super) fn is_of(&self, run: &str) -> bool {
        self.run.as_deref() == Some(run)
    }

    fn state(&self) -> PathState {
        PathState::Held { kind: self.kind, mode: self.mode, content: self.content }
    }
}

impl Inode {
    fn state(&self) -> PathState {
        PathState::Held { kind: self.kind, mode: self.mode, content: self.content() }
    }
}
