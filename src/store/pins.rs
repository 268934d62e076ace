//! Which revisions are being read just now, so that the sweeper leaves them alone.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{InodeId, Revision, Store};

#[derive(Default)]
pub struct Pins {
    by_inode: Mutex<HashMap<InodeId, Pinned>>,
    sweep_wanted: Notify,
    changed: Notify,
}

#[derive(Default)]
struct Pinned {
    revisions: Vec<u64>,
    holds_garbage: bool,
}

/// Keeps a revision readable, even after its file is replaced or deleted.
pub struct Pin {
    pins: Arc<Pins>,
    revision: Revision,
}

impl Store {
    /// The sweeper waits a while before it frees anything, so it is safe to pin a revision that
    /// was current a moment ago.
    pub fn pin(&self, revision: Revision) -> Pin {
        self.pins
            .by_inode
            .lock()
            .entry(revision.inode)
            .or_default()
            .revisions
            .push(revision.number);
        self.pins.note_change();
        Pin { pins: self.pins.clone(), revision }
    }
}

impl Pins {
    pub fn ask_for_sweep(&self) {
        self.sweep_wanted.notify_one();
    }

    pub async fn sweep_wanted(&self) {
        self.sweep_wanted.notified().await;
    }

    pub fn note_change(&self) {
        self.changed.notify_one();
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    pub fn all(&self) -> HashSet<(InodeId, u64)> {
        let by_inode = self.by_inode.lock();
        by_inode
            .iter()
            .flat_map(|(id, it)| it.revisions.iter().map(|&number| (*id, number)))
            .collect()
    }

    pub fn holds(&self, inode: InodeId) -> bool {
        self.by_inode.lock().contains_key(&inode)
    }

    /// The pinned revisions of an inode that has garbage. Releasing one asks for another sweep.
    pub fn in_the_way(&self, inode: InodeId) -> Vec<u64> {
        self.by_inode.lock().get_mut(&inode).map_or_else(Vec::new, |pinned| {
            pinned.holds_garbage = true;
            pinned.revisions.clone()
        })
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut by_inode = self.pins.by_inode.lock();
        let Some(pinned) = by_inode.get_mut(&self.revision.inode) else { return };
        if let Some(index) =
            pinned.revisions.iter().position(|&number| number == self.revision.number)
        {
            pinned.revisions.swap_remove(index);
        }
        self.pins.note_change();
        if pinned.holds_garbage {
            self.pins.ask_for_sweep();
        }
        if pinned.revisions.is_empty() {
            by_inode.remove(&self.revision.inode);
        }
    }
}
