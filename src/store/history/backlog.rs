//! The one batcher of the records that nobody waits for. They are written together, and before
//! any later record of their agent. While the database is away or full, they wait for it.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Chain;
use crate::engine::WriteLock;
use crate::{Actor, Store};
use ctxfs_core::error::{Cause, Error, Result};
use ctxfs_core::record::{Kind, Record};

const GATHER_FOR: Duration = Duration::from_millis(20);
/// How long a deferred record can still be retracted.
const DEFER_FOR: Duration = Duration::from_secs(1);
/// Deferred records come due in groups, so that a stream of them costs few transactions.
const DEFERRAL_STEP: Duration = Duration::from_millis(200);
/// Keeps each transaction short, so that other writers hardly wait.
const RECORDS_AT_ONCE: usize = 100;
/// With so many waiting, a run may do nothing more that would be recorded here.
const MAX_RECORDS_PER_RUN: usize = 100_000;

#[derive(Default)]
pub struct Backlog {
    state: Mutex<State>,
    written: Condvar,
}

#[derive(Default)]
struct State {
    /// Oldest first. These have no place in the order of their chain yet.
    deferred: VecDeque<Deferred>,
    batches: Vec<Batch>,
    /// The agents whose batches are being written, which no later record may overtake.
    writing: Vec<Arc<str>>,
    /// Whether the flusher has something to try that it has not tried yet.
    has_news: bool,
    has_flusher: bool,
}

struct Deferred {
    by: Actor,
    record: Record,
    since: Instant,
}

/// One run's records.
struct Batch {
    by: Actor,
    records: Vec<Record>,
}

/// Takes its agent off [`State::writing`] again, even in a panic.
struct Writing<'a>(&'a Backlog, &'a str);

impl Backlog {
    /// For a record that waits for the database's return.
    pub fn push(&self, by: &Actor, record: Record) {
        self.state.lock().push(by, record);
    }
}

impl State {
    fn push(&mut self, by: &Actor, record: Record) {
        self.has_news = true;
        let Some(batch) = self.batches.iter_mut().rfind(|batch| is_same_run(&batch.by, by)) else {
            return self.batches.push(Batch { by: by.clone(), records: vec![record] });
        };
        batch.records.push(record);
    }

    fn release(&mut self, is_wanted: impl Fn(&Actor) -> bool) {
        for deferred in std::mem::take(&mut self.deferred) {
            if is_wanted(&deferred.by) {
                self.push(&deferred.by, deferred.record);
            } else {
                self.deferred.push_back(deferred);
            }
        }
    }

    fn release_due(&mut self) {
        let is_older = |it: &Deferred, age| it.since.elapsed() >= age;
        if self.deferred.front().is_some_and(|it| is_older(it, DEFER_FOR + DEFERRAL_STEP)) {
            while let Some(due) = self.deferred.pop_front_if(|it| is_older(it, DEFER_FOR)) {
                self.push(&due.by, due.record);
            }
        }
    }
}

impl Store {
    /// Returns at once. The record keeps its place among its agent's.
    pub fn record_soon(self: &Arc<Self>, by: &Actor, record: Record) {
        self.with_flusher(|state| state.push(by, record));
    }

    /// Returns at once. The record is written about a second later, and slows no other meanwhile.
    pub fn record_later(self: &Arc<Self>, by: &Actor, record: Record) {
        let deferred = Deferred { by: by.clone(), record, since: Instant::now() };
        self.with_flusher(|state| state.deferred.push_back(deferred));
    }

    /// Takes back what [`Self::record_later`] was given, and says whether that was still possible.
    pub fn retract(&self, by: &Actor, record: &Record) -> bool {
        let deferred = &mut self.history.backlog.state.lock().deferred;
        let found = deferred.iter().rposition(|it| it.record == *record && is_same_run(&it.by, by));
        found.and_then(|at| deferred.remove(at)).is_some()
    }

    /// Writes all that waits of a run, deferred or not.
    pub fn flush_records(&self, by: &Actor) {
        self.history.backlog.state.lock().release(|other| is_same_run(other, by));
        self.write_backlog_of(&by.agent);
    }

    /// Writes all that waits, of every run.
    pub fn flush_all_records(&self) {
        self.history.backlog.state.lock().release(|_| true);
        self.write_backlog();
    }

    /// Ask before doing what only [`Self::record_soon`] or [`Self::record_later`] will tell of.
    pub fn check_backlog(&self, by: &Actor) -> Result<()> {
        let state = self.history.backlog.state.lock();
        let own = state.batches.iter().filter(|batch| is_same_run(&batch.by, by));
        if own.map(|batch| batch.records.len()).sum::<usize>() < MAX_RECORDS_PER_RUN {
            return Ok(());
        }
        Err(Error::io("too many of this run's records are waiting for the store; try again later"))
    }

