//! Mounting a view, and using one without a mount.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

use super::{LOADING, Request, Setup};
use ctxfs_core::health::Health;
use ctxfs_core::reports::Redacted;

#[derive(Serialize, Deserialize)]
pub struct MountView {
    pub setup: Setup,
    pub agent: String,
    /// A canonical path.
    pub point: OsString,
    pub appears_as: Option<OsString>,
    pub allow_other: bool,
    /// The view and the connection end together.
    pub attached: bool,
}

impl Request for MountView {
    type Reply = Vec<Health>;
    const ACTIVITY: Option<&str> = Some(LOADING);
}

#[derive(Serialize, Deserialize)]
pub struct UnmountView {
    pub point: OsString,
}

impl Request for UnmountView {
    /// Whether the daemon had a view there.
    type Reply = bool;
}

/// A path as an agent sees it, or under one of the daemon's mounts.
#[derive(Serialize, Deserialize)]
pub struct ViewPath {
    pub setup: Setup,
    pub agent: String,
    pub path: OsString,
}

#[derive(Serialize, Deserialize)]
pub struct ListFolder(pub ViewPath);

impl Request for ListFolder {
    type Reply = Vec<OsString>;
    const ACTIVITY: Option<&str> = Some(LOADING);
}

/// The content follows the reply, in the call channel's `stdout`, `error` and `end` frames.
#[derive(Serialize, Deserialize)]
pub struct ReadFile(pub ViewPath);

impl Request for ReadFile {
    type Reply = ();
    const ACTIVITY: Option<&str> = Some(LOADING);
}

/// A call follows the reply, as on a mount's call channel.
#[derive(Serialize, Deserialize)]
pub struct CallAction(pub ViewPath);

impl Request for CallAction {
    /// The action's path from the root.
    type Reply = String;
    const ACTIVITY: Option<&str> = Some(LOADING);
}

#[derive(Serialize, Deserialize)]
pub struct Purge(pub ViewPath);

impl Request for Purge {
    type Reply = PurgeReport;
    const ACTIVITY: Option<&str> = Some("Purging");
}

#[derive(Serialize, Deserialize)]
pub struct PurgeReport {
    /// Each with the number of versions that it lost.
    pub paths: Vec<(String, usize)>,
    /// Where some of the content still is.
    pub survivors: Vec<String>,
    /// Other files that once had the name.
    pub namesakes: Vec<String>,
    pub redacted: Redacted,
    /// Agents whose records hold the text, though they could not read the file.
    pub also_held_by: Vec<String>,
}
