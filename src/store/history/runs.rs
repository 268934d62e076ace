//! Asks the index of runs. Call [`Store::index_runs`] first.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;

use super::{Blanker, Scope};
use crate::Store;
use crate::sql::{Param, Row, params};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::past_run::{RUNNING, RunFacts, RunFilter, RunTotals};
use ctxfs_core::record::{milliseconds, system_time};
use ctxfs_core::wording::one_line;

const MAX_TASK_BYTES: usize = 200;
const COLUMNS: &str =
    "facts, substr(task, 1, 1000), COALESCE(undone_by, ''), COALESCE(undone_at, 0)";

impl Store {
    pub fn run_facts(&self, run: &str) -> Result<Option<RunFacts>> {
        let sql = format!("SELECT {COLUMNS} FROM runs WHERE run = ?1");
        self.engine.read(|tx| tx.first(&sql, params![run], facts))
    }

    /// An `after` command is a part of the run before it, to whoever says "the last run".
    pub fn newest_run(&self) -> Result<Option<RunFacts>> {
        let sql = format!(
            "SELECT {COLUMNS} FROM runs WHERE is_after = 0 ORDER BY began DESC, run DESC LIMIT 1"
        );
        self.engine.read(|tx| tx.first(&sql, &[], facts))
    }

    /// The newest first, beginning with the one before `before`.
    pub fn runs(
        &self,
        filter: &RunFilter,
        before: Option<&RunFacts>,
        most: u64,
    ) -> Result<Vec<RunFacts>> {
        let task = like(filter);
        let mut query = Query::of(filter, task.as_deref());
        if let Some(RunFacts { started, run, .. }) = before {
            query.and("(began, run) < (?, ?)", &[time(*started), Param::Text(run)]);
        }
        let sql = format!(
            "SELECT {COLUMNS} FROM runs WHERE {} ORDER BY began DESC, run DESC LIMIT {}",
            query.conditions,
            most.min(i64::MAX as u64)
        );
        self.engine.read(|tx| tx.all(&sql, &query.values, facts))
    }

    /// By stretches of `step`, of which those without a run are left out.
    pub fn run_totals(&self, filter: &RunFilter, step: Duration) -> Result<Vec<RunTotals>> {
        let task = like(filter);
        let query = Query::of(filter, task.as_deref());
        let sum = |column| format!("CAST(SUM({column}) AS BIGINT)");
        let sql = format!(
            "SELECT began / {}, COUNT(*), {}, {}, {} FROM runs WHERE {} GROUP BY 1 ORDER BY 1",
            step.as_nanos(),
            sum("calls"),
            sum("failures"),
            sum("cost"),
            query.conditions
        );
        let totals = |row: Row| {
            let from = row.int::<i64>(0)? * step.as_secs().cast_signed();
            Ok(RunTotals {
                from: Timestamp::from_second(from).unwrap_or_default(),
                runs: row.int(1)?,
                calls: row.int(2)?,
                failures: row.int(3)?,
                cost: row.int::<i64>(4)? as f64 / 1e6,
            })
        };
        self.engine.read(|tx| tx.all(&sql, &query.values, totals))
    }

    /// How many archived days could not be read into the index.
    pub fn unindexed_days(&self) -> Result<u64> {
        let sql = "SELECT CAST(COALESCE(SUM(unread), 0) AS BIGINT) FROM indexed";
        Ok(self.engine.read(|tx| tx.first(sql, &[], |row| row.int(0)))?.unwrap_or(0))
    }

    /// Has the next [`Self::index_runs`] start afresh.
    pub fn forget_run_index(&self) -> Result<()> {
        let _alone = self.history.indexing.lock();
        let tables = ["indexed", "runs", "steps"];
        self.engine.write(&[], |tx| {
            tables
                .iter()
                .try_for_each(|table| tx.run(&format!("DELETE FROM {table}"), &[]).map(drop))
        })
    }

    /// Without what the index keeps in columns of their own.
    pub(super) fn stored_facts(&self, run: &str) -> Result<Option<RunFacts>> {
        let sql = "SELECT facts FROM runs WHERE run = ?1";
        self.engine.read(|tx| tx.first(sql, params![run], stored))
    }

