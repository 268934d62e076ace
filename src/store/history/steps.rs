//! A run's records: those that stand out, by the index, and any stretch of the rest.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::Chain;
use super::lines::DayReader;
use crate::Store;
use crate::sql::{Row, params};
use ctxfs_core::action::Effect;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::past_run::RunFacts;
use ctxfs_core::record::{Call, CallResult, Entry, Exec, Record};

/// Their effects stay within ctxfs.
const BUILT_INS: &str = "tools/ctx/";

/// A place in an agent's chain.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub day: String,
    pub start: u64,
}

impl Position {
    pub(super) fn from_row(row: Row, column: usize) -> Result<Self> {
        Ok(Self { day: row.text(column)?.to_owned(), start: row.int(column + 1)? })
    }
}

impl Chain<'_> {
    pub(super) fn next_position(&self) -> Position {
        Position { day: self.day.clone(), start: self.size }
    }
}

/// Why a record stands out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Class {
    Run,
    /// A call that may have changed something outside.
    Write,
    /// The result of such a call.
    Result,
    Memory,
    Connection,
    Approval,
    Mark,
    Refusal,
    Failure,
    Line,
}

impl Class {
    pub fn of(record: &Record, run: &RunFacts) -> Option<Self> {
        let is_outside = |path: &str, effect| {
            effect != Some(Effect::Read) && !path.starts_with(BUILT_INS) && run.replay_of.is_none()
        };
        Some(match record {
            Record::Run(_) => Self::Run,
            Record::Call(Call { path, effect, replayed: false, .. })
                if is_outside(path, *effect) =>
            {
                Self::Write
            }
            Record::Result(CallResult::Ended { path, effect, .. }) if is_outside(path, *effect) => {
                Self::Result
            }
            Record::Result(CallResult::CutOff { .. }) => Self::Result,
            Record::Write(_)
            | Record::Create { .. }
            | Record::Attr { .. }
            | Record::Rename(_)
            | Record::Delete(_) => Self::Memory,
            Record::Approval(_) => Self::Approval,
            Record::Mark { .. } => Self::Mark,
            Record::Connect(connect) if connect.allowed && !connect.model => Self::Connection,
            Record::Connect(connect) if !connect.allowed => Self::Refusal,
            Record::Denied(_) | Record::Exec(Exec::Program { banned: Some(_), .. }) => {
                Self::Refusal
            }
            Record::Exec(Exec::Line { .. }) => Self::Line,
            _ if record.is_failure() => Self::Failure,
            _ => return None,
        })
    }
}

pub struct Step {
    /// Among all the run's records, from 1.
    pub place: u64,
    pub entry: Entry,
}

impl Store {
    /// The first `most` of a class, and how many there are in all.
    pub fn steps_of(&self, run: &RunFacts, class: Class, most: u64) -> Result<(Vec<Step>, usize)> {
        let class: &str = class.into();
        let sql = "SELECT COUNT(*) FROM steps WHERE run = ?1 AND class = ?2";
        let count =
            self.engine.read(|tx| tx.first(sql, params![&*run.run, class], |it| it.int(0)))?;
        let sql = "SELECT place, day, start FROM steps WHERE run = ?1 AND class = ?2
                   ORDER BY seq LIMIT ?3";
        let found = self.engine.read(|tx| tx.all(sql, params![&*run.run, class, most], placed))?;
        Ok((self.steps_at(run, found)?, count.unwrap_or(0)))
    }

    /// The last of a class.
    pub fn last_step(&self, run: &RunFacts, class: Class) -> Result<Option<Step>> {
        let sql = "SELECT place, day, start FROM steps WHERE run = ?1 AND class = ?2
                   ORDER BY seq DESC LIMIT 1";
        let values = params![&*run.run, <&str>::from(class)];
        Ok(self.steps_at(run, self.engine.read(|tx| tx.all(sql, values, placed))?)?.pop())
    }

