//! Remote clients. Each token has a server of its own, so none can name another's session.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Handler;
use super::inbox::Inbox;
use super::worker::Worker;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::token::Token;
use ctxfs_protocol::Client;

const MAX_SANDBOXES: u32 = 64;
/// So that one token cannot take all the room.
const MAX_SESSIONS_PER_TOKEN: usize = 16;
const LEAST_SESSION_LIFE: Duration = Duration::from_secs(5 * 60);
const SESSION_HEADER: &str = "mcp-session-id";

type Finder = Box<dyn Fn(&RequestContext<RoleServer>) -> Result<Arc<Inbox>> + Send + Sync>;

pub struct Remote {
    client: Client,
    idle_timeout: Duration,
    room: Arc<Semaphore>,
    /// By the token's hash.
    servers: Mutex<HashMap<String, Arc<TokenServer>>>,
}

struct TokenServer {
    service: StreamableHttpService<Handler<Finder>, LocalSessionManager>,
    sessions: Arc<LocalSessionManager>,
    /// Lets one session begin at a time, so that they can be counted.
    beginning: tokio::sync::Mutex<()>,
    ending: CancellationToken,
}

/// A sandbox's thread, which the first call starts. It ends when this is dropped.
struct Shell {
    worker: Worker,
    /// Whether another takes the place of one whose run ctxfs has stopped.
    comes_back: bool,
    ending: CancellationToken,
    started: Mutex<Option<(Arc<Inbox>, DropGuard)>>,
}

impl Remote {
    pub fn new(client: Client, idle_timeout: Duration) -> Self {
        Self {
            client,
            idle_timeout,
            room: Semaphore::new(MAX_SANDBOXES as usize).into(),
            servers: Mutex::default(),
        }
    }

    pub async fn handle(&self, hash: &str, token: &Token, parts: Parts, body: Bytes) -> Response {
        #[derive(Deserialize)]
        struct Message {
            method: String,
        }
        let server = self
            .servers
            .lock()
            .entry(hash.into())
            .or_insert_with(|| self.server_for(token).into())
            .clone();
        let is_beginning =
            serde_json::from_slice(&body).is_ok_and(|it: Message| it.method == "initialize");
        let request = Request::from_parts(parts, Body::from(body));
        if !is_beginning {
            return server.service.handle(request).await.into_response();
        }
        let _alone = server.beginning.lock().await;
        if server.sessions.sessions.read().await.len() >= MAX_SESSIONS_PER_TOKEN {
            let why = format!(
                "this token has {MAX_SESSIONS_PER_TOKEN} sessions; end one, or wait until one is idle\n"
            );
            return (StatusCode::TOO_MANY_REQUESTS, why).into_response();
        }
        server.service.handle(request).await.into_response()
    }

    /// Of the tokens that have a server.
    pub fn hashes(&self) -> Vec<String> {
        self.servers.lock().keys().cloned().collect()
    }

    /// Ends the token's sessions, with their sandboxes.
    pub fn end(&self, hash: &str) {
        self.servers.lock().remove(hash).inspect(|server| server.ending.cancel());
    }

    /// Returns once every run has been concluded.
    pub async fn end_all(&self) {
        self.hashes().iter().for_each(|hash| self.end(hash));
        _ = self.room.acquire_many(MAX_SANDBOXES).await;
    }

    fn server_for(&self, token: &Token) -> TokenServer {
        let worker = Worker {
            client: self.client.clone(),
            agent: token.agent.clone(),
            workspace: None,
            command: vec!["mcp".into(), "from".into(), token.name.clone()],
            idle_timeout: Some(self.idle_timeout),
            room: self.room.clone(),
        };
        let ending = CancellationToken::new();
        let parent = ending.clone();
        let shell = move |comes_back| Shell {
            worker: worker.clone(),
            comes_back,
            ending: parent.clone(),
            started: Mutex::default(),
        };
        // From the revision 2026-07-28 on there are no sessions, so the token stands for one.
        let sessionless = Arc::new(shell(true));
        let handler = move || {
            let (own, sessionless) = (shell(false), sessionless.clone());
            let find: Finder = Box::new(move |context| {
                let has_session = context
                    .extensions
                    .get::<Parts>()
                    .is_some_and(|it| it.headers.contains_key(SESSION_HEADER));
                let is_legacy = context.protocol_version().is_none_or(|it| it.as_str() < "2026");
                if has_session && is_legacy { own.inbox() } else { sessionless.inbox() }
            });
            Ok(Handler(find))
        };
        let mut sessions = LocalSessionManager::default();
        sessions.session_config.keep_alive = Some(self.idle_timeout.max(LEAST_SESSION_LIFE));
        let sessions = Arc::new(sessions);
        // Hosts, origins and sizes are checked for every route alike.
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_max_request_body_bytes(usize::MAX)
            .with_cancellation_token(ending.clone());
        let service = StreamableHttpService::new(handler, sessions.clone(), config);
        TokenServer { service, sessions, beginning: Default::default(), ending }
    }
}

impl Shell {
    fn inbox(&self) -> Result<Arc<Inbox>> {
        if self.ending.is_cancelled() {
            return Err(Error::denied("this token has been revoked, or the server is stopping"));
        }
        let mut started = self.started.lock();
        if let Some((inbox, _)) =
            started.as_ref().filter(|(inbox, _)| !self.comes_back || !inbox.is_interrupted())
        {
            return Ok(inbox.clone());
        }
        let inbox = Arc::new(Inbox::new()?);
        let (worker, served) = (self.worker.clone(), inbox.clone());
        thread::Builder::new().name("sandbox".into()).spawn(move || {
            _ = worker
                .work(&served, None)
                .inspect_err(|error| worker.client.reporter.warn(&error.to_string()));
            served.interrupt();
        })?;
        let (ending, ended) = (self.ending.child_token(), inbox.clone());
        *started = Some((inbox.clone(), ending.clone().drop_guard()));
        tokio::spawn(async move {
            ending.cancelled().await;
            ended.interrupt();
        });
        Ok(inbox)
    }
}
