//! The records of calls, their refusals, and their questions to a person.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Outcome;
use super::parts::{Blob, Digested, RecordPath, SHA256};
use crate::action::Effect;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    /// The action's.
    pub path: String,
    /// What a call of the action may do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub effect: Option<Effect>,
    /// What the source calls the action, such as `POST /pets`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
    #[serde(flatten)]
    pub arguments: Arguments,
    /// The call needed `--confirm`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub confirmed: bool,
    /// It was not sent: its result is that of a run which is being replayed, or of `approve --send`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub replayed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Arguments {
    /// All of them, or those that fit.
    pub args: Map<String, Value>,
    /// Of all the arguments, if `args` could not hold them.
    #[schemars(pattern(SHA256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args_sha256: Option<String>,
    /// The size of what `args_sha256` covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub args_bytes: Option<usize>,
    /// A blob under `args_sha256` holds the arguments.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub args_kept: bool,
    /// The call's reserved flags, such as `all_pages`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub options: Map<String, Value>,
    #[serde(skip)]
    pub blob: Option<Blob>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum CallResult {
    Ended {
        /// The action's.
        path: String,
        /// The `seq` of the call.
        call: u64,
        /// What a call of the action may do.
        #[serde(skip_serializing_if = "Option::is_none")]
        effect: Option<Effect>,
        /// The exit code.
        exit: u8,
        /// The HTTP status of the last answer.
        #[serde(skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
        /// How long it took, in milliseconds.
        ms: u64,
        #[serde(flatten)]
        output: Output,
        /// The start of what its source printed there, such as the body of an error.
        #[serde(skip_serializing_if = "Option::is_none")]
        stderr: Option<String>,
        /// Why it failed.
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<String>,
    },
    /// The daemon ended during the call.
    CutOff {
        /// The action's.
        path: String,
        /// The `seq` of the call.
        call: u64,
        /// Always `unknown`.
        outcome: Outcome,
        /// Says that the call may have taken effect.
        error: String,
    },
}

impl CallResult {
    /// The `seq` of its call.
    pub fn call(&self) -> u64 {
        let (Self::Ended { call, .. } | Self::CutOff { call, .. }) = self;
        *call
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Output {
    /// What it printed, if that is short text.
    #[serde(rename = "output")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(flatten)]
    pub digested: Digested,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Denied {
    File {
        #[serde(flatten)]
        path: RecordPath,
        /// The file operation that was refused.
        operation: String,
        /// Why it was refused.
        reason: String,
    },
    /// A call, or a further page of one, which has no arguments.
    Call {
        /// The action's.
        path: String,
        #[serde(flatten)]
        arguments: Option<Arguments>,
        /// Why it was refused.
        reason: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// The action that asks.
    pub path: String,
    /// The question's number.
    pub id: u64,
    /// What has become of the question.
    pub state: ApprovalState,
    /// What was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    // Those of a call that is held.
    #[serde(flatten)]
    pub arguments: Option<Arguments>,
    /// Who decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// Why it was denied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Until when the agent's other calls of the action are approved too.
    #[schemars(extend("format" = "date-time"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<String>,
    /// The question whose standing approval let this one through.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standing: Option<u64>,
}

impl Approval {
    pub fn new(path: &str, id: u64, state: ApprovalState) -> Self {
        let path = path.to_owned();
        Self {
            path,
            id,
            state,
            text: None,
            arguments: None,
            by: None,
            reason: None,
            until: None,
            standing: None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalState {
    Asked,
    Approved,
    Denied,
    Answered,
    Withdrawn,
    Collected,
    Revoked,
}
