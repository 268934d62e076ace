//! What keeps a daemon running, and what holds up its end.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use ctxfs_core::error::{Cause, Context, Error, Result};

const IDLE_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// How long the runs that a stop cuts off get to write their episodes.
const CONCLUSION_TIMEOUT: Duration = Duration::from_secs(5);

/// Whoever holds this has the store to itself.
pub fn lock(data_dir: &Path) -> Result<File> {
    let lock = File::create(data_dir.join("lock"))
        .context(|| format!("cannot use {}", data_dir.display()))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => {
            Error::io("another daemon, or a restore, has this data folder; try again")
                .because(Cause::DataFolderLocked)
        }
        TryLockError::Error(error) => error.into(),
    })?;
    Ok(lock)
}

#[derive(Default)]
pub struct Lifecycle {
    stop: CancellationToken,
    /// How many mounts and clients there are.
    users: watch::Sender<usize>,
    /// How many runs are not concluded yet.
    runs: watch::Sender<usize>,
}

/// Counts as one until it is dropped.
pub struct CountGuard(watch::Sender<usize>);

impl CountGuard {
    fn new(count: &watch::Sender<usize>) -> Self {
        count.send_modify(|count| *count += 1);
        Self(count.clone())
    }
}

impl Drop for CountGuard {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Lifecycle {
    /// Keeps the daemon from leaving for being idle.
    pub fn keep_alive(&self) -> CountGuard {
        CountGuard::new(&self.users)
    }

    pub(super) fn count_run(&self) -> CountGuard {
        CountGuard::new(&self.runs)
    }

    pub fn stop(&self) {
        self.stop.cancel();
    }

    pub(super) fn check_not_stopping(&self) -> Result<()> {
        if self.stop.is_cancelled() {
            return Err(Error::io("the daemon is stopping; try again"));
        }
        Ok(())
    }

    /// `None` if the daemon begins to stop first.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stop.run_until_cancelled(work).await
    }

    pub async fn stopped_or_idle(&self) {
        self.unless_stopped(self.idle()).await;
    }

    async fn idle(&self) {
        let mut users = self.users.subscribe();
        while users.wait_for(|&users| users == 0).await.is_ok() {
            if tokio::time::timeout(IDLE_TIMEOUT, users.changed()).await.is_err() {
                return;
            }
        }
    }

    pub(super) async fn runs_concluded(&self) {
        let mut runs = self.runs.subscribe();
        _ = tokio::time::timeout(CONCLUSION_TIMEOUT, runs.wait_for(|&runs| runs == 0)).await;
    }
}
