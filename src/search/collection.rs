//! When one corpus's index is brought up to date, and when it is made afresh.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use parking_lot::{Mutex, RwLock};

use super::background::Wakeups;
use super::corpus::Corpus;
use super::directory::make_folder;
use super::index::Index;
use super::key::Key;
use super::snapshot::Snapshot;
use ctxfs_core::error::Result;

/// Documents that are on their way are waited for until they have taken this long.
const MAX_PENDING_WAIT: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

pub struct Collection {
    pub key: Key,
    pub(super) corpus: Box<dyn Corpus>,
    folder: Option<PathBuf>,
    /// `None` until it is opened, and after a failure.
    index: Mutex<Option<Index>>,
    snapshot: RwLock<Arc<Snapshot>>,
    is_damaged: AtomicBool,
    wakeups: Arc<Wakeups>,
}

impl Collection {
    pub(super) fn new(
        key: Key,
        base: &Path,
        corpus: Box<dyn Corpus>,
        wakeups: Arc<Wakeups>,
    ) -> Arc<Self> {
        let folder = key.folder().map(|folder| base.join(folder));
        Arc::new(Self {
            key,
            corpus,
            folder,
            index: Default::default(),
            snapshot: Default::default(),
            is_damaged: Default::default(),
            wakeups,
        })
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.read().clone()
    }

    /// Says whether the snapshot now holds every change so far to the documents that `matter`.
    pub fn catch_up(
        self: &Arc<Self>,
        deadline: Instant,
        matters: &dyn Fn(&Path) -> bool,
    ) -> Result<bool> {
        while self.read_by(deadline, matters)? {
            match self.corpus.awaited_since(matters) {
                None => return Ok(true),
                Some(since) if Instant::now() > deadline.min(since + MAX_PENDING_WAIT) => break,
                Some(_) => thread::sleep(POLL_INTERVAL),
            }
        }
        Ok(false)
    }

    fn read_by(
        self: &Arc<Self>,
        deadline: Instant,
        matters: &dyn Fn(&Path) -> bool,
    ) -> Result<bool> {
        let mut has_listed = false;
        while let Some(index) = self.index.try_lock_until(deadline) {
            let has_read = |index: &Index| !index.unread().any(matters);
            if (has_listed || !self.has_news()) && index.as_ref().is_some_and(has_read) {
                return Ok(true);
            }
            drop(index);
            // On a thread of its own, since even one round may outlast the deadline.
            let collection = self.clone();
            let (done, outcome) = mpsc::channel();
            thread::Builder::new().name("indexer".into()).spawn(move || {
                let is_done = collection.round();
                if is_done == Ok(false) {
                    collection.wakeups.changes.notify();
                }
                done.send(is_done)
            })?;
            match outcome.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(outcome) => has_listed = outcome.map(|_| true)?,
                Err(_) => break,
            }
        }
        Ok(false)
    }

    fn has_news(&self) -> bool {
        self.is_damaged.load(Ordering::Relaxed) || self.corpus.has_news()
    }

    /// The next round starts afresh.
    pub fn distrust(&self) {
        self.is_damaged.store(true, Ordering::Relaxed);
    }

    /// Deletes its index, which the next search makes anew.
    pub fn discard(&self) -> Result<()> {
        let mut index = self.index.lock();
        *index = None;
        self.erase()
    }

    pub(super) fn update(&self) -> Result<()> {
        while !self.round()? {}
        Ok(())
    }

    /// Takes up the news, and reads for a while. Says whether that left nothing unread.
    fn round(&self) -> Result<bool> {
        let mut slot = self.index.lock();
        if !self.has_news() && slot.as_ref().is_some_and(Index::is_complete) {
            return Ok(true);
        }
        let old = slot.take();
        let advanced = match self.is_damaged.swap(false, Ordering::Relaxed) {
            true => None,
            // tantivy may panic on what is damaged.
            false => catch_unwind(AssertUnwindSafe(|| self.advance(old))).ok(),
        };
        let index = match advanced {
            Some(Ok(index)) => index,
            failed => {
                if let Some(Err(error)) = failed {
                    tracing::warn!("rebuilding the index of {:?}: {error}", self.key);
                }
                self.erase().inspect_err(|_| self.distrust())?;
                self.advance(None)?
            }
        };
        Ok(slot.insert(index).is_complete())
    }

    fn erase(&self) -> Result<()> {
        *self.snapshot.write() = Arc::default();
        let Some(folder) = &self.folder else { return Ok(()) };
        make_folder(folder)?;
        Ok(fs::remove_dir_all(folder)?)
    }

    fn advance(&self, index: Option<Index>) -> Result<Index> {
        let is_new = index.is_none();
        let mut index = index.map_or_else(|| Index::open(self.folder.as_deref()), Ok)?;
        let has_changed = index.advance(&*self.corpus, is_new)?;
        if has_changed || is_new {
            let snapshot = Arc::new(index.snapshot()?);
            // The old one is dropped outside the lock.
            let _old = std::mem::replace(&mut *self.snapshot.write(), snapshot);
            self.wakeups.passages.notify();
        }
        Ok(index)
    }
}
