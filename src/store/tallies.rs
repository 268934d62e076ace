//! The calls that count towards an agent's caps.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use super::sql::{Param, Tx, params};
use super::{Actor, Store};
use ctxfs_core::error::Result;
use ctxfs_core::policy::{Cap, Left};
use ctxfs_core::record::Record;

const NEVER: i64 = i64::MAX;

impl Store {
    pub fn calls_left(&self, agent: &str, cap: &Cap) -> Result<Left> {
        self.engine.read(|tx| left(tx, agent, cap, SystemTime::now()))
    }

    /// Records a call and counts it towards `caps`, all or nothing. Gives the record's `seq`, or
    /// else says which cap is used up, of those that are marked as binding.
    pub fn record_call(
        &self,
        by: &Actor,
        record: Record,
        caps: &[(Cap, bool)],
    ) -> Result<Result<u64, String>> {
        self.with_chain(by, |tx, chain| match count(tx, &by.agent, caps)? {
            Ok(()) => chain.append(&record).map(Ok),
            Err(used_up) => Ok(Err(used_up)),
        })
    }

    /// The same without a record.
    pub fn count_call(&self, by: &Actor, caps: &[(Cap, bool)]) -> Result<Result<(), String>> {
        self.with_chain(by, |tx, _| count(tx, &by.agent, caps))
    }
}

pub(super) fn count(tx: Tx, agent: &str, caps: &[(Cap, bool)]) -> Result<Result<(), String>> {
    let now = SystemTime::now();
    for (cap, _) in caps.iter().filter(|(_, binds)| *binds) {
        let left = left(tx, agent, cap, now)?;
        if left.calls == 0 {
            return Ok(Err(left.used_up(cap)));
        }
    }
    let mut counted = HashSet::new();
    for (cap, _) in caps.iter().filter(|(cap, _)| counted.insert(cap.tally.clone())) {
        let sql = "DELETE FROM tallies WHERE agent = ?1 AND tally = ?2 AND expires <= ?3";
        tx.run(sql, params![agent, &*cap.tally, now])?;
        let expires = cap.window.map_or(Param::Int(NEVER), |window| (now + window).into());
        let sql = "INSERT INTO tallies VALUES (?1, ?2, ?3, 1)
                   ON CONFLICT (agent, tally, expires)
                   DO UPDATE SET calls = tallies.calls + 1";
        tx.run(sql, params![agent, &*cap.tally, expires])?;
    }
    Ok(Ok(()))
}

pub(super) fn reset(tx: Tx, agent: &str, cap: &Cap) -> Result<()> {
    let sql = "DELETE FROM tallies WHERE agent = ?1 AND tally = ?2";
    tx.run(sql, params![agent, &*cap.tally]).map(drop)
}

pub(super) fn left(tx: Tx, agent: &str, cap: &Cap, now: SystemTime) -> Result<Left> {
    let sql = "SELECT CAST(COALESCE(SUM(calls), 0) AS BIGINT), COALESCE(MIN(expires) - ?3, 0)
               FROM tallies WHERE agent = ?1 AND tally = ?2 AND expires > ?3";
    let row =
        tx.first(sql, params![agent, &*cap.tally, now], |row| Ok((row.int(0)?, row.int(1)?)))?;
    let (made, wait): (u64, u64) = row.unwrap_or_default();
    let renews_in = cap.window.map(|_| Duration::from_nanos(wait));
    Ok(Left { calls: cap.most.saturating_sub(made), renews_in })
}
