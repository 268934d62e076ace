//! Letting old versions go.

use std::path::Path;
use std::time::{Duration, SystemTime};

use super::{Version, below, key, numbered, select_versions};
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
                let expire = |edit: &mut Edit| {
                    batch.iter().try_for_each(|old| edit.expire(old, old.ended < cutoff))
                };
                self.freeing(|| self.edit(&by, &space, expire))?;
            }
        }
        self.settle_inherited()
    }
}

impl Edit<'_> {
    /// Removes what `max_count` leaves no room for, now that a path has the version `number`.
    pub(super) fn expire_surplus(&mut self, path: &Path, number: u64) -> Result<()> {
        let most = self.store.bound(|bounds| bounds.max_versions());
        let Some(surplus) = most.and_then(|most| number.checked_sub(most)) else { return Ok(()) };
        numbered(self.tx, self.space, path, surplus)?.map_or(Ok(()), |old| self.expire(&old, false))
    }

    /// Notes until when the past of its path is unknown, or with `is_for_all` that of the space.
    pub(super) fn expire(&mut self, version: &Version, is_for_all: bool) -> Result<()> {
        if is_for_all {
            let sql = "DELETE FROM expiries WHERE space = ?1 AND path = ?2 AND until <= ?3";
            self.tx.run(sql, params![self.space.id, key(&version.path), version.ended])?;
        }
        // One row covers all that has grown old, so that no name outlasts its versions.
        let path = if is_for_all { &[][..] } else { key(&version.path) };
        let sql = "INSERT INTO expiries VALUES (?1, ?2, ?3) ON CONFLICT (space, path)
                   DO UPDATE SET until = excluded.until WHERE expiries.until < excluded.until";
        self.tx.run(sql, params![self.space.id, path, version.ended])?;
        self.forget(version).map(drop)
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
