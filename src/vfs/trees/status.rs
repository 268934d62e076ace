//! `state/status`: a line that the agent writes for whoever is watching.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use parking_lot::Mutex;

use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{Attr, AttrChange, Cache, Handle, Node, NodeId, OpenMode, Opened};

const MAX_BYTES: u64 = 4096;

pub struct Status(Mutex<(Vec<u8>, SystemTime)>);

impl Status {
    pub fn new() -> Arc<Self> {
        Arc::new(Self(Mutex::new((Vec::new(), SystemTime::now()))))
    }

    /// The last that is not blank.
    pub fn line(&self) -> String {
        let text = String::from_utf8_lossy(&self.0.lock().0).into_owned();
        text.trim().lines().next_back().unwrap_or_default().to_owned()
    }

    /// `work` gets the content, which has at least `size` bytes.
    fn change(&self, size: u64, work: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        if size > MAX_BYTES {
            let message = format!("it holds {MAX_BYTES} bytes at most; replace its line with `>`");
            return Err(Error::new(libc::EFBIG, message));
        }
        let (content, changed) = &mut *self.0.lock();
        content.resize(content.len().max(size as usize), 0);
        work(content);
        *changed = SystemTime::now();
        Ok(())
    }
}

impl Node for Status {
    fn id(&self) -> NodeId {
        NodeId::of("state/status")
    }

    fn attr(&self) -> Result<Attr> {
        let (content, changed) = &*self.0.lock();
        let file = Attr::read_only_file(content.len() as u64, *changed);
        Ok(Attr { mode: 0o644, communal: true, cache: Cache::Never, ..file })
    }

    fn open(self: Arc<Self>, mode: OpenMode) -> Result<Opened> {
        if mode.truncate {
            self.change(0, Vec::clear)?;
        }
        Ok(Opened::Direct(self))
    }

    fn set_attr(&self, change: AttrChange) -> Result<()> {
        change.size.map_or(Ok(()), |size| self.change(size, |it| it.truncate(size as usize)))
    }
}

impl Handle for Status {
    fn read(&self, offset: u64, length: usize) -> Result<Bytes> {
        Bytes::from(self.0.lock().0.clone()).read(offset, length)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        self.change(offset.saturating_add(data.len() as u64), |content| {
            content[offset as usize..][..data.len()].copy_from_slice(data);
        })
    }
}
