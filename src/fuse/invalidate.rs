//! Tells the kernel what others have changed, from a thread of its own.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Weak;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use fuser::{INodeNo, Notifier};
use tokio::sync::oneshot;

use super::connection::Connection;
use super::inodes::Inodes;
use ctxfs_core::event::{Change, Listener, ViewId};
use ctxfs_core::node::{Kind, NodeId};

/// The kernel ignores a notice about an inode whose lookup it has not taken in yet. So a notice
/// about one that is younger than this is sent again, this much later.
const SETTLING: Duration = Duration::from_millis(100);

/// A notice can itself be waiting for a request, so no request waits long for one.
const NOTICE_TIMEOUT: Duration = Duration::from_millis(100);

/// Dropping it only waits for the folder's lock.
const NO_SUCH_NAME: &str = "/";

pub enum Stale {
    /// Its attributes, and its pages or listing.
    Node(NodeId),
    Name(NodeId, OsString),
    Tree(PathBuf),
    /// Dropped once all that was queued before it has reached the kernel.
    Marker(#[expect(dead_code, reason = "only its drop matters")] oneshot::Sender<()>),
    End,
}

impl Listener for Connection {
    fn changed(&self, change: &Change, by: Option<ViewId>) {
        if by == Some(self.view.id()) {
            return;
        }
        self.changes.fetch_add(1, Ordering::SeqCst);
        let is_known = |id: &NodeId| self.inodes.lock().get(*id).is_ok();
        match change {
            Change::Node(id) => self.invalidate_node(*id),
            Change::Entry { folder, name } if is_known(folder) => {
                self.renames.fetch_add(1, Ordering::SeqCst);
                self.invalidate(Stale::Name(*folder, name.clone()));
            }
            Change::Tree(path) => {
                self.renames.fetch_add(1, Ordering::SeqCst);
                self.invalidate(Stale::Tree(path.clone()));
            }
            Change::Entry { .. } => {}
        }
    }
}

impl Connection {
    pub fn invalidate(&self, stale: Stale) {
        // The queue closes only with the connection, and then nothing is cached.
        let _ = self.stale.send(stale);
    }

    fn invalidate_node(&self, id: NodeId) {
        if let Ok(known) = self.inodes.lock().get(id) {
            known.notices_due += 1;
            self.invalidate(Stale::Node(id));
        }
    }

    /// A notice makes the kernel discard attributes that are on their way, and read with the size
    /// that it had. So `open` lets those that are due pass first. Says whether it has taken over
    /// one that was to be repeated.
    pub fn await_notices(&self, id: NodeId) -> bool {
        let mut inodes = self.inodes.lock();
        let is_due = |inodes: &mut Inodes| inodes.get(id).is_ok_and(|known| known.notices_due > 0);
        self.notice_sent.wait_while_for(&mut inodes, is_due, NOTICE_TIMEOUT);
        inodes.get(id).is_ok_and(|known| std::mem::take(&mut known.needs_repeat))
    }

    /// Returns once the kernel has been told of every change so far.
    pub async fn catch_up(&self) {
        let (marker, dropped) = oneshot::channel();
        self.invalidate(Stale::Marker(marker));
        let _ = dropped.await;
    }
}

pub fn run(connection: &Connection, kernel: &Notifier, queue: &Receiver<Stale>) {
    let mut invalidator =
        Invalidator { connection, kernel, young: HashSet::new(), put_off: HashSet::new() };
    let mut again_at = None::<Instant>;
    loop {
        let next = match again_at {
            Some(time) => queue.recv_timeout(time.saturating_duration_since(Instant::now())),
            None => queue.recv().map_err(Into::into),
        };
        match next {
            Ok(Stale::Node(id)) => invalidator.due(id),
            Ok(Stale::Name(folder, name)) => invalidator.name(folder, &name),
            Ok(Stale::Tree(path)) => invalidator.tree(&path),
            Ok(Stale::Marker(_)) | Err(RecvTimeoutError::Timeout) => {}
            Ok(Stale::End) | Err(RecvTimeoutError::Disconnected) => return,
        }
        if again_at.take_if(|time| *time <= Instant::now()).is_some() {
            invalidator.repeat_notices();
        }
        if !invalidator.young.is_empty() || !invalidator.put_off.is_empty() {
            again_at.get_or_insert_with(|| Instant::now() + SETTLING);
        }
    }
}

/// Notices fail only for what the kernel no longer holds, so their errors are ignored.
struct Invalidator<'a> {
    connection: &'a Connection,
    kernel: &'a Notifier,
    young: HashSet<NodeId>,
    /// Names in folders that a waiting lookup keeps locked.
    put_off: HashSet<(NodeId, OsString)>,
}

impl Invalidator<'_> {
    /// A locked file's notice waits, for the reason given at [`Connection::await_notices`].
    fn repeat_notices(&mut self) {
        for (folder, name) in std::mem::take(&mut self.put_off) {
            self.name(folder, &name);
        }
        let view = &self.connection.view;
        for id in std::mem::take(&mut self.young) {
            match self.connection.storage().locks().find(id, |lock| lock.owner.view == view.id()) {
                Some(_) => _ = self.young.insert(id),
                None if self.take_repeat(id) => self.due(id),
                None => {}
            }
        }
    }

    fn take_repeat(&self, id: NodeId) -> bool {
        self.connection.inodes.lock().get(id).is_ok_and(|known| {
            known.notices_due += usize::from(known.needs_repeat);
            std::mem::take(&mut known.needs_repeat)
        })
    }

    fn due(&mut self, id: NodeId) {
        self.node(id);
        if let Ok(known) = self.connection.inodes.lock().get(id) {
            known.notices_due = known.notices_due.saturating_sub(1);
        }
        self.connection.notice_sent.notify_all();
    }

    fn node(&mut self, id: NodeId) {
        self.connection.listings.forget(id);
        match self.connection.inodes.lock().get(id) {
            Ok(known) if known.first_seen.elapsed() < SETTLING => {
                known.needs_repeat = true;
                self.young.insert(id);
            }
            Ok(_) => {}
            Err(_) => return,
        }
        let _ = self.kernel.inval_inode(INodeNo(id.0), 0, 0);
    }

    /// Dropping a name waits for the folder's lock, and so for any listing that is under way.
    /// The folder's cached listing is dropped after that, or it could come back stale.
    fn name(&mut self, folder: NodeId, name: &OsStr) {
        let is_this = |waiting: &Weak<NodeId>| waiting.upgrade().is_some_and(|it| *it == folder);
        if self.connection.waiting_in.lock().iter().any(is_this) {
            self.put_off.insert((folder, name.to_owned()));
        } else {
            let _ = self.kernel.inval_entry(INodeNo(folder.0), name);
        }
        self.node(folder);
    }

    fn tree(&mut self, path: &Path) {
        let view = &self.connection.view;
        let known = self.connection.inodes.lock().under(path);
        for (folder, place) in known {
            let id = place.node.id();
            match view.resolve(&place.path).ok().filter(|fresh| fresh.node.id() == id) {
                Some(fresh) => {
                    let is_folder = view.attr(&fresh).is_ok_and(|attr| attr.kind == Kind::Folder);
                    if let Ok(known) = self.connection.inodes.lock().get(id) {
                        known.place.node = fresh.node;
                    }
                    if is_folder { self.name(id, OsStr::new(NO_SUCH_NAME)) } else { self.node(id) }
                }
                None => {
                    self.name(folder, place.path.file_name().unwrap_or_default());
                    self.node(id);
                }
            }
        }
    }
}
