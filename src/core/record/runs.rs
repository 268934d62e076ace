//! The records of a confined run: its start and end, its programs, connections and turns.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantArray};

use super::calls::Output;
use super::parts::Digested;
use crate::run::Kind;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Run {
    Start(RunStart),
    End(RunEnd),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunStart {
    /// The run's program and its arguments.
    pub command: Vec<String>,
    /// What the run was given to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<String>,
    /// How it was started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<Kind>,
    /// The session of `ctxfs exec`. Each of its lines starts and ends the same run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// The run whose recorded results answer this one's calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay_of: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunEnd {
    /// The exit code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<u8>,
    /// How the run ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<Outcome>,
    /// Why it is not done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// What the run made or changed that tools on the host run by themselves.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub autoruns: Vec<String>,
    /// How long it took, in milliseconds.
    pub ms: u64,
    /// The agent's last line in `state/status`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_status: Option<String>,
    /// The first of the files that it changed in its workspace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<String>,
    /// How many more of those there are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_changed: Option<usize>,
    /// The branch that its checkout came back as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub branch: Option<String>,
    /// That branch's last commit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    #[serde(flatten)]
    pub output: Output,
}

/// What a person did with the work that a run left for review.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    /// The run whose work it is.
    pub of: String,
    /// Who decided.
    pub by: String,
    /// Whether it was applied. If not, it was discarded.
    pub applied: bool,
    /// How many files that concerned.
    pub files: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Undo {
    /// The run whose changes were taken back.
    pub of: String,
    /// Who decided.
    pub by: String,
    /// How many paths were changed back.
    pub files: usize,
    /// How many were left alone, since someone else had changed them.
    pub skipped: usize,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Done,
    Failed,
    Timeout,
    Idle,
    Banned,
    MaxTokens,
    MaxCost,
    Killed,
    Diverged,
    Unfinished,
    Unknown,
}

impl Outcome {
    pub fn all() -> &'static [Self] {
        Self::VARIANTS
    }

    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Exec {
    /// A line of `ctxfs exec` or `ctxfs mcp` has ended.
    Line {
        /// The line of shell.
        line: String,
        /// The exit code.
        exit: u8,
        /// How long it took, in milliseconds.
        ms: u64,
        #[serde(flatten)]
        output: Output,
    },
    /// A confined run is about to start a program.
    Program {
        /// Its path.
        program: String,
        /// Its arguments.
        args: Vec<String>,
        /// Some of the arguments are missing.
        #[serde(default, skip_serializing_if = "Not::not")]
        cut: bool,
        /// The rule that kept the program from running.
        #[serde(skip_serializing_if = "Option::is_none")]
        banned: Option<String>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Connect {
    /// The host that was asked for.
    pub host: String,
    /// The port that was asked for.
    pub port: u16,
    /// The HTTP method.
    pub method: String,
    /// The request was for the agent's model.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub model: bool,
    /// Whether the connection was granted.
    pub allowed: bool,
    /// The address that was connected to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// Why it failed, though it was granted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Why it was refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    /// The HTTP method.
    pub method: String,
    /// Where the request went.
    pub endpoint: String,
    /// The model that answered, if the reply or the path names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The HTTP status of the reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// How long it took, in milliseconds.
    pub ms: u64,
    /// Those of the request that were not read from the model's cache.
    pub input_tokens: u64,
    /// Those of the request that were.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub cached_tokens: u64,
    /// Those of the reply.
    pub output_tokens: u64,
    /// What it cost, by the config's `prices`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
    /// A part of the request or the reply is missing.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub cut: bool,
    /// The body of the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    /// The body of the reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply: Option<String>,
    #[serde(flatten)]
    pub digested: Digested,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
