//! A configured server, its lists and its warm instances: one for each agent, or one for all.

mod lifecycle;

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use tokio_util::sync::CancellationToken;

use super::backoff::Backoff;
use super::cache::CacheFile;
use super::endpoint::Endpoint;
use super::handshake::{Handshake, OpenError};
use super::instance::{Claim, Instance, Lease};
use super::lists::Lists;
use super::process::Launcher;
use super::resources::Readers;
use super::session::Session;
use crate::SourceContext;
use ctxfs_config::McpSettings;
use ctxfs_core::action::{Exit, Failure};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::secret::Secrets;

/// A call sits out a back-off up to this long, and is refused during a longer one.
const MAX_BACKOFF_WAIT: Duration = Duration::from_secs(2);

pub struct Server {
    source: Arc<str>,
    settings: McpSettings,
    context: SourceContext,
    pub endpoint: Endpoint,
    launcher: Launcher,
    cache: CacheFile,
    pub readers: Readers,
    stop: CancellationToken,
    state: Mutex<State>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Owner {
    /// The instance has served no call, so any agent may have it.
    Nobody,
    Everyone,
    Agent(Arc<str>),
}

#[derive(Default)]
struct State {
    instances: HashMap<Owner, Arc<Instance>>,
    backoffs: HashMap<Owner, Backoff>,
    /// What an instance lists before it has served anyone.
    lists: Arc<Lists>,
    /// The one that worked last.
    handshake: Handshake,
    /// Why the latest start failed.
    fault: Option<Error>,
}

impl Server {
    pub fn new(
        source: Arc<str>,
        label: &str,
        settings: McpSettings,
        endpoint: Endpoint,
        context: &SourceContext,
        launcher: Launcher,
    ) -> Self {
        let cache = CacheFile::new(&format!("{source}{label}"), &settings, context);
        let readers = Readers::new(source.clone(), context.clone());
        Self {
            source,
            settings,
            endpoint,
            context: context.clone(),
            launcher,
            cache,
            readers,
            stop: Default::default(),
            state: Default::default(),
        }
    }

    /// Takes up what was learned in earlier runs, and tells whether that includes the lists.
    pub fn load_cached(&self) -> bool {
        let Some(cached) = self.cache.read() else { return false };
        let mut state = self.state.lock();
        state.handshake = cached.handshake;
        cached.lists.map(|lists| state.lists = Arc::new(lists)).is_some()
    }

    pub fn assume_lists(&self, lists: Arc<Lists>) {
        self.state.lock().lists = lists;
    }

    /// Starts an instance to read the lists. It goes to the first agent that calls.
    pub async fn discover(self: &Arc<Self>) -> Result<()> {
        // A load that is given up must not leave the server running.
        let stop = self.stop.clone().drop_guard();
        self.claim(Owner::Nobody)?.started().await?;
        stop.disarm();
        Ok(())
    }

    /// What a fresh instance offers. It is the same `Arc` until that changes.
    pub fn common_lists(&self) -> Arc<Lists> {
        self.state.lock().lists.clone()
    }

    /// What `agent` is offered. It starts nothing, and is the same `Arc` until that changes.
    pub fn lists(&self, agent: &Arc<str>) -> Arc<Lists> {
        let state = self.state.lock();
        let instance = state.instances.get(&self.owner(agent));
        let own = instance.and_then(|instance| instance.own_lists.lock().clone());
        own.unwrap_or_else(|| state.lists.clone())
    }

    /// The session of `agent`, started if need be. Hold it for one request, and no longer.
    pub async fn session(self: &Arc<Self>, agent: &Arc<str>) -> Result<Lease, Failure> {
        let lease = async { self.claim(self.owner(agent))?.started().await }.await;
        lease.map_err(|why| {
            let failure = Failure::new(Exit::Unreachable, format!("nothing was sent: {why}"));
            Failure { is_unsent: true, ..failure.caused_by(&why) }
        })
    }

    fn owner(&self, agent: &Arc<str>) -> Owner {
        if self.settings.shared { Owner::Everyone } else { Owner::Agent(agent.clone()) }
    }

    fn claim(self: &Arc<Self>, owner: Owner) -> Result<Claim> {
        let mut state = self.state.lock();
        if let Some(instance) = state.instances.get(&owner).filter(|instance| !instance.has_died())
        {
            return Ok(instance.claim());
        }
        if let Some(dead) = state.instances.remove(&owner) {
            let backoff = state.backoffs.entry(owner.clone()).or_default();
            backoff.note(dead.age(), Error::io(self.with_name("stopped by itself")));
            if dead.own_lists.lock().is_some() {
                self.announce_lists();
            }
        }
        let backoff = state.backoffs.get(&owner);
        let wait = backoff.map(Backoff::remaining).unwrap_or_default();
        if let Some(Backoff { failures, why: Some(why), .. }) =
            backoff.filter(|_| wait > MAX_BACKOFF_WAIT)
        {
            let seconds = wait.as_secs() + 1;
            return Err(why.reworded(format!(
                "after {failures} failures in a row, try again in {seconds}s: {why}"
            )));
        }
        let failures = backoff.map_or(0, |backoff| backoff.failures);
        let spare = state.instances.remove(&Owner::Nobody).filter(|spare| !spare.has_died());
        let instance = spare.unwrap_or_else(|| {
            let instance = Arc::<Instance>::default();
            // A slow start goes on even if the call that caused it gives up.
            tokio::spawn(self.clone().supervise(instance.clone(), wait, failures));
            instance
        });
        state.instances.insert(owner, instance.clone());
        Ok(instance.claim())
    }

    /// Opens a session, the other way if the server rejects the one that worked last.
    async fn open(&self) -> Result<Session> {
        let mut handshake = self.state.lock().handshake;
        let endpoint = self.endpoint.with_fresh_secrets().await?;
        let mut opened = Session::open(&self.launcher, &endpoint, handshake).await;
        if let Err(OpenError::Rejected(_)) = opened {
            handshake = handshake.other();
            opened = Session::open(&self.launcher, &endpoint, handshake).await;
        }
        let session = opened
            .map_err(|(OpenError::Rejected(why) | OpenError::Fatal(why))| self.named_error(why))?;
        self.state.lock().handshake = handshake;
        Ok(session)
    }

    fn announce_lists(&self) {
        self.context.announce(&self.source);
    }

    /// Names the server before `predicate`. Its arguments are left out, as they may hold a key.
    pub fn with_name(&self, predicate: impl Display) -> String {
        let program = self.endpoint.name();
        let source = &self.source;
        self.context
            .secrets
            .mask(&format!("the MCP server `{program}` of tools.{source} {predicate}"))
    }

    /// The same for an error whose message is a predicate.
    fn named_error(&self, error: Error) -> Error {
        error.reworded(self.with_name(&error))
    }

    pub fn secrets(&self) -> &Secrets {
        &self.context.secrets
    }

    pub fn fault(&self) -> Option<Error> {
        self.state.lock().fault.clone()
    }

    pub async fn shut_down(&self) {
        self.stop.cancel();
        self.launcher.shut_down().await;
    }
}
