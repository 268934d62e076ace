//! Locks, and what makes them useful between views: whoever gets one sees all that was saved
//! before, and whoever gives one up has saved first.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use fuser::{Errno, ReplyEmpty, RequestId};
use tokio::task::block_in_place;

use super::connection::Connection;
use super::replies::answer;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::NodeId;
use ctxfs_vfs::view::PathNode;
use ctxfs_vfs::view::locks::{Family, Lock, Locks, Owner, Terms};

/// A lock request, as the kernel words it.
pub struct LockRequest {
    pub file: NodeId,
    pub handle: u64,
    pub family: Family,
    pub owner: u64,
    pub pid: u32,
    pub range: (u64, u64),
    /// `F_RDLCK`, `F_WRLCK` or `F_UNLCK`.
    pub kind: i32,
    pub waits: bool,
}

impl Connection {
    /// Only stored files are the same file in every view.
    fn locks_of(&self, place: &PathNode) -> &Locks {
        if place.stored().is_some() { self.storage().locks() } else { &self.own_locks }
    }

    fn interpret(&self, asked: &LockRequest, place: &PathNode) -> (Lock, Terms) {
        let one_view_only = asked.family == Family::Range && database_of(place).is_some();
        let is_exclusive = asked.kind == libc::F_WRLCK;
        let lock = Lock {
            owner: Owner { view: self.view.id(), family: asked.family, id: asked.owner },
            handle: asked.handle,
            pid: asked.pid,
            first: asked.range.0,
            last: asked.range.1,
            is_exclusive,
            // A file that is open only for reading sends no flush.
            may_be_ending: asked.family == Family::Flock || !is_exclusive && !one_view_only,
        };
        (lock, Terms { waits: asked.waits, one_view_only })
    }

    pub fn test_lock(&self, asked: &LockRequest) -> Result<Option<Lock>> {
        let place = self.place(asked.file)?;
        let (wanted, terms) = self.interpret(asked, &place);
        let locks = self.locks_of(&place);
        if asked.kind == libc::F_UNLCK {
            // So `F_OFD_GETLK` asks for the caller's own lock.
            return Ok(
                locks.find(asked.file, |it| it.owner == wanted.owner && it.overlaps(&wanted))
            );
        }
        let blocker = locks
            .blocker(asked.file, &wanted, terms)
            .inspect_err(|error| self.view.note_failure("lock", &place.path, error))?;
        // Another view's processes are none of this one's business.
        let pid = |lock: Lock| if lock.owner.view == self.view.id() { lock.pid } else { 0 };
        Ok(blocker.map(|lock| Lock { pid: pid(lock), ..lock }))
    }

    pub fn set_lock(self: &Arc<Self>, request: RequestId, asked: &LockRequest, reply: ReplyEmpty) {
        let (file, place) = match self.place(asked.file) {
            Ok(place) => (asked.file, place),
            Err(error) => return answer!(reply, Err(error)),
        };
        let (lock, terms) = self.interpret(asked, &place);
        let locks = self.locks_of(&place);
        let gives_up = |held: &Lock| held.owner == lock.owner && held.overlaps(&lock);
        let saved = match locks.find(file, gives_up) {
            Some(_) if !lock.is_exclusive => self.publish(&place),
            _ => Ok(()),
        };
        if asked.kind == libc::F_UNLCK {
            locks.unlock(file, &lock);
            return answer!(reply, saved);
        }
        let is_first = locks.find(file, |held| held.owner.view == self.view.id()).is_none();
        let this = self.clone();
        let wanted = place.clone();
        let granted = async move {
            saved?;
            tokio::select! {
                biased;
                () = this.view.closed() => Err(Error::plain(libc::ENOTCONN)),
                granted = this.locks_of(&wanted).acquire(file, lock, terms) => granted,
            }
        };
        let this = self.clone();
        self.waits.answer_when_done(request, granted, move |granted| {
            let ready = granted.and_then(|()| {
                block_in_place(|| this.refresh_for_lock(&place, is_first))
                    .inspect_err(|_| this.locks_of(&place).unlock(file, &lock))
            });
            match ready {
                // The lock is taken, so no signal may end this last, short wait.
                Ok(()) => drop(this.view.runtime().clone().spawn(async move {
                    this.catch_up().await;
                    reply.ok();
                })),
                Err(error) if error.errno == libc::EINTR && !terms.waits => {
                    reply.error(Errno::EAGAIN);
                }
                Err(error) => {
                    block_in_place(|| this.view.note_failure("lock", &place.path, &error));
                    answer!(reply, Err(error));
                }
            }
        });
    }

    /// Closing any descriptor of a file ends its process's POSIX locks on it.
    pub fn unlock_at_flush(&self, file: NodeId, handle: u64, id: u64) {
        let Ok(place) = self.place(file) else { return };
        let owner = Owner { view: self.view.id(), family: Family::Range, id };
        self.end_locks(&place, |lock| lock.owner == owner);
        self.locks_of(&place).note_close(file, owner.view, handle);
    }

    pub fn unlock_at_release(&self, file: NodeId, handle: u64) {
        let Ok(place) = self.place(file) else { return };
        self.end_locks(&place, |lock| lock.owner.view == self.view.id() && lock.handle == handle);
    }

    /// For a view that has been closed, and so can take no more.
    pub fn unlock_all(&self) {
        let locks = self.storage().locks();
        let view = self.view.id();
        for file in locks.files_locked_by(view) {
            let is_ours = |lock: &Lock| lock.owner.view == view;
            match self.place(file) {
                Ok(place) => self.end_locks(&place, is_ours),
                Err(_) => locks.end(file, is_ours),
            }
        }
    }

    fn end_locks(&self, place: &PathNode, ends: impl Fn(&Lock) -> bool) {
        let locks = self.locks_of(place);
        let file = place.node.id();
        if locks.find(file, &ends).is_some() {
            for place in self.companions(place).iter().chain([place]) {
                // A failure is logged, and a lock must end with its holder all the same.
                let _ = self.publish(place);
            }
            locks.end(file, ends);
        }
    }

    fn publish(&self, place: &PathNode) -> Result<()> {
        let saved = place.stored().map_or(Ok(()), |file| file.publish());
        saved.inspect_err(|error| self.view.note_failure("save", &place.path, error))
    }

    fn refresh_for_lock(&self, place: &PathNode, is_first: bool) -> Result<()> {
        self.sync_with_other_hosts(place.node.id())?;
        let companions = if is_first { self.companions(place) } else { Vec::new() };
        for place in companions.iter().chain([place]) {
            let Some(file) = place.stored() else { continue };
            file.refresh()?;
            if self.place(place.node.id()).is_ok() {
                // This notices new content, and has the kernel drop its pages.
                self.attr(place.node.id())?;
            }
        }
        Ok(())
    }

    /// The lock on a `-shm` file guards the database and its log, so they change hands with it.
    fn companions(&self, place: &PathNode) -> Vec<PathNode> {
        let Some(database) = database_of(place) else { return Vec::new() };
        let find = |path: Vec<u8>| self.view.resolve(Path::new(OsStr::from_bytes(&path))).ok();
        [database.to_vec(), [database, b"-wal"].concat()].into_iter().filter_map(find).collect()
    }
}

/// The path of the database, if this is named like SQLite's shared memory.
fn database_of(place: &PathNode) -> Option<&[u8]> {
    place.path.as_os_str().as_bytes().strip_suffix(b"-shm")
}
