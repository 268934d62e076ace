//! The history: one hash chain of JSON lines for each agent, read as one file a day.

mod archive;
mod backlog;
mod blanking;
mod blobs;
mod finding;
mod lines;
mod open_calls;
mod open_runs;
mod recent;
mod redact;
mod run_index;
mod runs;
mod scope;
mod selector;
mod sessions;
mod steps;
mod timeline;
mod verify;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

pub use self::blanking::Blanker;
pub(super) use self::open_calls::CUT_OFF;
pub use self::recent::Bookmark;
pub use self::scope::Scope;
pub use self::sessions::Session;
pub use self::steps::{Class, Position, Step};
pub use self::timeline::Timeline;
use super::engine::WriteLock;
use super::sql::{Row, Tx, params};
use super::{Actor, Store};
use ctxfs_core::error::{Cause, Error, Result};
use ctxfs_core::event::Change;
use ctxfs_core::record::{Arguments, Denied, Encoded, Kind, Passwords, Record, hex};
use ctxfs_core::secret::Secrets;

/// An agent may record this much in a day, however little room the disk has.
const SMALL_DAY_BYTES: u64 = 8 << 20;

/// What this daemon brings to every chain.
pub(super) struct HistoryWriter {
    pub secrets: Secrets,
    /// By agent.
    passwords: Mutex<HashMap<String, Passwords>>,
    /// Names this life of this daemon.
    daemon: String,
    archives: PathBuf,
    backlog: backlog::Backlog,
    /// Held by an archiving or a redaction, each of which would undo the other's work.
    rewriting: Mutex<()>,
    /// Held while records are read into the index of runs.
    indexing: Mutex<()>,
}

impl HistoryWriter {
    pub fn new(data_dir: &Path) -> Self {
        let daemon = format!("{:016x}", fastrand::u64(..));
        Self {
            secrets: Secrets::default(),
            passwords: Mutex::default(),
            daemon,
            archives: data_dir.join("archive"),
            backlog: backlog::Backlog::default(),
            rewriting: Mutex::default(),
            indexing: Mutex::default(),
        }
    }

    fn with_passwords<T>(&self, agent: &str, work: impl FnOnce(&mut Passwords) -> T) -> T {
        work(self.passwords.lock().entry(agent.to_owned()).or_default())
    }

    pub fn daemon(&self) -> &str {
        &self.daemon
    }
}

/// A record's place in its chain. The default comes before the first record.
#[derive(Clone, Copy, Default)]
struct ChainPosition {
    seq: u64,
    hash: [u8; 32],
}

/// The end of an agent's chain, within a transaction.
pub(super) struct Chain<'a> {
    pub tx: Tx<'a>,
    store: &'a Store,
    pub by: &'a Actor,
    day: String,
    /// The size of the day's file.
    size: u64,
    end: ChainPosition,
    pub began_day: bool,
}

impl<'a> Chain<'a> {
    pub fn load(tx: Tx<'a>, store: &'a Store, by: &'a Actor) -> Result<Self> {
        let sql = "SELECT start, line, day, seq, hash FROM records WHERE agent = ?1
                   ORDER BY day DESC, start DESC LIMIT 1";
        let last = tx.first(sql, params![&*by.agent], |row| {
            Ok((end_of(row)?, row.text(2)?.to_owned(), position_of(row, 3)?))
        })?;
        let (size, day, end) = last.unwrap_or_default();
        Ok(Self { tx, store, by, day, size, end, began_day: false })
    }

