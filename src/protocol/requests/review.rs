//! The work that a run has left for a person to apply or discard.
//!
//! Paths, link targets and diffs are as an agent made them, with `\xNN` for a byte that is not
//! UTF-8. Whoever shows them must escape them.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Request;
use ctxfs_config::Variables;

/// In each list of a reply.
pub const MAX_LISTED_CHANGES: usize = 10_000;

#[derive(Serialize, Deserialize)]
pub struct DiffRun {
    pub run: String,
    /// Files or folders, within the workspace. None means all.
    pub paths: Vec<String>,
}

impl Request for DiffRun {
    type Reply = Difference;
    const ACTIVITY: Option<&str> = Some("Comparing");
}

#[derive(Default, Serialize, Deserialize)]
pub struct Difference {
    pub run: String,
    /// The run may change more.
    pub is_live: bool,
    /// The host's.
    pub folder: PathBuf,
    /// Where the run's versions of the files are.
    pub copies: PathBuf,
    pub changes: Vec<FileChange>,
    /// How many more there are.
    pub unlisted: usize,
}

#[derive(Serialize, Deserialize)]
pub struct ApplyRun {
    pub run: String,
    /// Who decides.
    pub by: String,
    /// Files or folders, within the workspace. None means all.
    pub paths: Vec<String>,
    /// The changes at `paths` replace those that the host has had meanwhile.
    pub force: bool,
    /// The caller's values for the config, besides those that the daemon has.
    pub variables: Variables,
}

impl Request for ApplyRun {
    type Reply = Applied;
    const ACTIVITY: Option<&str> = Some("Applying");
}

#[derive(Default, Serialize, Deserialize)]
pub struct Applied {
    pub run: String,
    pub folder: PathBuf,
    pub applied: usize,
    pub refused: usize,
    /// How many changes the review still holds. With none, it is gone.
    pub left: usize,
    /// The first that were applied, the first that were refused, and those with a warning.
    pub changes: Vec<FileChange>,
}

impl Applied {
    pub fn add(&mut self, change: FileChange) {
        let count = if change.obstacle.is_some() { &mut self.refused } else { &mut self.applied };
        *count += 1;
        if *count <= MAX_LISTED_CHANGES || !change.warnings.is_empty() {
            self.changes.push(change);
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct DiscardRun {
    pub run: String,
    /// Who decides.
    pub by: String,
}

impl Request for DiscardRun {
    type Reply = Discarded;
    const ACTIVITY: Option<&str> = Some("Discarding");
}

#[derive(Serialize, Deserialize)]
pub struct Discarded {
    pub run: String,
    pub work: HeldWork,
}

/// What a run has left that awaits a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HeldWork {
    Review,
    Clone,
}

/// A rename is a deletion and an addition.
#[derive(Serialize, Deserialize)]
pub struct FileChange {
    /// Within the workspace.
    pub path: String,
    pub kind: ChangeKind,
    pub before: Option<Entry>,
    pub after: Option<Entry>,
    /// Why it is not applied.
    pub obstacle: Option<Obstacle>,
    pub warnings: Vec<String>,
    /// From the host's file as it is now to the run's.
    pub content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub kind: EntryKind,
    pub mode: u32,
    pub size: u64,
    /// A symlink's.
    pub target: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryKind {
    File,
    Folder,
    Symlink,
    /// A pipe, a socket or a device.
    Special,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "kind", content = "why", rename_all = "lowercase")]
pub enum Obstacle {
    /// The host has changed there. Force overcomes it.
    Conflict(String),
    /// Such a change is never applied.
    Withheld(String),
    Failed(String),
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Content {
    /// Also for what is no file.
    Same,
    /// A unified diff, without the two lines that name the files.
    Text {
        hunks: String,
        is_cut: bool,
    },
    Binary,
    TooLarge,
    /// Not asked for, or the reply was full.
    LeftOut,
    Unreadable {
        why: String,
    },
}
