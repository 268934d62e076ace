//! Fits the paths of one space together: what has to stay keeps others from changing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::trail::Trails;
use super::{Interference, PathState, PathUndo, Undo};
use crate::edit::Edit;
use crate::versions::latest;
use ctxfs_core::error::Result;
use ctxfs_core::past_run::UndoVerdict;

/// In this order each folder comes before what it holds.
type Plan = BTreeMap<PathBuf, PathUndo>;

impl Edit<'_> {
    /// Each folder comes before what it holds.
    pub(super) fn plan_undo(&self, undo: &Undo, trails: &Trails) -> Result<Vec<PathUndo>> {
        let mut plan = Plan::new();
        for (path, trail) in trails {
            plan.extend(self.judge(undo, path, trail)?.map(|judged| (path.clone(), judged)));
        }
        while self.keep_homeless(undo, &mut plan)?
            | keep_renamed(trails, &mut plan)
            | self.keep_full_folders(&mut plan)?
        {}
        let mut plan: Vec<_> = plan.into_values().collect();
        note_renames(&mut plan);
        Ok(plan)
    }

    /// Leaves alone what would come back into a folder that is not there. Says whether any is.
    fn keep_homeless(&self, undo: &Undo, plan: &mut Plan) -> Result<bool> {
        let mut has_kept = false;
        let returns =
            |it: &PathUndo| it.before.content().is_some() && it.present.content().is_none();
        for path in undone(plan, returns) {
            let Some(obstacle) = self.missing_folder(plan, &path)? else { continue };
            let is_vacant = !plan.contains_key(&obstacle) && self.inode_at(&obstacle)?.is_none();
            let gone = latest(self.tx, self.space, &obstacle)?.and_then(|it| it.ended);
            let Some(entry) = plan.get_mut(&path) else { continue };
            if is_vacant {
                let deletion =
                    Interference { time: gone, is_deletion: true, ..Interference::default() };
                entry.interference.get_or_insert(deletion);
                if undo.force {
                    continue;
                }
            }
            entry.verdict = if is_vacant { UndoVerdict::Changed } else { UndoVerdict::NoFolder };
            has_kept = true;
        }
        Ok(has_kept)
    }

    /// The highest path above this one that will be no folder.
    fn missing_folder(&self, plan: &Plan, path: &Path) -> Result<Option<PathBuf>> {
        let above: Vec<_> = path.ancestors().skip(1).collect();
        for folder in above.into_iter().rev().skip(1) {
            let is_folder = match plan.get(folder) {
                Some(it) if it.verdict == UndoVerdict::Undone => it.before.is_folder(),
                Some(it) => it.present.is_folder(),
                None => self.inode_at(folder)?.is_some_and(|it| it.is_folder()),
            };
            if !is_folder {
                return Ok(Some(folder.to_owned()));
            }
        }
        Ok(None)
    }

    /// Not even a forced undo removes what the run never touched. Says whether it kept any.
    fn keep_full_folders(&self, plan: &mut Plan) -> Result<bool> {
        let mut has_kept = false;
        let goes = |it: &PathUndo| it.present.is_folder() && !it.before.is_folder();
        for path in undone(plan, goes).into_iter().rev() {
            let Some(folder) = plan[&path].present.content() else { continue };
            let is_emptied = self.entries(folder.inode)?.iter().all(|(name, _)| {
                plan.get(&path.join(name)).is_some_and(|it| {
                    it.verdict == UndoVerdict::Undone && matches!(it.before, PathState::Absent)
                })
            });
            if !is_emptied {
                plan.entry(path).and_modify(|it| it.verdict = UndoVerdict::NotEmpty);
                has_kept = true;
            }
        }
        Ok(has_kept)
    }
}

fn undone(plan: &Plan, is_wanted: impl Fn(&PathUndo) -> bool) -> Vec<PathBuf> {
    let undone = plan.values().filter(|it| it.verdict == UndoVerdict::Undone && is_wanted(it));
    undone.map(|it| it.path.clone()).collect()
}

/// A file that cannot have its old name back keeps the new one. Says whether it kept any.
fn keep_renamed(trails: &Trails, plan: &mut Plan) -> bool {
    let is_stuck = |it: &PathUndo| {
        it.verdict.is_left_alone()
            && it.verdict != UndoVerdict::Unversioned
            && !matches!(it.before, PathState::Absent)
    };
    let mut has_kept = false;
    for path in undone(plan, |it| !it.present.is_folder() && it.present.content().is_some()) {
        let mut waiting = vec![&path];
        let mut seen = HashSet::new();
        while let Some(trail) = waiting.pop().and_then(|path| trails.get(path)) {
            waiting.extend(trail.sources.iter().filter(|source| seen.insert(*source)));
        }
        if seen.into_iter().any(|source| plan.get(source).is_some_and(is_stuck)) {
            plan.entry(path).and_modify(|it| it.verdict = UndoVerdict::OldNameStuck);
            has_kept = true;
        }
    }
    has_kept
}

fn note_renames(plan: &mut [PathUndo]) {
    let inode = |state: PathState| state.content().map(|content| content.inode);
    let vacated = plan.iter().filter(|it| inode(it.before) != inode(it.after));
    let old_names: HashMap<_, _> =
        vacated.filter_map(|it| Some((inode(it.before)?, it.path.clone()))).collect();
    for it in plan.iter_mut().filter(|it| inode(it.before) != inode(it.after)) {
        it.renamed_from = inode(it.after).and_then(|inode| old_names.get(&inode)).cloned();
    }
    let befores: HashSet<_> = plan.iter().filter_map(|it| it.before.content()).collect();
    let afters: HashSet<_> = plan.iter().filter_map(|it| it.after.content()).collect();
    for it in plan {
        it.has_only_moved = it.interference.is_none()
            && match (it.before, it.after) {
                (PathState::Absent, PathState::Held { content, .. }) => befores.contains(&content),
                (PathState::Held { content, .. }, PathState::Absent) => afters.contains(&content),
                _ => false,
            };
    }
}
