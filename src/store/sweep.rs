//! Freeing what nothing refers to any more, and expiring the pad.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::engine::WriteLock;
use super::names::{find, has_entries};
use super::sql::{Tx, params};
use super::{Actor, InodeId, Space, SpaceName, Store};
use ctxfs_core::error::Result;

/// Long enough for a view that has just looked a file up to open it.
const GRACE: Duration = Duration::from_secs(2);
/// Keeps each transaction short, so that writers hardly wait for the sweeper.
pub(super) const ROWS_AT_ONCE: usize = 256;

#[derive(Clone, Copy)]
struct Garbage {
    inode: InodeId,
    /// The revision up to which it may go.
    up_to: u64,
    /// When it was found. If it has lost its last name since, that has had no grace yet.
    had_name: bool,
}

impl Store {
    pub(super) async fn keep_sweeping(self: Arc<Self>) {
        loop {
            let store = self.clone();
            let found = store.garbage();
            tokio::time::sleep(GRACE).await;
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || store.sweep(found?)).await {
                tracing::warn!("cannot free unused content: {error}");
            }
            self.pins.sweep_wanted().await;
        }
    }

    /// For tests, in which no kernel can be about to open what has just lost its name.
    pub fn sweep_without_grace(&self) -> Result<()> {
        self.sweep(self.garbage()?)
    }

    /// Frees all that is garbage now, and returns when that is done.
    pub(super) fn sweep_now(&self) -> Result<()> {
        let found = self.garbage()?;
        std::thread::sleep(GRACE);
        self.sweep(found)
    }

    fn garbage(&self) -> Result<Vec<Garbage>> {
        let sql = "SELECT inode, garbage.revision, COALESCE(links, 0)
                   FROM garbage LEFT JOIN inodes ON id = inode ORDER BY inode";
        self.engine.read(|tx| {
            tx.all(sql, &[], |row| {
                let had_name = row.int::<u64>(2)? > 0;
                Ok(Garbage { inode: InodeId(row.int(0)?), up_to: row.int(1)?, had_name })
            })
        })
    }

    fn sweep(&self, found: Vec<Garbage>) -> Result<()> {
        for mut rest in found.chunk_by(|one, next| one.inode.space_id() == next.inode.space_id()) {
            while let [first, ..] = rest {
                let done =
                    self.engine.write(&[WriteLock::Space(first.inode.space_id())], |tx| {
                        let mut budget = ROWS_AT_ONCE;
                        let mut done = 0;
                        while done < rest.len() && budget > 0 {
                            done += usize::from(self.sweep_inode(tx, rest[done], &mut budget)?);
                        }
                        Ok(done)
                    })?;
                rest = &rest[done..];
            }
        }
        Ok(())
    }

    /// Says whether it got through the inode within the budget.
    fn sweep_inode(&self, tx: Tx, garbage: Garbage, budget: &mut usize) -> Result<bool> {
        let Garbage { inode: id, up_to, had_name } = garbage;
        let pinned_here = self.pins.in_the_way(id);
        let pinned = [&pinned_here[..], &self.pinned_elsewhere(tx, id)?].concat();
        let named = tx.exists("SELECT 1 FROM inodes WHERE id = ?1 AND links > 0", params![id])?;
        let in_use = named || had_name || !pinned.is_empty();
        let sql =
            "SELECT slot, born, died, piece FROM chunks WHERE inode = ?1 AND (died <= ?2 OR ?3 = 0)
                   AND NOT EXISTS (SELECT 1 FROM versions WHERE versions.inode = ?1
                                   AND revision >= born AND revision < COALESCE(died, ?4))";
        let chunks = tx.all(sql, params![id, up_to, in_use, i64::MAX], |row| {
            let lifetime = row.int::<u64>(1)?..row.maybe_int(2)?.unwrap_or(u64::MAX);
            Ok((row.int::<u64>(0)?, lifetime, row.int::<i64>(3)?))
        })?;
        let is_pinned = |lifetime: &Range<u64>| pinned.iter().any(|it| lifetime.contains(it));
        let free: Vec<_> = chunks.iter().filter(|(_, lifetime, _)| !is_pinned(lifetime)).collect();
        let all_freed = free.len() == chunks.len();
        let fits = free.len() <= *budget;
        if let Some(end) = free.iter().map(|(_, lifetime, _)| lifetime.end).max() {
            self.note_swept(tx, id, end, &pinned_here)?;
        }
        for (slot, lifetime, piece) in free.into_iter().take(*budget) {
            *budget -= 1;
            let sql = "DELETE FROM chunks WHERE inode = ?1 AND slot = ?2 AND born = ?3";
            tx.run(sql, params![id, *slot, lifetime.start])?;
            tx.run("DELETE FROM pieces WHERE id = ?1", params![*piece])?;
        }
        if !fits {
            return Ok(false);
        }
        if !in_use {
            if !tx.exists("SELECT 1 FROM versions WHERE inode = ?1 LIMIT 1", params![id])? {
                tx.run("DELETE FROM inodes WHERE id = ?1", params![id])?;
                tx.run("DELETE FROM link_authors WHERE inode = ?1", params![id])?;
                if tx.is_shared() {
                    tx.run("DELETE FROM swept WHERE inode = ?1", params![id])?;
                }
            }
            tx.run("DELETE FROM garbage WHERE inode = ?1", params![id])?;
        } else if named && all_freed {
            tx.run("DELETE FROM garbage WHERE inode = ?1 AND revision = ?2", params![id, up_to])?;
        }
        *budget = budget.saturating_sub(1);
        Ok(true)
    }

    pub(super) fn free_abandoned_pieces(&self) -> Result<()> {
        self.engine.write(&[], |tx| {
            tx.run("DELETE FROM pieces WHERE id IN (SELECT piece FROM staged)", &[])?;
            tx.run("DELETE FROM staged", &[]).map(drop)
        })
    }

    /// Removes what has lain in any pad, unused and not open, for longer than `ttl`.
    pub fn expire_pads(&self, ttl: Duration) -> Result<()> {
        let Some(cutoff) = SystemTime::now().checked_sub(ttl) else { return Ok(()) };
        for space in self.spaces()? {
            if let SpaceName::Pad(agent) = &space.name {
                let by = Actor::outside_views(agent);
                // Each pass can leave folders empty for the next.
                while self.expire_once(&by, &space, cutoff)? > 0 {}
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
