//! The daemon's side of `ctxfs sync`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::Service;
use super::configure::Trigger;
use super::loading::{self, Patience};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::health::Synced;
use ctxfs_core::policy::{OPERATOR, Policy};
use ctxfs_core::wording::shown;
use ctxfs_protocol::{SyncMirrors, SyncedMirror};
use ctxfs_sources::ConfiguredSource;

const POLL: Duration = Duration::from_millis(20);

impl Service {
    pub async fn sync(self: &Arc<Self>, request: SyncMirrors) -> Result<Vec<SyncedMirror>> {
        let mut state = self.config_state.lock().await;
        let applied = self.apply(&mut state, request.setup, OPERATOR, Trigger::Start).await?;
        drop(state);
        self.await_effects(applied.effects).await;
        let mut names: Vec<_> = self.mirrors().iter().map(|it| it.name.to_string()).collect();
        if let Some(stray) = request.sources.iter().find(|name| !names.contains(name)) {
            let why = format!(
                "{} is no mirror; name a source with `git`, `rclone` or `web`",
                shown(stray)
            );
            return Err(Error::invalid(why));
        }
        names.retain(|name| request.sources.is_empty() || request.sources.contains(name));
        let sync = async |name: String| SyncedMirror { outcome: self.sync_one(&name).await, name };
        let synced = join_all(names.into_iter().map(sync).collect::<Vec<_>>()).await;
        self.catch_up().await;
        Ok(synced)
    }

    /// For the mirrors that have no copy yet. One that fails says so itself.
    pub(super) async fn fetch_first_copies(self: &Arc<Self>) {
        let mut mirrors = self.mirrors();
        mirrors.retain(|it| it.source.as_ref().is_ok_and(|it| it.outdating().is_some()));
        join_all(mirrors.iter().map(|it| self.sync_one(&it.name)).collect::<Vec<_>>()).await;
    }

    fn mirrors(&self) -> Vec<Arc<ConfiguredSource>> {
        self.services
            .sources
            .all()
            .iter()
            .filter(|it| it.capabilities.is_mirror())
            .cloned()
            .collect()
    }

    async fn sync_one(&self, name: &str) -> Result<Synced> {
        loading::wait_for(self.awaited(&Policy::operator(), &Patience::For(name.to_owned()))).await;
        let slot =
            self.mirrors().into_iter().find(|it| *it.name == *name).ok_or(Error::not_found())?;
        let source = slot.source.clone()?;
        let synced = source.sync().await.unwrap_or(Err(Error::not_found()))?;
        // A first copy is served once the source has been loaded anew.
        while source.outdating().is_some() && self.mirrors().iter().any(|it| Arc::ptr_eq(it, &slot))
        {
            tokio::time::sleep(POLL).await;
        }
        Ok(synced)
    }
}
