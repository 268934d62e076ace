//! Reading, checking and pruning the history.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Request, Streaming};
use ctxfs_core::reports::{Archived, Findings, Head, Redacted, Selection};

#[derive(Serialize, Deserialize)]
pub struct ReadHistory {
    pub selection: Selection,
    pub last: Option<usize>,
    /// The stream then never ends.
    pub follow: bool,
}

impl Request for ReadHistory {
    type Reply = ();
}

impl Streaming for ReadHistory {
    /// A page of records, exactly as they are stored.
    type Item = Vec<String>;
}

/// The paths, flags and commands that agents tried and did not find.
#[derive(Serialize, Deserialize)]
pub struct RankMisses {
    pub agents: Vec<String>,
    pub since: Option<Timestamp>,
}

impl Request for RankMisses {
    /// The most frequent comes first.
    type Reply = Vec<RankedMiss>;
}

#[derive(Serialize, Deserialize)]
pub struct RankedMiss {
    pub count: usize,
    pub what: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub agents: BTreeSet<String>,
    pub last: String,
}

#[derive(Serialize, Deserialize)]
pub struct ExportTraces {
    /// Its kinds are ignored.
    pub selection: Selection,
    pub last: Option<usize>,
}

impl Request for ExportTraces {
    type Reply = ();
}

impl Streaming for ExportTraces {
    type Item = Trace;
}

/// A line or a call, with what came of it.
#[derive(Serialize, Deserialize)]
pub struct Trace {
    pub task: Option<String>,
    /// `None` if a call's arguments are no longer all there.
    pub command: Option<String>,
    pub output: Option<String>,
    pub exit: Option<u8>,
    pub error: Option<String>,
    pub agent: String,
    pub run: Option<String>,
    pub time: String,
}

#[derive(Serialize, Deserialize)]
pub struct GetHeads;

impl Request for GetHeads {
    type Reply = Vec<Head>;
}

#[derive(Serialize, Deserialize)]
pub struct VerifyHistory {
    pub against: Vec<Head>,
}

impl Request for VerifyHistory {
    type Reply = Findings;
    const ACTIVITY: Option<&str> = Some("Verifying the history");
}

#[derive(Serialize, Deserialize)]
pub struct ArchiveHistory {
    pub before: Timestamp,
}

impl Request for ArchiveHistory {
    type Reply = Vec<Archived>;
    const ACTIVITY: Option<&str> = Some("Archiving the history");
}

#[derive(Serialize, Deserialize)]
pub struct GetBlob {
    pub sha256: String,
}

impl Request for GetBlob {
    type Reply = Blob;
}

/// It travels as Base64.
pub struct Blob(pub Vec<u8>);

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let encoded = String::deserialize(deserializer)?;
        BASE64_STANDARD.decode(encoded).map(Self).map_err(de::Error::custom)
    }
}

#[derive(Serialize, Deserialize)]
pub struct DropBlob {
    pub sha256: String,
}

impl Request for DropBlob {
    type Reply = ();
}

#[derive(Serialize, Deserialize)]
pub struct Redact {
    pub texts: Vec<String>,
}

impl Request for Redact {
    type Reply = RedactReport;
    const ACTIVITY: Option<&str> = Some("Redacting the history");
}

#[derive(Serialize, Deserialize)]
pub struct RedactReport {
    pub redacted: Redacted,
    /// The index of each text that was not found.
    pub missing: Vec<usize>,
}
