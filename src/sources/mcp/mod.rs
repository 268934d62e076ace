//! An MCP server over stdio, as a source of actions.

mod process;
pub mod resources;
mod result;
mod schema;
mod server;
mod session;
mod tool;

use std::sync::Arc;

use async_trait::async_trait;

use self::server::Server;
use super::{Catalog, Host, Source, draft, text};
use crate::config::{McpSettings, ToolSettings};
use crate::error::{Error, Result};

/// Starts the server and lists its tools. That instance goes to the first agent that calls.
pub async fn load(
    name: &str,
    tool: &ToolSettings,
    settings: &McpSettings,
    host: &Host,
) -> Result<Arc<dyn Source>> {
    let name = Arc::<str>::from(name);
    let server = Arc::new(Server::new(name.clone(), settings.clone(), host.secrets.clone()));
    match read_catalog(&name, tool, &server).await {
        Ok(catalog) => Ok(Arc::new(McpSource { catalog: Arc::new(catalog), server })),
        Err(message) => {
            server.shut_down().await;
            Err(Error::io(message))
        }
    }
}

async fn read_catalog(
    name: &Arc<str>,
    settings: &ToolSettings,
    server: &Arc<Server>,
) -> Result<Catalog, String> {
    let session = server.start().await?;
    let tools = session.tools().await.map_err(|why| server.blame(why))?;
    let summary = text::one_line(&session.description().unwrap_or_default());
    server.keep_spare(session);
    let drafts = tools.into_iter().map(|tool| tool::draft(tool, server)).collect();
    Ok(Catalog { summary, ..draft::catalog(settings, name, drafts) })
}

struct McpSource {
    catalog: Arc<Catalog>,
    server: Arc<Server>,
}

#[async_trait]
impl Source for McpSource {
    fn catalog(&self) -> Arc<Catalog> {
        self.catalog.clone()
    }

    fn fault(&self) -> Option<String> {
        self.server.fault()
    }

    async fn shut_down(&self) {
        self.server.shut_down().await;
    }
}
