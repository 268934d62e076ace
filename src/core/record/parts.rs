//! What records of several kinds have in common.

use std::ops::Not;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::hex;

pub(super) const SHA256: &str = "^[0-9a-f]{64}$";
pub(super) const HEX: &str = "^([0-9a-f]{2})+$";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RecordPath {
    /// From the root of the agent's view.
    pub path: String,
    /// The exact bytes of a path that is not UTF-8.
    #[schemars(pattern(HEX))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_hex: Option<String>,
}

impl RecordPath {
    /// JSON holds only Unicode, so any other path also gets its exact bytes.
    pub fn new(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref().as_os_str();
        let path_hex = path.to_str().is_none().then(|| hex(path.as_encoded_bytes()));
        Self { path: path.to_string_lossy().into_owned(), path_hex }
    }
}

/// What is too large for a record, and is kept beside it. Its secrets are masked already.
#[derive(Clone, Debug, PartialEq)]
pub struct Blob {
    pub sha256: String,
    pub bytes: Vec<u8>,
}

// Content that the record names by its hash. All is empty where the record holds it itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Digested {
    /// Of the output or the turn.
    #[schemars(pattern(SHA256))]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<String>,
    /// The size of what `sha256` covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<usize>,
    /// A blob under `sha256` holds the content.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub kept: bool,
    #[serde(skip)]
    pub blob: Option<Blob>,
}

impl Digested {
    pub fn kept(bytes: Vec<u8>) -> Self {
        let sha256 = hex(&Sha256::digest(&bytes));
        Self {
            sha256: Some(sha256.clone()),
            bytes: Some(bytes.len()),
            kept: true,
            blob: Some(Blob { sha256, bytes }),
        }
    }

    /// The hash under which the store has the content, unless it was dropped.
    pub fn blob_name(&self) -> Option<&str> {
        self.sha256.as_deref().filter(|_| self.kept)
    }
}

/// One record or blob that was blanked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Blanked {
    /// The record's. A blob has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// Of the record or blob as it was written.
    #[schemars(pattern(SHA256))]
    pub sha256: String,
    /// Of what it holds since.
    #[schemars(pattern(SHA256))]
    pub blanked_sha256: String,
}
