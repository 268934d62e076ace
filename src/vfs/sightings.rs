//! When a conversation last saw each file, which says what the memories that it writes can rest on.

use std::collections::{BTreeMap, HashMap};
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
    /// By source and by the hash of a memory's path: what that had noted when it was last seen.
    notes: Mutex<BTreeMap<(String, u64), Noted>>,
}

impl Sightings {
    pub fn add(&self, path: &Path, cited: &[Citation]) {
        let (file, mut times, mut notes) =
            (fingerprint(path), self.times.lock(), self.notes.lock());
        if times.len() >= MOST {
            times.clear();
        }
        if notes.len() >= MOST {
            notes.clear();
        }
        times.insert(file, SystemTime::now());
        let noted =
            cited.iter().filter(|it| matches!(it.noted, Noted::Sha256(_) | Noted::Outdated));
        notes.extend(noted.map(|it| ((it.path.clone(), file), it.noted.clone())));
    }

    pub fn time_of(&self, path: &Path) -> Option<SystemTime> {
        self.times.lock().get(&fingerprint(path)).copied()
    }

    /// Where the memories that were seen differ, a text may be from the stale one.
    pub fn note_on(&self, source: &str) -> Option<Noted> {
        let notes = self.notes.lock();
        let mut all = notes.range((source.to_owned(), 0)..=(source.to_owned(), u64::MAX));
        let (_, first) = all.next()?;
        Some(if all.all(|(_, other)| other == first) { first.clone() } else { Noted::Outdated })
    }
}
