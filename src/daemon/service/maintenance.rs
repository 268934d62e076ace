//! What the daemon does to the store without being asked.

use std::sync::Arc;
use std::time::Duration;

use super::Service;
use ctxfs_core::error::Result;
use ctxfs_store::Store;

const LONGEST_EXPIRY_INTERVAL: Duration = Duration::from_secs(60 * 60);

impl Service {
    pub fn start_maintenance(self: &Arc<Self>) {
        tokio::spawn(self.services.store.clone().run_maintenance());
        tokio::spawn(self.clone().keep_expiring());
        tokio::spawn(self.clone().keep_indexing_runs());
        tokio::spawn(self.clone().obey_kills(self.services.store.kills()));
        self.finish_scrubbing();
    }

    async fn keep_expiring(self: Arc<Self>) {
        loop {
            self.try_with_store("clear up after other daemons", Store::clear_up).await;
            let ttl = self.config().pad_ttl;
            self.try_with_store("expire the pads", move |store| store.expire_pads(ttl)).await;
            let keep = self.config().retention;
            let expire = move |store: &Store| store.expire_versions(keep.max_age, keep.max_count);
            self.try_with_store("expire old versions", expire).await;
            let interval = (ttl.min(keep.max_age) / 4)
                .clamp(Duration::from_millis(100), LONGEST_EXPIRY_INTERVAL);
            let _ = tokio::time::timeout(interval, self.config_changed.notified()).await;
        }
    }

    /// A failure is only logged.
    pub(super) async fn try_with_store<T: Send + 'static>(
        &self,
        what: &str,
        work: impl FnOnce(&Store) -> Result<T> + Send + 'static,
    ) {
        if let Err(error) = self.with_store(work).await {
            tracing::warn!("cannot {what}: {error}");
        }
    }
}
