//! Letting old versions go.

use std::time::{Duration, SystemTime};

use super::{Version, select_versions};
use crate::error::Result;
use crate::store::sql::params;
use crate::store::sweep::ROWS_AT_ONCE;
use crate::store::{Actor, Store};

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
                self.edit(&by, &space, |edit| batch.iter().try_for_each(|old| edit.forget(old)))?;
            }
        }
        Ok(())
    }
}
