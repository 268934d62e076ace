//! One connection's state, and its operations on names and attributes.

use std::ffi::OsStr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak, mpsc};
use std::time::Duration;

use fuser::{FileAttr, Notifier};
use parking_lot::{Condvar, Mutex};

use super::attributes::{Mounter, owner_may, time_to_live};
use super::files::Files;
use super::inodes::{Inodes, Move};
use super::invalidate::Stale;
use super::listing::Listings;
use super::opening::Retries;
use super::polling::Polling;
use super::waits::Waits;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{Attr, AttrChange, Kind, NewNode, NodeId, RenameMode};
use ctxfs_vfs::view::locks::Locks;
use ctxfs_vfs::view::{Capacity, PathNode, Storage, View};

pub struct Connection {
    pub view: Arc<View>,
    pub mounter: Mounter,
    pub inodes: Mutex<Inodes>,
    /// Goes with `inodes`.
    pub notice_sent: Condvar,
    pub files: Files,
    pub retries: Retries,
    pub listings: Listings,
    pub waits: Waits,
    pub polling: Polling,
    /// The folders in which lookups wait for a source. The kernel keeps each locked meanwhile.
    pub waiting_in: Mutex<Vec<Weak<NodeId>>>,
    /// The locks on files outside the store, which concern this view alone.
    pub own_locks: Locks,
    pub notifier: OnceLock<Notifier>,
    pub stale: mpsc::Sender<Stale>,
    /// Count what others changed: anything at all, and names that this kernel may have cached.
    pub changes: AtomicU64,
    pub renames: AtomicU64,
}

/// The counts of others' changes, taken before something is read.
#[derive(Clone, Copy)]
pub struct ChangeCounts {
    changes: u64,
    pub renames: u64,
}

/// Attributes, and how long the kernel may keep them.
pub struct TimedAttr {
    pub attr: FileAttr,
    pub ttl: Duration,
}

impl Connection {
    pub fn new(view: Arc<View>, mounter: Mounter, stale: mpsc::Sender<Stale>) -> Self {
        Self {
            inodes: Mutex::new(Inodes::new(view.root())),
            waits: Waits::new(view.runtime().clone()),
            view,
            mounter,
            notice_sent: Condvar::new(),
            files: Files::default(),
            retries: Retries::default(),
            listings: Listings::default(),
            polling: Polling::default(),
            waiting_in: Mutex::default(),
            own_locks: Locks::default(),
            notifier: OnceLock::new(),
            stale,
            changes: AtomicU64::new(0),
            renames: AtomicU64::new(0),
        }
    }

    pub fn now(&self) -> ChangeCounts {
        ChangeCounts {
            changes: self.changes.load(Ordering::SeqCst),
            renames: self.renames.load(Ordering::SeqCst),
        }
    }

    pub fn place(&self, id: NodeId) -> Result<PathNode> {
        Ok(self.inodes.lock().get(id)?.place.clone())
    }

