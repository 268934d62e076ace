//! An MCP server, as a source of actions.

pub mod auth;
mod backoff;
mod blob;
mod cache;
mod connect;
mod endpoint;
mod exchange;
mod handler;
mod handshake;
mod instance;
mod list_changes;
mod lists;
mod log;
mod malformed;
mod message;
mod pace;
mod process;
mod prompt;
mod question;
mod question_router;
mod remote;
mod resources;
mod result;
mod schema;
mod server;
mod session;
mod sse;
mod streamable;
mod structured;
mod task;
mod tool;

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;

use self::endpoint::Endpoint;
use self::lists::Lists;
pub use self::log::Log;
use self::process::Launcher;
use self::server::Server;
use super::{Catalog, Problem, Severity, Source, SourceContext, draft, text};
use crate::process::Environment;
use ctxfs_config::{McpSettings, Protocol, ToolSettings};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::NodeRef;
use ctxfs_core::wording::printable;

/// How servers are run, beyond what the config says.
#[derive(Clone, Default)]
pub struct Options {
    /// Ask each server for its lists, even if they are cached.
    pub ignores_cache: bool,
    pub environment: Environment,
}

/// Starts the server only if its lists are not known.
pub async fn load(
    name: &str,
    tool: &ToolSettings,
    settings: &McpSettings,
    context: &SourceContext,
    options: &Options,
) -> Result<Arc<dyn Source>> {
    let source = McpSource::new(name.into(), "", tool, settings, context, &options.environment)?;
    let server = &source.server;
    if (!server.load_cached() || options.ignores_cache)
        && let Err(error) = server.discover().await
    {
        server.shut_down().await;
        return Err(error);
    }
    Ok(Arc::new(source))
}

struct McpSource {
    name: Arc<str>,
    tool: ToolSettings,
    server: Arc<Server>,
    context: SourceContext,
    environment: Environment,
    /// One for each snapshot of the lists that is still in use.
    catalogs: Mutex<Vec<(Weak<Lists>, Arc<Catalog>)>>,
}

impl McpSource {
    fn new(
        name: Arc<str>,
        label: &str,
        tool: &ToolSettings,
        settings: &McpSettings,
        context: &SourceContext,
        environment: &Environment,
    ) -> Result<Self> {
        let endpoint = Endpoint::new(&name, tool, settings, context)?;
        let launcher =
            Launcher::new(&name, label, context, environment.clone(), settings.sandbox.clone());
        let server =
            Server::new(name.clone(), label, settings.clone(), endpoint, context, launcher);
        Ok(Self {
            name,
            tool: tool.clone(),
            server: server.into(),
            context: context.clone(),
            environment: environment.clone(),
            catalogs: Mutex::default(),
        })
    }

    fn catalog_of(&self, lists: &Arc<Lists>) -> Arc<Catalog> {
        let mut catalogs = self.catalogs.lock();
        let key = Arc::downgrade(lists);
        if let Some((_, catalog)) = catalogs.iter().find(|(other, _)| other.ptr_eq(&key)) {
            return catalog.clone();
        }
        let catalog = Arc::new(self.make_catalog(lists));
        catalogs.retain(|(lists, _)| lists.strong_count() > 0);
        catalogs.push((key, catalog.clone()));
        catalog
    }

    fn make_catalog(&self, lists: &Lists) -> Catalog {
        let drafts = lists.tools.iter().map(|tool| tool::draft(tool.clone(), &self.server));
        let prompts = lists.prompts.iter().map(|one| prompt::draft(one, &self.server));
        let mut catalog = draft::catalog(&self.tool, &self.name, drafts.chain(prompts).collect());
        catalog.group_summaries.push((prompt::GROUP.into(), prompt::GROUP_SUMMARY.into()));
        catalog.summary = text::one_line(&lists.description);
        catalog.instructions = printable(lists.instructions.trim());
        let warning =
            |gap| Problem { severity: Severity::Warning, message: self.server.with_name(gap) };
        catalog.problems.extend(lists.gaps.iter().chain(&lists.left_out).map(warning));
        catalog
    }
}

#[async_trait]
impl Source for McpSource {
    fn catalog(&self) -> Arc<Catalog> {
        self.catalog_of(&self.server.common_lists())
    }

    fn catalog_for(&self, agent: &Arc<str>) -> Arc<Catalog> {
        self.catalog_of(&self.server.lists(agent))
    }

    /// It starts nothing: until its first call, it lists what it did last time, or else what this does.
    fn variant(&self, tool: &ToolSettings, label: &str) -> Result<Arc<dyn Source>> {
        let Protocol::Mcp(settings) = &tool.protocol else {
            unreachable!("a source keeps its kind")
        };
        let variant =
            Self::new(self.name.clone(), label, tool, settings, &self.context, &self.environment)?;
        if !variant.server.load_cached() {
            variant.server.assume_lists(self.server.common_lists());
        }
        Ok(Arc::new(variant))
    }

    fn oauth(&self) -> Option<Arc<ctxfs_net::oauth::Session>> {
        self.server.endpoint.oauth()
    }

    fn documents(&self, agent: &Arc<str>) -> Option<NodeRef> {
        resources::folder(&self.server, agent, self.tool.timeout)
    }

    fn fault(&self) -> Option<Error> {
        self.server.fault()
    }

    fn refusal(&self) -> Option<String> {
        match &self.server.endpoint {
            Endpoint::Remote(remote) => remote.client.refusal(),
            Endpoint::Stdio(..) => None,
        }
    }

    async fn shut_down(&self) {
        self.server.shut_down().await;
    }
}
