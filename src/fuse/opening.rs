//! Opening a file, with the checks that make long cache timeouts safe.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::sync::Arc;

use bytes::Bytes;
use fuser::{FopenFlags, INodeNo};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::connection::{Connection, TimedAttr};
use super::files::{Content, Stream};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{NewNode, NodeId, OpenMode, Opened};
use ctxfs_vfs::view::PathNode;

/// The kernel's `__FMODE_EXEC`, with which `execve` opens a file.
const FOR_RUNNING: i32 = 0x20;

pub enum Opening {
    Ready(u64, FopenFlags),
    /// Pass the content to [`Connection::open_fetched`].
    Fetching(BoxFuture<'static, Result<Bytes>>),
}

/// The threads whose last `open` got `ESTALE`.
#[derive(Default)]
pub struct Retries(Mutex<HashSet<u32>>);

impl Retries {
    /// Says whether the thread was retrying.
    pub fn end(&self, thread: u32) -> bool {
        self.0.lock().remove(&thread)
    }
}

impl Connection {
    pub fn open(&self, id: NodeId, thread: u32, flags: i32) -> Result<(PathNode, Opening)> {
        let place = self.place_to_open(id, thread)?;
        let mode = open_mode(flags);
        self.check_mode(&place, needed_to_open(mode))?;
        // The kernel refuses this to a running program too, but only after we would have emptied it.
        if mode.truncate && !mode.write && self.files.stays_running(id) {
            return Err(Error::plain(libc::ETXTBSY));
        }
        let opening = self.open_at(&place, mode)?;
        if let (Opening::Ready(handle, _), true) = (&opening, mode.run) {
            self.files.note_running(*handle);
        }
        Ok((place, opening))
    }

    pub fn create(
        &self,
        folder: NodeId,
        name: &OsStr,
        new: &NewNode,
        flags: i32,
    ) -> Result<(TimedAttr, Opening)> {
        // `O_TRUNC` holds for a new file too, as another view may fill it before this one writes.
        let mode = open_mode(flags);
        // So that no file is left of an attempt that is refused.
        drop(self.view.claim_to_open(&self.place(folder)?)?);
        let (entry, is_new) = loop {
            match self.make(folder, name, new.clone()) {
                // Another view made it since the kernel looked, and may remove it again.
                Err(error) if error.errno == libc::EEXIST && flags & libc::O_EXCL == 0 => {
                    match self.lookup(folder, name) {
                        Err(error) if error.is_not_found() => {}
                        found => break (found?, false),
                    }
                }
                made => break (made?, true),
            }
        };

        let inode = NodeId(entry.attr.ino.0);
        let opened = self.place(inode).and_then(|place| {
            if is_new {
                return Ok((entry, self.open_at(&place, mode)?));
            }
            self.sync_with_other_hosts(inode)?;
            self.check_mode(&place, needed_to_open(mode))?;
            let opening = self.open_at(&place, mode)?;
            Ok((self.attr(inode)?, opening))
        });
        opened.inspect_err(|_| self.inodes.lock().forget(inode, 1))
    }

    /// The place of an inode that the kernel found, perhaps in its cache. `ESTALE` makes it look
    /// the name up again, once.
    fn place_to_open(&self, id: NodeId, thread: u32) -> Result<PathNode> {
        self.sync_with_other_hosts(id)?;
        let renames = self.now().renames;
        let (place, verified_at) =
            self.inodes.lock().get(id).map(|known| (known.place.clone(), known.verified_at))?;
        let is_retry = self.retries.end(thread);
        if verified_at == renames {
            return Ok(place);
        }
        match self.view.resolve(&place.path) {
            Ok(fresh) if fresh.node.id() == id => {
                let mut inodes = self.inodes.lock();
                let known = inodes.get(id)?;
                known.place.node = fresh.node.clone();
                known.verified_at = renames;
                Ok(fresh)
            }
            _ if is_retry => Ok(place),
            _ => {
                self.retries.0.lock().insert(thread);
                Err(Error::plain(libc::ESTALE))
            }
        }
    }

    pub fn sync_with_other_hosts(&self, id: NodeId) -> Result<()> {
        let place = self.place(id)?;
        let synced = self.storage().catch_up(&place);
        synced.inspect_err(|error| self.view.note_failure("open", &place.path, error))
    }

    fn open_at(&self, place: &PathNode, mode: OpenMode) -> Result<Opening> {
        let mut flags =
            if mode.changes() { FopenFlags::empty() } else { FopenFlags::FOPEN_NOFLUSH };
        let mut refreshed = None;
        let claim = self.view.claim_to_open(place)?;
        let content = match self.view.open(place, mode)? {
            Opened::Cached { handle, stamp } => {
                if self.cache_is_current(place.node.id(), stamp)? {
                    flags |= FopenFlags::FOPEN_KEEP_CACHE;
                } else {
                    refreshed = Some(stamp);
                }
                Content::File(handle)
            }
            Opened::Direct(handle) => {
                flags |= FopenFlags::FOPEN_DIRECT_IO;
                Content::File(handle)
            }
            Opened::Stream(stream) => {
                flags = FopenFlags::FOPEN_DIRECT_IO
                    | FopenFlags::FOPEN_NONSEEKABLE
                    | FopenFlags::FOPEN_STREAM
                    | FopenFlags::FOPEN_NOFLUSH;
                Content::Stream(Stream::new(stream))
            }
            Opened::Fetched(content) => return Ok(Opening::Fetching(content)),
        };
        Ok(Opening::Ready(
            self.register(place, content, refreshed, (claim, self.view.shares.memory())),
            flags,
        ))
    }

    pub fn open_fetched(
        &self,
        place: &PathNode,
        content: Result<Bytes>,
    ) -> Result<(u64, FopenFlags)> {
        let mut memory = self.view.shares.memory();
        let content = content.and_then(|content| memory.grow(content.len()).map(|()| content));
        let content =
            content.inspect_err(|error| self.view.note_failure("open", &place.path, error))?;
        let claims = (self.view.claim_to_open(place)?, memory);
        let handle = self.register(place, Content::File(Arc::new(content)), None, claims);
        Ok((handle, FopenFlags::FOPEN_DIRECT_IO | FopenFlags::FOPEN_NOFLUSH))
    }

    fn cache_is_current(&self, id: NodeId, stamp: u64) -> Result<bool> {
        let owes_notice = self.await_notices(id);
        let mut inodes = self.inodes.lock();
        let known = inodes.get(id)?;
        known.pages_are_stale |= owes_notice || known.stamp != stamp;
        known.stamp = stamp;
        let is_stale = known.pages_are_stale;
        drop(inodes);
        if is_stale && let Some(kernel) = self.notifier.get() {
            // Dropping only the attributes takes no lock that a request could hold.
            kernel.inval_inode(INodeNo(id.0), -1, 0)?;
        }
        Ok(!is_stale)
    }
}

fn open_mode(flags: i32) -> OpenMode {
    OpenMode {
        read: flags & libc::O_ACCMODE != libc::O_WRONLY,
        write: flags & libc::O_ACCMODE != libc::O_RDONLY,
        append: flags & libc::O_APPEND != 0,
        truncate: flags & libc::O_TRUNC != 0,
        run: flags & FOR_RUNNING != 0,
    }
}

fn needed_to_open(mode: OpenMode) -> i32 {
    (if mode.read { libc::R_OK } else { 0 }) | if mode.changes() { libc::W_OK } else { 0 }
}
