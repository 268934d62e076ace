//! What the history says of a run, in figures.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::marks::Marks;
use crate::run::Kind;

/// The outcome of a run that has none yet.
pub const RUNNING: &str = "running";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunFacts {
    pub run: String,
    pub agent: String,
    /// Not known of runs that an older release recorded.
    pub mode: Option<Kind>,
    pub session: Option<String>,
    pub replay_of: Option<String>,
    /// The start of its task, or else of its command.
    pub task: String,
    pub started: Timestamp,
    pub ms: u64,
    pub outcome: String,
    pub exit: Option<u8>,
    pub records: u64,
    pub calls: u64,
    /// The calls that were sent, and are not known to be reads.
    pub writes: u64,
    /// The calls that failed.
    pub failures: u64,
    pub refusals: u64,
    #[serde(default)]
    pub marks: Marks,
    /// The sum of the next three.
    pub tokens: u64,
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub output_tokens: u64,
    /// `None` if no turn had a price.
    pub cost: Option<f64>,
    /// Who took its changes to memory back.
    pub undone_by: Option<String>,
    /// Some were left alone, or have come since.
    pub undone_in_part: bool,
}

impl RunFacts {
    pub fn undone(&self) -> Option<&'static str> {
        self.undone_by
            .as_ref()
            .map(|_| if self.undone_in_part { "partly undone" } else { "undone" })
    }

    pub fn is_live(&self) -> bool {
        self.outcome == RUNNING
    }
}

/// What is left empty selects every run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunFilter {
    /// The names of the runs to choose from.
    pub among: Option<Vec<String>>,
    pub agents: Vec<String>,
    /// A part of the task, or of the command of a run that has none.
    pub task: Option<String>,
    pub outcomes: Vec<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub min_ms: u64,
    pub min_calls: u64,
    pub min_writes: u64,
    pub min_tokens: u64,
    pub min_cost: Option<f64>,
}

/// What the runs that began within one stretch of time add up to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunTotals {
    pub from: Timestamp,
    pub runs: u64,
    pub calls: u64,
    pub failures: u64,
    pub cost: f64,
}

/// What an undo did with a path, or would do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UndoVerdict {
    Undone,
    /// It already holds what it held before the run.
    AlreadyUndone,
    /// Someone else changed it, or removed its folder.
    Changed,
    /// What it held before the run is no longer known.
    Lost,
    Unversioned,
    /// Someone else has given it another name.
    MovedAway,
    /// A folder that would have to go, and holds something that stays.
    NotEmpty,
    /// Its folder cannot come back.
    NoFolder,
    /// It was renamed, and its old name cannot be given back.
    OldNameStuck,
}

impl UndoVerdict {
    pub fn is_left_alone(self) -> bool {
        !matches!(self, Self::Undone | Self::AlreadyUndone)
    }
}
