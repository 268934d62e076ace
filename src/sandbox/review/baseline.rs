//! The names that a folder held when a run began. Change times tell all else, but not what is gone.
//!
//! They are listed beside the run, so that its start waits for nothing. A folder that has changed
//! before its turn stays unknown.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use super::tree::{Stamp, Time, Tree, entries};
use crate::signals::with_all_blocked;
use ctxfs_core::error::Result;

/// Some 40 MB of hashes.
const MAX_NAMES: usize = 3_000_000;

#[derive(Default)]
pub struct Baseline {
    hasher: RandomState,
    /// The inode of each folder whose names are known.
    folders: HashMap<u64, u64>,
    names: HashSet<u64>,
}

pub struct Listing {
    must_stop: Arc<AtomicBool>,
    thread: JoinHandle<Baseline>,
}

impl Listing {
    pub fn start(host: Tree, began: Time) -> Result<Self> {
        let must_stop = Arc::<AtomicBool>::default();
        let flag = must_stop.clone();
        let list = move || Baseline::of(&host, began, &flag);
        Ok(Self { must_stop, thread: with_all_blocked(|| thread::Builder::new().spawn(list))? })
    }

    /// As far as it has come.
    pub fn stop(self) -> Baseline {
        self.must_stop.store(true, Ordering::Relaxed);
        self.thread.join().unwrap_or_default()
    }
}

impl Baseline {
    fn of(host: &Tree, began: Time, must_stop: &AtomicBool) -> Self {
        let mut baseline = Self::default();
        let mut waiting = VecDeque::from([PathBuf::new()]);
        while let Some(path) = waiting.pop_front()
            && baseline.names.len() < MAX_NAMES
            && !must_stop.load(Ordering::Relaxed)
        {
            let Ok(folder) = host.folder(&path) else { continue };
            let Ok(found) = entries(&folder) else { continue };
            if let Some(stamp) = Stamp::of(&folder).ok().filter(|it| it.is_older_than(began)) {
                let hash = |path: &Path| baseline.hasher.hash_one(path);
                baseline.folders.insert(hash(&path), stamp.inode);
                baseline.names.extend(found.iter().map(|(name, _)| hash(&path.join(name))));
            }
            let folders = found.iter().filter(|(name, is_folder)| *is_folder && name != ".git");
            waiting.extend(folders.map(|(name, _)| path.join(name)));
        }
        baseline
    }

    pub fn inode_of(&self, folder: &Path) -> Option<u64> {
        self.folders.get(&self.hasher.hash_one(folder)).copied()
    }

    /// Whether it is known that nothing was there.
    pub fn lacked(&self, path: &Path) -> bool {
        path.parent().and_then(|folder| self.inode_of(folder)).is_some()
            && !self.names.contains(&self.hasher.hash_one(path))
    }
}