    /// Every record passes through here, so this is where secrets are masked.
    pub fn append(&mut self, record: &Record) -> Result<u64> {
        self.check_share_of_disk(record.kind())?;
        self.track_call(record)?;
        self.track_run(record)?;
        self.track_marks(record)?;
        let history = &self.store.history;
        let is_refusal = matches!(record.kind(), Kind::Denied | Kind::Approval);
        let record = record.encode().masked(&history.secrets);
        let mut record = history.with_passwords(&self.by.agent, |known| known.conceal(record));
        self.keep_what_fits(&mut record, is_refusal)?;
        let now = Timestamp::now();
        let today = day_of(now);
        // If the clock was set back, the newest file goes on, so that the files stay in order.
        if today > self.day {
            self.day = today;
            self.size = 0;
            self.began_day = true;
            self.tx.notify(|| (&new_day()).into());
        }
        let seq = self.end.seq + 1;
        let mut fields = Map::new();
        fields.insert("seq".into(), seq.into());
        fields.insert("time".into(), format!("{now:.3}").into());
        fields.insert("agent".into(), (*self.by.agent).into());
        fields.insert("kind".into(), record.kind);
        fields.extend(self.by.run.as_deref().map(|run| ("run".into(), run.into())));
        fields.extend(record.fields);
        fields.insert("prev".into(), hex(&self.end.hash).into());
        let line = Value::Object(fields).to_string();
        self.end = ChainPosition { seq, hash: Sha256::digest(&line).into() };
        self.tx.run(
            "INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            params![&*self.by.agent, &*self.day, self.size, seq, &self.end.hash[..], &*line],
        )?;
        self.size += line.len() as u64 + 1;
        Ok(seq)
    }

    /// No record is ever removed, so an agent that floods its history is stopped before it has
    /// taken the disk from the others. It can still finish what it began, and delete.
    fn check_share_of_disk(&self, kind: Kind) -> Result<()> {
        let is_exempt = matches!(
            kind,
            Kind::Result
                | Kind::Run
                | Kind::Delete
                | Kind::Purge
                | Kind::Drop
                | Kind::Archive
                | Kind::Redact
        );
        if is_exempt
            || self.size < SMALL_DAY_BYTES
            || self.day < day_of(Timestamp::now())
            || self.store.engine.has_free_bytes(self.size)?
        {
            return Ok(());
        }
        let message = "this agent's records of today take more than the disk has left; \
                       the operator has to free some space";
        Err(Error::new(libc::ENOSPC, message).because(Cause::OverShare))
    }
}

impl Store {
    /// What is added here is masked in every later record.
    pub fn secrets(&self) -> &Secrets {
        &self.history.secrets
    }

    /// Masks it in the agent's next records.
    pub fn remember_password(&self, agent: &str, password: &str) {
        self.history.with_passwords(agent, |known| known.remember(password));
    }

    /// For text that is kept as a record is.
    pub fn without_passwords(&self, agent: &str, text: &str) -> String {
        self.history.with_passwords(agent, |known| known.in_text(text))
    }

    /// A call's arguments as its record would have them, with their passwords masked.
    pub fn as_recorded(&self, agent: &str, arguments: &Arguments) -> Arguments {
        let call = Denied::Call {
            path: String::new(),
            arguments: Some(arguments.clone()),
            reason: String::new(),
        };
        let Encoded { fields, blob, .. } = self
            .history
            .with_passwords(agent, |known| known.conceal(Record::Denied(call).encode()));
        Arguments { blob, ..serde_json::from_value(fields.into()).unwrap_or_default() }
    }

    /// Adds records to the actor's chain, all or none, and gives the last one's `seq`.
    pub fn record(&self, by: &Actor, records: impl IntoIterator<Item = Record>) -> Result<u64> {
        let records: Vec<_> = records.into_iter().collect();
        let write = || {
            self.with_chain(by, |_, chain| {
                records.iter().try_fold(chain.end.seq, |_, record| chain.append(record))
            })
        };
        let is_of_run = records.iter().all(|record| record.kind() == Kind::Run);
        let written = if is_of_run { self.starting_or_ending(write) } else { write() };
        if written.as_ref().is_err_and(|it| it.errno == libc::ENOSPC || !self.health().available) {
            // Its call has taken effect, so the history needs it all the same.
            for result in records.into_iter().filter(|record| record.kind() == Kind::Result) {
                self.history.backlog.push(by, result);
            }
        }
        written
    }

    /// One transaction that may add to the actor's chain.
    pub(super) fn with_chain<T>(
        &self,
        by: &Actor,
        mut work: impl FnMut(Tx, &mut Chain) -> Result<T>,
    ) -> Result<T> {
        self.write_backlog_of(&by.agent);
        let (value, began_day) = self.engine.write(&[WriteLock::Chain(&by.agent)], |tx| {
            let mut chain = Chain::load(tx, self, by)?;
            Ok((work(tx, &mut chain)?, chain.began_day))
        })?;
        if began_day {
            self.announce_new_day();
        }
        Ok(value)
    }

