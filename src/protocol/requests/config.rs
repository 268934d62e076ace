//! Applying a config, and loading what it names.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use super::{LOADING, Request, Streaming};
use ctxfs_config::{Telemetry, Variables};
use ctxfs_core::health::{Health, Synced};
use ctxfs_core::reports::Progress;

/// The caller's config, and its values of the variables that the config names.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub config: OsString,
    pub variables: Variables,
    pub telemetry: Option<Telemetry>,
    /// The caller's `TRACEPARENT`.
    pub trace_parent: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Reload {
    pub setup: Setup,
}

impl Request for Reload {
    type Reply = Reloaded;
    const ACTIVITY: Option<&str> = Some(LOADING);
}

#[derive(Serialize, Deserialize)]
pub struct Reloaded {
    pub sources: Vec<Health>,
    /// What live views have lost until the config is corrected, and why.
    pub withheld: Vec<String>,
    /// The variables that now have another value in the live views.
    pub changed: Vec<String>,
}

/// Gives a failed source another try at loading, as after a sign-in.
#[derive(Serialize, Deserialize)]
pub struct RetrySource {
    pub source: String,
}

impl Request for RetrySource {
    type Reply = ();
}

#[derive(Serialize, Deserialize)]
pub struct SyncMirrors {
    pub setup: Setup,
    /// None means all.
    pub sources: Vec<String>,
}

impl Request for SyncMirrors {
    type Reply = Vec<SyncedMirror>;
    const ACTIVITY: Option<&str> = Some("Fetching");
}

#[derive(Serialize, Deserialize)]
pub struct SyncedMirror {
    pub name: String,
    pub outcome: ctxfs_core::error::Result<Synced>,
}

/// Its stream ends once everything is indexed.
#[derive(Serialize, Deserialize)]
pub struct BuildIndex {
    pub setup: Setup,
}

impl Request for BuildIndex {
    type Reply = ();
    const ACTIVITY: Option<&str> = Some(LOADING);
}

impl Streaming for BuildIndex {
    type Item = Progress;
    const DISCONNECTED: &str =
        "the daemon stopped; run `ctxfs index` again, and it goes on from there";
}
