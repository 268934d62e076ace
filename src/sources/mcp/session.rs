//! One conversation with one instance of a server.

use std::sync::Arc;
use std::time::Duration;

use rmcp::model::ServerNotification;
use rmcp::service::{
    ClientCacheConfig, ClientInitializeError, ClientServiceExt, Peer, RoleClient, ServiceError,
};
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::sync::broadcast;
use tokio::time::timeout;

use super::connect::{connect, transport_failure_in};
use super::endpoint::Endpoint;
use super::handler::{Client, Handler};
use super::handshake::{Handshake, OpenError};
use super::malformed;
use super::message::MAX_MESSAGE_BYTES;
use super::process::{Launcher, Process};
use super::question_router::QuestionRouter;
use super::remote::Remote;
use ctxfs_config::Invocation;
use ctxfs_core::action::{Exit, Failure};
use ctxfs_core::error::Error;

/// How long a server may take to greet us.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// Why a process did not return the greeting.
fn describe_start_failure(error: &ClientInitializeError) -> String {
    use ClientInitializeError::*;
    match error {
        LegacyFallbackFailed { fallback, .. } => describe_start_failure(fallback),
        ConnectionClosed(_) | TransportError { .. } => "it stopped before it answered".into(),
        JsonRpcError(error) if error.code == malformed::CODE => {
            format!("its answer is not MCP: {}", error.message)
        }
        JsonRpcError(error) => {
            format!("it answered with error {}: {}", error.code.0, error.message)
        }
        NoCompatibleProtocolVersion { server_supported, .. } => {
            let revisions: Vec<_> = server_supported.iter().map(ToString::to_string).collect();
            format!("it speaks only these revisions: {}", revisions.join(", "))
        }
        ResponseTooLarge { .. } => {
            format!("it answered with more than {} MiB", MAX_MESSAGE_BYTES >> 20)
        }
        ResponseDecode { .. } => error.to_string(),
        _ => "its answer did not fit the greeting".into(),
    }
}

pub struct Session {
    client: Client,
    /// A remote server has none.
    process: Option<Process>,
    remote: Option<Arc<Remote>>,
}

impl Session {
    /// Errors are predicates, to follow the server's name.
    pub async fn open(
        launcher: &Launcher,
        endpoint: &Endpoint,
        handshake: Handshake,
    ) -> Result<Self, OpenError> {
        let session = match endpoint {
            Endpoint::Stdio(settings, _) => Self::spawn(launcher, settings, handshake).await?,
            Endpoint::Remote(remote) => {
                let silent = |_| {
                    OpenError::Fatal(Error::io(format!(
                        "did not answer within {HANDSHAKE_TIMEOUT:?}"
                    )))
                };
                let client = timeout(HANDSHAKE_TIMEOUT, connect(remote, handshake))
                    .await
                    .map_err(silent)??;
                Self { client, process: None, remote: Some(remote.clone()) }
            }
        };
        // That cache would hide an error behind a stale answer.
        session.peer().set_response_cache_config(ClientCacheConfig::disabled()).await;
        Ok(session)
    }

    async fn spawn(
        launcher: &Launcher,
        settings: &Invocation,
        handshake: Handshake,
    ) -> Result<Self, OpenError> {
        let (process, stdout, stdin) = launcher.spawn(settings).map_err(|error| {
            let cwd = settings.cwd.display();
            OpenError::Fatal(Error::io(format!(
                "cannot be started in {cwd}: {error}; install it, or correct its command"
            )))
        })?;
        let stdout = malformed::with_replacements(stdout);
        let pipes =
            AsyncRwTransport::new_client(stdout, stdin).with_max_line_length(MAX_MESSAGE_BYTES);
        let greeting = Handler::default().serve_with_lifecycle(pipes, handshake.lifecycle());
        let advice = "check that it runs by hand and speaks MCP on stdin and stdout";
        match timeout(HANDSHAKE_TIMEOUT, greeting).await {
            Ok(Ok(client)) => Ok(Self { client, process: Some(process), remote: None }),
            Ok(Err(error)) => Err(OpenError::Rejected(Error::io(format!(
                "failed to start ({}); {advice}{}",
                describe_start_failure(&error),
                process.exit_report().await
            )))),
            Err(_) => Err(OpenError::Fatal(Error::io(format!(
                "did not answer within {HANDSHAKE_TIMEOUT:?}; {advice}{}",
                process.exit_report().await
            )))),
        }
    }

