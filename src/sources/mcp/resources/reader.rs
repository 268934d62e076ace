//! What one agent has of a server's resources, and the reading of them.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use parking_lot::Mutex;
use rmcp::model::{ErrorCode, ReadResourceRequestParams};
use rmcp::service::ServiceError;

use super::content;
use super::index::{Files, Found, Index, join};
use super::path::SELF;
use super::watch::Watches;
use crate::SourceContext;
use crate::mcp::lists::Lists;
use crate::mcp::message::MAX_MESSAGE_BYTES;
use crate::mcp::server::Server;
use crate::mcp::session::Session;
use ctxfs_core::action::Exit;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::event::Change;
use ctxfs_core::node::{Kind, fingerprint};

/// The most that a resource can have. With less, `tar` would store an unread one empty or cut
/// short, and say nothing.
const UNREAD_SIZE: u64 = MAX_MESSAGE_BYTES as u64;
/// For links, and for the sizes of what was read.
const MAX_REMEMBERED: usize = 10_000;
/// After this many reads in a row without an answer, listed resources are not asked for during
/// [`PAUSE`]. Otherwise a walk would sit out the timeout once for each.
const MAX_UNANSWERED: usize = 2;
const PAUSE: Duration = Duration::from_secs(10);

pub struct Reader {
    source: Arc<str>,
    context: SourceContext,
    server: Weak<Server>,
    agent: Arc<str>,
    pub made: SystemTime,
    index: Mutex<Option<(Arc<Lists>, Arc<Index>)>>,
    links: Mutex<LinkedFiles>,
    seen: Mutex<HashMap<String, LastRead>>,
    unanswered: Mutex<Option<Unanswered>>,
    watches: Watches,
}

#[derive(Default)]
struct LinkedFiles {
    files: Files,
    /// Their paths, oldest first.
    order: VecDeque<String>,
}

struct LastRead {
    size: u64,
    fingerprint: u64,
    modified: SystemTime,
}

struct Unanswered {
    count: usize,
    latest: Instant,
    error: Error,
}

impl Reader {
    pub fn new(
        source: Arc<str>,
        context: SourceContext,
        server: &Arc<Server>,
        agent: Arc<str>,
    ) -> Self {
        let server = Arc::downgrade(server);
        let made = SystemTime::now();
        Self {
            source,
            context,
            server,
            agent,
            made,
            index: Default::default(),
            links: Default::default(),
            seen: Default::default(),
            unanswered: Default::default(),
            watches: Default::default(),
        }
    }

    pub fn home(&self) -> String {
        format!("knowledge/{}", self.source)
    }

    pub fn index(&self) -> Arc<Index> {
        let lists =
            self.server.upgrade().map(|server| server.lists(&self.agent)).unwrap_or_default();
        let mut index = self.index.lock();
        index.take_if(|(old, _)| !Arc::ptr_eq(old, &lists));
        let make = || {
            let new =
                Index::new(&self.source, &lists.resources, &lists.templates, &self.context.secrets);
            (lists, Arc::new(new))
        };
        index.get_or_insert_with(make).1.clone()
    }

    pub fn is_empty(&self) -> bool {
        self.index().is_empty() && self.links.lock().order.is_empty()
    }

    pub fn entries(&self, folder: &str) -> Vec<(String, Kind)> {
        self.index().entries(folder, &self.links.lock().files)
    }

    pub fn find(&self, folder: &str, name: &str) -> Option<Found> {
        self.index().find(folder, name, &self.links.lock().files)
    }

    pub fn link(&self, uri: &str) -> String {
        let index = self.index();
        let mut links = self.links.lock();
        let mut path = links.files.add(uri, &self.context.secrets);
        let is_new = !links.order.contains(&path);
        if is_new {
            links.order.push_back(path.clone());
        }
        if links.order.len() > MAX_REMEMBERED
            && let Some(oldest) = links.order.pop_front()
        {
            links.files.remove(&oldest);
        }
        if index.is_folder(&path, &links.files) {
            path = join(&path, SELF);
        }
        drop(links);
        if is_new {
            self.context.feed.announce(&Change::Tree("knowledge".into()), None);
        }
        join(&self.home(), &path)
    }

