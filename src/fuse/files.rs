//! Open files, and the checks at `open` that make long cache timeouts safe.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use fuser::{FopenFlags, INodeNo};
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf};

use super::connection::Connection;
use super::invalidate::Stale;
use crate::error::{Error, Result};
use crate::node::{Handle, NodeId, OpenMode, Opened};
use crate::policy::Access;
use crate::view::Place;

#[derive(Default)]
pub struct Files {
    open: Mutex<HashMap<u64, OpenFile>>,
    next: AtomicU64,
    /// The threads whose last `open` got `ESTALE`.
    retrying: Mutex<HashSet<u32>>,
}

#[derive(Clone)]
struct OpenFile {
    id: NodeId,
    path: Arc<Path>,
    content: Content,
    /// The stamp for which this opening made the kernel drop its pages.
    refreshed: Option<u64>,
}

#[derive(Clone)]
pub enum Content {
    File(Arc<dyn Handle>),
    Stream(Arc<Stream>),
}

pub struct Stream {
    reader: tokio::sync::Mutex<ReadHalf<DuplexStream>>,
    writer: tokio::sync::Mutex<WriteHalf<DuplexStream>>,
}

pub enum Opening {
    Ready(u64, FopenFlags),
    /// Pass the content to [`Connection::open_fetched`].
    Fetching(BoxFuture<'static, Result<Bytes>>),
}

impl Files {
    pub fn content(&self, handle: u64) -> Result<Content> {
        Ok(self.get(handle)?.content)
    }

    /// The retry of this thread's `open` ended at the lookup.
    pub fn end_retry(&self, thread: u32) {
        self.retrying.lock().remove(&thread);
    }

    /// A handle is missing only once the daemon has closed it on its way out.
    fn get(&self, handle: u64) -> Result<OpenFile> {
        self.open.lock().get(&handle).cloned().ok_or(Error::plain(libc::ENOTCONN))
    }
}

impl Connection {
    /// The place of an inode that the kernel found, perhaps in its cache. `ESTALE` makes it look
    /// the name up again, once.
    pub fn place_to_open(&self, id: NodeId, thread: u32) -> Result<Place> {
        self.hear_other_hosts(id)?;
        let renames = self.now().renames;
        let (place, verified_at) =
            self.inodes.lock().get(id).map(|known| (known.place.clone(), known.verified_at))?;
        let is_retry = self.files.retrying.lock().remove(&thread);
        if verified_at == renames {
            return Ok(place);
        }
        match self.view.resolve(&place.path) {
            Ok(fresh) if fresh.node.id() == id => {
                let mut inodes = self.inodes.lock();
                let known = inodes.get(id)?;
                (known.place.node, known.verified_at) = (fresh.node.clone(), renames);
                Ok(fresh)
            }
            _ if is_retry => Ok(place),
            _ => {
                self.files.retrying.lock().insert(thread);
                Err(Error::plain(libc::ESTALE))
            }
        }
    }

    /// What is known of a stored file afterwards is as true as if there were one host.
    pub fn hear_other_hosts(&self, id: NodeId) -> Result<()> {
        let place = self.place(id)?;
        let heard = place.stored().map_or(Ok(()), |_| self.view.services().store.catch_up());
        heard.inspect_err(|error| self.view.note_failure("open", &place.path, error))
    }

    pub fn open(&self, place: &Place, mode: OpenMode) -> Result<Opening> {
        let mut flags =
            if mode.changes() { FopenFlags::empty() } else { FopenFlags::FOPEN_NOFLUSH };
        let mut refreshed = None;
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
                let (reader, writer) = tokio::io::split(stream);
                Content::Stream(Arc::new(Stream { reader: reader.into(), writer: writer.into() }))
            }
            Opened::Fetched(content) => return Ok(Opening::Fetching(content)),
        };
        Ok(Opening::Ready(self.register(place, content, refreshed), flags))
    }

    pub fn open_fetched(&self, place: &Place, content: Bytes) -> (u64, FopenFlags) {
        let handle = self.register(place, Content::File(Arc::new(content)), None);
        (handle, FopenFlags::FOPEN_DIRECT_IO | FopenFlags::FOPEN_NOFLUSH)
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

    fn register(&self, place: &Place, content: Content, refreshed: Option<u64>) -> u64 {
        let file = OpenFile { id: place.node.id(), path: place.path.clone(), content, refreshed };
        if let Ok(known) = self.inodes.lock().get(file.id) {
            known.open_handles += 1;
        }
        let handle = self.files.next.fetch_add(1, Ordering::Relaxed);
        self.files.open.lock().insert(handle, file);
        handle
    }

    /// The content of an open file, for as long as the agent is granted it.
    pub fn granted_content(&self, handle: u64, needed: Access) -> Result<Content> {
        let file = self.files.get(handle)?;
        if let Content::File(_) = file.content {
            self.view.check_still_granted(&file.path, needed)?;
        }
        Ok(file.content)
    }

    pub fn change(&self, handle: u64, work: impl FnOnce(&dyn Handle) -> Result<()>) -> Result<()> {
        self.granted_content(handle, Access::Write)?;
        self.save(handle, work)
    }

    /// Writes, flushes or syncs. A failure is logged too, since shells lose errors at `close`.
    pub fn save(&self, handle: u64, work: impl FnOnce(&dyn Handle) -> Result<()>) -> Result<()> {
        let file = self.files.get(handle)?;
        let Content::File(content) = &file.content else { return Ok(()) };
        work(&**content).inspect_err(|error| self.view.note_failure("save", &file.path, error))
    }

    pub fn release(&self, handle: u64) -> Result<()> {
        let saved = self.save(handle, |content| content.release());
        let Some(file) = self.files.open.lock().remove(&handle) else { return saved };
        if let Ok(known) = self.inodes.lock().get(file.id) {
            known.open_handles = known.open_handles.saturating_sub(1);
            // Only now is it certain that the kernel has acted on the answer to `open`.
            known.pages_are_stale &= file.refreshed != Some(known.stamp);
            if let (Content::Stream(_), Some(name)) = (&file.content, file.path.file_name()) {
                self.invalidate(Stale::Name(known.folder, name.to_owned()));
            }
        }
        saved
    }

    /// Saves what is still open, for when no `release` will come.
    pub fn release_all(&self) {
        let handles: Vec<_> = self.files.open.lock().keys().copied().collect();
        for handle in handles {
            if let Err(error) = self.release(handle) {
                tracing::warn!("cannot save a file that was still open: {error}");
            }
        }
    }
}

impl Stream {
    pub async fn read(self: Arc<Self>, length: usize) -> Result<Vec<u8>> {
        let mut data = Vec::with_capacity(length);
        (&mut *self.reader.lock().await).take(length as u64).read_buf(&mut data).await?;
        Ok(data)
    }

    /// May take only a part, so that an interrupted write has taken nothing.
    pub async fn write(self: Arc<Self>, data: Vec<u8>) -> Result<usize> {
        self.writer.lock().await.write(&data).await.map_err(|_| Error::plain(libc::EPIPE))
    }
}
