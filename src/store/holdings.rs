//! What open files keep from being freed: deleted files, and content that has been replaced.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::pieces::CHUNK_ROW_BYTES;
use super::sql::{Tx, params};
use super::{InodeId, Space, Store};
use ctxfs_core::error::Result;

/// In bytes, within one space.
#[derive(Clone, Default)]
pub struct Holdings {
    /// On all hosts.
    pub total: i64,
    /// On this one.
    pub by_agent: HashMap<Arc<str>, i64>,
}

impl Store {
    pub(super) fn holdings(&self, tx: Tx, space: &Space) -> Result<Holdings> {
        let mut pins = HashMap::<_, HashSet<_>>::new();
        for (agent, pin) in self.pins.with_holders() {
            if pin.0.space_id() == space.id {
                pins.entry(Some(agent)).or_default().insert(pin);
            }
        }
        if tx.is_shared() {
            let sql = "SELECT inode, revision FROM pins
                       WHERE inode >= ?1 AND inode < ?2 AND daemon <> ?3";
            let values = params![space.root(), space.end(), self.history.daemon()];
            let elsewhere = tx.all(sql, values, |row| Ok((InodeId(row.int(0)?), row.int(1)?)))?;
            pins.insert(None, elsewhere.into_iter().collect());
        }
        let mut all = HashMap::new();
        let mut by_agent = HashMap::new();
        for (agent, pins) in pins {
            let mut own = HashMap::new();
            for pin in pins {
                own.extend(outdated_pieces(tx, pin)?);
            }
            by_agent.extend(agent.map(|agent| (agent, own.values().sum::<i64>())));
            all.extend(own);
        }
        Ok(Holdings { total: all.values().sum(), by_agent })
    }
}

/// The pieces of a revision that no present file has in their place, each with its size.
fn outdated_pieces(tx: Tx, (inode, revision): (InodeId, u64)) -> Result<Vec<(i64, i64)>> {
    let sql = "SELECT revision FROM inodes WHERE id = ?1 AND links > 0";
    let present = tx.first(sql, params![inode], |row| row.int::<u64>(0))?;
    if present == Some(revision) {
        return Ok(Vec::new());
    }
    let sql = "SELECT piece, CAST(length(data) AS BIGINT) FROM chunks JOIN pieces ON id = piece
               WHERE inode = ?1 AND born <= ?2 AND (died > ?2 OR died IS NULL AND ?3 = 0)";
    tx.all(sql, params![inode, revision, present.is_some()], |row| {
        Ok((row.int(0)?, row.int::<i64>(1)? + CHUNK_ROW_BYTES))
    })
}