    pub(super) fn redact_runs(&self, blanker: &Blanker, scope: &Scope) -> Result<()> {
        let blanked = self.engine.read(|tx| {
            tx.all("SELECT run, agent, task FROM runs", &[], |row| {
                let is_wanted = scope.has_agent(row.text(1)?);
                let task = blanker.bytes(row.bytes(2)?).filter(|_| is_wanted);
                let run = row.text(0)?;
                Ok(task.map(|task| (run.to_owned(), String::from_utf8_lossy(&task).into_owned())))
            })
        })?;
        blanked.into_iter().flatten().try_for_each(|(run, task)| {
            let sql = "UPDATE runs SET task = ?2 WHERE run = ?1";
            self.freeing(|| {
                self.engine.write(&[], |tx| tx.run(sql, params![&*run, &*task]).map(drop))
            })
        })
    }
}

struct Query<'a> {
    conditions: String,
    values: Vec<Param<'a>>,
}

impl<'a> Query<'a> {
    fn of(filter: &'a RunFilter, task: Option<&'a str>) -> Self {
        let mut query = Self { conditions: "1 = 1".to_owned(), values: Vec::new() };
        for (column, names) in [("agent", &filter.agents), ("outcome", &filter.outcomes)] {
            if !names.is_empty() {
                let names: Vec<_> = names.iter().map(|name| Param::Text(name)).collect();
                query.and(&format!("{column} IN ({})", vec!["?"; names.len()].join(", ")), &names);
            }
        }
        if let Some(runs) = &filter.among {
            let runs: Vec<_> = runs.iter().map(|run| Param::Text(run)).collect();
            query.and(&format!("run IN (NULL{})", ", ?".repeat(runs.len())), &runs);
        }
        let least = |number: u64| (number > 0).then(|| number.into());
        for (condition, value) in [
            ("lower(task) LIKE ? ESCAPE '!'", task.map(Param::Text)),
            ("began >= ?", filter.since.map(time)),
            ("began < ?", filter.until.map(time)),
            ("calls >= ?", least(filter.min_calls)),
            ("writes >= ?", least(filter.min_writes)),
            ("tokens >= ?", least(filter.min_tokens)),
            ("cost >= ?", filter.min_cost.map(|cost| millionths(cost).into())),
        ] {
            value.inspect(|value| query.and(condition, &[*value]));
        }
        if filter.min_ms > 0 {
            let then = SystemTime::now() - Duration::from_millis(filter.min_ms);
            let values =
                [filter.min_ms.into(), RUNNING.into(), then.max(SystemTime::UNIX_EPOCH).into()];
            query.and("(ms >= ? OR outcome = ? AND began <= ?)", &values);
        }
        query
    }

    /// Each `?` takes the next of `values`.
    fn and(&mut self, condition: &str, values: &[Param<'a>]) {
        self.conditions += " AND ";
        let mut values = values.iter();
        for part in condition.split_inclusive('?') {
            self.conditions += part;
            if let Some(value) = values.next() {
                self.values.push(*value);
                self.conditions += &self.values.len().to_string();
            }
        }
    }
}

/// Both databases fold the case of ASCII alone.
fn like(filter: &RunFilter) -> Option<String> {
    let text = filter.task.as_ref()?.to_ascii_lowercase();
    Some(format!("%{}%", text.replace('!', "!!").replace('%', "!%").replace('_', "!_")))
}

fn time(time: Timestamp) -> Param<'static> {
    Param::Int(time.as_nanosecond().clamp(0, i64::MAX.into()) as i64)
}

pub(super) fn millionths(cost: f64) -> i64 {
    (cost * 1e6).round() as i64
}

fn stored(row: Row) -> Result<RunFacts> {
    serde_json::from_str(row.text(0)?).map_err(|error| {
        Error::io(format!("the index of runs is damaged ({error}); run `ctxfs runs --reindex`"))
    })
}

/// For a row of [`COLUMNS`].
fn facts(row: Row) -> Result<RunFacts> {
    let mut facts = stored(row)?;
    facts.task = one_line(row.text(1)?, MAX_TASK_BYTES);
    facts.undone_by = Some(row.text(2)?.to_owned()).filter(|by| !by.is_empty());
    let undone_at: i64 = row.int(3)?;
    let has_gone_on = facts.session.is_some()
        && (facts.is_live() || undone_at - facts.started.as_millisecond() < facts.ms.cast_signed());
    facts.undone_in_part = facts.undone_by.is_some() && (undone_at == 0 || has_gone_on);
    if facts.is_live() {
        facts.ms = milliseconds(system_time(facts.started).elapsed().unwrap_or_default());
    }
    Ok(facts)
}