    pub fn storage(&self) -> Storage<'_> {
        Storage(&self.view)
    }

    pub fn capacity(&self, id: NodeId) -> Result<Capacity> {
        self.storage().capacity_at(&self.place(id)?)
    }

    pub fn lookup(&self, folder: NodeId, name: &OsStr) -> Result<TimedAttr> {
        let before = self.now();
        self.enter(folder, self.view.seek_in(&self.place(folder)?, name)?, before)
    }

    /// The load of a source that may yet bring a name which is missing now.
    pub fn load_for(
        &self,
        folder: NodeId,
        name: &OsStr,
    ) -> Option<impl Future<Output = Result<()>> + use<>> {
        let place = self.place(folder).ok()?;
        let load = self.view.load_at(&place.path.join(name))?;
        self.view.lookup(&place, name).err()?;
        let waiting = (Arc::new(folder), self.view.run_state.busy());
        let mut all = self.waiting_in.lock();
        all.retain(|folder| folder.strong_count() > 0);
        all.push(Arc::downgrade(&waiting.0));
        Some(async move {
            load.ended().await;
            drop(waiting);
            Ok(())
        })
    }

    /// Counts a lookup, so the result must reach the kernel or be forgotten again.
    pub fn enter(
        &self,
        folder: NodeId,
        place: PathNode,
        before: ChangeCounts,
    ) -> Result<TimedAttr> {
        let id = place.node.id();
        let attr = self.view.attr(&place)?;
        self.inodes.lock().remember(folder, place, attr.stamp, before.renames);
        Ok(self.describe(id, &attr, before))
    }

    pub fn attr(&self, id: NodeId) -> Result<TimedAttr> {
        let before = self.now();
        Ok(self.describe(id, &self.view.attr(&self.place(id)?)?, before))
    }

    fn describe(&self, id: NodeId, attr: &Attr, before: ChangeCounts) -> TimedAttr {
        if let Ok(known) = self.inodes.lock().get(id)
            && known.stamp != attr.stamp
        {
            known.stamp = attr.stamp;
            known.pages_are_stale = true;
            if known.open_handles > 0 || attr.kind == Kind::Folder {
                known.notices_due += 1;
                self.invalidate(Stale::Node(id));
            }
        }
        // The notice of a change that came meanwhile might overtake this answer.
        let is_settled = self.now().changes == before.changes;
        let ttl = if is_settled { time_to_live(attr.cache) } else { Duration::ZERO };
        TimedAttr { attr: self.mounter.present(id, attr), ttl }
    }

    pub fn set_attr(&self, id: NodeId, change: AttrChange) -> Result<TimedAttr> {
        self.view.set_attr(&self.place(id)?, change)?;
        self.attr(id)
    }

    pub fn access(&self, id: NodeId, wanted: i32) -> Result<()> {
        let place = self.place(id)?;
        let attr = self.view.attr(&place)?;
        let is_allowed = (wanted & libc::W_OK == 0 || self.view.is_writable(&place))
            && (wanted & libc::X_OK == 0 || attr.kind == Kind::Folder || attr.mode & 0o111 != 0)
            && (!self.mounter.is_checked_here() || owner_may(&attr, wanted));
        if is_allowed { Ok(()) } else { Err(Error::plain(libc::EACCES)) }
    }

    /// Applies the mode of something in a writable tree. The view judges all the rest.
    pub fn check_mode(&self, place: &PathNode, wanted: i32) -> Result<()> {
        if self.mounter.is_checked_here()
            && self.view.is_writable(place)
            && !owner_may(&self.view.attr(place)?, wanted)
        {
            return Err(Error::plain(libc::EACCES));
        }
        Ok(())
    }

    /// A folder whose names are about to change.
    fn folder_to_change(&self, id: NodeId) -> Result<PathNode> {
        let folder = self.place(id)?;
        self.check_mode(&folder, libc::W_OK | libc::X_OK)?;
        self.listings.forget(id);
        Ok(folder)
    }

    pub fn make(&self, folder: NodeId, name: &OsStr, new: NewNode) -> Result<TimedAttr> {
        let before = self.now();
        self.enter(folder, self.view.make(&self.folder_to_change(folder)?, name, new)?, before)
    }

    pub fn link(&self, existing: NodeId, folder: NodeId, name: &OsStr) -> Result<TimedAttr> {
        let before = self.now();
        let linked =
            self.view.link(&self.folder_to_change(folder)?, name, &self.place(existing)?)?;
        self.enter(folder, linked, before)
    }

    pub fn remove(&self, folder: NodeId, name: &OsStr, is_folder: bool) -> Result<()> {
        self.view.remove(&self.folder_to_change(folder)?, name, is_folder)
    }

    pub fn rename(
        &self,
        from: (NodeId, &OsStr),
        to: (NodeId, &OsStr),
        mode: RenameMode,
    ) -> Result<()> {
        let source = self.folder_to_change(from.0)?;
        let target = self.folder_to_change(to.0)?;
        self.view.rename((&source, from.1), (&target, to.1), mode)?;
        let arrived = |folder: NodeId, parent: &PathNode, name| {
            let place = self.view.lookup(parent, name).ok()?;
            let is_folder = self.view.attr(&place).ok()?.kind == Kind::Folder;
            Some(Move { id: place.node.id(), folder, path: place.path, is_folder })
        };
        let swapped = (mode == RenameMode::Exchange).then(|| arrived(from.0, &source, from.1));
        let moves: Vec<_> =
            arrived(to.0, &target, to.1).into_iter().chain(swapped.flatten()).collect();
        self.inodes.lock().renamed(&moves);
        Ok(())
    }
}
