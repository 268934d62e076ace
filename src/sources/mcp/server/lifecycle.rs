//! The task that sees one instance through its life: start, changed lists, and end.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::sleep;
use tracing::debug;

use super::{Owner, Server, State};
use crate::mcp::instance::Instance;
use crate::mcp::list_changes;
use crate::mcp::lists::Lists;
use crate::mcp::session::Session;
use ctxfs_core::error::{Error, Result};

/// Between two readings of the lists, however often the server says that they changed.
const REREAD_INTERVAL: Duration = Duration::from_millis(100);

impl Server {
    /// `failures` counts those in a row that led to this start.
    pub(super) async fn supervise(
        self: Arc<Self>,
        instance: Arc<Instance>,
        wait: Duration,
        failures: u32,
    ) {
        let source = &*self.source;
        match failures {
            0 => debug!(source, "server starting"),
            _ => debug!(source, failures, ?wait, "server restarting"),
        }
        let start = async {
            sleep(wait).await;
            self.start().await
        };
        let started = self.stop.run_until_cancelled(start).await;
        let started = started
            .unwrap_or_else(|| Err(Error::io(self.with_name("was stopped while it started"))));
        self.state.lock().fault = started.as_ref().err().cloned();
        if let Err(why) = &started {
            debug!(source, why = ?self.context.secrets.mask(&why.to_string()), "server did not start");
            self.note_failure(&instance, why.clone());
        }
        instance.report_start(started.clone());
        let Ok(session) = started else { return };
        let why = tokio::select! {
            biased;
            () = self.stop.cancelled() => {
                self.state.lock().retire(&instance);
                "shut down"
            }
            words = session.ended() => {
                let why = self.with_name(format_args!("stopped by itself{words}"));
                self.note_failure(&instance, Error::io(why));
                "stopped by itself"
            }
            () = self.retire_when_idle(&instance) => "idle",
            never = self.follow_lists(&instance, &session) => match never {},
            never = list_changes::listen(&session) => match never {},
        };
        debug!(source, why, uptime = ?instance.age(), "server ended");
        if instance.own_lists.lock().is_some() {
            self.announce_lists();
        }
    }

    /// The lists are read before any call is sent, so that they hold nothing of one agent's.
    async fn start(&self) -> Result<Arc<Session>> {
        let began = Instant::now();
        let session = self.open().await?;
        let lists = Lists::read(&session, &self.context.secrets)
            .await
            .map_err(|why| self.named_error(why))?;
        debug!(source = &*self.source, took = ?began.elapsed(), "server started");
        self.set_common_lists(lists).await;
        Ok(Arc::new(session))
    }

    async fn set_common_lists(&self, lists: Lists) {
        let lists = Arc::new(lists);
        let cache = self.cache.clone();
        if self.common_lists() != lists {
            self.log_change(&lists);
            self.state.lock().lists = lists.clone();
            self.announce_lists();
        }
        let handshake = self.state.lock().handshake;
        if let Err(error) =
            ctxfs_core::blocking::run(move || Ok(cache.write(handshake, &lists)?)).await
        {
            tracing::warn!("cannot cache the lists of tools.{}: {error}", self.source);
        }
    }

    async fn follow_lists(&self, instance: &Arc<Instance>, session: &Session) -> Infallible {
        loop {
            session.lists_changed().await;
            match Lists::read(session, &self.context.secrets).await {
                Ok(lists) => self.set_lists(instance, lists).await,
                Err(why) => tracing::warn!("{}", self.with_name(why)),
            }
            sleep(REREAD_INTERVAL).await;
        }
    }

    async fn set_lists(&self, instance: &Arc<Instance>, lists: Lists) {
        if self.state.lock().owner_of(instance) == Some(Owner::Nobody) {
            return self.set_common_lists(lists).await;
        }
        let own = instance.own_lists.lock().clone();
        if *own.unwrap_or_else(|| self.common_lists()) != lists {
            self.log_change(&lists);
            *instance.own_lists.lock() = Some(Arc::new(lists));
            self.announce_lists();
        }
    }

    fn log_change(&self, lists: &Lists) {
        debug!(
            source = &*self.source,
            tools = lists.tools.len(),
            prompts = lists.prompts.len(),
            resources = lists.resources.len(),
            "server's lists changed"
        );
    }

    async fn retire_when_idle(&self, instance: &Arc<Instance>) {
        loop {
            instance.idle_for(self.settings.idle_timeout).await;
            // Claims are made under this lock, so none can slip in.
            let mut state = self.state.lock();
            if !instance.is_claimed() {
                if let Some(owner) = state.retire(instance) {
                    state.backoffs.remove(&owner);
                }
                return;
            }
        }
    }

    fn note_failure(&self, instance: &Arc<Instance>, why: Error) {
        let mut state = self.state.lock();
        if let Some(owner) = state.retire(instance) {
            state.backoffs.entry(owner).or_default().note(instance.age(), why);
        }
    }
}

impl State {
    fn owner_of(&self, instance: &Arc<Instance>) -> Option<Owner> {
        let (owner, _) = self.instances.iter().find(|(_, other)| Arc::ptr_eq(other, instance))?;
        Some(owner.clone())
    }

    fn retire(&mut self, instance: &Arc<Instance>) -> Option<Owner> {
        let owner = self.owner_of(instance)?;
        self.instances.remove(&owner);
        Some(owner)
    }
}
