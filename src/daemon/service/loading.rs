//! Loads sources in the background, and tries again those that fail. Nothing else waits for that,
//! unless it needs the source.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::{Instant, timeout_at};

use super::Service;
use ctxfs_core::policy::Policy;
use ctxfs_sources::{ConfiguredSource, Load, Loading};
use ctxfs_vfs::view::may_use_source;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(5 * 60);
/// From the start of a source's first load, a command that may never use it waits no longer.
const BRIEFLY: Duration = Duration::from_secs(3);

/// A changed source's former self serves no longer than this, so no command that waits meets it.
const HANDOVER: Duration = Duration::from_secs(2);

/// How long a command waits for the sources of its agent.
#[derive(Clone)]
pub enum Patience {
    /// A moment, and only for a first load. A look into a source then waits for the rest.
    Brief,
    /// Until each has loaded or failed once. One that is tried again gets a moment.
    Full,
    /// The same, but only for this source, and also while it is tried again.
    For(String),
    None,
}

impl Service {
    pub(super) fn start_load(self: &Arc<Self>, load: Load) {
        tokio::spawn(self.clone().keep_loading(load));
    }

    /// Tries at once each failed source that the agent may use. With `starts_over`, also one that is
    /// being tried.
    pub(super) fn retry_failed(self: &Arc<Self>, policy: &Policy, starts_over: bool) {
        let sources = &self.services.sources;
        let slots = sources.all();
        let failed =
            slots.iter().filter(|it| it.source.is_err() && may_use_source(policy, &it.name));
        for slot in failed {
            if starts_over {
                sources.abandon_retry(&slot.name);
            }
            sources.begin_retry(slot).into_iter().for_each(|load| self.retry_once(load));
        }
    }

    /// The source's own turns go on beside it.
    pub(super) fn retry_once(self: &Arc<Self>, load: Load) {
        let service = self.clone();
        tokio::spawn(async move { service.run_load(&load).await });
    }

    /// The loads that a command has to wait for, each with until when.
    pub(super) fn awaited(
        &self,
        policy: &Policy,
        patience: &Patience,
    ) -> Vec<(Loading, Option<Instant>)> {
        let loads = self.services.sources.all_loading().into_iter();
        let awaited = loads.filter(|load| may_use_source(policy, &load.name)).filter_map(|load| {
            let soon = Instant::from_std(load.began + BRIEFLY);
            let deadline = match (patience, load.is_retry) {
                (Patience::For(source), _) if **source == *load.name => None,
                (Patience::Full, false) => None,
                (Patience::Brief, false) | (Patience::Full, true) => Some(soon),
                _ => return None,
            };
            deadline.is_none_or(|time| time > Instant::now()).then_some((load, deadline))
        });
        awaited.collect()
    }

    async fn keep_loading(self: Arc<Self>, load: Load) {
        tokio::join!(self.run_load(&load), self.hand_over(&load));
        let sources = &self.services.sources;
        let mut pause = FIRST_PAUSE;
        while sources.failed_as(&load).is_some() {
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
            if let Some(retry) = sources.failed_as(&load).and_then(|it| sources.begin_retry(&it)) {
                self.run_load(&retry).await;
            }
        }
        self.follow_placeholder(&load.loading.name).await;
    }

    /// A mirror's first copy is loaded like a new source, so that restrictions are judged against it.
    async fn follow_placeholder(self: &Arc<Self>, name: &str) {
        let sources = &self.services.sources;
        let slot = sources.all().iter().find(|slot| *slot.name == *name).cloned();
        let outdating = slot.as_ref().and_then(|slot| slot.source.as_ref().ok()?.outdating());
        let Some((slot, outdating)) = slot.zip(outdating) else { return };
        outdating.cancelled().await;
        if let Some(load) = sources.begin_retry(&slot) {
            self.run_load(&load).await;
        }
    }

    async fn hand_over(&self, load: &Load) {
        if tokio::time::timeout(HANDOVER, load.loading.ended()).await.is_ok() {
            return;
        }
        let state = self.config_state.lock().await;
        let ended = self.services.sources.retire_predecessor(load);
        if !ended.is_empty() {
            self.regrant(&self.services.sources, &state.variables).await;
        }
        drop(state);
        ConfiguredSource::shut_down(ended).await;
    }

    async fn run_load(self: &Arc<Self>, load: &Load) {
        let sources = &self.services.sources;
        let Some(slot) = sources.load(load).await else {
            sources.finish(load, None);
            return;
        };
        let state = self.config_state.lock().await;
        if load.is_wanted() {
            // First, so that no view has the source under a restriction that fails to match it.
            let withheld = self.regrant(&sources.preview(&slot).into(), &state.variables).await;
            withheld.iter().for_each(|line| tracing::warn!("{line}"));
        }
        let ended = sources.finish(load, Some(slot));
        drop(state);
        self.services.search.wake();
        ConfiguredSource::shut_down(ended).await;
    }
}

pub async fn wait_for(loads: Vec<(Loading, Option<Instant>)>) {
    let wait = async |(load, deadline): (Loading, Option<Instant>)| match deadline {
        Some(deadline) => _ = timeout_at(deadline, load.ended()).await,
        None => load.ended().await,
    };
    join_all(loads.into_iter().map(wait).collect::<Vec<_>>()).await;
}
