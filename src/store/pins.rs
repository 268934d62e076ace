//! Which revisions are being read just now, so that the sweeper leaves them alone.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::engine::WriteLock;
use super::{InodeId, Revision, Store};
use ctxfs_core::error::{Error, Result};

#[derive(Default)]
pub struct Pins {
    by_inode: Mutex<HashMap<InodeId, Pinned>>,
    sweep_wanted: Notify,
    changed: Notify,
    ticket: Mutex<Ticket>,
    /// So that a second sweeper also waits for the tickets that the first has taken out of use.
    awaiting: Mutex<()>,
}

/// Whoever reads a file's row in order to pin its revision holds one meanwhile.
#[derive(Clone, Default)]
pub struct Ticket(Arc<()>);

#[derive(Default)]
struct Pinned {
    /// Each with the agent that holds it.
    revisions: Vec<(u64, Arc<str>)>,
    holds_garbage: bool,
}

/// Keeps a revision readable, even after its file is replaced or deleted.
pub struct Pin {
    pins: Arc<Pins>,
    pub revision: Revision,
    pub agent: Arc<str>,
}

impl Store {
    pub fn ticket(&self) -> Ticket {
        self.pins.ticket.lock().clone()
    }

    /// Fails if the revision has stopped being a version.
    pub fn pin_version(&self, agent: &Arc<str>, revision: Revision) -> Result<Pin> {
        self.check_holdings(revision.inode.space_id(), agent)?;
        let pin = self.pin(agent, revision);
        // A transaction that was removing it just now has ended by the time that this one begins.
        let space = [WriteLock::Space(revision.inode.space_id())];
        let is_there = self.engine.write(&space, |tx| revision.has_version(tx))?;
        is_there.then_some(pin).ok_or(Error::plain(libc::ESTALE))
    }

    /// The sweeper waits for the holders of a [`Ticket`] before it frees anything, so it is safe to
    /// pin a revision that was current a moment ago.
    pub fn pin(&self, agent: &Arc<str>, revision: Revision) -> Pin {
        let pinned = (revision.number, agent.clone());
        self.pins.by_inode.lock().entry(revision.inode).or_default().revisions.push(pinned);
        self.pins.note_change();
        Pin { pins: self.pins.clone(), revision, agent: agent.clone() }
    }
}

impl Pins {
    /// Waits until those that are out now have been dropped. It holds up no new one.
    pub fn await_tickets(&self, timeout: Duration) {
        let _in_turn = self.awaiting.lock();
        let Ticket(old) = std::mem::take(&mut *self.ticket.lock());
        let deadline = Instant::now() + timeout;
        while Arc::strong_count(&old) > 1 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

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
        self.with_holders().into_iter().map(|(_, pin)| pin).collect()
    }

    pub fn with_holders(&self) -> Vec<(Arc<str>, (InodeId, u64))> {
        let by_inode = self.by_inode.lock();
        let all = by_inode.iter().flat_map(|(id, it)| it.revisions.iter().map(|it| (*id, it)));
        all.map(|(id, (number, agent))| (agent.clone(), (id, *number))).collect()
    }

    pub fn holds(&self, inode: InodeId) -> bool {
        self.by_inode.lock().contains_key(&inode)
    }

    /// The pinned revisions of an inode that has garbage. Releasing one asks for another sweep.
    pub fn in_the_way(&self, inode: InodeId) -> Vec<u64> {
        self.by_inode.lock().get_mut(&inode).map_or_else(Vec::new, |pinned| {
            pinned.holds_garbage = true;
            pinned.revisions.iter().map(|(number, _)| *number).collect()
        })
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        let mut by_inode = self.pins.by_inode.lock();
        let Some(pinned) = by_inode.get_mut(&self.revision.inode) else { return };
        let own = (self.revision.number, self.agent.clone());
        if let Some(index) = pinned.revisions.iter().position(|it| *it == own) {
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
