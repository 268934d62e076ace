//! The records of a confined run: its start and end, its programs, connections and turns.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::calls::Output;
use super::parts::Digested;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum Run {
    Start {
        /// The run's program and its arguments.
        command: Vec<String>,
        /// What the run was given to do.
        #[serde(skip_serializing_if = "Option::is_none")]
        task: Option<String>,
    },
    End {
        /// The exit code.
        #[serde(skip_serializing_if = "Option::is_none")]
        exit: Option<u8>,
        /// How the run ended.
        #[serde(skip_serializing_if = "Option::is_none")]
        outcome: Option<Outcome>,
        /// What the run made or changed that tools on the host run by themselves.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        autoruns: Vec<String>,
        /// How long it took, in milliseconds.
        ms: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Done,
    Failed,
    Timeout,
    Idle,
    Banned,
    MaxTokens,
    Unfinished,
    Unknown,
}

impl Outcome {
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
    /// The HTTP status of the reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// How long it took, in milliseconds.
    pub ms: u64,
    /// As the model reported them.
    pub input_tokens: u64,
    /// As the model reported them.
    pub output_tokens: u64,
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
