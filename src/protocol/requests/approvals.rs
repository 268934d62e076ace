//! The requests and questions that wait for a person.

use serde::{Deserialize, Serialize};

use super::Request;
use ctxfs_core::approval::Waiting;

#[derive(Serialize, Deserialize)]
pub struct ListApprovals;

impl Request for ListApprovals {
    type Reply = Vec<Waiting>;
}

#[derive(Serialize, Deserialize)]
pub struct Decide {
    pub id: u64,
    pub decision: Decision,
}

impl Request for Decide {
    type Reply = ();
}

#[derive(Serialize, Deserialize)]
pub enum Decision {
    Approve,
    Deny,
    Answer(String),
}
