//! A server as its client's config has it.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;

use super::client::Client;

/// What the servers of one file have in common.
pub struct Origin {
    pub client: Client,
    pub path: PathBuf,
    pub workspace: PathBuf,
    /// VS Code's `inputs`.
    pub inputs: Value,
}

#[derive(Clone)]
pub struct Server {
    /// As its client knows it.
    pub(super) name: String,
    pub(super) origin: Arc<Origin>,
    pub(super) entry: Value,
    pub(super) is_enabled: bool,
    pub(super) trusts_workspace: bool,
    /// Patterns.
    pub(super) denied_tools: Vec<String>,
}
