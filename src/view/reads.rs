//! Reads of knowledge and memory, gathered so that recording them does not slow them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Services;
use crate::record::Record;
use crate::store::Actor;

const GATHER_FOR: Duration = Duration::from_secs(1);
const AGAIN_AFTER: Duration = Duration::from_secs(60);
/// Keeps each transaction short, so that other writers hardly wait.
const RECORDS_AT_ONCE: usize = 500;

pub struct Reads {
    services: Arc<Services>,
    actor: Actor,
    noted: Mutex<Noted>,
}

#[derive(Default)]
struct Noted {
    recent: HashMap<Arc<Path>, Instant>,
    unrecorded: Vec<Arc<Path>>,
}

impl Reads {
    pub fn new(services: Arc<Services>, actor: Actor) -> Arc<Self> {
        Arc::new(Self { services, actor, noted: Mutex::default() })
    }

    pub fn note(self: &Arc<Self>, path: &Arc<Path>) {
        if !path.starts_with("knowledge") && !path.starts_with("memory") {
            return;
        }
        let mut noted = self.noted.lock();
        if noted.recent.get(path).is_some_and(|time| time.elapsed() < AGAIN_AFTER) {
            return;
        }
        noted.recent.insert(path.clone(), Instant::now());
        noted.unrecorded.push(path.clone());
        if noted.unrecorded.len() == 1 {
            let reads = self.clone();
            self.services.runtime.spawn(async move {
                tokio::time::sleep(GATHER_FOR).await;
                tokio::task::spawn_blocking(move || reads.flush());
            });
        }
    }

    pub fn flush(&self) {
        let mut noted = self.noted.lock();
        noted.recent.retain(|_, time| time.elapsed() < AGAIN_AFTER);
        let paths = std::mem::take(&mut noted.unrecorded);
        drop(noted);
        for paths in paths.chunks(RECORDS_AT_ONCE) {
            let records = paths.iter().map(|path| Record::about("read", path));
            if let Err(error) = self.services.store.record(&self.actor, records) {
                tracing::warn!("cannot record {} reads: {error}", paths.len());
            }
        }
    }
}
