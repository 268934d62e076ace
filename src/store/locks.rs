//! Advisory file locks, which hold between all the views that use one table.

use std::collections::HashMap;
use std::collections::hash_map::{Entry, OccupiedEntry};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::fleet::Claims;
use super::sql::Tx;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::event::ViewId;
use ctxfs_core::node::NodeId;

/// The kernel reports the last `close` of a file only after `close` has returned. So a lock that
/// may be ending that way is given this long before it makes another fail.
const LAST_CLOSE: Duration = Duration::from_millis(100);
/// Nothing announces that a host has died.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);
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
pub struct Locks {
    files: Mutex<HashMap<NodeId, Locked>>,
    /// Makes them hold between hosts too.
    claims: Option<Claims>,
}

#[derive(Default)]
struct Locked {
    held: Vec<Lock>,
    /// Tells one unbroken time of being locked from the next.
    tenure: u64,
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
    pub(super) fn new(claims: Option<Claims>) -> Self {
        Self { files: Mutex::default(), claims }
    }

    /// Dropping the future gives up the wait, and leaves nothing taken.
    pub async fn acquire(&self, file: NodeId, wanted: Lock, terms: Terms) -> Result<()> {
        let mut deadline = None;
        loop {
            let mut changes = self.files.lock().entry(file).or_default().changed.subscribe();
            let Some(blocker) = self.try_acquire(file, wanted, terms)? else { return Ok(()) };
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + LAST_CLOSE);
            // An error from `changed` says that the file's last lock has gone.
            if terms.waits && self.claims.is_none() {
                _ = changes.changed().await;
            } else if terms.waits {
                _ = timeout(LOOK_AGAIN_AFTER, changes.changed()).await;
            } else if !blocker.may_be_ending
                || Instant::now() > deadline
                || timeout_at(deadline, changes.changed()).await.is_err()
            {
                return Err(Error::plain(libc::EAGAIN));
            }
        }
    }

    /// Gives what is in the way, if anything is.
    fn try_acquire(&self, file: NodeId, wanted: Lock, terms: Terms) -> Result<Option<Lock>> {
        let guard = self.claims.as_ref().map(|claims| claims.lock_file(file));
        let found = match self.claim(file, wanted, terms)? {
            None => self.grant(file, wanted, terms)?,
            found => found,
        };
        drop(guard);
        if found.is_some() && wanted.owner.family == Family::Flock {
            // As on Linux, so that two holders who both upgrade do not wait for one another.
            self.unlock(file, &wanted);
        }
        Ok(found)
    }

    /// Has the other hosts grant it, unless a lock here or there is in the way.
    fn claim(&self, file: NodeId, wanted: Lock, terms: Terms) -> Result<Option<Lock>> {
        let Some(claims) = &self.claims else { return Ok(None) };
        let before = self.held(file);
        if let Some(blocker) = blocker(&before, &wanted, terms)? {
            return Ok(Some(blocker));
        }
        let mut after = before.clone();
        add(&mut after, wanted)?;
        claims.claim(file, (&wanted, terms), (&before, &after))
    }

    fn grant(&self, file: NodeId, wanted: Lock, terms: Terms) -> Result<Option<Lock>> {
        let mut files = self.files.lock();
        let Locked { held, tenure, changed } = files.entry(file).or_default();
        let blocker = blocker(held, &wanted, terms)?;
        if blocker.is_none() {
            if held.is_empty() {
                *tenure = fastrand::u64(..);
            }
            add(held, wanted)?;
            changed.send_replace(());
        }
        Ok(blocker)
    }

    pub fn blocker(&self, file: NodeId, wanted: &Lock, terms: Terms) -> Result<Option<Lock>> {
        match (blocker(&self.held(file), wanted, terms)?, &self.claims) {
            (None, Some(claims)) => claims.blocker(file, wanted, terms),
            (found, _) => Ok(found),
        }
    }

    pub fn find(&self, file: NodeId, matches: impl Fn(&Lock) -> bool) -> Option<Lock> {
        self.files.lock().get(&file)?.held.iter().copied().find(matches)
    }

    pub fn files_locked_by(&self, view: ViewId) -> Vec<NodeId> {
        let is_holder = |locked: &Locked| locked.held.iter().any(|lock| lock.owner.view == view);
        self.files
            .lock()
            .iter()
            .filter(|(_, locked)| is_holder(locked))
            .map(|(id, _)| *id)
            .collect()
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
        for lock in self.files.lock().get_mut(&file).into_iter().flat_map(|locked| &mut locked.held)
        {
            lock.may_be_ending |= lock.owner.view == view && lock.handle == handle;
        }
    }

    /// Another host has let go of something.
    pub(super) fn wake(&self, file: NodeId) {
        if let Entry::Occupied(locked) = self.files.lock().entry(file) {
            announce(locked);
        }
    }

    /// Tells the other hosts of the locks that ended while the database was away.
    pub(super) fn restate(&self) -> Result<()> {
        let Some(claims) = &self.claims else { return Ok(()) };
        claims.files()?.into_iter().try_for_each(|file| {
            let _guard = claims.lock_file(file);
            claims.reduce(file, &self.held(file))
        })
    }

    /// Keeps a file from being saved under a lock that has gone to another host.
    pub(super) fn check_kept(&self, tx: Tx, file: NodeId) -> Result<()> {
        let tenure =
            || self.files.lock().get(&file).filter(|it| !it.held.is_empty()).map(|it| it.tenure);
        let Some((claims, before)) = self.claims.as_ref().and_then(|it| Some((it, tenure()?)))
        else {
            return Ok(());
        };
        // It may just have ended here.
        claims
            .check_listed(tx, file)?
            .or_else(|lost| if tenure() == Some(before) { Err(lost) } else { Ok(()) })
    }

    fn held(&self, file: NodeId) -> Vec<Lock> {
        self.files.lock().get(&file).map(|locked| locked.held.clone()).unwrap_or_default()
    }

    fn change(&self, file: NodeId, change: impl FnOnce(&mut Vec<Lock>)) {
        let _guard = self.claims.as_ref().map(|claims| claims.lock_file(file));
        match self.files.lock().entry(file) {
            Entry::Occupied(mut locked) => {
                let before = locked.get().held.clone();
                change(&mut locked.get_mut().held);
                if locked.get().held == before {
                    return;
                }
                announce(locked);
            }
            Entry::Vacant(_) => return,
        }
        if let Some(claims) = &self.claims
            && let Err(error) = claims.reduce(file, &self.held(file))
        {
            tracing::warn!("a lock holds on other hosts until the database is back: {error}");
        }
    }
}

fn announce(locked: OccupiedEntry<NodeId, Locked>) {
    locked.get().changed.send_replace(());
    if locked.get().held.is_empty() {
        locked.remove();
    }
}

pub(super) fn blocker(held: &[Lock], wanted: &Lock, terms: Terms) -> Result<Option<Lock>> {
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
            new.first = new.first.min(old.first);
            new.last = new.last.max(old.last);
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
