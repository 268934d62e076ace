//! What a mount needs of the store behind a view: its capacity, its locks, and news of changes.

use std::sync::Weak;

use super::{PathNode, View};
use ctxfs_core::error::Result;
use ctxfs_core::event::Listener;
use ctxfs_store::locks::Locks;
use ctxfs_store::{NAME_BYTES, SpaceName, Usage};

/// In bytes.
pub struct Capacity {
    pub total: u64,
    pub free: u64,
    /// What one name costs.
    pub block: u64,
}

pub struct Storage<'a>(pub &'a View);

impl<'a> Storage<'a> {
    /// What `df` shows: the quota where there is one, and otherwise the disk that holds the store.
    pub fn capacity_at(&self, place: &PathNode) -> Result<Capacity> {
        let usage = self.usage_at(place)?;
        let free = self.0.files.free_bytes()?;
        if let Some(limit) = usage.limit {
            return Ok(Capacity {
                total: limit,
                free: limit.saturating_sub(usage.used).min(free),
                block: NAME_BYTES,
            });
        }
        let disk = rustix::fs::statvfs(&self.0.services.data_dir)?;
        // A database on another host may have more free than this disk holds.
        Ok(Capacity { total: free.max(disk.f_blocks * disk.f_frsize), free, block: NAME_BYTES })
    }

    /// Of the quota that covers the agent's memory and pad.
    pub fn own_usage(&self) -> Result<Usage> {
        self.0.files.usage(&SpaceName::Memory(self.0.agent().clone()))
    }

    /// Of the quota that covers `place`. Where the agent cannot write, it gets its own, since
    /// another's would count what is hidden.
    fn usage_at(&self, place: &PathNode) -> Result<Usage> {
        let names: Vec<_> = place.path.iter().take(3).map_while(|name| name.to_str()).collect();
        let space = match names[..] {
            _ if !self.0.is_writable(place) => return self.own_usage(),
            ["memory", "shared", name] => SpaceName::Shared(name.into()),
            ["memory", "agents", name] => SpaceName::Memory(name.into()),
            _ => return self.own_usage(),
        };
        self.0.files.usage(&space)
    }

    /// Those on stored files, which hold between all views.
    pub fn locks(&self) -> &'a Locks {
        self.0.files.locks()
    }

    /// What is known of a stored file afterwards is as true as if there were one host.
    pub fn catch_up(&self, place: &PathNode) -> Result<()> {
        place.stored().map_or(Ok(()), |_| self.0.files.catch_up())
    }

    pub fn subscribe(&self, listener: Weak<dyn Listener>) {
        self.0.services.feed.subscribe(listener);
    }
}