    /// The results of the outside writes whose `seq` lies within these two, by that `seq`.
    pub fn results_between(
        &self,
        run: &RunFacts,
        first: u64,
        last: u64,
    ) -> Result<HashMap<u64, CallResult>> {
        let sql = "SELECT place, day, start FROM steps
                   WHERE run = ?1 AND class = 'result' AND seq >= ?2 AND seq <= ?3";
        let found = self.engine.read(|tx| tx.all(sql, params![&*run.run, first, last], placed))?;
        let results =
            self.steps_at(run, found)?.into_iter().filter_map(|step| match step.entry.record {
                Record::Result(result) => Some((result.call(), result)),
                _ => None,
            });
        Ok(results.collect())
    }

    /// The next `most` that stand out, of any class.
    pub fn steps_after(&self, run: &RunFacts, place: u64, most: u64) -> Result<Vec<Step>> {
        let sql = "SELECT place, day, start FROM steps WHERE run = ?1 AND place > ?2
                   ORDER BY place LIMIT ?3";
        let found = self.engine.read(|tx| tx.all(sql, params![&*run.run, place, most], placed))?;
        self.steps_at(run, found)
    }

    /// The place after which its last `most` steps come.
    pub fn place_before_last(&self, run: &RunFacts, most: u64) -> Result<u64> {
        let sql = "SELECT place FROM steps WHERE run = ?1 ORDER BY place DESC LIMIT 1 OFFSET ?2";
        let place =
            self.engine.read(|tx| tx.first(sql, params![&*run.run, most], |it| it.int(0)))?;
        Ok(place.unwrap_or(0))
    }

    /// Every record of the run that comes after `place`, for as long as `take` wants more.
    pub fn each_step(
        &self,
        run: &RunFacts,
        place: u64,
        mut take: impl FnMut(Step) -> bool,
    ) -> Result<()> {
        let sql = "SELECT place, day, start, last_day, last_start FROM steps JOIN runs USING (run)
                   WHERE run = ?1 AND place <= ?2 ORDER BY place DESC LIMIT 1";
        let bounds = self.engine.read(|tx| {
            tx.first(sql, params![&*run.run, place + 1], |row| {
                Ok((placed(row)?, Position::from_row(row, 3)?))
            })
        })?;
        let Some(((mut at, from), last)) = bounds else { return Ok(()) };
        // Far cheaper than parsing. A quote within a string has a backslash before it.
        let mark = format!(r#","run":{}"#, serde_json::json!(run.run));
        let mut reader = DayReader::new(&run.agent, &from.day, from.start);
        loop {
            while let Some(line) = reader.next(self)? {
                if (&reader.day, line.start) > (&last.day, last.start) {
                    return Ok(());
                }
                let text = String::from_utf8_lossy(&line.bytes);
                if text.find(r#","run":"#).is_none_or(|found| !text[found..].starts_with(&mark)) {
                    continue;
                }
                if at > place && !take(Step { place: at, entry: parse(&line.bytes)? }) {
                    return Ok(());
                }
                at += 1;
            }
            let day = self.day_after(&run.agent, &reader.day)?;
            let Some(day) = day.filter(|day| *day <= last.day) else { return Ok(()) };
            reader = DayReader::new(&run.agent, &day, 0);
        }
    }

    fn steps_at(&self, run: &RunFacts, mut found: Vec<(u64, Position)>) -> Result<Vec<Step>> {
        found.sort();
        let mut steps = Vec::new();
        let mut reader = DayReader::new(&run.agent, "", 0);
        for (place, Position { day, start }) in found {
            if reader.day != day {
                reader = DayReader::new(&run.agent, &day, 0);
            }
            let line = reader.line_at(self, start)?;
            steps.push(Step { place, entry: parse(&line.unwrap_or_default())? });
        }
        Ok(steps)
    }
}

/// For a row that begins with `place, day, start`.
fn placed(row: Row) -> Result<(u64, Position)> {
    Ok((row.int(0)?, Position::from_row(row, 1)?))
}

fn parse(line: &[u8]) -> Result<Entry> {
    let damaged = || Error::io("a record of this run is damaged; run `ctxfs history verify`");
    Entry::parse(line).ok_or_else(damaged)
}
