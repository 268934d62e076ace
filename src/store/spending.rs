//! What each agent's model has cost in the last day, in millionths of the currency.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Store;
use super::engine::WriteLock;
use super::sql::params;
use ctxfs_core::error::Result;

/// Its rows in `tallies` hold money in place of calls.
const TALLY: &str = "model cost";
const DAY_SECONDS: u64 = 24 * 60 * 60;
/// One row holds this long, so that a day has few.
const ROW_SECONDS: u64 = 60;
/// A server may report any number, and the sum of a day's rows must not overflow.
const MAX_PER_ROW: u64 = 1_000_000_000_000_000;

impl Store {
    pub fn add_spending(&self, agent: &str, millionths: u64) -> Result<()> {
        let now = SystemTime::now();
        let seconds = now.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let expires = (seconds + DAY_SECONDS + 1).next_multiple_of(ROW_SECONDS);
        let expires = UNIX_EPOCH + Duration::from_secs(expires);
        self.engine.write(&[WriteLock::Chain(agent)], |tx| {
            let sql = "DELETE FROM tallies WHERE agent = ?1 AND tally = ?2 AND expires <= ?3";
            tx.run(sql, params![agent, TALLY, now])?;
            let sql = "INSERT INTO tallies VALUES (?1, ?2, ?3, ?4)
                       ON CONFLICT (agent, tally, expires)
                       DO UPDATE SET calls = tallies.calls + excluded.calls WHERE tallies.calls < ?5";
            tx.run(sql, params![agent, TALLY, expires, millionths.min(MAX_PER_ROW), MAX_PER_ROW])
        })?;
        Ok(())
    }

    /// In the last 24 hours.
    pub fn spending(&self, agent: &str) -> Result<u64> {
        Ok(self.overspending(agent, 0)?.map_or(0, |(spent, _)| spent))
    }

    /// If the agent has spent `most` or more: how much, and how long until that is so no longer.
    pub fn overspending(&self, agent: &str, most: u64) -> Result<Option<(u64, Duration)>> {
        let sql = "SELECT calls, expires - ?3 FROM tallies
                   WHERE agent = ?1 AND tally = ?2 AND expires > ?3 ORDER BY expires DESC";
        let rows: Vec<(u64, u64)> = self.engine.read(|tx| {
            tx.all(sql, params![agent, TALLY, SystemTime::now()], |row| {
                Ok((row.int(0)?, row.int(1)?))
            })
        })?;
        let mut spent = 0;
        let mut wait = None;
        for (amount, lasts) in rows {
            spent = amount.saturating_add(spent);
            wait = wait.or((spent >= most).then(|| Duration::from_nanos(lasts)));
        }
        Ok(wait.map(|wait| (spent, wait)))
    }
}
