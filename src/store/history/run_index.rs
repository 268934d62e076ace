//! Reads the chains into the index of runs. That is done when someone asks, and not as records are
//! written, so it costs a call nothing, and it also covers what older releases recorded.

use std::collections::HashMap;

use jiff::Timestamp;

use super::lines::{DayReader, Line};
use super::runs::millionths;
use super::{Class, Position};
use crate::Store;
use crate::sql::{Tx, params};
use ctxfs_core::action::Effect;
use ctxfs_core::error::Result;
use ctxfs_core::past_run::{RUNNING, RunFacts};
use ctxfs_core::policy::OPERATOR;
use ctxfs_core::record::{self, Entry, Outcome, Record, Run, RunStart, Undo, system_time};
use ctxfs_core::run::Kind;
use ctxfs_core::wording::shell_word;

const LINES_AT_ONCE: usize = 2000;

/// What some lines of one chain add to the index.
#[derive(Default)]
struct Batch {
    /// `None` for a view that is no run, such as a mount.
    runs: HashMap<String, Option<Touched>>,
    steps: Vec<NewStep>,
    undone: Vec<(Undo, Timestamp)>,
}

struct Touched {
    facts: RunFacts,
    /// Set for a run that is new.
    task: Option<String>,
    last: Position,
}

struct NewStep {
    run: String,
    place: u64,
    class: Class,
    seq: u64,
    at: Position,
}

impl Store {
    /// Returns once the index has all that was recorded before.
    pub fn index_runs(&self) -> Result<()> {
        self.write_backlog();
        let mut agents = self.agents_with_history()?;
        // The operator's records name the others' runs.
        agents.sort_by_key(|agent| agent == OPERATOR);
        for agent in agents {
            while self.index_some(&agent)? {}
        }
        Ok(())
    }

    /// Says whether there may be more.
    fn index_some(&self, agent: &str) -> Result<bool> {
        let _alone = self.history.indexing.lock();
        let sql = "SELECT day, start FROM indexed WHERE agent = ?1";
        let from =
            self.engine.read(|tx| tx.first(sql, params![agent], |it| Position::from_row(it, 0)))?;
        let from = from.unwrap_or_default();
        // Asked first, since a day is complete only once a later one has begun.
        let next_day = self.day_after(agent, &from.day)?;
        let is_archived = self.archive_end(agent, &from.day)?.is_some();
        let mut reader = DayReader::new(agent, &from.day, from.start);
        let mut batch = Batch::default();
        let mut to = from.clone();
        let mut is_unread = false;
        let mut lines = 0;
        // An archive cannot be entered in its middle.
        while lines < LINES_AT_ONCE || is_archived {
            match reader.next(self) {
                Ok(Some(line)) => {
                    batch.add(self, &from.day, &line)?;
                    to.start = line.start + 1;
                    lines += 1;
                    continue;
                }
                Ok(None) => {}
                Err(_) if is_archived && next_day.is_some() => is_unread = true,
                Err(error) => return Err(error),
            }
            if let Some(day) = next_day {
                to = Position { day, start: 0 };
            }
            break;
        }
        if to == from {
            return Ok(false);
        }
        let has_moved = self.engine.write(&[], |tx| {
            tx.run(
                "INSERT INTO indexed VALUES (?1, '', 0, 0) ON CONFLICT DO NOTHING",
                params![agent],
            )?;
            let sql = "UPDATE indexed SET day = ?4, start = ?5, unread = unread + ?6
                       WHERE agent = ?1 AND day = ?2 AND start = ?3";
            let values = params![agent, &*from.day, from.start, &*to.day, to.start, is_unread];
            // Another host may have read the same lines meanwhile.
            if tx.run(sql, values)? == 0 { Ok(false) } else { batch.save(tx).map(|()| true) }
        })?;
        Ok(!has_moved || lines >= LINES_AT_ONCE || to.day != from.day)
    }
}

impl Batch {
    fn add(&mut self, store: &Store, day: &str, line: &Line) -> Result<()> {
        let Some(header) = line.header() else { return Ok(()) };
        let parsed = || Entry::parse(&line.bytes).map(|entry| entry.record);
        if header.kind == record::Kind::Undo
            && let Some(Record::Undo(undo)) = parsed()
            && undo.files > 0
        {
            self.undone.push((undo, header.time));
        }
        let Some(run) = header.run else { return Ok(()) };
        let at = Position { day: day.to_owned(), start: line.start };
        if !self.runs.contains_key(&run) {
            let known = store.stored_facts(&run)?;
            let touched = known.map(|facts| Touched { facts, task: None, last: at.clone() });
            self.runs.insert(run.clone(), touched);
        }
        let slot = self.runs.entry(run.clone()).or_default();
        if slot.is_none() && header.kind != record::Kind::Run {
            return Ok(());
        }
        let Some(record) = parsed() else { return Ok(()) };
        if let (Record::Run(Run::Start(start)), None) = (&record, &slot) {
            let facts = RunFacts {
                run: run.clone(),
                agent: header.agent,
                mode: start.mode,
                session: start.session.clone(),
                replay_of: start.replay_of.clone(),
                started: header.time,
                ..RunFacts::default()
            };
            *slot = Some(Touched { facts, task: Some(title(start)), last: at.clone() });
        }
        let Some(Touched { facts, last, .. }) = slot else { return Ok(()) };
        count(facts, &record, header.time);
        last.clone_from(&at);
        if let Some(class) = Class::of(&record, facts) {
            let seq = if let Record::Result(result) = &record { result.call() } else { header.seq };
            self.steps.push(NewStep { run, place: facts.records, class, seq, at });
        }
        Ok(())
    }

