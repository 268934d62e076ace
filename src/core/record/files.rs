//! The records of what an agent did with files, and of what it did not find.

use std::ops::Not;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::IntoStaticStr;

use super::parts::{HEX, RecordPath, SHA256};
use crate::marks::Marks;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Read {
    #[serde(flatten)]
    pub path: RecordPath,
    /// When it was opened. The record is written a little later.
    #[schemars(extend("format" = "date-time"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opened: Option<String>,
    /// The version that a file in memory had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    /// Of a document's content, unless that is over 16 MiB.
    #[schemars(pattern(SHA256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// Those that it gave its reader.
    #[serde(default, skip_serializing_if = "Marks::is_empty")]
    pub marks: Marks,
}

impl Read {
    pub fn new(path: RecordPath) -> Self {
        Self { path, opened: None, version: None, sha256: None, marks: Marks::NONE }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Write {
    #[serde(flatten)]
    pub path: RecordPath,
    /// The file's size after the save.
    pub size: u64,
    /// The bytes that an append added.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub appended: Option<usize>,
    /// The file was changed in place, and may still hold some of what it held.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
    /// The version that was restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_version: Option<u64>,
    /// The version that the save made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rename {
    #[serde(flatten)]
    pub path: RecordPath,
    /// The path before the rename.
    pub from: String,
    /// The exact bytes of a `from` that is not UTF-8.
    #[schemars(pattern(HEX))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_hex: Option<String>,
    /// The file's version under its new name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    /// The rename swapped two names.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub exchange: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Restore {
    #[serde(flatten)]
    pub path: RecordPath,
    /// The version that was restored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_version: Option<u64>,
    /// The time that was restored to.
    #[schemars(extend("format" = "date-time"))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    /// The person who decided, if it was not the agent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pack {
    /// The action's.
    pub path: String,
    /// What the pack held.
    // Untyped, since redacting can put asterisks for any number or name in an item.
    #[schemars(with = "Vec<PackItem>")]
    pub items: Vec<Value>,
    /// The tokens that it could use.
    pub budget: usize,
    /// The tokens that it used.
    pub tokens: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PackItem {
    #[serde(flatten)]
    pub path: RecordPath,
    /// Its first line.
    pub line: u32,
    /// Its last line.
    pub last_line: u32,
    /// The file's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    /// Of the item's text, if its file has no version.
    #[schemars(pattern(SHA256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// Those that it gave its reader.
    #[serde(default, skip_serializing_if = "Marks::is_empty")]
    pub marks: Marks,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Miss {
    // That which is missing, or the action that lacks the flag.
    #[serde(flatten)]
    pub path: Option<RecordPath>,
    /// What was not found.
    pub what: Missing,
    /// The flag or command that was not found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Missing {
    Path,
    Flag,
    Command,
}

impl Missing {
    pub fn name(self) -> &'static str {
        self.into()
    }
}
