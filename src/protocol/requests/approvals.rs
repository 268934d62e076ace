//! The requests and questions that wait for a person.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Request, Setup};
use ctxfs_core::approval::{Standing, Waiting};

#[derive(Serialize, Deserialize)]
pub struct ListApprovals;

impl Request for ListApprovals {
    type Reply = Vec<Waiting>;
}

#[derive(Serialize, Deserialize)]
pub struct Decide {
    pub id: u64,
    pub decision: Decision,
    /// Who decides.
    pub by: String,
}

impl Request for Decide {
    /// What was decided on.
    type Reply = Waiting;
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Decision {
    /// With how long like calls are approved too.
    Approve(Option<Duration>),
    /// With a reason for the agent.
    Deny(Option<String>),
    Answer(String),
}

/// Approves a held call, and sends it without its caller.
#[derive(Serialize, Deserialize)]
pub struct SendHeld {
    pub setup: Setup,
    pub id: u64,
    /// How long like calls are approved too.
    pub lasting: Option<Duration>,
    pub by: String,
}

impl Request for SendHeld {
    type Reply = Sent;
    const ACTIVITY: Option<&str> = Some("Sending");
}

#[derive(Serialize, Deserialize)]
pub struct Sent {
    pub exit: u8,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Serialize, Deserialize)]
pub struct ListStanding;

impl Request for ListStanding {
    type Reply = Vec<Standing>;
}

#[derive(Serialize, Deserialize)]
pub struct Revoke {
    pub id: u64,
    pub by: String,
}

impl Request for Revoke {
    type Reply = ();
}

/// The request that a link of `notify` leads to, while that waits.
#[derive(Serialize, Deserialize)]
pub struct OpenLink {
    pub id: u64,
    pub signature: String,
}

impl Request for OpenLink {
    type Reply = Option<Waiting>;
}
