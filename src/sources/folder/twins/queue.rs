//! The conversions still to do. Those that a reader waits for go first.

use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::oneshot;

use crate::sources::folder::place::Place;

const MAX_WORKERS: usize = 2;

#[derive(Default)]
pub struct Queue {
    jobs: HashMap<PathBuf, Job>,
    /// May name a job twice, or one that is done.
    order: VecDeque<PathBuf>,
    running: HashSet<PathBuf>,
    workers: usize,
}

pub struct Job {
    pub original: Arc<Place>,
    pub readers: Vec<oneshot::Sender<Bytes>>,
}

impl Queue {
    /// Says whether the caller is to start another worker.
    pub fn add(&mut self, original: &Arc<Place>, reader: Option<oneshot::Sender<Bytes>>) -> bool {
        let path = &original.path;
        if reader.is_some() {
            self.order.push_front(path.clone());
        } else if !self.jobs.contains_key(path) {
            self.order.push_back(path.clone());
        }
        let new = || Job { original: original.clone(), readers: Vec::new() };
        self.jobs.entry(path.clone()).or_insert_with(new).readers.extend(reader);
        let has_room = self.workers < MAX_WORKERS;
        self.workers += usize::from(has_room);
        has_room
    }

    /// A worker that gets `None` has to end. A file that is being converted is left to its worker.
    pub fn next(&mut self, finished: Option<&Path>) -> Option<Job> {
        if let Some(path) = finished {
            self.running.remove(path);
        }
        while let Some(at) = self.order.iter().position(|path| !self.running.contains(path)) {
            if let Some(job) = self.order.remove(at).and_then(|path| self.jobs.remove(&path)) {
                self.running.insert(job.original.path.clone());
                return Some(job);
            }
        }
        self.workers -= 1;
        None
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
