//! A twin as a node. `open` and `stat` wait for the conversion, holding no thread; `attr` never waits.

use std::any::Any;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Twins;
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

/// What a twin lacks of its original's text.
pub struct Gap {
    pub cause: String,
    /// If not, the twin holds only the cause.
    pub is_partial: bool,
}

pub fn gap_in(node: &dyn Node) -> Option<Gap> {
    let twin = (node as &dyn Any).downcast_ref::<Twin>()?;
    twin.twins.gap(&twin.served.path, twin.stamp(twin.original.attr().ok()?.stamp))
}

impl Twin {
    pub fn new(served: Arc<ServedPath>, original: NodeRef, twins: Arc<Twins>) -> Arc<Self> {
        Arc::new(Self { served, original, twins, last: Mutex::default() })
    }

    fn stamp(&self, original: u64) -> u64 {
        self.twins.stamp(&self.served.path, original)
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
        let stamp = self.stamp(original.stamp);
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

    fn size_to_come(&self) -> Option<BoxFuture<'static, ()>> {
        let original = self.original.attr().ok()?;
        self.twins.text(&self.served.path, self.stamp(original.stamp)).is_none().then(|| {
            let text = self.ask_for_text(original.size);
            Box::pin(async { _ = text.await }) as BoxFuture<_>
        })
    }

    fn open(self: Arc<Self>, mode: OpenMode) -> Result<Opened> {
        // This refuses what the original refuses, and gives its true stamp.
        if let Opened::Cached { stamp, .. } = self.original.clone().open(mode)?
            && let Some(text) = self.twins.text(&self.served.path, self.stamp(stamp))
        {
            return Ok(Opened::Cached { handle: text.handle, stamp: text.stamp });
        }
        let text = self.ask_for_text(self.original.attr()?.size);
        // It stays empty if the original goes first, so that a walk goes on.
        Ok(Opened::Fetched(Box::pin(async { Ok(text.await.unwrap_or_default()) })))
    }
}
