//! A twin as a node. Only `open` waits for the conversion, and that wait holds no thread.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Twins, twin_stamp};
use crate::error::Result;
use crate::node::{Attr, Cache, Node, NodeId, NodeRef, OpenMode, Opened};
use crate::sources::folder::place::Place;

pub struct Twin {
    place: Arc<Place>,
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

impl Twin {
    pub fn new(place: Arc<Place>, original: NodeRef, twins: Arc<Twins>) -> Arc<Self> {
        Arc::new(Self { place, original, twins, last: Mutex::default() })
    }
}

impl Node for Twin {
    fn id(&self) -> NodeId {
        twin_id(self.original.id())
    }

    fn attr(&self) -> Result<Attr> {
        let original = self.original.attr()?;
        let (stamp, mut last) = (twin_stamp(original.stamp), self.last.lock());
        if let Some(text) = self.twins.text(&self.place.path, stamp) {
            let cache = if text.is_final { original.cache } else { Cache::Never };
            let attr = Attr { size: text.size, stamp: text.stamp, cache, ..original };
            return Ok(last.insert(attr).clone());
        }
        self.twins.request(&self.place, None);
        let known = last.as_ref().filter(|last| last.stamp == stamp);
        let (size, stamp) = known.map_or((0, !stamp), |last| (last.size, stamp));
        Ok(Attr { size, stamp, cache: Cache::Never, ..original })
    }

    fn open(self: Arc<Self>, mode: OpenMode) -> Result<Opened> {
        // This refuses what the original refuses, and gives its true stamp.
        if let Opened::Cached { stamp, .. } = self.original.clone().open(mode)?
            && let Some(text) = self.twins.text(&self.place.path, twin_stamp(stamp))
        {
            return Ok(Opened::Cached { handle: text.handle, stamp: text.stamp });
        }
        let (reader, text) = tokio::sync::oneshot::channel();
        self.twins.request(&self.place, Some(reader));
        // It stays empty if the original goes first, so that a walk goes on.
        Ok(Opened::Fetched(Box::pin(async { Ok(text.await.unwrap_or_default()) })))
    }
}
