//! A twin as a node. `open` waits for the conversion, holding no thread; `attr` never waits.

use std::any::Any;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Twins, twin_stamp};
use crate::folder::path::ServedPath;
use ctxfs_core::error::Result;
use ctxfs_core::node::{Attr, Cache, Node, NodeId, NodeRef, OpenMode, Opened};

pub struct Twin {
    served: Arc<ServedPath>,
    original: NodeRef,
    twins: Arc<Twins>,
    /// As it last was with its text, for whoever holds it open after the original is gone.
    last: Mutex<Option<Attr>>,
}

pub fn twin_id(original: NodeId) -> NodeId {
    NodeId::of((original, "twin"))
}

pub fn is_twin(node: &dyn Node) -> bool {
    (node as &dyn Any).is::<Twin>()
}

/// Whether it is a twin whose text is still to come.
pub fn is_being_converted(node: &dyn Node, attr: &Attr) -> bool {
    is_twin(node) && attr.cache == Cache::Never && attr.size == 0
}

/// Whether it is a twin that says why its original could not be converted, in place of the text.
pub fn is_unconverted(node: &dyn Node) -> bool {
    let Some(twin) = (node as &dyn Any).downcast_ref::<Twin>() else { return false };
    let stamp = twin.original.attr().map(|original| twin_stamp(original.stamp));
    stamp.is_ok_and(|stamp| twin.twins.has_failed(&twin.served.path, stamp))
}

impl Twin {
    pub fn new(served: Arc<ServedPath>, original: NodeRef, twins: Arc<Twins>) -> Arc<Self> {
        Arc::new(Self { served, original, twins, last: Mutex::default() })
    }

    fn ask_for_text(&self, original_size: u64) -> oneshot::Receiver<Bytes> {
        let (reader, text) = oneshot::channel();
        self.twins.request(&self.served, original_size, Some(reader));
        text
    }
}

impl Node for Twin {
    fn id(&self) -> NodeId {
        twin_id(self.original.id())
    }

    fn attr(&self) -> Result<Attr> {
        let original = self.original.attr()?;
        let stamp = twin_stamp(original.stamp);
        let mut last = self.last.lock();
        if let Some(text) = self.twins.text(&self.served.path, stamp) {
            let cache = if text.is_final { original.cache } else { Cache::Never };
            let attr = Attr { size: text.size, stamp: text.stamp, cache, ..original };
            return Ok(last.insert(attr).clone());
        }
        self.twins.request(&self.served, original.size, None);
        let known = last.as_ref().filter(|last| last.stamp == stamp);
        let (size, stamp) = known.map_or((0, !stamp), |last| (last.size, stamp));
        Ok(Attr { size, stamp, cache: Cache::Never, ..original })
    }

    fn await_size(&self) {
        if let Ok(original) = self.original.attr()
            && self.twins.text(&self.served.path, twin_stamp(original.stamp)).is_none()
        {
            self.twins.wait_budget.wait_for(|| self.ask_for_text(original.size));
        }
    }

    fn open(self: Arc<Self>, mode: OpenMode) -> Result<Opened> {
        // This refuses what the original refuses, and gives its true stamp.
        if let Opened::Cached { stamp, .. } = self.original.clone().open(mode)?
            && let Some(text) = self.twins.text(&self.served.path, twin_stamp(stamp))
        {
            return Ok(Opened::Cached { handle: text.handle, stamp: text.stamp });
        }
        let text = self.ask_for_text(self.original.attr()?.size);
        // It stays empty if the original goes first, so that a walk goes on.
        Ok(Opened::Fetched(Box::pin(async { Ok(text.await.unwrap_or_default()) })))
    }
}
