//! The writable trees, `memory` and `pad`, as nodes over the store.

mod edits;
mod file;
mod node;
mod overlay;
#[cfg(test)]
mod tests;
mod working_copy;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;

pub use node::Stored;
pub use overlay::Overlay;

use ctxfs_core::error::Result;
use ctxfs_core::share::Share;
use ctxfs_store::{Actor, Basis, Inode, InodeId, Space, SpaceName, Store};

/// Gives the basis of a memory, from its start.
type Notary = Box<dyn Fn(&[u8]) -> Basis + Send + Sync>;

/// One view's use of the store. It has one node, and so one working copy, for each file.
pub struct Session {
    store: Arc<Store>,
    actor: Actor,
    /// The chunks that its working copies have in memory.
    held: Share,
    nodes: Mutex<HashMap<InodeId, Weak<Stored>>>,
    notary: OnceLock<Notary>,
}

impl Session {
    pub fn new(store: Arc<Store>, actor: Actor) -> Arc<Self> {
        Arc::new(Self {
            store,
            actor,
            held: Share::default(),
            nodes: Mutex::default(),
            notary: OnceLock::new(),
        })
    }

    pub fn note_with(&self, notary: impl Fn(&[u8]) -> Basis + Send + Sync + 'static) {
        self.notary.get_or_init(|| Box::new(notary));
    }

    pub fn store(&self) -> &Arc<Store> {
        &self.store
    }

    pub fn agent(&self) -> &Arc<str> {
        &self.actor.agent
    }

    pub fn root_of(self: &Arc<Self>, name: SpaceName) -> Result<Arc<Stored>> {
        let space = Arc::new(self.store.space(name)?);
        let epoch = self.store.epoch();
        Ok(self.node(&space, self.store.inode(space.root())?, Some(epoch)))
    }

    /// `epoch` is the store's from before `inode` was read, if known.
    fn node(self: &Arc<Self>, space: &Arc<Space>, inode: Inode, epoch: Option<u64>) -> Arc<Stored> {
        let mut nodes = self.nodes.lock();
        let slot = nodes.entry(inode.id).or_default();
        slot.upgrade().unwrap_or_else(|| {
            let node = Arc::new(Stored::new(self.clone(), space.clone(), inode, epoch));
            *slot = Arc::downgrade(&node);
            node
        })
    }

    fn forget(&self, id: InodeId) {
        let mut nodes = self.nodes.lock();
        if nodes.get(&id).is_some_and(|node| node.strong_count() == 0) {
            nodes.remove(&id);
        }
    }
}
