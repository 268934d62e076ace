//! Taking back a run's changes to memory.

use serde::{Deserialize, Serialize};

use super::Request;

#[derive(Serialize, Deserialize)]
pub struct UndoRun {
    pub run: String,
    /// Who decides.
    pub by: String,
}

impl Request for UndoRun {
    type Reply = ();
}
