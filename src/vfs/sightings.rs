//! When a conversation last saw each file, which says what the memories that it writes can rest on.

use std::collections::HashMap;
use std::hash::Hash;
use std::path::Path;
use std::time::SystemTime;

use parking_lot::Mutex;

use ctxfs_core::citation::{Citation, Noted};
use ctxfs_core::node::fingerprint;

/// Of each kind. Past it, all are forgotten, and sources are noted as they are at the save.
const MOST: usize = 100_000;

#[derive(Default)]
pub struct Sightings {
    /// By the hash of the path, since a `grep -r` sees many.
    times: Mutex<HashMap<u64, SystemTime>>,
    /// What the memory that was seen last had noted of each source.
    notes: Mutex<HashMap<String, Noted>>,
}

impl Sightings {
    pub fn add(&self, path: &Path, cited: &[Citation]) {
        insert(&mut self.times.lock(), fingerprint(path), SystemTime::now());
        for it in cited.iter().filter(|it| matches!(it.noted, Noted::Sha256(_) | Noted::Outdated)) {
            insert(&mut self.notes.lock(), it.path.clone(), it.noted.clone());
        }
    }

    pub fn time_of(&self, path: &Path) -> Option<SystemTime> {
        self.times.lock().get(&fingerprint(path)).copied()
    }

    pub fn note_on(&self, source: &str) -> Option<Noted> {
        self.notes.lock().get(source).cloned()
    }
}

fn insert<K: Eq + Hash, V>(map: &mut HashMap<K, V>, key: K, value: V) {
    if map.len() >= MOST {
        map.clear();
    }
    map.insert(key, value);
}
