//! Taking back a run's changes to memory.

use serde::{Deserialize, Serialize};

use super::{OutsideWrite, Request};
use ctxfs_core::past_run::UndoVerdict;

#[derive(Serialize, Deserialize)]
pub struct UndoRun {
    pub run: String,
    /// Who decides.
    pub by: String,
    /// Changes nothing, and gives the differences. The run may be live.
    pub dry_run: bool,
    /// Also takes back a file that someone else has changed.
    pub force: bool,
}

impl Request for UndoRun {
    type Reply = UndoReport;
}

#[derive(Serialize, Deserialize)]
pub struct UndoReport {
    pub run: String,
    pub agent: String,
    pub live: bool,
    pub dry_run: bool,
    pub files: Vec<FileUndo>,
    /// The first of the calls that cannot be taken back.
    pub outside: Vec<OutsideWrite>,
    /// How many of those there are in all.
    pub outside_count: usize,
    /// How many files it changed in its workspace, which an undo leaves.
    pub workspace_count: usize,
    /// The ids of its calls that wait, or are approved and not sent. An undo leaves those too.
    pub requests: Vec<u64>,
}

/// A path that the run changed.
#[derive(Serialize, Deserialize)]
pub struct FileUndo {
    /// As the run's agent sees it.
    pub path: String,
    pub r#type: Option<String>,
    pub change: MemoryChange,
    pub renamed_from: Option<String>,
    /// Before the run and after it, in octal, if they differ.
    pub modes: Option<(String, String)>,
    pub verdict: UndoVerdict,
    pub changed_by: Option<OthersChange>,
    /// From before the run to after it. Only a dry run has it.
    pub diff: Option<Hunks>,
    /// From now to before the run. Only a dry run has it.
    pub undo_diff: Option<Hunks>,
}

/// What the run did to a path, all in all.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MemoryChange {
    Created,
    Edited,
    Deleted,
    Renamed,
    Mode,
    Unknown,
}

/// Who made it and when, as far as that is still known.
#[derive(Serialize, Deserialize)]
pub struct OthersChange {
    pub agent: Option<String>,
    pub run: Option<String>,
    pub time: Option<String>,
    /// It, or a folder above it, was deleted or moved away.
    pub deleted: bool,
    /// The run changed the path again afterwards.
    pub between: bool,
    pub moved_to: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Hunks {
    /// The hunks of a unified diff, with secrets masked. It is an agent's text.
    pub text: String,
    /// Why some or all of it is missing.
    pub omitted: Option<String>,
}
