//! The two threads that work ahead of searches: one reads what has changed, and one embeds it.
//! Both sleep until there is something to do.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::vectors::Table;
use super::{Progress, Search};
use crate::models::Cores;
use ctxfs_core::error::{Context, Result};
use ctxfs_core::os::allocator;

/// Changes are read once they have paused for this long, or have gone on for the longer time.
const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_secs(10);
/// Passages embedded between two looks at what is most urgent.
const BATCH: usize = 16;
/// The same while a person waits, which is for this long after each look at the progress.
const AWAITED_BATCH: usize = 128;
const AWAITED_FOR: Duration = Duration::from_secs(2);
/// The vectors of texts that are gone stay until they outnumber the others by this many, since a
/// text often comes back: with a branch, say.
const SPARE_VECTORS: usize = 10_000;
const LOWEST_PRIORITY: i32 = 19;

#[derive(Default)]
pub struct Wakeups {
    /// Something may need reading.
    pub changes: Wakeup,
    /// Something may need embedding.
    pub passages: Wakeup,
}

#[derive(Default)]
pub struct Wakeup {
    is_set: AtomicBool,
    lock: Mutex<()>,
    condvar: Condvar,
}

impl Wakeup {
    pub fn notify(&self) {
        if !self.is_set.swap(true, Ordering::AcqRel) {
            let _lock = self.lock.lock();
            self.condvar.notify_one();
        }
    }

    fn take(&self) -> bool {
        self.is_set.swap(false, Ordering::AcqRel)
    }

    fn wait(&self) {
        self.condvar.wait_while(&mut self.lock.lock(), |()| !self.take());
    }
}

impl Search {
    /// `gather` makes every collection that is to be kept up to date.
    pub fn start(self: &Arc<Self>, gather: impl Fn() -> Result<()> + Send + 'static) -> Result<()> {
        let search = self.clone();
        thread::Builder::new().name("indexer".into()).spawn(move || {
            repeat("index", || {
                search.await_changes();
                gather()?;
                search.read_changes()
            })
        })?;
        let search = self.clone();
        thread::Builder::new().name("embedder".into()).spawn(move || {
            // On Linux a priority belongs to one thread.
            let thread = Some(rustix::thread::gettid());
            _ = rustix::process::setpriority_process(thread, LOWEST_PRIORITY);
            repeat("embed", || {
                search.wakeups.passages.wait();
                let outcome = search.embed_all();
                *search.failure.lock() = outcome.clone().err();
                // Indexing is over too by now, and both leave much that is free.
                allocator::trim();
                outcome
            })
        })?;
        Ok(())
    }

    /// For what no change announces: a new config, or a model that has been fetched.
    pub fn wake(&self) {
        self.wakeups.changes.notify();
    }

    pub(super) fn wake_embedder(&self) {
        self.wakeups.passages.notify();
    }

    fn await_changes(&self) {
        self.wakeups.changes.wait();
        let start = Instant::now();
        thread::sleep(PAUSE);
        while self.wakeups.changes.take() && start.elapsed() < LONGEST_DELAY {
            thread::sleep(PAUSE);
        }
    }

    fn read_changes(&self) -> Result<()> {
        let outcomes: Vec<_> = self.eager().iter().map(|it| it.update()).collect();
        self.wake_embedder();
        outcomes.into_iter().collect::<Result<()>>()?;
        let passages: usize = self.eager().iter().map(|it| it.snapshot().rows.len()).sum();
        if self.vectors.len() > 2 * passages + SPARE_VECTORS {
            self.vectors.keep_only(|| self.gists())?;
        }
        Ok(())
    }

    fn embed_all(&self) -> Result<()> {
        if self.eager().iter().all(|collection| collection.snapshot().rows.is_empty()) {
            return Ok(());
        }
        // A search says what is wrong with the model.
        while let Ok(Some(embedder)) = self.models.embedder() {
            let is_awaited = self.awaited_at.lock().is_some_and(|at| at.elapsed() < AWAITED_FOR);
            let (cores, size) =
                if is_awaited { (Cores::All, AWAITED_BATCH) } else { (Cores::One, BATCH) };
            if !self.vectors.add(&embedder, cores, |table| self.next_batch(table, size))? {
                break;
            }
        }
        Ok(())
    }

    fn next_batch(&self, table: &Table, size: usize) -> Vec<(u64, String)> {
        let mut batch: Vec<(u64, String)> = Vec::new();
        for collection in self.eager() {
            let snapshot = collection.snapshot();
            for (number, row) in snapshot.rows.iter().enumerate() {
                let is_due = |hash, batch: &[(u64, String)]| {
                    !table.contains_key(&hash) && batch.iter().all(|it| it.0 != hash)
                };
                let headline = snapshot.headline(row).filter(|(hash, _)| is_due(*hash, &batch));
                batch.extend(headline.map(|(hash, text)| (hash, text.to_owned())));
                if is_due(row.gist, &batch) {
                    let Ok(gist) = snapshot.gist(number) else {
                        collection.distrust();
                        self.wake();
                        break;
                    };
                    batch.push((row.gist, gist));
                }
                if batch.len() >= size {
                    return batch;
                }
            }
        }
        batch
    }

    /// Sets all outstanding work going, and waits for the reading until `deadline`.
    pub fn progress(&self, deadline: Instant) -> Result<Progress> {
        *self.awaited_at.lock() = Some(Instant::now());
        if let Some(error) = self.failure.lock().take() {
            return Err(error).context(|| "cannot embed");
        }
        let collections = self.eager();
        let mut is_reading = false;
        for collection in &collections {
            is_reading = is_reading || !collection.catch_up(deadline, &|_| true)?;
        }
        let snapshots: Vec<_> = collections.iter().map(|it| it.snapshot()).collect();
        let rows = || snapshots.iter().flat_map(|snapshot| &snapshot.rows);
        let embedded = self.models.embedder().ok().flatten().map(|embedder| {
            let table = self.vectors.table(&embedder);
            let hashes = snapshots.iter().flat_map(|it| it.rows.iter().map(|row| it.hashes(row)));
            hashes.map(|mut all| usize::from(all.all(|hash| table.contains_key(&hash)))).sum()
        });
        self.wake_embedder();
        Ok(Progress { passages: rows().count(), embedded, is_reading })
    }
}

fn repeat(verb: &str, mut work: impl FnMut() -> Result<()>) {
    loop {
        if let Ok(Err(error)) = catch_unwind(AssertUnwindSafe(&mut work)) {
            tracing::warn!("cannot {verb}: {error}");
        }
    }
}
