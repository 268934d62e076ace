//! Keeping one host's sweeper off what another has open.
//!
//! A pin is listed well within the sweeper's grace. Should a host be too late all the same, its
//! reads fail: they never take a swept chunk for a hole.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use crate::sql::{Tx, params};
use crate::{InodeId, Revision, Store};
use ctxfs_core::blocking;
use ctxfs_core::error::{Error, Result};

/// Most files are closed again by then, and cost nothing.
const GATHER_FOR: Duration = Duration::from_millis(200);

/// Holds if revision `?2` of inode `?1` has all its chunks.
macro_rules! where_intact {
    () => {
        "FROM inodes WHERE id = ?1 AND (
             NOT EXISTS (SELECT 1 FROM swept WHERE inode = ?1 AND revision > ?2)
             OR EXISTS (SELECT 1 FROM pins WHERE inode = ?1 AND revision = ?2)
             OR EXISTS (SELECT 1 FROM versions WHERE inode = ?1 AND revision = ?2))"
    };
}

impl Store {
    pub(crate) async fn keep_listing_pins(self: Arc<Self>) {
        while self.engine.shared().is_some() {
            self.pins.changed().await;
            tokio::time::sleep(GATHER_FOR).await;
            let store = self.clone();
            // The database's return counts as a change.
            if let Err(error) = blocking::run(move || store.list_pins()).await {
                tracing::warn!("cannot tell other hosts which files are open: {error}");
            }
        }
    }

    fn list_pins(&self) -> Result<()> {
        let held = self.pins.all();
        let daemon = self.history.daemon();
        let sql = "SELECT inode, revision FROM pins WHERE daemon = ?1";
        let listed = self.engine.read(|tx| {
            tx.all(sql, params![daemon], |row| Ok((InodeId(row.int(0)?), row.int(1)?)))
        })?;
        let listed = HashSet::from_iter(listed);
        if listed == held {
            return Ok(());
        }
        self.engine.write(&[], |tx| {
            for &(inode, revision) in listed.difference(&held) {
                let sql = "DELETE FROM pins WHERE inode = ?1 AND revision = ?2 AND daemon = ?3";
                tx.run(sql, params![inode, revision, daemon])?;
            }
            held.difference(&listed).try_for_each(|&(inode, at)| self.list_pin(tx, inode, at))
        })?;
        if !listed.is_subset(&held) {
            self.pins.ask_for_sweep();
        }
        Ok(())
    }

    fn list_pin(&self, tx: Tx, inode: InodeId, revision: u64) -> Result<()> {
        let sql = concat!(
            "INSERT INTO pins SELECT ?1, ?2, ?3 ",
            where_intact!(),
            " ON CONFLICT DO NOTHING"
        );
        tx.run(sql, params![inode, revision, self.history.daemon()]).map(drop)
    }

    pub(crate) fn pinned_elsewhere(&self, tx: Tx, inode: InodeId) -> Result<Vec<u64>> {
        if !tx.is_shared() {
            return Ok(Vec::new());
        }
        let sql = "SELECT revision FROM pins WHERE inode = ?1 AND daemon <> ?2";
        tx.all(sql, params![inode, self.history.daemon()], |row| row.int(0))
    }

    /// Notes that revisions below `end` have lost chunks, other than those that are `spared` here.
    pub(crate) fn note_swept(
        &self,
        tx: Tx,
        inode: InodeId,
        end: u64,
        spared: &[u64],
    ) -> Result<()> {
        if tx.is_shared() {
            spared.iter().try_for_each(|&revision| self.list_pin(tx, inode, revision))?;
            let sql =
                "INSERT INTO swept SELECT id, ?2 FROM inodes WHERE id = ?1 ON CONFLICT (inode)
                       DO UPDATE SET revision = GREATEST(swept.revision, excluded.revision)";
            tx.run(sql, params![inode, end])?;
        }
        Ok(())
    }
}

impl Revision {
    /// Call it after a read that met a hole.
    pub(crate) fn check_intact(self, tx: Tx) -> Result<()> {
        let sql = concat!("SELECT 1 ", where_intact!());
        if !tx.is_shared() || tx.exists(sql, params![self.inode, self.number])? {
            return Ok(());
        }
        let advice = "another host replaced this file while this one was cut off; open it again";
        Err(Error::new(libc::ESTALE, advice))
    }
}
