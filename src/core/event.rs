//! The feed of changes, which keeps every view's kernel cache true.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::RwLock;

use crate::node::NodeId;

/// Tells one view from another, also among the views of one agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct ViewId(u64);

impl ViewId {
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// A name appeared in a folder, left it, or now leads to another node.
    Entry { folder: NodeId, name: OsString },
    /// A node's attributes, content or listing changed.
    Node(NodeId),
    /// Anything at or below this namespace path may have changed.
    Tree(PathBuf),
}

pub trait Listener: Send + Sync {
    /// Runs on the announcer's thread, so it must not block. `by` is the view through whose
    /// mount the change was made, if any.
    fn changed(&self, change: &Change, by: Option<ViewId>);
}

#[derive(Clone, Default)]
pub struct Feed {
    listeners: Arc<RwLock<Vec<Weak<dyn Listener>>>>,
}

impl Feed {
    /// The subscription ends when the listener is dropped.
    pub fn subscribe(&self, listener: Weak<dyn Listener>) {
        let mut listeners = self.listeners.write();
        listeners.retain(|listener| listener.strong_count() > 0);
        listeners.push(listener);
    }

    /// Call this once the change can be seen.
    pub fn announce(&self, change: &Change, by: Option<ViewId>) {
        for listener in self.listeners.read().iter().filter_map(Weak::upgrade) {
            listener.changed(change, by);
        }
    }
}
