//! Records that nobody waits for. They are written together, and before any later record of
//! their agent. While the database is away, they wait for it.

use std::sync::Arc;

use parking_lot::{Condvar, Mutex};

use super::Chain;
use crate::error::{Cause, Error, Result};
use crate::record::Record;
use crate::store::engine::Turn;
use crate::store::{Actor, Store};

const MAX_RECORDS_PER_RUN: usize = 100_000;

#[derive(Default)]
pub struct Backlog {
    state: Mutex<State>,
    written: Condvar,
}

#[derive(Default)]
struct State {
    batches: Vec<(Actor, Vec<Record>)>,
    /// The agents whose batches are being written, which no later record may overtake.
    writing: Vec<Arc<str>>,
}

/// Takes its agent off [`State::writing`] again, even in a panic.
struct Writing<'a>(&'a Backlog, &'a str);

impl Store {
    /// Says whether it begins a batch, for which the caller must soon call [`Self::write_backlog`].
    pub fn add_to_backlog(&self, by: &Actor, record: Record) -> bool {
        let batches = &mut self.scribe.backlog.state.lock().batches;
        match batches.iter_mut().rfind(|(other, _)| other.agent == by.agent && other.run == by.run)
        {
            Some((_, records)) if records.len() < MAX_RECORDS_PER_RUN => records.push(record),
            Some(_) => tracing::warn!("a record of {} is lost, as too many wait", by.agent),
            None => {
                batches.push((by.clone(), vec![record]));
                return true;
            }
        }
        false
    }

    pub fn write_backlog(&self) {
        let state = self.scribe.backlog.state.lock();
        let waiting = state.batches.iter().map(|(by, _)| &by.agent);
        let agents: Vec<_> = waiting.chain(&state.writing).cloned().collect();
        drop(state);
        agents.iter().for_each(|agent| self.write_backlog_of(agent));
    }

    pub(in crate::store) fn write_backlog_of(&self, agent: &Arc<str>) {
        if self.engine.shared().is_some_and(|postgres| !postgres.is_reachable()) {
            return;
        }
        let backlog = &self.scribe.backlog;
        let mut state = backlog.state.lock();
        backlog.written.wait_while(&mut state, |state| state.writing.contains(agent));
        let batches: Vec<_> = state.batches.extract_if(.., |(by, _)| by.agent == *agent).collect();
        if batches.is_empty() {
            return;
        }
        state.writing.push(agent.clone());
        drop(state);
        let writing = Writing(backlog, agent);
        let written = self.write_batches(agent, &batches);
        if let Err(error) = &written {
            self.keep_for_later(batches, error);
        }
        drop(writing);
        if written == Ok(true) {
            self.announce_new_day();
        }
    }

    fn keep_for_later(&self, mut batches: Vec<(Actor, Vec<Record>)>, error: &Error) {
        let will_pass = error.errno == libc::EBUSY || !self.health().available;
        // A result is never written twice, so it can be tried again even when in doubt.
        let can_wait = |it: &Record| {
            if error.is(Cause::CommitInDoubt) { it.kind == "result" } else { will_pass }
        };
        for (by, records) in &mut batches {
            let lost = records.extract_if(.., |record| !can_wait(record)).count();
            if lost > 0 {
                tracing::warn!("{lost} records of {} are lost: {error}", by.agent);
            }
        }
        batches.retain(|(_, records)| !records.is_empty());
        self.scribe.backlog.state.lock().batches.splice(..0, batches);
    }

    /// Says whether they began a day.
    fn write_batches(&self, agent: &str, batches: &[(Actor, Vec<Record>)]) -> Result<bool> {
        self.engine.write(&[Turn::Chain(agent)], |tx| {
            let mut began_day = false;
            for (by, records) in batches {
                let mut chain = Chain::load(tx, &self.scribe, by)?;
                for record in records {
                    if !chain.has_result_like(record)? {
                        chain.append(record.clone())?;
                    }
                }
                began_day |= chain.began_day;
            }
            Ok(began_day)
        })
    }
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.0.state.lock().writing.retain(|agent| **agent != *self.1);
        self.0.written.notify_all();
    }
}
