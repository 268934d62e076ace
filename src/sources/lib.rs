//! Where actions and documents come from: OpenAPI, GraphQL, MCP servers, commands, folders and mirrors.
//!
//! The [`Registry`] loads each configured source as a [`Source`], and keeps it for as long as its
//! settings stay the same. Other crates ask a source for its [`Capabilities`], never for its kind.
//! Sources know nothing of grants or of the history.

mod cache;
mod capabilities;
mod commands;
mod draft;
pub mod effect;
mod file_state;
pub mod folder;
mod graphql;
mod inputs;
pub mod json;
pub mod mcp;
pub mod mirror;
pub mod names;
pub mod openapi;
mod paging;
mod per_agent;
pub mod process;
#[cfg(test)]
mod properties;
pub mod raw_json;
mod registry;
mod relay;
mod static_source;
#[cfg(test)]
mod tests;
mod text;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use tokio_util::sync::CancellationToken;

pub use self::capabilities::{Capabilities, Documents};
pub use self::inputs::discover_inputs;
pub use self::registry::{ConfiguredSource, Load, Loading, Registry};
use ctxfs_config::ToolSettings;
use ctxfs_core::action::Action;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::event::{Change, Feed};
use ctxfs_core::health::{Freshness, Synced, Unconverted};
use ctxfs_core::node::{NodeId, NodeRef};
use ctxfs_core::secret::Secrets;
use ctxfs_net::oauth;

/// What the daemon lends to every source.
#[derive(Clone)]
pub struct SourceContext {
    /// For caches and logs.
    pub data_dir: PathBuf,
    pub secrets: Secrets,
    pub feed: Feed,
}

impl SourceContext {
    /// Tells every view that a source offers other actions or documents than before.
    fn announce(&self, source: &str) {
        let knowledge = Path::new("knowledge");
        let folder = NodeId::of_folder(knowledge);
        // The README of `tools` counts the actions of all sources.
        self.feed.announce(&Change::Tree("tools".into()), None);
        self.feed.announce(&Change::Tree(knowledge.join(source)), None);
        self.feed.announce(&Change::Entry { folder, name: source.into() }, None);
    }
}

impl From<&SourceContext> for oauth::TokenStore {
    fn from(context: &SourceContext) -> Self {
        Self { data_dir: context.data_dir.clone(), secrets: context.secrets.clone() }
    }
}

/// A loaded source. Its methods run on FUSE threads, unless they are async or say that they may wait.
#[async_trait]
pub trait Source: Send + Sync {
    /// The same `Arc` until the actions change, which the source announces as
    /// `Change::Tree("tools")`.
    fn catalog(&self) -> Arc<Catalog> {
        Arc::default()
    }

    /// The catalog as it is for `agent`, to whom a source may offer actions of its own.
    fn catalog_for(&self, _agent: &Arc<str>) -> Arc<Catalog> {
        self.catalog()
    }

    /// The same source under an agent's own credentials. `label` tells its files from the others'.
    fn variant(&self, _tool: &ToolSettings, _label: &str) -> Result<Arc<dyn Source>> {
        Err(Error::invalid("this source takes no credentials"))
    }

    /// The folder `knowledge/<source>`, as `agent` reads it.
    fn documents(&self, _agent: &Arc<str>) -> Option<NodeRef> {
        None
    }

    /// The folder of the host that it serves. Canonical.
    fn host_folder(&self) -> Option<&Path> {
        None
    }

    /// The files that it leaves out for their credentials, and what each is. It may wait.
    fn withheld(&self) -> Vec<(PathBuf, &'static str)> {
        Vec::new()
    }

    /// Its sign-in with an OAuth server, if it has one.
    fn oauth(&self) -> Option<Arc<oauth::Session>> {
        None
    }

    /// What is wrong with the source as a whole just now.
    fn fault(&self) -> Option<Error> {
        None
    }

    /// Says so if its server is refusing its credentials.
    fn refusal(&self) -> Option<String> {
        None
    }

    /// What keeps agents from using it with their own credentials. It is for the operator alone.
    fn problems_of_agents(&self) -> Vec<Problem> {
        Vec::new()
    }

    /// Whether a file at this path of [`Self::host_folder`] gets a twin.
    fn has_twin(&self, _path: &Path) -> bool {
        false
    }

    /// Its documents whose text is known to be missing, in whole or in part.
    fn unconverted(&self) -> Vec<Unconverted> {
        Vec::new()
    }

    /// The same after a look at every file, and how many took too long to tell. It may wait.
    fn survey(&self) -> (Vec<Unconverted>, usize) {
        (Vec::new(), 0)
    }

    /// Set for a mirror.
    fn freshness(&self) -> Option<Freshness> {
        None
    }

    /// Refreshes a mirror now.
    async fn sync(&self) -> Option<Result<Synced>> {
        None
    }

    /// Set if it only holds the place. Once this is cancelled, it should be loaded again.
    fn outdating(&self) -> Option<CancellationToken> {
        None
    }

    /// Whether a local file that it was made from has changed, so that it should be loaded again.
    fn is_outdated(&self) -> bool {
        false
    }

    /// Returns once every process that the source started is gone.
    async fn shut_down(&self) {}
}

#[derive(Clone, Default)]
pub struct Catalog {
    /// One line of plain text about the source.
    pub summary: String,
    /// What the source says about its own use.
    pub instructions: String,
    /// One line of plain text for each group that the source describes.
    pub group_summaries: Vec<(String, String)>,
    /// Each of the vendor's words, with the team's words for it.
    pub team_words: Vec<(String, Vec<String>)>,
    /// Each has a path of its own, made of names that are safe as file names.
    pub actions: Vec<Arc<Action>>,
    /// The origins of the actions that the config leaves out.
    pub excluded: Vec<String>,
    /// Their paths within the source.
    pub excluded_paths: Vec<String>,
    pub problems: Vec<Problem>,
    /// The GET actions can also be read as files under `knowledge/<source>`.
    pub browsable: bool,
    pub glossary: Option<Arc<dyn TypeDocs>>,
}

/// The files of a source's `.types` folder, for an agent who has the actions with these origins.
pub trait TypeDocs: Send + Sync {
    fn files(&self, origins: &HashSet<&str>) -> BTreeSet<String>;
    fn text(&self, file: &str, origins: &HashSet<&str>) -> String;
}

/// Something for `ctxfs check` to report that does not stop the rest of the source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub severity: Severity,
    pub message: String,
}

impl Problem {
    pub fn warning(message: String) -> Self {
        Self { severity: Severity::Warning, message }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
    /// A restriction that matches nothing. No agent may have the source.
    #[serde(rename = "lapse")]
    UnmatchedRestriction,
}
