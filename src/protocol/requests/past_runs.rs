//! Past and live runs, as a person looks at them.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Blob, HeldWork, Request};
use ctxfs_core::action::Effect;
use ctxfs_core::approval::Waiting;
use ctxfs_core::marks::Marks;
use ctxfs_core::past_run::{RunFacts, RunFilter, RunTotals};
use ctxfs_core::record::{CallResult, Record};

const INDEXING: Option<&str> = Some("Reading the history");

#[derive(Default, Serialize, Deserialize)]
pub struct ListRuns {
    pub filter: RunFilter,
    /// Only those that await a person.
    pub waiting: bool,
    /// Only those that began before this one.
    pub before: Option<String>,
    pub most: Option<usize>,
    /// Makes the index of runs anew first.
    pub reindex: bool,
}

impl Request for ListRuns {
    type Reply = RunList;
    const ACTIVITY: Option<&str> = INDEXING;
}

#[derive(Serialize, Deserialize)]
pub struct RunList {
    /// The newest first.
    pub runs: Vec<RunRow>,
    pub has_more: bool,
    /// How many archived days could not be read, so that their runs are missing.
    pub unread_days: u64,
}

#[derive(Serialize, Deserialize)]
pub struct RunRow {
    #[serde(flatten)]
    pub facts: RunFacts,
    /// The ids of its requests and questions that await a person.
    pub waiting: Vec<u64>,
    /// Once it has ended, those of its calls that are approved, and that nobody has sent.
    pub unsent: Vec<u64>,
    pub held: Option<HeldWork>,
}

impl RunRow {
    pub fn needs_a_person(&self) -> bool {
        !self.waiting.is_empty() || !self.unsent.is_empty() || self.held.is_some()
    }
}

#[derive(Serialize, Deserialize)]
pub struct ShowRun {
    pub run: String,
}

impl Request for ShowRun {
    type Reply = RunReport;
    const ACTIVITY: Option<&str> = INDEXING;
}

/// All its text may be an agent's or a tool's.
#[derive(Serialize, Deserialize)]
pub struct RunReport {
    /// Its task is whole here.
    #[serde(flatten)]
    pub row: RunRow,
    pub command: Vec<String>,
    pub cause: Option<String>,
    pub last_status: Option<String>,
    /// Each of its marks, with what gave it.
    pub marked_by: Vec<(Marks, String)>,
    pub outside_writes: Listed<OutsideWrite>,
    /// As `host:port`.
    pub connections: Listed<String>,
    /// Each path, with the last thing that the run did to it.
    pub memory: Listed<MemoryDeed>,
    pub workspace: Listed<String>,
    /// What it made or changed that tools on the host run by themselves.
    pub autoruns: Vec<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    pub refused: Listed<Refusal>,
    pub requests: Vec<Waiting>,
}

#[derive(Serialize, Deserialize)]
pub struct Listed<T> {
    pub items: Vec<T>,
    /// How many further records or files there are.
    pub more: usize,
}

#[derive(Serialize, Deserialize)]
pub struct MemoryDeed {
    pub path: String,
    pub deed: String,
}

#[derive(Serialize, Deserialize)]
pub struct Refusal {
    pub what: String,
    pub reason: String,
    pub times: usize,
}

/// What a run has printed, masked and bounded.
#[derive(Serialize, Deserialize)]
pub struct GetOutput {
    pub run: String,
}

impl Request for GetOutput {
    type Reply = Blob;
    const ACTIVITY: Option<&str> = INDEXING;
}

#[derive(Serialize, Deserialize)]
pub struct KillRun {
    pub run: String,
    /// Who decides.
    pub by: String,
}

impl Request for KillRun {
    /// Once it has ended.
    type Reply = RunFacts;
    const ACTIVITY: Option<&str> = Some("Stopping the run");
}

/// A call of a source that is not known to be a read.
#[derive(Clone, Serialize, Deserialize)]
pub struct OutsideWrite {
    pub seq: u64,
    pub time: String,
    pub path: String,
    pub effect: Option<Effect>,
    pub origin: Option<String>,
    pub args: Map<String, Value>,
    /// Set if `args` has only those that fit in a record.
    pub args_sha256: Option<String>,
    /// `None` while it is under way, or if it was cut off.
    pub exit: Option<u8>,
    pub status: Option<u16>,
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct SumRuns {
    pub filter: RunFilter,
    /// A whole number of seconds.
    pub step: Duration,
}

impl Request for SumRuns {
    type Reply = Vec<RunTotals>;
}

/// A page of a run's records. Each has a place in the run, from 1.
#[derive(Serialize, Deserialize)]
pub struct ReadTimeline {
    pub run: String,
    /// `None` for the last page.
    pub after: Option<u64>,
    /// With this, every record up to that place. Without it, those that stand out.
    pub until: Option<u64>,
}

impl Request for ReadTimeline {
    type Reply = TimelinePage;
}

#[derive(Serialize, Deserialize)]
pub struct TimelinePage {
    pub after: u64,
    pub items: Vec<TimelineItem>,
    /// What the next page comes after, if there is one.
    pub next: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimelineItem {
    Step(Box<TimelineStep>),
    /// Records that do not stand out.
    Folded {
        after: u64,
        until: u64,
    },
}

#[derive(Serialize, Deserialize)]
pub struct TimelineStep {
    pub place: u64,
    pub time: String,
    pub record: Record,
    /// Of an outside write.
    pub result: Option<CallResult>,
}
