//! What is put to a person, and what they say.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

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
pub struct Petition {
    /// The action that it comes from.
    pub path: String,
    pub question: Question,
    /// How long it stays in the queue.
    pub lifetime: Duration,
    /// How long the caller waits.
    pub patience: Duration,
    /// With this, it outlasts its caller, and the agent's next petition of the same identity
    /// takes its place in the queue or collects its verdict.
    pub identity: Option<String>,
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
