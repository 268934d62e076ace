//! Remote clients. Each token has a server of its own, so none can name another's session.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use axum::body::{Body, Bytes};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::SessionManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use tokio::sync::Semaphore;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Handler;
use super::inbox::Inbox;
use super::worker::Worker;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::run::Past;
use ctxfs_core::token::Token;
use ctxfs_protocol::Client;

const MAX_SANDBOXES: u32 = 64;
/// So that one token cannot take all the room.
const MAX_SESSIONS_PER_TOKEN: usize = 16;
const LEAST_SESSION_LIFE: Duration = Duration::from_secs(5 * 60);
/// For a call that is stopped to be answered.
const LAST_RESULTS: Duration = Duration::from_secs(5);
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
    uses: Mutex<HashMap<String, Use>>,
    /// Ends the sandboxes.
    ending: CancellationToken,
    /// Ends the streams.
    closing: CancellationToken,
}

/// Of a session.
struct Use {
    last: Instant,
    /// Each response that is still being sent holds it too.
    streams: Arc<()>,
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
            return server.respond(request).await;
        }
        let _alone = server.beginning.lock().await;
        if !server.make_room().await {
            let why = format!("this token has {MAX_SESSIONS_PER_TOKEN} sessions in use; end one\n");
            return (StatusCode::TOO_MANY_REQUESTS, why).into_response();
        }
        server.respond(request).await
    }

    /// Of the tokens that have a server.
    pub fn hashes(&self) -> Vec<String> {
        self.servers.lock().keys().cloned().collect()
    }

    /// Ends the token's sessions, with their sandboxes.
    pub fn end(&self, hash: &str) {
        let Some(server) = self.servers.lock().remove(hash) else { return };
        server.ending.cancel();
        tokio::spawn(async move {
            tokio::time::sleep(LAST_RESULTS).await;
            server.closing.cancel();
        });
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
            task: None,
            past: Past::Lines,
            command: vec!["mcp".into(), "from".into(), token.name.clone()],
            idle_timeout: Some(self.idle_timeout),
            room: self.room.clone(),
        };
        let (ending, closing) = (CancellationToken::new(), CancellationToken::new());
        let parent = ending.clone();
        let shell = move |comes_back| Shell {
            worker: Worker {
                past: if comes_back { Past::Lines } else { Past::new_conversation() },
                ..worker.clone()
            },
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
            .with_cancellation_token(closing.clone());
        let service = StreamableHttpService::new(handler, sessions.clone(), config);
        TokenServer {
            service,
            sessions,
            beginning: Default::default(),
            uses: Mutex::default(),
            ending,
            closing,
        }
    }
}

impl TokenServer {
    async fn respond(&self, request: Request<Body>) -> Response {
        let session =
            |headers: &HeaderMap| Some(headers.get(SESSION_HEADER)?.to_str().ok()?.to_owned());
        let named = session(request.headers());
        let response = self.service.handle(request).await.into_response();
        let Some(id) =
            named.or(session(response.headers())).filter(|_| response.status() == StatusCode::OK)
        else {
            return response;
        };
        let mut uses = self.uses.lock();
        let streams = uses.remove(&id).map(|it| it.streams).unwrap_or_default();
        uses.insert(id, Use { last: Instant::now(), streams: streams.clone() });
        response.map(|body| {
            Body::from_stream(body.into_data_stream().inspect(move |_| {
                let _held = &streams;
            }))
        })
    }

    /// Most clients leave without ending their session, so the one that has rested longest gives way.
    async fn make_room(&self) -> bool {
        let open: Vec<_> = self.sessions.sessions.read().await.keys().cloned().collect();
        let oldest = {
            let mut uses = self.uses.lock();
            uses.retain(|id, _| open.iter().any(|it| **it == **id));
            if open.len() < MAX_SESSIONS_PER_TOKEN {
                return true;
            }
            let is_resting =
                |id: &str| uses.get(id).is_none_or(|it| Arc::strong_count(&it.streams) == 1);
            open.into_iter()
                .filter(|id| is_resting(id))
                .min_by_key(|id| uses.get(&**id).map(|it| it.last))
        };
        let Some(id) = oldest else { return false };
        _ = self.sessions.close_session(&id).await;
        true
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
