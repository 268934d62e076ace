//! Moves the log into the database, mostly on a thread of its own, so that no save waits for that.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rusqlite::Connection;

use super::{Database, sqlite_error};
use ctxfs_core::error::{Error, Result};

/// A checkpoint is due once so many pages have gone into the log.
const DUE_PAGES: u64 = 6000;
/// After so long without a commit, a large log is emptied.
const IDLE_AFTER: Duration = Duration::from_secs(1);
const LARGE_LOG_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub struct Progress {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// In the log, at the last commit.
    pages: u64,
    since_checkpoint: u64,
    has_news: bool,
    is_busy: bool,
    is_closing: bool,
}

impl Progress {
    /// For after each commit.
    pub fn note(&self, pages: u64) {
        let mut state = self.state.lock();
        // With fewer than before, the log has started over.
        state.since_checkpoint += pages.checked_sub(state.pages).unwrap_or(pages);
        state.pages = pages;
        state.has_news = true;
        if !std::mem::replace(&mut state.is_busy, true) || state.since_checkpoint >= DUE_PAGES {
            self.changed.notify_one();
        }
    }

    pub fn close(&self) {
        self.state.lock().is_closing = true;
        self.changed.notify_one();
    }

    fn is_due(&self) -> bool {
        self.state.lock().since_checkpoint >= DUE_PAGES
    }
}

/// Returns once the progress is closed.
pub fn run(database: &Arc<Database>) {
    let Progress { state, changed } = &*database.progress;
    let mut state = state.lock();
    while !state.is_closing {
        if state.since_checkpoint >= DUE_PAGES {
            MutexGuard::unlocked(&mut state, || database.checkpoint_if_due());
        } else if !state.is_busy {
            changed.wait(&mut state);
        } else if std::mem::take(&mut state.has_news) {
            changed.wait_for(&mut state, IDLE_AFTER);
        } else {
            state.is_busy = false;
            MutexGuard::unlocked(&mut state, || {
                if database.log.metadata().is_ok_and(|log| log.len() > LARGE_LOG_BYTES) {
                    _ = database.empty_log(Duration::ZERO);
                }
                _ = database.reserve.fill();
            });
        }
    }
}

impl Database {
    pub(super) fn checkpoint_if_due(&self) {
        if !self.progress.is_due() {
            return;
        }
        let checkpointer = self.checkpointer.lock();
        if self.progress.is_due()
            && let Err(error) = self.checkpoint(&checkpointer, "PASSIVE")
        {
            tracing::warn!("cannot move the store's log into it: {error}");
        }
    }

    /// Writers go on while it waits for readers.
    pub(super) fn empty_log(&self, patience: Duration) -> Result<()> {
        let deadline = Instant::now() + patience;
        while !self.checkpoint(&self.checkpointer.lock(), "TRUNCATE")? {
            if Instant::now() >= deadline {
                let why = "something, such as a backup, is reading the store";
                return Err(Error::new(libc::EBUSY, why));
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(())
    }

    /// The log starts over only if no commit comes between a checkpoint's start and its end. So the
    /// bulk is moved beside the writers, and what they have added meanwhile while they wait. Says
    /// whether it got through, which a reader can prevent.
    pub(super) fn checkpoint(&self, checkpointer: &Connection, mode: &str) -> Result<bool> {
        let pass = |mode: &str| {
            let sql = format!("PRAGMA wal_checkpoint({mode})");
            let outcome = checkpointer.query_row(&sql, (), |row| {
                Ok(!row.get::<_, bool>(0)? && row.get::<_, i64>(1)? == row.get::<_, i64>(2)?)
            });
            self.reserve.forget_allocation();
            self.progress.state.lock().since_checkpoint = 0;
            outcome.map_err(sqlite_error)
        };
        for _ in 0..2 {
            pass("PASSIVE")?;
            // SQLite leaves this to the pass that gets to the log's end.
            self.file.sync_data()?;
        }
        let _writer = self.writer.lock();
        pass(mode)
    }
}
