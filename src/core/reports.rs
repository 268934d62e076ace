//! What the store and the search index are asked and report, as plain data for any client.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;

use crate::action::Effect;
use crate::record::Kind;

const MAX_PROBLEMS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum EngineKind {
    Sqlite,
    Postgres,
}

#[derive(Serialize, Deserialize)]
pub struct StoreHealth {
    pub engine: EngineKind,
    pub available: bool,
    /// When it ceased to be available, and why.
    pub since: Option<Timestamp>,
    pub error: Option<String>,
}

/// What is left empty selects everything.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    pub agents: Vec<String>,
    pub run: Option<String>,
    pub kinds: Vec<Kind>,
    /// Only calls and results have one.
    pub effects: Vec<Effect>,
    /// A pattern, as in a grant.
    pub path: Option<String>,
    pub only_failures: bool,
    pub since: Option<Timestamp>,
    /// Exclusive.
    pub until: Option<Timestamp>,
}

/// The end of a chain at some moment. Its hash vouches for every record up to it.
#[derive(Serialize, Deserialize)]
pub struct Head {
    pub agent: String,
    pub seq: u64,
    pub sha256: String,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Findings {
    pub agents: usize,
    pub records: usize,
    pub archives: usize,
    pub blobs: usize,
    /// A line for each record or blob that was blanked.
    pub redactions: Vec<String>,
    pub problems: Vec<String>,
    pub unlisted_problems: usize,
}

impl Findings {
    pub fn complain(&mut self, agent: &str, problem: &str) {
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(format!("{agent}: {problem}"));
        } else {
            self.unlisted_problems += 1;
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Archived {
    pub path: String,
    pub records: usize,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Redacted {
    pub records: usize,
    pub blobs: usize,
    /// Episodes, and reports of runs.
    pub summaries: usize,
    /// Long outputs that were kept in a pad.
    pub outputs: usize,
    /// Those that held the text, and were withdrawn.
    pub requests: usize,
    /// Reviews and clones, which are not searched.
    pub held: usize,
}

/// Of indexing.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Progress {
    pub passages: usize,
    /// `None` without a model.
    pub embedded: Option<usize>,
    /// Whether some files have yet to be read.
    pub is_reading: bool,
}

impl Progress {
    pub fn is_done(&self) -> bool {
        !self.is_reading && self.embedded.is_none_or(|embedded| embedded == self.passages)
    }
}
