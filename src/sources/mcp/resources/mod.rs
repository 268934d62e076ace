//! A server's resources as the files of `knowledge/<source>`.

mod content;
mod index;
mod node;
mod path;
mod reader;
mod readme;
mod template;
mod watch;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use self::reader::Reader;
use super::server::Server;
use super::session::Session;
use crate::SourceContext;
use ctxfs_core::node::NodeRef;

/// One server's resources, apart for each agent.
pub struct Readers {
    source: Arc<str>,
    context: SourceContext,
    by_agent: Mutex<HashMap<Arc<str>, Arc<Reader>>>,
}

impl Readers {
    pub fn new(source: Arc<str>, context: SourceContext) -> Self {
        Self { source, context, by_agent: Mutex::default() }
    }
}

/// `knowledge/<source>`, if the server offers `agent` anything. A read may take up to `timeout`.
pub fn folder(server: &Arc<Server>, agent: &Arc<str>, timeout: Duration) -> Option<NodeRef> {
    let reader = reader(server, agent);
    (!reader.is_empty()).then(|| node::root(reader, timeout))
}

/// Makes `uri` readable by `agent`, listed or not, and gives its path from the mount's root.
/// `None` if it is not the server's to read.
pub fn link(
    server: &Arc<Server>,
    session: &Session,
    agent: &Arc<str>,
    uri: &str,
) -> Option<String> {
    session.peer().peer_info()?.capabilities.resources.as_ref()?;
    // A web address is for the caller to fetch, unless the server lists it.
    let is_web = uri.starts_with("https://") || uri.starts_with("http://");
    let is_served = !is_web || server.lists(agent).resources.iter().any(|one| one.uri == uri);
    is_served.then(|| reader(server, agent).link(uri))
}

fn reader(server: &Arc<Server>, agent: &Arc<str>) -> Arc<Reader> {
    let Readers { source, context, by_agent } = &server.readers;
    let new = || Arc::new(Reader::new(source.clone(), context.clone(), server, agent.clone()));
    by_agent.lock().entry(agent.clone()).or_insert_with(new).clone()
}
