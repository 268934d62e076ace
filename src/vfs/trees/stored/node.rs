//! A stored file, folder or symlink.

use std::any::Any;
use std::ffi::OsStr;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::file::FileState;
use super::working_copy::WorkingCopy;
use super::{Overlay, Session};
use ctxfs_core::citation::Citation;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::marks::Marks;
use ctxfs_core::node::{
    Attr, AttrChange, Entry, Kind, NewNode, Node, NodeId, NodeRef, OpenMode, Opened, RenameMode,
};
use ctxfs_store::{Actor, Basis, Inode, InodeId, Revision, Space, SpaceName, Store, Ticket};

pub struct Stored {
    session: Arc<Session>,
    pub(super) space: Arc<Space>,
    pub(super) inode: InodeId,
    pub(super) kind: Kind,
    state: Mutex<FileState>,
}

/// A file's state, in which any revision that is read stays until it can be pinned.
pub(super) struct Locked<'a> {
    state: MutexGuard<'a, FileState>,
    _ticket: Ticket,
}

impl Deref for Locked<'_> {
    type Target = FileState;

    fn deref(&self) -> &FileState {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut FileState {
        &mut self.state
    }
}

impl Stored {
    pub(super) fn new(
        session: Arc<Session>,
        space: Arc<Space>,
        inode: Inode,
        epoch: Option<u64>,
    ) -> Self {
        Self {
            session,
            space,
            inode: inode.id,
            kind: inode.kind,
            state: Mutex::new(FileState::new(inode, epoch)),
        }
    }

    pub(super) fn store(&self) -> &Arc<Store> {
        &self.session.store
    }

    pub(super) fn lock(&self) -> Locked<'_> {
        Locked { state: self.state.lock(), _ticket: self.store().ticket() }
    }

    /// For before a change, with no lock held. It may wait.
    pub(super) fn make_room(&self) -> Result<()> {
        self.store().make_room(&self.space, &self.actor().agent)
    }

    pub(super) fn check_unpinned(&self) -> Result<()> {
        self.store().check_unpinned(self.actor(), &self.space, self.inode)
    }

    pub(super) fn working_copy(&self, base: Revision) -> WorkingCopy {
        let pin = self.store().pin(&self.actor().agent, base);
        WorkingCopy::new(self.store().clone(), self.space.clone(), self.session.held.claim(), pin)
    }

    pub(super) fn actor(&self) -> &Actor {
        &self.session.actor
    }

    /// What to note of it, if it is saved with this start.
    pub(super) fn basis_for(&self, start: &[u8]) -> Basis {
        let notary = self.session.notary.get().filter(|_| !self.space.name.is_scratch());
        notary.map(|notary| notary(start)).unwrap_or_default()
    }

    /// For a file that has just been opened.
    pub fn sources(&self) -> Vec<Citation> {
        self.state.lock().basis().sources()
    }

    /// As it was last saved.
    pub fn row(&self) -> Result<Inode> {
        self.store().inode(self.inode)
    }

    /// Who wrote this content of it, if its versions tell.
    pub fn author(&self, content: Revision) -> Result<Option<String>> {
        Ok(self.store().credit_of(content)?.map(|credit| credit.author))
    }

    pub fn space(&self) -> &SpaceName {
        &self.space.name
    }

    /// Whether this view's agent made this symlink, and no other has moved it.
    pub fn is_own_link(&self) -> Result<bool> {
        Ok(self.space.name.is_scratch()
            || self.store().is_link_author(self.inode, &self.actor().agent)?)
    }

    /// Whether this view saved it last.
    pub fn is_own_work(&self) -> bool {
        self.lock().is_own_work
    }

    /// Up to `limit` bytes of what was last saved, with its marks.
    pub fn saved_start(&self, limit: usize) -> Result<(Vec<u8>, Marks)> {
        self.lock().saved_start(self, limit)
    }

    /// The number of the present version at `path`, which is its own in this view.
    pub fn version_at(&self, path: &Path) -> Result<Option<u64>> {
        let within = path.strip_prefix(self.space.name.path_for(&self.actor().agent));
        within.map_or(Ok(None), |within| self.store().current_version(&self.space, within))
    }

    /// Takes up what other views have saved, unless this one has unsaved changes.
    pub fn refresh(&self) -> Result<()> {
        self.lock().catch_up(self)
    }

    /// For the end of a lock. What cannot be saved now never will be.
    pub fn publish(&self) -> Result<()> {
        self.lock().publish_or_forfeit(self)
    }

    fn child(&self, name: &OsStr) -> Result<Arc<Self>> {
        let epoch = self.store().epoch();
        Ok(self.session.node(&self.space, self.store().lookup((self.inode, name))?, Some(epoch)))
    }

    /// `other` as a node of the same space, which is as far as links and renames reach.
    fn neighbour<'a>(&self, other: &'a dyn Node) -> Result<&'a Self> {
        let other: &dyn Any = other;
        other
            .downcast_ref::<Self>()
            .or_else(|| other.downcast_ref::<Overlay>().map(Overlay::under))
            .filter(|other| other.space == self.space)
            .ok_or(Error::plain(libc::EXDEV))
    }
}