    /// Its size and time, as of its latest read.
    pub fn last_seen(&self, uri: &str) -> (u64, SystemTime) {
        let seen = self.seen.lock();
        seen.get(uri).map_or((UNREAD_SIZE, self.made), |seen| (seen.size, seen.modified))
    }

    /// Walks open all that is listed, so a server that is silent is not waited for each time.
    pub async fn read_listed(self: &Arc<Self>, uri: &str, timeout: Duration) -> Result<Bytes> {
        if let Some(error) = self.paused_error() {
            return Err(error);
        }
        // The server has just said that it exists.
        self.read(uri, timeout).await.map_err(|error| match error.is_not_found() {
            true => Error::io(error.to_string()),
            false => error,
        })
    }

    fn paused_error(&self) -> Option<Error> {
        let unanswered = self.unanswered.lock();
        let Unanswered { count, latest, error } = unanswered.as_ref()?;
        (*count >= MAX_UNANSWERED && latest.elapsed() < PAUSE)
            .then(|| Error::io(format!("not asked for {PAUSE:?} after reads failed: {error}")))
    }

    pub async fn read(self: &Arc<Self>, uri: &str, timeout: Duration) -> Result<Bytes> {
        let server = self.server.upgrade().ok_or(Error::not_found())?;
        let read = async {
            let lease = server.session(&self.agent).await;
            let session = lease.map_err(|failure| self.note_unanswered(failure.message))?;
            let content = self.fetch(&server, &session, uri).await?;
            self.watches.start(self, &session, uri, timeout);
            Ok(content)
        };
        tokio::time::timeout(timeout, read).await.unwrap_or_else(|_| {
            Err(self
                .note_unanswered(server.with_name(format!("did not answer within {timeout:?}"))))
        })
    }

    /// Brings the size and time up to date, without starting an instance or keeping one awake.
    pub async fn refresh(&self, session: &Session, uri: &str) {
        let Some(server) = self.server.upgrade() else { return };
        if self.fetch(&server, session, uri).await.is_err() {
            self.seen.lock().remove(uri);
        }
    }

    async fn fetch(&self, server: &Server, session: &Session, uri: &str) -> Result<Bytes> {
        let read = match session.peer().read_resource(ReadResourceRequestParams::new(uri)).await {
            Ok(result) => content::bytes(&result.contents).map_err(|why| (libc::EIO, why)),
            Err(error) => {
                let errno = if is_unknown_uri(&error) { libc::ENOENT } else { libc::EIO };
                let failure = session.explain(error).await;
                if failure.exit == Exit::Unreachable {
                    return Err(self.note_unanswered(server.with_name(failure.message)));
                }
                Err((errno, failure.message))
            }
        };
        *self.unanswered.lock() = None;
        let content = read.map_err(|(errno, why)| Error::new(errno, server.with_name(why)))?;
        self.note(uri, &content)
    }

    fn note_unanswered(&self, why: String) -> Error {
        let mut unanswered = self.unanswered.lock();
        let error = Error::io(why);
        let count = unanswered.as_ref().map_or(0, |unanswered| unanswered.count) + 1;
        *unanswered = Some(Unanswered { count, latest: Instant::now(), error: error.clone() });
        error
    }

    /// Masks `content`, and remembers it as what the file holds now.
    fn note(&self, uri: &str, content: &[u8]) -> Result<Bytes> {
        let withheld = || Error::denied("it is binary and holds a secret, so it is withheld");
        let content = self.context.secrets.mask_if_text(content).ok_or_else(withheld)?;
        let size = content.len() as u64;
        let fingerprint = fingerprint(&content);
        let mut seen = self.seen.lock();
        if seen.get(uri).is_none_or(|old| old.fingerprint != fingerprint) {
            if seen.len() >= MAX_REMEMBERED {
                seen.clear();
            }
            seen.insert(
                uri.to_owned(),
                LastRead { size, fingerprint, modified: SystemTime::now() },
            );
        }
        Ok(content.into())
    }
}

/// The code for it changed with revision 2026-07-28.
fn is_unknown_uri(error: &ServiceError) -> bool {
    let codes = [ErrorCode::RESOURCE_NOT_FOUND, ErrorCode::INVALID_PARAMS];
    matches!(error, ServiceError::McpError(error) if codes.contains(&error.code))
}
