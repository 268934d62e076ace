//! Letting old versions go.

use std::path::Path;
use std::time::{Duration, SystemTime};

use super::{Version, below, key, select_versions};
use crate::edit::Edit;
use crate::inode::time_at;
use crate::sql::params;
use crate::sweep::ROWS_AT_ONCE;
use crate::{Actor, Store};
use ctxfs_core::error::Result;

impl Store {
    /// Removes the versions that ended more than `max_age` ago, and those beyond each path's
    /// newest `max_count`. What a path holds now always stays.
    pub fn expire_versions(&self, max_age: Duration, max_count: Option<u64>) -> Result<()> {
        let cutoff = SystemTime::now().checked_sub(max_age);
        let sql = select_versions!(
            "AS this WHERE space = ?1 AND ended IS NOT NULL AND (ended < ?2 OR number + ?3 <=
             (SELECT MAX(number) FROM versions WHERE space = ?1 AND path = this.path))"
        );
        for space in self.spaces()? {
            let values = params![space.id, cutoff, max_count];
            let old = self.engine.read(|tx| tx.all(sql, values, Version::from_row))?;
            let by = Actor::outside_views(space.name.owner());
            for batch in old.chunks(ROWS_AT_ONCE) {
                self.edit(&by, &space, |edit| {
                    batch.iter().try_for_each(|old| edit.expire(old, cutoff))
                })?;
            }
        }
        Ok(())
    }
}

impl Edit<'_> {
    fn expire(&mut self, version: &Version, cutoff: Option<SystemTime>) -> Result<()> {
        let is_by_age = version.ended < cutoff;
        if is_by_age {
            let sql = "DELETE FROM expiries WHERE space = ?1 AND path = ?2 AND until <= ?3";
            self.tx.run(sql, params![self.space.id, key(&version.path), version.ended])?;
        }
        // One row covers all that has grown old, so that no name outlasts its versions.
        let path = if is_by_age { &[][..] } else { key(&version.path) };
        let sql = "INSERT INTO expiries VALUES (?1, ?2, ?3) ON CONFLICT (space, path)
                   DO UPDATE SET until = excluded.until WHERE expiries.until < excluded.until";
        self.tx.run(sql, params![self.space.id, path, version.ended])?;
        self.forget(version)
    }

    /// The earliest time from which on all that a file or folder held is known.
    pub(super) fn known_since(&self, path: &Path) -> Result<Option<SystemTime>> {
        let sql = "SELECT MAX(until) FROM expiries WHERE space = ?1
                   AND (path = ?2 OR path = ?3 OR path >= ?4 AND path < ?5)";
        let (from, to) = below(path);
        let values = params![self.space.id, &b""[..], key(path), &from[..], &to[..]];
        Ok(self.tx.first(sql, values, |row| row.maybe_int(0))?.flatten().map(time_at))
    }
}
