//! A view's way into its agent's history. What passes is counted for the metrics too.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::{Miss, Services};
use ctxfs_core::error::Result;
use ctxfs_core::record::{Read, Record};
use ctxfs_store::Actor;

/// The same read or miss is recorded no sooner than this.
const AGAIN_AFTER: Duration = Duration::from_secs(60);
/// Within [`AGAIN_AFTER`], so that a program that probes without end cannot flood the history.
const MAX_RECENT_MISSES: usize = 200;
const FORGET_EVERY: Duration = Duration::from_secs(1);

pub struct Recorder {
    services: Arc<Services>,
    actor: Actor,
    /// Each with the stamp of its content.
    reads: Mutex<Recent<(Arc<Path>, u64)>>,
    misses: Mutex<Recent<Miss>>,
}

impl Recorder {
    pub fn new(services: Arc<Services>, actor: Actor) -> Self {
        let reads = Recent::new(usize::MAX).into();
        let misses = Recent::new(MAX_RECENT_MISSES).into();
        Self { services, actor, reads, misses }
    }

    /// Gives the record's `seq`. It waits for the store.
    pub fn record(&self, record: Record) -> Result<u64> {
        self.services.meter.count(&self.actor.agent, &record);
        self.services.store.record(&self.actor, [record])
    }

    /// For a record that nothing depends on. Many share one transaction.
    pub fn record_soon(&self, record: Record) {
        self.services.meter.count(&self.actor.agent, &record);
        self.services.store.record_soon(&self.actor, record);
    }

    /// Fails if too many records wait for the store already.
    pub fn check_backlog(&self) -> Result<()> {
        self.services.store.check_backlog(&self.actor)
    }

    /// Fails if a read could not be recorded.
    pub fn check_read(&self, path: &Path) -> Result<()> {
        if is_watched(path) { self.check_backlog() } else { Ok(()) }
    }

    /// Whether this content was not read just now, and so is to be recorded.
    pub fn is_new_read(&self, path: &Arc<Path>, stamp: u64) -> bool {
        self.reads.lock().insert(&(path.clone(), stamp))
    }

    pub fn note_read(&self, read: Read) {
        self.services.store.record_later(&self.actor, Record::Read(read));
    }

    pub fn note_miss(&self, miss: Miss) {
        if miss.is_notable() && self.misses.lock().insert(&miss) {
            self.services.store.record_later(&self.actor, miss.record());
        }
    }

    /// The kernel looks a name up before it makes it, and that is no miss.
    pub fn retract_miss(&self, made: &Path) {
        let miss = Miss::Path(made.to_owned());
        let noted = &mut self.misses.lock().noted;
        if noted.contains_key(&miss) && self.services.store.retract(&self.actor, &miss.record()) {
            noted.remove(&miss);
        }
    }

    /// It waits for the store.
    pub fn flush(&self) {
        self.services.store.flush_records(&self.actor);
    }
}

fn is_watched(path: &Path) -> bool {
    path.starts_with("knowledge") || path.starts_with("memory")
}

/// What was noted within [`AGAIN_AFTER`].
struct Recent<T> {
    noted: HashMap<T, Instant>,
    capacity: usize,
    forgot: Instant,
}

impl<T: Clone + Eq + Hash> Recent<T> {
    fn new(capacity: usize) -> Self {
        Self { noted: HashMap::new(), capacity, forgot: Instant::now() }
    }

    /// Says whether it is new, and found a place.
    fn insert(&mut self, item: &T) -> bool {
        let now = Instant::now();
        if now - self.forgot >= FORGET_EVERY {
            self.noted.retain(|_, time| now - *time < AGAIN_AFTER);
            self.forgot = now;
        }
        let is_new = match self.noted.get(item) {
            Some(time) => now - *time >= AGAIN_AFTER,
            None => self.noted.len() < self.capacity,
        };
        if is_new {
            self.noted.insert(item.clone(), now);
        }
        is_new
    }
}