    /// A thread runs for as long as records wait, and no longer.
    fn with_flusher(self: &Arc<Self>, add: impl FnOnce(&mut State)) {
        let mut state = self.history.backlog.state.lock();
        add(&mut state);
        if !state.has_flusher {
            let store = self.clone();
            let flusher = thread::Builder::new().name("backlog".into());
            let started = flusher.spawn(move || store.flush_until_idle());
            let started = started.inspect_err(|why| tracing::warn!("records have to wait: {why}"));
            state.has_flusher = started.is_ok();
        }
    }

    fn flush_until_idle(&self) {
        loop {
            thread::sleep(GATHER_FOR);
            let mut state = self.history.backlog.state.lock();
            state.release_due();
            if std::mem::take(&mut state.has_news) {
                drop(state);
                // A panic costs one batch, and not every later one.
                _ = catch_unwind(AssertUnwindSafe(|| self.write_backlog()));
            } else if state.deferred.is_empty() {
                state.has_flusher = false;
                return;
            }
        }
    }

    pub(crate) fn write_backlog(&self) {
        let state = self.history.backlog.state.lock();
        let waiting = state.batches.iter().map(|batch| &batch.by.agent);
        let agents: Vec<_> = waiting.chain(&state.writing).cloned().collect();
        drop(state);
        agents.iter().for_each(|agent| self.write_backlog_of(agent));
    }

    pub(crate) fn write_backlog_of(&self, agent: &Arc<str>) {
        if self.engine.shared().is_some_and(|postgres| !postgres.is_reachable()) {
            return;
        }
        let backlog = &self.history.backlog;
        let mut state = backlog.state.lock();
        backlog.written.wait_while(&mut state, |state| state.writing.contains(agent));
        let mut batches: Vec<_> =
            state.batches.extract_if(.., |batch| batch.by.agent == *agent).collect();
        if batches.is_empty() {
            return;
        }
        state.writing.push(agent.clone());
        drop(state);
        let writing = Writing(backlog, agent);
        let mut began_day = false;
        while let Some(Batch { by, records }) = batches.first_mut() {
            let count = records.len().min(RECORDS_AT_ONCE);
            match self.write_records(by, &records[..count]) {
                Ok(began) => began_day |= began,
                Err(error) => {
                    self.keep_for_later(batches, count, &error);
                    break;
                }
            }
            records.drain(..count);
            batches.retain(|batch| !batch.records.is_empty());
        }
        drop(writing);
        if began_day {
            self.announce_new_day();
        }
    }

    /// `error` came of the first `tried` records.
    fn keep_for_later(&self, mut batches: Vec<Batch>, mut tried: usize, error: &Error) {
        let is_in_doubt = error.is(Cause::CommitInDoubt);
        let will_pass = is_in_doubt
            || matches!(error.errno, libc::EBUSY | libc::ENOSPC)
            || !self.health().available;
        let mut can_wait = |record: &Record| {
            let may_be_written = is_in_doubt && tried > 0;
            tried = tried.saturating_sub(1);
            // A result is never written twice, so it can be tried again even when in doubt.
            will_pass && (!may_be_written || record.kind() == Kind::Result)
        };
        for Batch { by, records } in &mut batches {
            let lost = records.extract_if(.., |record| !can_wait(record)).count();
            if lost > 0 {
                tracing::warn!("{lost} records of {} are lost: {error}", by.agent);
            }
        }
        batches.retain(|batch| !batch.records.is_empty());
        let mut state = self.history.backlog.state.lock();
        state.batches.splice(..0, batches);
        // Nothing announces the end of another writer's transaction, so the flusher tries again.
        state.has_news |= error.errno == libc::EBUSY;
    }

    /// Says whether they began a day.
    fn write_records(&self, by: &Actor, records: &[Record]) -> Result<bool> {
        self.engine.write(&[WriteLock::Chain(&by.agent)], |tx| {
            let mut chain = Chain::load(tx, self, by)?;
            for record in records {
                if !chain.has_result_like(record)? {
                    chain.append(record)?;
                }
            }
            Ok(chain.began_day)
        })
    }
}

fn is_same_run(one: &Actor, other: &Actor) -> bool {
    one.agent == other.agent && one.run == other.run
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.0.state.lock().writing.retain(|agent| **agent != *self.1);
        self.0.written.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ctxfs_core::record::RecordPath;

    #[tokio::test]
    async fn closing_the_store_writes_what_waits_of_every_agent() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), None, Default::default()).unwrap();
        for agent in ["ada", "bob"] {
            let read = Record::Delete(RecordPath::new("memory/a"));
            store.record_later(&Actor::outside_views(agent), read);
        }
        store.close().unwrap();
        assert_eq!(store.agents_with_history().unwrap(), ["ada", "bob"]);
    }
}
