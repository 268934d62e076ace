//! Where text came from and went to, who trusts it, and what a policy would make of the past.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Listed, Request, Setup};
use ctxfs_config::Variables;
use ctxfs_core::action::Effect;
use ctxfs_core::marks::Marks;

const READING: Option<&str> = Some("Reading the history");

#[derive(Serialize, Deserialize)]
pub struct TrustFile {
    pub agent: String,
    pub path: String,
    /// The one that the person has read.
    pub version: Option<u64>,
    pub recursive: bool,
    /// Those to clear.
    pub marks: Marks,
    pub by: String,
}

impl Request for TrustFile {
    /// Each path that it covers, with the marks that it had.
    type Reply = Vec<(String, Marks)>;
}

#[derive(Serialize, Deserialize)]
pub struct TrustLines {
    pub agent: String,
    pub by: String,
}

impl Request for TrustLines {
    /// Those that they had.
    type Reply = Marks;
}

#[derive(Serialize, Deserialize)]
pub struct TraceText {
    /// A run, or a path as `agent` sees it.
    pub subject: String,
    pub agent: String,
    pub version: Option<u64>,
    /// Earlier reads of the path are left out.
    pub since: Option<Timestamp>,
}

impl Request for TraceText {
    type Reply = TraceReport;
    const ACTIVITY: Option<&str> = READING;
}

/// Its paths are the operator's.
#[derive(Serialize, Deserialize)]
pub struct TraceReport {
    /// The runs that it came from, the latest first.
    pub origins: Listed<TracedRun>,
    /// The runs that it went to, the earliest first.
    pub effects: Listed<TracedRun>,
    pub notes: Vec<String>,
    /// The runs to take back, the latest first.
    pub undo: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct TracedRun {
    /// A mount has one too. A person's undo or restore may not.
    pub run: Option<String>,
    pub agent: String,
    pub marks: Marks,
    pub read: Vec<TracedFile>,
    pub called: Vec<TracedCall>,
    pub wrote: Vec<TracedFile>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TracedFile {
    pub path: String,
    pub version: Option<u64>,
    pub sha256: Option<String>,
    pub marks: Marks,
}

/// Or a connection, as `network/HOST`.
#[derive(Clone, Serialize, Deserialize)]
pub struct TracedCall {
    pub path: String,
    pub effect: Option<Effect>,
    /// The start of their JSON.
    pub args: String,
    pub times: usize,
}

#[derive(Serialize, Deserialize)]
pub struct SuggestPolicy {
    pub setup: Setup,
    pub agent: String,
    pub since: Option<Timestamp>,
}

impl Request for SuggestPolicy {
    /// A part of a config.
    type Reply = String;
    const ACTIVITY: Option<&str> = READING;
}

#[derive(Serialize, Deserialize)]
pub struct TestPolicy {
    pub setup: Setup,
    /// For messages.
    pub file: String,
    pub text: String,
    /// Those that it names.
    pub variables: Variables,
    /// None means every agent that it has a table for.
    pub agent: Option<String>,
    pub since: Option<Timestamp>,
}

impl Request for TestPolicy {
    type Reply = PolicyReport;
    const ACTIVITY: Option<&str> = READING;
}

#[derive(Default, Serialize, Deserialize)]
pub struct PolicyReport {
    /// How many calls and connections were judged, and what became of them and of files.
    pub calls: usize,
    pub refused: usize,
    pub held: usize,
    /// The first of those.
    pub stopped: Vec<Stopped>,
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Stopped {
    pub time: Timestamp,
    pub agent: String,
    pub run: Option<String>,
    pub path: String,
    pub verdict: Stoppage,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stoppage {
    Refused,
    Held,
}
