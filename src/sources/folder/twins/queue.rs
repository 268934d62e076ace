//! The conversions still to do. Those that a reader waits for go first.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::oneshot;

use crate::folder::path::ServedPath;

const MAX_LARGE_AT_ONCE: usize = 2;
/// One more, so that a small document need not wait for large ones.
const MAX_WORKERS: usize = MAX_LARGE_AT_ONCE + 1;
const MAX_SMALL_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub struct Queue {
    jobs: HashMap<PathBuf, Job>,
    /// May name a job twice, or one that is done.
    order: VecDeque<PathBuf>,
    /// Whether each is large.
    running: HashMap<PathBuf, bool>,
    workers: usize,
}

pub struct Job {
    pub original: Arc<ServedPath>,
    pub readers: Vec<oneshot::Sender<Bytes>>,
    is_large: bool,
}

impl Queue {
    /// Says whether the caller is to start another worker.
    pub fn add(
        &mut self,
        original: &Arc<ServedPath>,
        size: u64,
        reader: Option<oneshot::Sender<Bytes>>,
    ) -> bool {
        let path = &original.path;
        let is_large = size > MAX_SMALL_BYTES;
        if reader.is_some() {
            self.order.push_front(path.clone());
        } else if !self.jobs.contains_key(path) {
            self.order.push_back(path.clone());
        }
        let new = || Job { original: original.clone(), readers: Vec::new(), is_large };
        let job = self.jobs.entry(path.clone()).or_insert_with(new);
        job.is_large = is_large;
        job.readers.extend(reader);
        let has_capacity = self.workers < if is_large { MAX_LARGE_AT_ONCE } else { MAX_WORKERS };
        self.workers += usize::from(has_capacity);
        has_capacity
    }

    /// A worker that gets `None` has to end. A file that is being converted is left to its worker.
    pub fn next(&mut self, finished: Option<&Path>) -> Option<Job> {
        if let Some(path) = finished {
            self.running.remove(path);
        }
        let takes_large = self.running.values().filter(|&&it| it).count() < MAX_LARGE_AT_ONCE;
        while let Some(at) = self.order.iter().position(|path| self.may_start(path, takes_large)) {
            if let Some(job) = self.order.remove(at).and_then(|path| self.jobs.remove(&path)) {
                self.running.insert(job.original.path.clone(), job.is_large);
                return Some(job);
            }
        }
        self.workers -= 1;
        None
    }

    fn may_start(&self, path: &Path, takes_large: bool) -> bool {
        !self.running.contains_key(path)
            && (takes_large || self.jobs.get(path).is_none_or(|job| !job.is_large))
    }

    /// For a worker that could not be started. No reader is left waiting for nobody.
    pub fn lose_worker(&mut self) {
        self.workers -= 1;
        if self.workers == 0 {
            self.clear();
        }
    }

    pub fn clear(&mut self) {
        self.jobs.clear();
        self.order.clear();
    }
}