    pub(super) fn announce_new_day(&self) {
        self.feed.announce(&new_day(), None);
    }

    pub fn agents_with_history(&self) -> Result<Vec<String>> {
        let sql = "SELECT agent FROM records WHERE agent > ?1 ORDER BY agent LIMIT 1";
        self.engine.read(|tx| each_distinct(|after| tx.first(sql, params![after], first_text)))
    }

    /// The days of an agent that are not archived, as `YYYY-MM-DD`, oldest first.
    pub fn history_days(&self, agent: &str) -> Result<Vec<String>> {
        let mut days = self.days_with_rows(agent)?;
        let archived = self.archived_days(agent)?;
        days.retain(|day| archived.binary_search(day).is_err());
        Ok(days)
    }

    /// The rows of a day that has been archived take a while to go.
    fn days_with_rows(&self, agent: &str) -> Result<Vec<String>> {
        let sql = "SELECT day FROM records WHERE agent = ?1 AND day > ?2 ORDER BY day LIMIT 1";
        self.engine
            .read(|tx| each_distinct(|after| tx.first(sql, params![agent, after], first_text)))
    }

    /// The size of a day's file and the time of its last record, if it has any.
    pub fn history_end(&self, agent: &str, day: &str) -> Result<Option<(u64, Timestamp)>> {
        let sql = "SELECT start, line FROM records WHERE agent = ?1 AND day = ?2
                   AND NOT EXISTS (SELECT 1 FROM archives WHERE agent = ?1 AND day = ?2)
                   ORDER BY start DESC LIMIT 1";
        self.engine.read(|tx| {
            tx.first(sql, params![agent, day], |row| Ok((end_of(row)?, time_of(row.text(1)?))))
        })
    }

    pub fn read_history(
        &self,
        agent: &str,
        day: &str,
        offset: u64,
        length: usize,
    ) -> Result<Vec<u8>> {
        let sql = "SELECT start, line FROM records WHERE agent = ?1 AND day = ?2 AND start < ?4
                   AND start >= (SELECT start FROM records
                                 WHERE agent = ?1 AND day = ?2 AND start <= ?3
                                 ORDER BY start DESC LIMIT 1)
                   ORDER BY start";
        let mut text = Vec::new();
        self.engine.read(|tx| {
            tx.all(sql, params![agent, day, offset, offset.saturating_add(length as u64)], |row| {
                let skip = offset.saturating_sub(row.int(0)?) as usize;
                if let Some(rest) = row.bytes(1)?.get(skip..) {
                    text.extend_from_slice(rest);
                    text.push(b'\n');
                }
                Ok(())
            })
        })?;
        text.truncate(length);
        Ok(text)
    }
}

/// Steps from one value of an indexed column to the next, where `DISTINCT` would read every row.
fn each_distinct(next: impl Fn(&str) -> Result<Option<String>>) -> Result<Vec<String>> {
    let mut values: Vec<String> = Vec::new();
    while let Some(value) = next(values.last().map_or("", String::as_str))? {
        values.push(value);
    }
    Ok(values)
}

fn new_day() -> Change {
    Change::Tree("history".into())
}

fn day_of(time: Timestamp) -> String {
    time.strftime("%F").to_string()
}

/// From `seq` at `column` and `hash` after it. A damaged hash is left for `verify` to name.
fn position_of(row: Row, column: usize) -> Result<ChainPosition> {
    Ok(ChainPosition {
        seq: row.int(column)?,
        hash: row.bytes(column + 1)?.try_into().unwrap_or_default(),
    })
}

fn first_text(row: Row) -> Result<String> {
    Ok(row.text(0)?.to_owned())
}

/// For a row that begins with `start, line`.
fn end_of(row: Row) -> Result<u64> {
    Ok(row.int::<u64>(0)? + row.bytes(1)?.len() as u64 + 1)
}

fn time_of(line: &str) -> Timestamp {
    #[derive(serde::Deserialize)]
    struct Timed {
        time: Timestamp,
    }
    serde_json::from_str(line).map_or(Timestamp::UNIX_EPOCH, |timed: Timed| timed.time)
}
