//! The way to a server: a command to start, or a URL.

use std::sync::Arc;

use super::remote::Remote;
use crate::SourceContext;
use ctxfs_config::{McpCommand, McpEndpoint, McpSettings, ToolSettings};
use ctxfs_core::error::Result;
use ctxfs_net::{http, oauth};

#[derive(Clone)]
pub enum Endpoint {
    Stdio(McpCommand),
    Remote(Arc<Remote>),
}

impl Endpoint {
    pub fn new(
        source: &str,
        tool: &ToolSettings,
        settings: &McpSettings,
        context: &SourceContext,
    ) -> Result<Self> {
        Ok(match &settings.endpoint {
            McpEndpoint::Stdio(command) => Self::Stdio(command.clone()),
            McpEndpoint::Remote(remote) => {
                Self::Remote(Arc::new(Remote::new(source, &tool.access, remote, context)?))
            }
        })
    }

    /// The program or the origin. The rest may hold a key.
    pub fn name(&self) -> String {
        match self {
            Self::Stdio(settings) => settings.command[0].clone(),
            Self::Remote(remote) => http::origin(&remote.url),
        }
    }

    pub fn oauth(&self) -> Option<Arc<oauth::Session>> {
        match self {
            Self::Stdio(_) => None,
            Self::Remote(remote) => remote.oauth.as_ref()?.session().ok()?,
        }
    }
}
