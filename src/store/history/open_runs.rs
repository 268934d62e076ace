//! The runs that have no `end` record yet, noted in the transactions that record their starts.

use std::time::SystemTime;

use super::{Chain, time_of};
use crate::inode::time_at;
use crate::sql::params;
use crate::{Actor, Store};
use ctxfs_core::error::Result;
use ctxfs_core::record::{Outcome, Record, Run, RunEnd, milliseconds};

impl Chain<'_> {
    /// `record` is about to be appended.
    pub(super) fn track_run(&self, record: &Record) -> Result<()> {
        let (Record::Run(event), Some(run)) = (record, self.by.run.as_deref()) else {
            return Ok(());
        };
        let agent = &*self.by.agent;
        match event {
            Run::Start(_) => {
                let sql = "INSERT INTO open_runs VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO NOTHING";
                self.tx
                    .run(sql, params![agent, run, self.store.history.daemon(), SystemTime::now()])
            }
            Run::End(_) => self
                .tx
                .run("DELETE FROM open_runs WHERE agent = ?1 AND run = ?2", params![agent, run]),
        }
        .map(drop)
    }
}

/// A run that was cut off, and the last time at which it may have been going on.
pub struct CutOffRun {
    by: Actor,
    began: SystemTime,
    last_seen: SystemTime,
}

impl Store {
    /// Those that another daemon, which `is_dead`, left open. Ask before recording anything of theirs.
    pub(crate) fn cut_off_runs(&self, is_dead: impl Fn(&str) -> bool) -> Result<Vec<CutOffRun>> {
        let sql = "SELECT agent, run, began, daemon,
                       (SELECT line FROM records WHERE records.agent = open_runs.agent
                        ORDER BY day DESC, start DESC LIMIT 1)
                   FROM open_runs WHERE daemon <> ?1 ORDER BY began";
        let runs = self.engine.read(|tx| {
            tx.all(sql, params![self.history.daemon()], |row| {
                let run = CutOffRun {
                    by: Actor {
                        run: Some(row.text(1)?.into()),
                        ..Actor::outside_views(row.text(0)?)
                    },
                    began: time_at(row.int(2)?),
                    last_seen: time_at(
                        time_of(row.text(4).unwrap_or_default()).as_millisecond() * 1_000_000,
                    ),
                };
                Ok(is_dead(row.text(3)?).then_some(run))
            })
        })?;
        Ok(runs.into_iter().flatten().collect())
    }

    pub(crate) fn end_cut_off_run(&self, run: &CutOffRun) -> Result<()> {
        let end = Record::Run(Run::End(RunEnd {
            outcome: Some(Outcome::Unknown),
            cause: Some("its daemon ended while it ran".to_owned()),
            ms: milliseconds(run.last_seen.duration_since(run.began).unwrap_or_default()),
            ..RunEnd::default()
        }));
        self.with_chain(&run.by, |tx, chain| {
            // Another daemon may be clearing up too.
            let sql = "SELECT 1 FROM open_runs WHERE agent = ?1 AND run = ?2";
            if tx.exists(sql, params![&*run.by.agent, run.by.run.as_deref()])? {
                chain.append(&end)?;
            }
            Ok(())
        })
    }
}
