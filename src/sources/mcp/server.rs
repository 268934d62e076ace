//! A configured server and its warm instances: one for each agent, or one for all.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared, ready};
use parking_lot::Mutex;
use rmcp::model::{CallToolRequestParams, CallToolResult};

use super::process::Launcher;
use super::session::{Handshake, OpenError, Session};
use crate::action::{Exit, Failure};
use crate::config::McpSettings;
use crate::secret::Secrets;

/// Running, or still starting: calls that arrive meanwhile all wait for the same start.
type Instance = Shared<BoxFuture<'static, Result<Arc<Session>, String>>>;

pub struct Server {
    source: Arc<str>,
    settings: McpSettings,
    secrets: Secrets,
    launcher: Launcher,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By agent; a shared instance has none.
    instances: HashMap<Option<Arc<str>>, Instance>,
    /// Has served no call, so any agent may have it.
    spare: Option<Session>,
    /// The one that worked last.
    handshake: Handshake,
    /// Why the latest start failed.
    fault: Option<String>,
}

impl Server {
    pub fn new(source: Arc<str>, settings: McpSettings, secrets: Secrets) -> Self {
        Self { source, settings, secrets, launcher: Launcher::default(), state: Mutex::default() }
    }

    /// Starts an instance that belongs to nobody yet.
    pub async fn start(&self) -> Result<Session, String> {
        let mut handshake = self.state.lock().handshake;
        let mut opened = Session::open(&self.launcher, &self.settings, handshake).await;
        if let Err(OpenError::Rejected(_)) = opened {
            handshake = handshake.other();
            opened = Session::open(&self.launcher, &self.settings, handshake).await;
        }
        let opened =
            opened.map_err(|(OpenError::Rejected(why) | OpenError::Hopeless(why))| self.blame(why));
        let mut state = self.state.lock();
        state.fault = opened.as_ref().err().cloned();
        if opened.is_ok() {
            state.handshake = handshake;
        }
        opened
    }

    pub fn keep_spare(&self, session: Session) {
        self.state.lock().spare = Some(session);
    }

    pub async fn call(
        self: &Arc<Self>,
        agent: Arc<str>,
        request: CallToolRequestParams,
    ) -> Result<CallToolResult, Failure> {
        let session = self
            .instance(agent)
            .await
            .map_err(|why| Failure::new(Exit::Unreachable, format!("nothing was sent: {why}")))?;
        let result = session.call(request).await;
        result.map_err(|failure| Failure::new(failure.exit, self.blame(failure.message)))
    }

    fn instance(self: &Arc<Self>, agent: Arc<str>) -> Instance {
        let owner = (!self.settings.shared).then_some(agent);
        let mut state = self.state.lock();
        if let Some(instance) = state.instances.get(&owner).filter(|instance| is_usable(instance)) {
            return instance.clone();
        }
        let instance = match state.spare.take().filter(Session::is_alive) {
            Some(spare) => ready(Ok(Arc::new(spare))).boxed().shared(),
            None => {
                let server = self.clone();
                async move { server.start().await.map(Arc::new) }.boxed().shared()
            }
        };
        // A slow start goes on even if the call that caused it gives up.
        tokio::spawn(instance.clone());
        state.instances.insert(owner, instance.clone());
        instance
    }

    /// Names the server before `predicate`. Its arguments are left out, as they may hold a key.
    pub fn blame(&self, predicate: impl Display) -> String {
        let (program, source) = (&self.settings.command[0], &self.source);
        self.secrets.mask(&format!("the MCP server `{program}` of tools.{source} {predicate}"))
    }

    pub fn fault(&self) -> Option<String> {
        self.state.lock().fault.clone()
    }

    pub async fn shut_down(&self) {
        self.launcher.shut_down().await;
    }
}

fn is_usable(instance: &Instance) -> bool {
    instance.peek().is_none_or(|started| started.as_ref().is_ok_and(|session| session.is_alive()))
}
