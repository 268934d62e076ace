//! The work that a run has left for a person to apply or discard.

use serde::{Deserialize, Serialize};

use super::Request;

#[derive(Serialize, Deserialize)]
pub struct DiffRun {
    pub run: String,
}

impl Request for DiffRun {
    type Reply = ();
}

#[derive(Serialize, Deserialize)]
pub struct ApplyRun {
    pub run: String,
    /// Who decides.
    pub by: String,
}

impl Request for ApplyRun {
    type Reply = ();
}

#[derive(Serialize, Deserialize)]
pub struct DiscardRun {
    pub run: String,
    /// Who decides.
    pub by: String,
}

impl Request for DiscardRun {
    type Reply = ();
}

/// What a run has left that awaits a person.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HeldWork {
    Review,
    Clone,
}
