//! Taking back what one run did, as new versions.
//!
//! A version says who saved it, but not who ended it. So `trail` reads the run's records too,
//! `judge` says what each path held before and after the run, `plan` fits the paths together,
//! and `apply` changes them.

mod apply;
mod judge;
mod plan;
mod trail;

use std::path::PathBuf;
use std::time::SystemTime;

use self::trail::Trails;
use super::Version;
use crate::{Actor, Revision, SaveId, Space, Store};
use ctxfs_core::error::Result;
use ctxfs_core::node::Kind;
use ctxfs_core::past_run::UndoVerdict;
use ctxfs_core::record::Record;

/// A run that is to be undone.
pub struct Undo<'a> {
    pub run: &'a str,
    pub agent: &'a str,
    /// None of its changes is older.
    pub began: SystemTime,
    /// Its records, in order, each with its time.
    pub records: &'a [(SystemTime, Record)],
    /// Also takes back a path that someone else has changed.
    pub force: bool,
}

/// What a path holds at some moment.
#[derive(Clone, Copy, Debug)]
pub enum PathState {
    Unknown,
    Absent,
    Held { kind: Kind, mode: u32, content: Revision },
}

/// A path that the run changed.
#[derive(Clone, Debug)]
pub struct PathUndo {
    pub space: Space,
    /// Within the space.
    pub path: PathBuf,
    pub before: PathState,
    /// As the run left it.
    pub after: PathState,
    /// As the undo found it.
    pub present: PathState,
    pub renamed_from: Option<PathBuf>,
    /// Its content is under another name of the plan, before the run or after it, and nobody else
    /// has changed it.
    pub has_only_moved: bool,
    pub interference: Option<Interference>,
    pub verdict: UndoVerdict,
    /// The version that `before` is. A space's first folders have none.
    source: Option<Version>,
}

/// Another's change to a path, after the run's first.
#[derive(Clone, Debug, Default)]
pub struct Interference {
    /// Unknown for a deletion, and for a version that has expired.
    pub agent: Option<String>,
    pub run: Option<String>,
    pub time: Option<SystemTime>,
    pub is_deletion: bool,
    /// The run changed the path again afterwards.
    pub is_between: bool,
    pub moved_to: Option<PathBuf>,
}

impl PathState {
    fn is_folder(self) -> bool {
        matches!(self, Self::Held { kind: Kind::Folder, .. })
    }

    fn content(self) -> Option<Revision> {
        match self {
            Self::Held { content, .. } => Some(content),
            Self::Unknown | Self::Absent => None,
        }
    }
}

impl Store {
    /// What [`Self::undo`] would do. It holds up no writer.
    pub fn preview_undo(&self, by: &Actor, undo: &Undo) -> Result<Vec<PathUndo>> {
        let mut paths = Vec::new();
        for (space, trails) in self.trails(by, undo)? {
            paths.extend(self.survey(by, &space, |edit| edit.plan_undo(undo, &trails))?);
        }
        Ok(paths)
    }

    /// Judges and changes every space in one transaction, which also takes what `record` gives.
    pub fn undo(
        &self,
        by: &Actor,
        undo: &Undo,
        record: impl Fn(&[PathUndo]) -> Record,
    ) -> Result<Vec<PathUndo>> {
        let (spaces, trails): (Vec<Space>, Vec<Trails>) =
            self.trails(by, undo)?.into_iter().unzip();
        if spaces.is_empty() {
            return self.record(by, [record(&[])]).map(|_| Vec::new());
        }
        spaces.iter().try_for_each(|space| self.make_room(space, &by.agent))?;
        self.engine.keep_pace();
        self.edit_all(&by.saving(SaveId::unique()), &spaces, |edits| {
            let mut paths = Vec::new();
            for (edit, trails) in edits.iter_mut().zip(&trails) {
                let plan = edit.plan_undo(undo, trails)?;
                edit.apply_undo(&plan)?;
                paths.extend(plan);
            }
            edits[0].record(|_| Ok(record(&paths)))?;
            Ok(paths)
        })
    }
}
