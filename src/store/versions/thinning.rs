//! Which old versions go when a space has too many, and freeing them at once.

use std::collections::{HashMap, VecDeque};
use std::time::SystemTime;

use super::track::ONE_SAVE;
use super::{COLUMNS, Version, version_columns};
use crate::chunks;
use crate::edit::Edit;
use crate::quota::Totals;
use crate::sql::params;
use crate::sweep::Budget;
use crate::{Actor, Space, Store};
use ctxfs_core::error::Result;

/// So many of each path's versions are its recent ones.
const RECENT: u64 = 10;
/// Bounds the memory that choosing takes. What is left waits for the next round.
const MAX_CHOSEN: u64 = 50_000;

/// How far thinning has got with its list.
#[derive(Clone, Copy, Default)]
struct Place {
    version: usize,
    slot: u64,
    freed: i64,
}

impl Store {
    /// Removes versions that ended before `before`. `wanted` says how many more bytes are to be
    /// freed, given the space's totals and what has been freed so far.
    pub(crate) fn thin(
        &self,
        space: &Space,
        wanted: impl Fn(Totals, i64) -> i64,
        allowance: i64,
        before: SystemTime,
    ) -> Result<()> {
        let chosen = self.in_order_of_going(space, allowance, before)?;
        let present: HashMap<_, _> = chosen.iter().map(|it| (it.0.content.inode, it.1)).collect();
        let mut queue: VecDeque<_> = chosen.into_iter().map(|(version, _)| version).collect();
        self.await_pinning();
        let by = Actor::outside_views(space.name.owner());
        let mut place = Place::default();
        loop {
            let step = |edit: &mut Edit| {
                let mut place = place;
                let mut budget = Budget::default();
                let goal = place.freed + wanted(space.totals(edit.tx)?, place.freed);
                while let Some(version) = queue.get(place.version)
                    && (place.freed < goal || place.slot > 0)
                {
                    let first =
                        if place.slot == 0 { edit.reached_through(version)? } else { vec![] };
                    if !first.is_empty() || !budget.is_left() {
                        return Ok(Some((place, first)));
                    }
                    let present = present.get(&version.content.inode).copied().unwrap_or(0);
                    place = edit.thin(version, present, place, &mut budget)?;
                }
                Ok(None)
            };
            self.engine.keep_pace();
            let Some((reached, first)) = self.freeing(|| self.edit(&by, space, step))? else {
                return Ok(());
            };
            queue.drain(..reached.version);
            first.into_iter().rev().for_each(|version| queue.push_front(version));
            place = Place { version: 0, ..reached };
        }
    }

    /// First go those that could never fit. Next, of those that are not recent, the ones that were
    /// soon replaced, and then the others. Last go the recent ones, down to the version before
    /// each file's present one and each deleted file's last. Among equals, the oldest goes first.
    ///
    /// Each comes with its file's present revision.
    fn in_order_of_going(
        &self,
        space: &Space,
        allowance: i64,
        before: SystemTime,
    ) -> Result<Vec<(Version, u64)>> {
        let sql = concat!(
            "SELECT ",
            version_columns!(),
            ", (SELECT revision FROM inodes WHERE id = inode)
                   FROM (SELECT *, (SELECT MAX(number) FROM versions
                                    WHERE space = ?1 AND path = this.path) - number AS newer,
                                (SELECT CASE WHEN ended IS NULL THEN 1 ELSE 0 END FROM versions
                                 WHERE space = ?1 AND path = this.path
                                 ORDER BY number DESC LIMIT 1) AS present
                         FROM versions AS this WHERE space = ?1 AND ended < ?2) AS old
                   ORDER BY CASE
                       WHEN size > ?3 THEN 0
                       WHEN newer >= ?4 AND ended - began < ?5 THEN 1
                       WHEN newer >= ?4 THEN 2
                       WHEN newer > present THEN 3 + ?4 - newer
                       ELSE 3 + ?4 END, ended, path, number
                   LIMIT ?6"
        );
        let brief = ONE_SAVE.as_nanos() as u64;
        let values = params![space.id, before, allowance, RECENT, brief, MAX_CHOSEN];
        self.engine
            .read(|tx| tx.all(sql, values, |row| Ok((Version::from_row(row)?, row.int(COLUMNS)?))))
    }
}

impl Edit<'_> {
    /// The version's own row goes first, so the sweeper would finish what a crash cuts short.
    fn thin(
        &mut self,
        version: &Version,
        present: u64,
        mut place: Place,
        budget: &mut Budget,
    ) -> Result<Place> {
        let Self { tx, store, .. } = *self;
        let before = self.pieces.growth();
        if place.slot == 0 {
            self.expire(version, false)?;
        }
        let pieces = &self.pieces;
        let holders = budget.spend_on(pieces, || store.holders(tx, version.content.inode))?;
        if !holders.is_in_use() {
            store.remove_if_unversioned(tx, version.content.inode)?;
        }
        let mut rest = chunks::of(tx, version.content, place.slot)?.into_iter().peekable();
        while let Some(chunk) = rest.next() {
            // Someone may be about to pin what was replaced since.
            if !holders.keep(&chunk) && chunk.died.is_none_or(|died| died <= present) {
                budget.spend_on(pieces, || store.free_chunk(tx, pieces, &holders, &chunk))?;
            }
            place.slot = chunk.slot + 1;
            if !budget.is_left() && rest.peek().is_some() {
                return Ok(Place { freed: place.freed + before - pieces.growth(), ..place });
            }
        }
        let freed = place.freed + before - pieces.growth();
        Ok(Place { version: place.version + 1, slot: 0, freed })
    }
}
