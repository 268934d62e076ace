//! What a daemon says of itself. `ctxfs status --format json` prints these types.

use serde::{Deserialize, Serialize};

use super::Request;
use ctxfs_core::health::Health;
use ctxfs_core::run;

#[derive(Serialize, Deserialize)]
pub struct GetStatus;

impl Request for GetStatus {
    type Reply = Status;
}

#[derive(Serialize, Deserialize)]
pub struct Status {
    /// `None` if no daemon is running.
    pub pid: Option<u32>,
    pub config: String,
    pub data: String,
    pub views: Vec<ViewStatus>,
    pub runs: Vec<RunStatus>,
    pub sources: Vec<Health>,
    pub store: Option<ctxfs_core::reports::StoreHealth>,
}

#[derive(Serialize, Deserialize)]
pub struct RunStatus {
    pub run: String,
    pub agent: String,
    pub kind: run::Kind,
    pub seconds: u64,
    pub tokens: u64,
    pub waiting_for_person: bool,
    /// The last line of its `state/status`.
    pub status: String,
}

#[derive(Serialize, Deserialize)]
pub struct ViewStatus {
    pub agent: String,
    pub path: String,
    /// The last line of its `state/status`.
    pub status: String,
}
