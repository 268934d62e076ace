//! What is put to a person, and what they say.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::record::hex;

/// How long a command waits for a person. Agents' shells give up soon after.
pub const MAX_WAIT: Duration = Duration::from_secs(60);
/// The most that is put to a person at once.
pub const MAX_QUESTION_KIB: usize = 256;
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub text: String,
    /// JSON Schema for the answer. Without one, the person only approves or denies.
    pub schema: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Approved,
    Denied,
    /// It fits the question's schema.
    Answered(Value),
    /// Nobody decided in time.
    Unanswered,
}

/// A question on its way into the queue.
#[derive(Clone)]
pub struct ApprovalRequest {
    /// The action that it comes from.
    pub path: String,
    pub question: Question,
    /// How long it stays in the queue.
    pub lifetime: Duration,
    /// How long the caller waits.
    pub wait: Duration,
    /// With this, it outlasts its caller, and the agent's next request of the same identity
    /// takes its place in the queue or collects its verdict.
    pub identity: Option<String>,
    /// Whether its text is kept out of the history, from which nothing can be purged.
    pub is_private: bool,
}

impl ApprovalRequest {
    /// One that outlasts its caller, for a later call with the same `path` and `request`.
    pub fn lasting(path: &str, question: Question, request: Value, wait: Duration) -> Self {
        let mut request = json!([path, request]);
        request.sort_all_objects();
        Self {
            path: path.to_owned(),
            question,
            lifetime: LIFETIME,
            wait: wait.min(MAX_WAIT),
            identity: Some(hex(&Sha256::digest(request.to_string()))),
            is_private: false,
        }
    }
}

/// A question in the queue. No `id` is used twice.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Waiting {
    pub id: u64,
    pub agent: String,
    pub path: String,
    #[serde(flatten)]
    pub question: Question,
    pub asked: Timestamp,
    pub expires: Timestamp,
}
