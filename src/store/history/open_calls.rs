//! The calls that have no result yet, noted in the transactions that record them.

use super::Chain;
use crate::sql::params;
use crate::{Actor, Store};
use ctxfs_core::error::Result;
use ctxfs_core::record::{CallResult, Outcome, Record};

pub const CUT_OFF: &str =
    "the daemon ended during this call, which may or may not have taken effect";

impl Chain<'_> {
    /// `record` is about to be appended.
    pub(super) fn track_call(&self, record: &Record) -> Result<()> {
        let agent = &*self.by.agent;
        match record {
            Record::Call(call) => {
                let run = self.by.run.as_deref();
                let path = self.store.history.secrets.mask(&call.path);
                let sql = "INSERT INTO open_calls VALUES (?1, ?2, ?3, ?4, ?5)
                           ON CONFLICT (agent, seq) DO NOTHING";
                let values =
                    params![agent, self.end.seq + 1, self.store.history.daemon(), run, &*path];
                self.tx.run(sql, values).map(drop)
            }
            Record::Result(result) => {
                let sql = "DELETE FROM open_calls WHERE agent = ?1 AND seq = ?2";
                self.tx.run(sql, params![agent, result.call()]).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Whether this is the result of a call that has one already.
    pub(super) fn has_result_like(&self, record: &Record) -> Result<bool> {
        let Record::Result(result) = record else { return Ok(false) };
        let sql = "SELECT 1 FROM open_calls WHERE agent = ?1 AND seq = ?2";
        Ok(!self.tx.exists(sql, params![&*self.by.agent, result.call()])?)
    }
}

impl Store {
    /// Gives a result to each call that another daemon, which `is_dead`, left open.
    pub(crate) fn close_cut_off_calls(&self, is_dead: impl Fn(&str) -> bool) -> Result<()> {
        let sql = "SELECT agent, COALESCE(run, ''), seq, path, daemon FROM open_calls
                   WHERE daemon <> ?1 ORDER BY agent, seq";
        let results = self.engine.read(|tx| {
            tx.all(sql, params![&*self.history.daemon], |row| {
                let run = Some(row.text(1)?).filter(|run| !run.is_empty()).map(Into::into);
                let by = Actor { run, ..Actor::outside_views(row.text(0)?) };
                let result = Record::Result(CallResult::CutOff {
                    path: row.text(3)?.to_owned(),
                    call: row.int(2)?,
                    outcome: Outcome::Unknown,
                    error: CUT_OFF.to_owned(),
                });
                Ok(is_dead(row.text(4)?).then_some((by, result)))
            })
        })?;
        for (by, result) in results.into_iter().flatten() {
            self.with_chain(&by, |_, chain| {
                // Another daemon may be clearing up too.
                if chain.has_result_like(&result)? { Ok(0) } else { chain.append(&result) }
            })?;
        }
        Ok(())
    }
}
