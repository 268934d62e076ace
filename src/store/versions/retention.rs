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
    /// newest `max_count`. What a path holds now always stays. A space that is past its allowance,
    /// which may have been lowered, is thinned soon afterwards.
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
                    batch.iter().try_for_each(|old| match old.ended < cutoff {
                        true => edit.expire(old, true),
                        false => edit.expire_with_its_past(old),
                    })
                };
                self.freeing(|| self.edit(&by, &space, expire))?;
            }
            while self.freeing(|| self.edit(&by, &space, |edit| edit.forget_names(cutoff)))? {}
        }
        self.settle_inherited()
    }
}

impl Edit<'_> {
    /// Removes what `max_count` leaves no room for, now that a path has the version `number`.
    pub(super) fn expire_surplus(&mut self, path: &Path, number: u64) -> Result<()> {
        let most = self.store.bound(|bounds| bounds.max_versions());
        let Some(surplus) = most.and_then(|most| number.checked_sub(most)) else { return Ok(()) };
        let old = numbered(self.tx, self.space, path, surplus)?;
        old.map_or(Ok(()), |old| self.expire_with_its_past(&old))
    }

    fn expire_with_its_past(&mut self, version: &Version) -> Result<()> {
        let mut waiting = vec![version.clone()];
        while let Some(next) = waiting.pop() {
            let first = self.reached_through(&next)?;
            if first.is_empty() {
                self.expire(&next, false)?;
            } else {
                waiting.push(next);
                waiting.extend(first.into_iter().rev());
            }
        }
        Ok(())
    }

    /// Notes until when the past of its path is unknown, or with `is_for_all` that of the space.
    pub(super) fn expire(&mut self, version: &Version, is_for_all: bool) -> Result<()> {
        if !self.forget(version)? {
            return Ok(());
        }
        if !is_for_all {
            return self.note_expiry(key(&version.path), version.ended, version.number);
        }
        // One row covers all that has grown old, so that no name outlasts its versions.
        let sql = "DELETE FROM expiries WHERE space = ?1 AND path = ?2 AND until <= ?3";
        self.tx.run(sql, params![self.space.id, key(&version.path), version.ended])?;
        self.note_expiry(b"", version.ended, 0)
    }

    /// The same for a few names whose versions all went early. Says whether there were any.
    fn forget_names(&self, cutoff: Option<SystemTime>) -> Result<bool> {
        let sql = "DELETE FROM expiries WHERE space = ?1 AND path IN (
                       SELECT path FROM expiries AS this WHERE space = ?1 AND path > ?2 AND until < ?3
                       AND NOT EXISTS (SELECT 1 FROM versions WHERE space = ?1 AND path = this.path)
                       LIMIT ?4)
                   RETURNING until";
        let values = params![self.space.id, &b""[..], cutoff, ROWS_AT_ONCE as u64];
        let until = self.tx.all(sql, values, |row| row.int(0))?.into_iter().max().map(time_at);
        until.map_or(Ok(false), |until| self.note_expiry(b"", Some(until), 0).map(|()| true))
    }

    fn note_expiry(&self, path: &[u8], until: Option<SystemTime>, number: u64) -> Result<()> {
        let sql = "INSERT INTO expiries VALUES (?1, ?2, ?3, ?4) ON CONFLICT (space, path) DO UPDATE
                   SET until = excluded.until, number = excluded.number
                   WHERE expiries.until <= excluded.until";
        self.tx.run(sql, params![self.space.id, path, until, number]).map(drop)
    }

    /// The highest number that retention has taken from a path, or 0.
    pub(super) fn last_expired(&self, path: &Path) -> Result<u64> {
        let sql = "SELECT number FROM expiries WHERE space = ?1 AND path = ?2";
        Ok(self.tx.first(sql, params![self.space.id, key(path)], |row| row.int(0))?.unwrap_or(0))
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
