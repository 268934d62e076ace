//! Advisory file locks, which hold between all the views that use one table.
//!
//! Only [`Locks::acquire`] grants a lock and only [`Locks::change`] ends one, so those two are
//! where an engine that is shared between hosts takes and drops a lock of its own.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use crate::error::{Error, Result};
use crate::event::ViewId;
use crate::node::NodeId;

/// The kernel reports the last `close` of a file only after `close` has returned. So a lock that
/// may be ending that way is given this long before it makes another fail.
const LAST_CLOSE: Duration = Duration::from_millis(100);
const MAX_RANGES: usize = 10_000;

/// Locks of different families never meet, as on Linux.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Flock,
    /// POSIX and open-file-description locks, which the kernel sends alike.
    Range,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    pub view: ViewId,
    pub family: Family,
    /// The kernel's name for a process or an open file.
    pub id: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lock {
    pub owner: Owner,
    /// The open file through which it was taken, and which it does not outlive.
    pub handle: u64,
    pub pid: u32,
    pub first: u64,
    pub last: u64,
    pub is_exclusive: bool,
    /// Its file may have been closed for the last time without the kernel having said so yet.
    pub may_be_ending: bool,
}

#[derive(Clone, Copy)]
pub struct Terms {
    pub waits: bool,
    /// The file is memory that SQLite shares by mapping it, which cannot span views.
    pub one_view_only: bool,
}

#[derive(Default)]
pub struct Locks(Mutex<HashMap<NodeId, Locked>>);

#[derive(Default)]
struct Locked {
    held: Vec<Lock>,
    changed: watch::Sender<()>,
}

impl Lock {
    pub fn overlaps(&self, other: &Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }

    fn blocks(&self, other: &Self) -> bool {
        self.owner != other.owner
            && self.owner.family == other.owner.family
            && (self.is_exclusive || other.is_exclusive)
            && self.overlaps(other)
    }
}

impl Locks {
    /// Dropping the future gives up the wait, and leaves nothing taken.
    pub async fn acquire(&self, file: NodeId, wanted: Lock, terms: Terms) -> Result<()> {
        let deadline = Instant::now() + LAST_CLOSE;
        while let Some((blocker, mut changes)) = self.try_acquire(file, wanted, terms)? {
            if terms.waits {
                // An error says that the file's last lock has gone.
                let _ = changes.changed().await;
            } else if !blocker.may_be_ending
                || timeout_at(deadline, changes.changed()).await.is_err()
            {
                return Err(Error::plain(libc::EAGAIN));
            }
        }
        Ok(())
    }

    /// Gives what is in the way, if anything is.
    fn try_acquire(
        &self,
        file: NodeId,
        wanted: Lock,
        terms: Terms,
    ) -> Result<Option<(Lock, watch::Receiver<()>)>> {
        let mut files = self.0.lock();
        let Locked { held, changed } = files.entry(file).or_default();
        let blocker = blocker(held, &wanted, terms)?;
        let count = held.len();
        if blocker.is_none() {
            add(held, wanted)?;
        } else if wanted.owner.family == Family::Flock {
            // As on Linux, so that two holders who both upgrade do not wait for one another.
            cut(held, &wanted);
        }
        if blocker.is_none() || held.len() != count {
            changed.send_replace(());
        }
        Ok(blocker.map(|blocker| (blocker, changed.subscribe())))
    }

    pub fn blocker(&self, file: NodeId, wanted: &Lock, terms: Terms) -> Result<Option<Lock>> {
        self.0.lock().get(&file).map_or(Ok(None), |locked| blocker(&locked.held, wanted, terms))
    }

    pub fn find(&self, file: NodeId, matches: impl Fn(&Lock) -> bool) -> Option<Lock> {
        self.0.lock().get(&file)?.held.iter().copied().find(matches)
    }

    pub fn files_locked_by(&self, view: ViewId) -> Vec<NodeId> {
        let is_holder = |locked: &Locked| locked.held.iter().any(|lock| lock.owner.view == view);
        self.0.lock().iter().filter(|(_, locked)| is_holder(locked)).map(|(id, _)| *id).collect()
    }

    /// Ends what the owner of `range` holds within it.
    pub fn unlock(&self, file: NodeId, range: &Lock) {
        self.change(file, |held| cut(held, range));
    }

    pub fn end(&self, file: NodeId, ends: impl Fn(&Lock) -> bool) {
        self.change(file, |held| held.retain(|lock| !ends(lock)));
    }

    /// Notes that a descriptor was closed, which may have been its open file's last.
    pub fn note_close(&self, file: NodeId, view: ViewId, handle: u64) {
        for lock in self.0.lock().get_mut(&file).into_iter().flat_map(|locked| &mut locked.held) {
            lock.may_be_ending |= lock.owner.view == view && lock.handle == handle;
        }
    }

    fn change(&self, file: NodeId, change: impl FnOnce(&mut Vec<Lock>)) {
        let mut files = self.0.lock();
        let Some(locked) = files.get_mut(&file) else { return };
        change(&mut locked.held);
        locked.changed.send_replace(());
        if locked.held.is_empty() {
            files.remove(&file);
        }
    }
}

fn blocker(held: &[Lock], wanted: &Lock, terms: Terms) -> Result<Option<Lock>> {
    let is_foreign =
        |lock: &Lock| lock.owner.view != wanted.owner.view && lock.owner.family == Family::Range;
    if terms.one_view_only && held.iter().any(is_foreign) {
        return Err(Error::new(
            libc::ENOLCK,
            "another view has this SQLite database open in WAL mode, which works in one view at \
             a time; try again once it is closed, or share it with `PRAGMA journal_mode = DELETE`",
        ));
    }
    Ok(held.iter().copied().find(|lock| lock.blocks(wanted)))
}

fn add(held: &mut Vec<Lock>, mut new: Lock) -> Result<()> {
    if held.iter().filter(|lock| lock.owner.view == new.owner.view).count() >= MAX_RANGES {
        let advice = format!("a view can lock {MAX_RANGES} ranges of a file; unlock some first");
        return Err(Error::new(libc::ENOLCK, advice));
    }
    cut(held, &new);
    held.retain(|old| {
        let joins = (old.owner, old.handle, old.is_exclusive)
            == (new.owner, new.handle, new.is_exclusive)
            && (old.last.checked_add(1) == Some(new.first)
                || new.last.checked_add(1) == Some(old.first));
        if joins {
            (new.first, new.last) = (new.first.min(old.first), new.last.max(old.last));
        }
        !joins
    });
    held.push(new);
    Ok(())
}

/// Takes a range out of its owner's locks, keeping their parts on either side.
fn cut(held: &mut Vec<Lock>, range: &Lock) {
    let touched: Vec<_> =
        held.extract_if(.., |lock| lock.owner == range.owner && lock.overlaps(range)).collect();
    for lock in touched {
        if lock.first < range.first {
            held.push(Lock { last: range.first - 1, ..lock });
        }
        if lock.last > range.last {
            held.push(Lock { first: range.last + 1, ..lock });
        }
    }
}
