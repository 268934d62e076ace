//! A person's look at agents and memory. It leaves no record, and makes no call.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Request, Setup};
use ctxfs_core::marks::Marks;

/// Links to requests begin with this URL, for as long as the connection lasts.
#[derive(Serialize, Deserialize)]
pub struct AnnounceConsole {
    pub url: String,
}

impl Request for AnnounceConsole {
    type Reply = ();
}

/// Those that the config names, and those of its globs that have a history.
#[derive(Serialize, Deserialize)]
pub struct ListAgents(pub Setup);

impl Request for ListAgents {
    type Reply = Vec<String>;
}

#[derive(Serialize, Deserialize)]
pub struct DescribeAgent {
    pub setup: Setup,
    pub agent: String,
}

impl Request for DescribeAgent {
    type Reply = AgentReport;
}

#[derive(Serialize, Deserialize)]
pub struct AgentReport {
    /// Its `state/agent.json`.
    pub state: Value,
    /// Each limit's pattern, with its conditions and what it hides.
    pub limits: Vec<(String, Vec<String>)>,
    pub hidden: Vec<String>,
    pub confirm: Vec<String>,
    pub ask: Vec<String>,
    pub reachable: Vec<String>,
    /// What its model has cost in the last 24 hours.
    pub cost: f64,
    pub max_cost_per_day: Option<f64>,
}

#[derive(Serialize, Deserialize)]
pub struct Inspect {
    /// Without it, the config and the sources stay as they are.
    pub setup: Option<Setup>,
    pub agent: String,
    pub path: String,
}

impl Request for Inspect {
    type Reply = Inspected;
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Inspected {
    Folder { entries: Vec<FolderEntry>, more: usize },
    File(Excerpt),
}

#[derive(Serialize, Deserialize)]
pub struct FolderEntry {
    pub name: String,
    pub kind: String,
    /// These four are given in memory and the pad.
    pub size: Option<u64>,
    pub modified: Option<Timestamp>,
    pub marks: Marks,
    /// Why it may be out of date.
    pub stale: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Excerpt {
    /// With secrets masked.
    pub text: String,
    /// Why some or all of the file is missing.
    pub omitted: Option<String>,
    /// Why a memory may be out of date.
    pub stale: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct SearchAs {
    pub setup: Setup,
    pub agent: String,
    pub query: String,
}

impl Request for SearchAs {
    type Reply = Found;
}

#[derive(Serialize, Deserialize)]
pub struct Found {
    pub hits: Vec<FoundLine>,
    pub notes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct FoundLine {
    pub path: String,
    pub line: u32,
    pub text: String,
    /// When and by whom a memory was written.
    pub written: Option<String>,
    /// Why it may be out of date.
    pub stale: Option<String>,
    pub marks: Marks,
}

/// Those of a path in the operator's view, and the last of each file that was deleted below it.
#[derive(Serialize, Deserialize)]
pub struct ListVersions {
    pub path: String,
}

impl Request for ListVersions {
    /// The newest first.
    type Reply = Vec<FileVersion>;
}

#[derive(Serialize, Deserialize)]
pub struct FileVersion {
    pub path: String,
    pub number: u64,
    pub kind: String,
    pub size: u64,
    pub agent: String,
    pub run: Option<String>,
    pub saved: Timestamp,
    /// When it was replaced, renamed or deleted.
    pub ended: Option<Timestamp>,
    pub marks: Marks,
}

#[derive(Serialize, Deserialize)]
pub struct ReadVersion {
    pub path: String,
    pub number: u64,
}

impl Request for ReadVersion {
    type Reply = Excerpt;
}

#[derive(Serialize, Deserialize)]
pub struct RestoreVersion {
    pub path: String,
    pub number: u64,
    /// Who decides.
    pub by: String,
}

impl Request for RestoreVersion {
    type Reply = ();
}
