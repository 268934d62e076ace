//! What is put to a person, and what they say.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::marks::Marks;
use crate::record::{Arguments, hex};

/// The reason for a denial that is no person's.
pub const WRONG_CODES: &str = "three wrong approval codes were given";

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
    /// A standing approval let it go, so no person has seen it.
    Waived,
    /// With the person's reason, if they gave one.
    Denied(Option<String>),
    /// It was approved and sent for a caller that had gone.
    Sent(SentCall),
    /// It fits the question's schema.
    Answered(Value),
    /// Nobody decided in time.
    Unanswered,
}

/// What came of a call that `ctxfs approve --send` made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SentCall {
    pub exit: u8,
    pub stderr: String,
    #[serde(skip)]
    pub stdout: Vec<u8>,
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
    /// Set for a call that is held, and not for a question.
    pub call: Option<HeldCall>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct HeldCall {
    /// The rules that hold it. A standing approval covers the calls that no other rule holds.
    pub rules: Vec<String>,
    /// The words that make the identical call, if they are few.
    pub words: Option<String>,
    /// What it takes to send it without its caller, if that can be kept.
    pub request: Option<Value>,
    /// The [`task_hash`] of the run that asked last, if that has a task.
    pub task: Option<String>,
    /// For the history.
    #[serde(skip)]
    pub arguments: Arguments,
}

impl HeldCall {
    /// If so, its result is no answer there: that task may need the same thing done again.
    pub fn is_for_other_task(&self, task: Option<&str>) -> bool {
        self.task.as_deref().zip(task).is_some_and(|(own, other)| own != other)
    }
}

pub fn task_hash(task: &str) -> String {
    hex(&Sha256::digest(task.trim()))
}

impl ApprovalRequest {
    pub fn task(&self) -> Option<&str> {
        self.call.as_ref()?.task.as_deref()
    }

    /// What may be kept or passed on of its question.
    pub fn public_text(&self) -> &str {
        if self.is_private { "(private)" } else { &self.question.text }
    }

    /// One that outlasts its caller, for a later call with the same `path` and `request`.
    pub fn lasting(path: &str, question: Question, request: Value, wait: Duration) -> Self {
        Self {
            path: path.to_owned(),
            question,
            lifetime: LIFETIME,
            wait: wait.min(MAX_WAIT),
            identity: Some(identity(path, request)),
            is_private: false,
            call: None,
        }
    }
}

/// The same for identical requests.
pub fn identity(path: &str, request: Value) -> String {
    let mut request = json!([path, request]);
    request.sort_all_objects();
    hex(&Sha256::digest(request.to_string()))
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
    /// The run that asked last.
    pub run: Option<String>,
    /// The start of that run's task.
    pub task: Option<String>,
    /// Whether that run is known to have ended.
    pub run_ended: bool,
    /// The agent's line in `state/status`.
    pub status: Option<String>,
    /// Whether it is a call that is held, and not a question.
    pub is_call: bool,
}

impl Waiting {
    /// The words after `ctxfs` by which a person agrees to it.
    pub fn command_to_agree(&self) -> String {
        let id = self.id;
        match self.question.schema {
            Some(_) => format!("answer {id} TEXT"),
            None if self.is_call && self.run_ended => format!("approve --send {id}"),
            None => format!("approve {id}"),
        }
    }
}

/// What a person decided, while the agent has yet to collect it.
pub struct Decided {
    pub request: Waiting,
    pub call: Option<HeldCall>,
    /// `None` while it is being sent.
    pub verdict: Option<Verdict>,
    /// Those of the run that asked, whose words the request holds.
    pub marks: Marks,
}

/// Lets an agent's calls of one action go, where the same rules hold them. It has its request's `id`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standing {
    pub id: u64,
    pub agent: String,
    pub path: String,
    pub until: Timestamp,
    pub by: Option<String>,
    /// It is for the one call that was asked for, which has not been repeated yet.
    pub once: bool,
}

/// What `notify` gets, and the agent never sees.
pub struct Invitation {
    /// Of the link to the request.
    pub signature: String,
    pub code: String,
}

/// What came of a code that a caller gave.
pub enum CodeCheck {
    /// The request is decided, by this code or before it.
    Decided,
    /// With how many more tries there are.
    Wrong(u64),
    NoRequest,
    /// The agent has given too many wrong ones of late.
    Barred,
}
