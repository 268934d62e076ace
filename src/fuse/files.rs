//! The files that are open, and what is done with them until they are released.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf};

use super::connection::Connection;
use super::invalidate::Stale;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{Handle, NodeId};
use ctxfs_core::policy::Access;
use ctxfs_core::share::Claim;
use ctxfs_vfs::shares::Memory;
use ctxfs_vfs::view::PathNode;

/// The kernel tells of a last `close` a moment after it.
const RELEASE_DELAY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Files {
    open: Mutex<HashMap<u64, OpenFile>>,
    released: Condvar,
    next: AtomicU64,
}

#[derive(Clone)]
struct OpenFile {
    id: NodeId,
    path: Arc<Path>,
    content: Content,
    /// The stamp for which this opening made the kernel drop its pages.
    refreshed: Option<u64>,
    /// It is a program's, from its start to its end.
    is_running: bool,
    _claims: Arc<(Claim, Memory)>,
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

impl Files {
    pub fn content(&self, handle: u64) -> Result<Content> {
        Ok(self.get(handle)?.content)
    }

    pub fn note_running(&self, handle: u64) {
        self.open.lock().entry(handle).and_modify(|file| file.is_running = true);
    }

    /// Whether the file is a program that is running, and has not just ended.
    pub fn stays_running(&self, id: NodeId) -> bool {
        let is_running =
            |open: &mut HashMap<_, OpenFile>| open.values().any(|it| it.id == id && it.is_running);
        self.released.wait_while_for(&mut self.open.lock(), is_running, RELEASE_DELAY).timed_out()
    }

    /// A handle is missing only once the daemon has closed it on its way out.
    fn get(&self, handle: u64) -> Result<OpenFile> {
        self.open.lock().get(&handle).cloned().ok_or(Error::plain(libc::ENOTCONN))
    }
}

impl Connection {
    pub fn register(
        &self,
        place: &PathNode,
        content: Content,
        refreshed: Option<u64>,
        claims: (Claim, Memory),
    ) -> u64 {
        let file = OpenFile {
            id: place.node.id(),
            path: place.path.clone(),
            content,
            refreshed,
            is_running: false,
            _claims: claims.into(),
        };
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
        self.files.released.notify_all();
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
    pub fn new(stream: DuplexStream) -> Arc<Self> {
        let (reader, writer) = tokio::io::split(stream);
        Arc::new(Self { reader: reader.into(), writer: writer.into() })
    }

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