impl Drop for Stored {
    fn drop(&mut self) {
        self.session.forget(self.inode);
    }
}

impl Node for Stored {
    fn id(&self) -> NodeId {
        self.inode.into()
    }

    fn attr(&self) -> Result<Attr> {
        self.lock().attr(self)
    }

    fn lookup(&self, name: &OsStr) -> Result<NodeRef> {
        Ok(self.child(name)?)
    }

    fn list(&self) -> Result<Vec<Entry>> {
        self.store().list(self.inode)
    }

    fn marks(&self) -> Result<Marks> {
        self.lock().marks(self)
    }

    fn read_link(&self) -> Result<PathBuf> {
        self.store().symlink_target(self.inode)
    }

    fn open(self: Arc<Self>, mode: OpenMode) -> Result<Opened> {
        match self.kind {
            Kind::File => super::file::open(self, mode),
            Kind::Folder => Err(Error::plain(libc::EISDIR)),
            _ => Err(Error::plain(libc::ENXIO)),
        }
    }

    fn set_attr(&self, mut change: AttrChange) -> Result<()> {
        // Cutting a file short must work even if there is no room.
        _ = self.make_room();
        let mut state = self.lock();
        if let Some(size) = change.size.take() {
            state.resize(self, size)?;
        }
        if change != AttrChange::default() {
            self.store().set_attr(self.actor(), &self.space, self.inode, &change)?;
            state.keep_modified(change.modified);
        }
        Ok(())
    }

    fn make(&self, name: &OsStr, new: NewNode) -> Result<NodeRef> {
        let inode = self.store().make(self.actor(), &self.space, (self.inode, name), &new)?;
        Ok(self.session.node(&self.space, inode, None))
    }

    fn link(&self, name: &OsStr, existing: &dyn Node) -> Result<()> {
        let existing = self.neighbour(existing)?;
        existing.lock().publish(existing)?;
        self.store().link(self.actor(), &self.space, (self.inode, name), existing.inode)
    }

    fn remove(&self, name: &OsStr, folder: bool) -> Result<()> {
        self.store().remove(self.actor(), &self.space, (self.inode, name), folder)
    }

    fn rename(
        &self,
        name: &OsStr,
        to: &dyn Node,
        new_name: &OsStr,
        mode: RenameMode,
    ) -> Result<()> {
        Overlay::check_target(to, new_name)?;
        let to = self.neighbour(to)?;
        // Renaming a temporary file into place is a save, even while the file is still open.
        let moved = self.child(name)?;
        moved.lock().publish(&moved)?;
        self.store().rename(
            self.actor(),
            &self.space,
            (self.inode, name),
            (to.inode, new_name),
            mode,
        )
    }

    fn sync(&self) -> Result<()> {
        self.store().sync()
    }
}