    pub fn is_alive(&self) -> bool {
        !self.process.as_ref().is_some_and(Process::has_ended) && !self.client.is_transport_closed()
    }

    pub fn peer(&self) -> &Peer<RoleClient> {
        self.client.peer()
    }

    /// What the server announces from now on. It closes when the session ends.
    pub fn notifications(&self) -> broadcast::Receiver<ServerNotification> {
        self.client.service().notifications.subscribe()
    }

    pub async fn exit_report(&self) -> String {
        match &self.process {
            Some(process) => process.exit_report().await,
            None => {
                let excess = self.remote.as_ref().and_then(|remote| remote.excess.lock().take());
                excess.map(|why| format!("\nIts stream was closed: {why}")).unwrap_or_default()
            }
        }
    }

    pub fn question_router(&self) -> &QuestionRouter {
        &self.client.service().question_router
    }

    /// Whether the server has tasks as 2025-11-25 defines them.
    pub fn has_core_tasks(&self) -> bool {
        self.client.peer_info().is_some_and(|info| info.capabilities.extra.contains_key("tasks"))
    }

    pub async fn output_ended(&self) {
        match &self.process {
            Some(process) => process.output_ended().await,
            None => std::future::pending().await,
        }
    }

    /// Waits until the process is gone, and gives its exit report. The end of a remote session
    /// shows at its next use.
    pub async fn ended(&self) -> String {
        self.output_ended().await;
        self.exit_report().await
    }

    /// Waits until the server says that a list changed, or has said so since the last wait.
    pub async fn lists_changed(&self) {
        self.client.service().lists_changed.notified().await;
    }

    pub fn note_changed_lists(&self) {
        self.client.service().lists_changed.notify_one();
    }

    /// What the server says it is.
    pub fn description(&self) -> Option<String> {
        let server = self.client.peer_info()?.server_info.clone()?;
        Some(server.description.or(server.title).unwrap_or(server.name))
    }

    /// The message is a predicate, to follow the server's name.
    pub async fn explain(&self, error: ServiceError) -> Failure {
        if let ServiceError::TransportSend(error) = &error
            && let Some(fault) = transport_failure_in(error)
        {
            return Failure { message: format!("failed: {fault}"), ..fault.0.clone() };
        }
        let unusable = |why: &str| {
            let message =
                format!("gave an unusable answer ({why}). The call may have taken effect");
            Failure::new(Exit::Unreachable, message)
        };
        match error {
            ServiceError::McpError(error) if error.code == malformed::CODE => {
                unusable(&error.message)
            }
            ServiceError::McpError(error) => {
                let data = error.data.map(|data| format!("\n{data}")).unwrap_or_default();
                let code = error.code.0;
                let message = error.message;
                Failure::new(Exit::Failed, format!("answered with error {code}: {message}{data}"))
            }
            ServiceError::TransportClosed | ServiceError::TransportSend(_) => Failure::new(
                Exit::Unreachable,
                format!(
                    "stopped before it answered. The call may have taken effect; \
                     the next call starts afresh{}",
                    self.exit_report().await
                ),
            ),
            ServiceError::ResponseTooLarge { .. } => Failure::new(
                Exit::Unreachable,
                format!(
                    "answered with more than {} MiB; ask for less. The call may have taken effect",
                    MAX_MESSAGE_BYTES >> 20
                ),
            ),
            other => unusable(&other.to_string()),
        }
    }
}
