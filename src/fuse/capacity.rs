//! What `df` shows: the quota where there is one, and otherwise the disk that holds the store.

use super::connection::Connection;
use crate::error::Result;
use crate::node::NodeId;

/// In bytes.
pub struct Capacity {
    pub total: u64,
    pub free: u64,
}

impl Connection {
    pub fn capacity(&self, id: NodeId) -> Result<Capacity> {
        let services = self.view.services();
        let (usage, room) = (self.view.usage_at(&self.place(id)?)?, services.store.disk_room()?);
        if let Some(limit) = usage.limit {
            return Ok(Capacity { total: limit, free: limit.saturating_sub(usage.used).min(room) });
        }
        let disk = rustix::fs::statvfs(&services.data_dir)?;
        Ok(Capacity { total: disk.f_blocks * disk.f_frsize, free: room })
    }
}
