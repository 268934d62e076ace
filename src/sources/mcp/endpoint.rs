//! The way to a server: a command to start, or a URL.

use std::sync::Arc;

use super::remote::Remote;
use crate::SourceContext;
use ctxfs_config::{Invocation, McpEndpoint, McpSettings, Renewable, ToolSettings};
use ctxfs_core::error::Result;
use ctxfs_net::{http, oauth};

#[derive(Clone)]
pub enum Endpoint {
    /// With the secrets in its variables.
    Stdio(Invocation, Renewable),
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
            McpEndpoint::Stdio(command) => {
                Self::Stdio(command.clone(), tool.access.network.renewable.clone())
            }
            McpEndpoint::Remote(remote) => {
                Self::Remote(Arc::new(Remote::new(source, &tool.access, remote, context)?))
            }
        })
    }

    /// A program cannot be given another secret later, so each start asks anew.
    pub async fn with_fresh_secrets(&self) -> Result<Self> {
        let Self::Stdio(command, secrets) = self else { return Ok(self.clone()) };
        secrets.doubt();
        let env = secrets.fill_in(&command.env).await?;
        Ok(Self::Stdio(Invocation { env, ..command.clone() }, secrets.clone()))
    }

    /// The program or the origin. The rest may hold a key.
    pub fn name(&self) -> String {
        match self {
            Self::Stdio(settings, _) => settings.command[0].clone(),
            Self::Remote(remote) => http::origin(&remote.url),
        }
    }

    pub fn oauth(&self) -> Option<Arc<oauth::Session>> {
        match self {
            Self::Stdio(..) => None,
            Self::Remote(remote) => remote.oauth.as_ref()?.session().ok()?,
        }
    }
}
