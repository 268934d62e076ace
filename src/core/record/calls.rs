//! The records of calls, their refusals, and their questions to a person.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Outcome;
use super::parts::{Blob, Digested, RecordPath, SHA256};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    /// The action's.
    pub path: String,
    #[serde(flatten)]
    pub arguments: Arguments,
    /// The call needed `--confirm`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub confirmed: bool,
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
        /// The exit code.
        exit: u8,
        /// How long it took, in milliseconds.
        ms: u64,
        #[serde(flatten)]
        output: Output,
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalState {
    Asked,
    Approved,
    Denied,
    Answered,
    Withdrawn,
}
