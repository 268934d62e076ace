//! One conversation with one instance of a server.

use std::collections::HashSet;
use std::time::Duration;

use rmcp::model::{
    CallToolRequestParams, CallToolResult, ClientCapabilities, ClientConfig, Implementation,
    PaginatedRequestParams, ProtocolVersion, Tool,
};
use rmcp::service::{
    ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService, ServiceError,
};
use tokio::time::timeout;

use super::process::{Launcher, Process};
use crate::action::{Exit, Failure};
use crate::config::McpSettings;

/// How long a server may take to greet us, or to list its tools.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_PAGES: usize = 10_000;

/// How a conversation opens.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub enum Handshake {
    /// `server/discover`, then `initialize` if the server does not know it.
    #[default]
    Probe,
    /// `initialize` alone, for servers that the probe upsets.
    Initialize,
}

impl Handshake {
    pub fn other(self) -> Self {
        match self {
            Self::Probe => Self::Initialize,
            Self::Initialize => Self::Probe,
        }
    }

    fn lifecycle(self) -> ClientLifecycleMode {
        match self {
            Self::Probe => ClientLifecycleMode::Auto {
                preferred_versions: vec![ProtocolVersion::LATEST],
                legacy_version: None,
            },
            Self::Initialize => ClientLifecycleMode::Initialize,
        }
    }
}

pub enum OpenError {
    /// The other handshake might work.
    Rejected(String),
    Hopeless(String),
}

pub struct Session {
    client: RunningService<RoleClient, ClientConfig>,
    process: Process,
}

impl Session {
    /// Errors are predicates, to follow the server's name.
    pub async fn open(
        launcher: &Launcher,
        settings: &McpSettings,
        handshake: Handshake,
    ) -> Result<Self, OpenError> {
        let (process, stdout, stdin) = launcher.spawn(settings).map_err(|error| {
            let cwd = settings.cwd.display();
            OpenError::Hopeless(format!(
                "cannot be started in {cwd}: {error}; install it, or correct `mcp` in the config"
            ))
        })?;
        let greeting = introduction().serve_with_lifecycle((stdout, stdin), handshake.lifecycle());
        let advice = "check that it runs by hand and speaks MCP on stdin and stdout";
        match timeout(PATIENCE, greeting).await {
            Ok(Ok(client)) => Ok(Self { client, process }),
            Ok(Err(error)) => Err(OpenError::Rejected(format!(
                "failed to start ({error}); {advice}{}",
                process.last_words().await
            ))),
            Err(_) => Err(OpenError::Hopeless(format!(
                "did not answer within {PATIENCE:?}; {advice}{}",
                process.last_words().await
            ))),
        }
    }

    pub fn is_alive(&self) -> bool {
        !self.process.has_ended() && !self.client.is_transport_closed()
    }

    pub fn peer(&self) -> &rmcp::Peer<RoleClient> {
        self.client.peer()
    }

    /// Waits until the server is gone, and gives its last words.
    pub async fn ended(&self) -> String {
        self.process.fallen_silent().await;
        self.process.last_words().await
    }

    /// Waits until the server says that a list changed, which this client does not hear of.
    pub async fn lists_changed(&self) {
        std::future::pending().await
    }

    /// What the server says it is.
    pub fn description(&self) -> Option<String> {
        let server = self.client.peer_info()?.server_info.clone()?;
        Some(server.description.or(server.title).unwrap_or(server.name))
    }

    pub async fn tools(&self) -> Result<Vec<Tool>, String> {
        if self.client.peer_info().is_some_and(|info| info.capabilities.tools.is_none()) {
            return Ok(Vec::new());
        }
        let reason = match timeout(PATIENCE, self.every_page()).await {
            Ok(Ok(tools)) => return Ok(tools),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within {PATIENCE:?}"),
        };
        Err(format!("did not list its tools: {reason}{}", self.process.last_words().await))
    }

    /// A cursor that comes round again ends the list, as does the want of one.
    async fn every_page(&self) -> Result<Vec<Tool>, ServiceError> {
        let (mut tools, mut names, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
        let mut request = PaginatedRequestParams::default();
        for _ in 0..MAX_PAGES {
            let page = self.client.list_tools(Some(request.clone())).await?;
            tools.extend(page.tools.into_iter().filter(|tool| names.insert(tool.name.clone())));
            match page.next_cursor {
                Some(cursor) if cursors.insert(cursor.clone()) => request.cursor = Some(cursor),
                _ => return Ok(tools),
            }
        }
        Err(ServiceError::ListPaginationExceeded { max_pages: MAX_PAGES })
    }

    /// Dropping the future sends `notifications/cancelled`.
    pub async fn call(&self, request: CallToolRequestParams) -> Result<CallToolResult, Failure> {
        let answer = tokio::select! {
            biased;
            answer = self.client.call_tool(request) => answer,
            // A child that left the group may hold the dead server's stdout open.
            () = self.process.fallen_silent() => Err(ServiceError::TransportClosed),
        };
        match answer {
            Ok(result) => Ok(result),
            Err(error) => Err(self.explain(error).await),
        }
    }

    async fn explain(&self, error: ServiceError) -> Failure {
        match error {
            ServiceError::McpError(error) => {
                let data = error.data.map(|data| format!("\n{data}")).unwrap_or_default();
                let (code, message) = (error.code.0, error.message);
                Failure::new(Exit::Failed, format!("answered with error {code}: {message}{data}"))
            }
            ServiceError::TransportClosed | ServiceError::TransportSend(_) => Failure::new(
                Exit::Unreachable,
                format!(
                    "stopped before it answered. The call may have taken effect; \
                     the next call starts the server again{}",
                    self.process.last_words().await
                ),
            ),
            ServiceError::ResponseTooLarge { max_line_length } => Failure::new(
                Exit::Unreachable,
                format!(
                    "answered with more than {max_line_length} bytes; ask for less. \
                     The call may have taken effect"
                ),
            ),
            other => Failure::new(
                Exit::Unreachable,
                format!("gave an unusable answer ({other}). The call may have taken effect"),
            ),
        }
    }
}

fn introduction() -> ClientConfig {
    let ctxfs = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
    ClientConfig::new(ClientCapabilities::default(), ctxfs)
        .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE)
}
