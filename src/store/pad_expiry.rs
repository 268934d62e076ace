//! Expiring the pad.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, SystemTime};

use super::names::{find, has_entries};
use super::sql::params;
use super::sweep::ROWS_AT_ONCE;
use super::{Actor, InodeId, Space, SpaceName, Store};
use ctxfs_core::error::Result;

impl Store {
    /// Removes what has lain in any pad, unused and not open, for longer than `ttl`.
    pub fn expire_pads(&self, ttl: Duration) -> Result<()> {
        let Some(cutoff) = SystemTime::now().checked_sub(ttl) else { return Ok(()) };
        for space in self.spaces()? {
            if let SpaceName::Pad(agent) = &space.name {
                let by = Actor::outside_views(agent);
                // Each pass can leave folders empty for the next.
                while self.freeing(|| self.expire_once(&by, &space, cutoff))? > 0 {}
            }
        }
        Ok(())
    }

    fn expire_once(&self, by: &Actor, space: &Space, cutoff: SystemTime) -> Result<usize> {
        let sql = "SELECT folder, name FROM inodes JOIN entries ON inode = id
                   WHERE id > ?1 AND id < ?2 AND touched < ?3";
        let old = self.engine.read(|tx| {
            tx.all(sql, params![space.root(), space.end(), cutoff], |row| {
                Ok((InodeId(row.int(0)?), OsStr::from_bytes(row.bytes(1)?).to_owned()))
            })
        })?;
        let mut removed = 0;
        for batch in old.chunks(ROWS_AT_ONCE) {
            removed += self.edit(by, space, |edit| {
                let mut removed = 0;
                for (folder, name) in batch {
                    let Some(inode) = find(edit.tx, (*folder, name))? else { continue };
                    if inode.touched >= cutoff
                        || self.pins.holds(inode.id)
                        || !self.pinned_elsewhere(edit.tx, inode.id)?.is_empty()
                        || has_entries(edit.tx, inode.id)?
                    {
                        continue;
                    }
                    let is_folder = inode.is_folder();
                    edit.unlink((*folder, name), inode, is_folder)?;
                    // Expiry is no use of the folder, so its own clock keeps running.
                    let sql = "UPDATE inodes SET links = links - ?2 WHERE id = ?1";
                    edit.tx.run(sql, params![*folder, is_folder])?;
                    edit.announce_entry(*folder, name);
                    removed += 1;
                }
                Ok(removed)
            })?;
        }
        Ok(removed)
    }
}