    fn save(&self, tx: Tx) -> Result<()> {
        for Touched { facts, task, last } in self.runs.values().flatten() {
            let sql = "INSERT INTO runs VALUES
                           (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, NULL, NULL, ?14, ?15)
                       ON CONFLICT (run) DO UPDATE SET outcome = ?5, ms = ?6, calls = ?7,
                           writes = ?8, failures = ?9, tokens = ?10, cost = ?11, last_day = ?12,
                           last_start = ?13, facts = ?14";
            let json = serde_json::json!(facts).to_string();
            tx.run(
                sql,
                params![
                    &*facts.run,
                    &*facts.agent,
                    system_time(facts.started),
                    facts.mode == Some(Kind::After),
                    &*facts.outcome,
                    facts.ms,
                    facts.calls,
                    facts.writes,
                    facts.failures,
                    facts.tokens,
                    millionths(facts.cost.unwrap_or(0.0)),
                    &*last.day,
                    last.start,
                    &*json,
                    task.as_deref().unwrap_or_default(),
                ],
            )?;
        }
        for NewStep { run, place, class, seq, at } in &self.steps {
            let values = params![&**run, *place, <&str>::from(class), *seq, &*at.day, at.start];
            tx.run("INSERT INTO steps VALUES (?1, ?2, ?3, ?4, ?5, ?6)", values)?;
        }
        for (Undo { of, by, skipped, .. }, time) in &self.undone {
            let time = if *skipped == 0 { time.as_millisecond() } else { 0 };
            tx.run(
                "UPDATE runs SET undone_by = ?2, undone_at = ?3 WHERE run = ?1",
                params![&**of, &**by, time],
            )?;
        }
        Ok(())
    }
}

fn title(start: &RunStart) -> String {
    let command = || match (
        &start.session,
        start.mode,
        start.command.iter().skip_while(|word| *word != "--").nth(1),
    ) {
        (Some(session), ..) => format!("session {session}"),
        (_, Some(Kind::Line), Some(line)) => line.clone(),
        _ => start.command.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "),
    };
    // PostgreSQL takes no NUL in text.
    start.task.clone().unwrap_or_else(command).replace('\0', " ")
}

fn count(facts: &mut RunFacts, record: &Record, time: Timestamp) {
    facts.records += 1;
    facts.refusals += u64::from(Class::of(record, facts) == Some(Class::Refusal));
    match record {
        Record::Run(Run::Start(_)) => {
            facts.outcome = RUNNING.to_owned();
            facts.exit = None;
        }
        Record::Run(Run::End(end)) => {
            let by_exit = if end.exit == Some(0) { Outcome::Done } else { Outcome::Failed };
            facts.outcome = end.outcome.unwrap_or(by_exit).name().to_owned();
            facts.exit = end.exit;
            let since_start = time.as_millisecond() - facts.started.as_millisecond();
            facts.ms = if facts.session.is_some() { since_start.unsigned_abs() } else { end.ms };
        }
        Record::Call(call) => {
            facts.calls += 1;
            facts.writes += u64::from(call.effect != Some(Effect::Read) && !call.replayed);
        }
        Record::Mark { marks, .. } => facts.marks |= *marks,
        Record::Result(_) => facts.failures += u64::from(record.is_failure()),
        Record::Turn(turn) => {
            for (sum, tokens) in [
                (&mut facts.input_tokens, turn.input_tokens),
                (&mut facts.cached_tokens, turn.cached_tokens),
                (&mut facts.output_tokens, turn.output_tokens),
            ] {
                *sum = sum.saturating_add(tokens);
                facts.tokens = facts.tokens.saturating_add(tokens);
            }
            if let Some(cost) = turn.cost {
                // Rounded, or a sum of prices would end in noise.
                facts.cost = Some(((facts.cost.unwrap_or(0.0) + cost) * 1e9).round() / 1e9);
            }
        }
        _ => {}
    }
}
