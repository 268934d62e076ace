//! The history: one hash chain of JSON lines for each agent, read as one file a day.

use jiff::Timestamp;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::sql::{Row, Tx, params};
use super::{Actor, Store};
use crate::error::Result;
use crate::event::Change;
use crate::record::{Record, hex};

/// The end of an agent's chain, within a transaction.
pub(super) struct Chain<'a> {
    tx: Tx<'a>,
    by: &'a Actor,
    day: String,
    /// The size of the day's file.
    size: u64,
    seq: u64,
    hash: [u8; 32],
    pub began_day: bool,
}

impl<'a> Chain<'a> {
    pub fn load(tx: Tx<'a>, by: &'a Actor) -> Result<Self> {
        let mut chain =
            Self { tx, by, day: String::new(), size: 0, seq: 0, hash: [0; 32], began_day: false };
        let sql = "SELECT start, line, day, seq FROM records WHERE agent = ?1
                   ORDER BY day DESC, start DESC LIMIT 1";
        tx.first(sql, params![&*by.agent], |row| {
            chain.size = end_of(row)?;
            chain.hash = Sha256::digest(row.bytes(1)?).into();
            chain.day = row.text(2)?.to_owned();
            chain.seq = row.int(3)?;
            Ok(())
        })?;
        Ok(chain)
    }

    pub fn append(&mut self, record: Record) -> Result<u64> {
        let time = format!("{:.3}", Timestamp::now());
        let today = &time[.."YYYY-MM-DD".len()];
        // If the clock was set back, the newest file goes on, so that the files stay in order.
        if today > self.day.as_str() {
            (self.day, self.size, self.began_day) = (today.to_owned(), 0, true);
        }
        self.seq += 1;
        let mut fields = Map::new();
        fields.insert("seq".into(), self.seq.into());
        fields.insert("time".into(), time.into());
        fields.insert("agent".into(), (*self.by.agent).into());
        fields.insert("kind".into(), record.kind.into());
        fields.extend(self.by.run.as_deref().map(|run| ("run".into(), run.into())));
        fields.extend(record.fields);
        fields.insert("prev".into(), hex(&self.hash).into());
        let line = Value::Object(fields).to_string();
        self.tx.run(
            "INSERT INTO records VALUES (?1, ?2, ?3, ?4, ?5)",
            params![&*self.by.agent, &*self.day, self.size, self.seq, &*line],
        )?;
        self.size += line.len() as u64 + 1;
        self.hash = Sha256::digest(&line).into();
        Ok(self.seq)
    }
}

impl Store {
    /// Adds records to the actor's chain, all or none, and gives the last one's `seq`.
    pub fn record(&self, by: &Actor, records: impl IntoIterator<Item = Record>) -> Result<u64> {
        self.with_chain(by, |_, chain| {
            records.into_iter().try_fold(chain.seq, |_, record| chain.append(record))
        })
    }

    /// One transaction that may add to the actor's chain.
    pub(super) fn with_chain<T>(
        &self,
        by: &Actor,
        work: impl FnOnce(Tx, &mut Chain) -> Result<T>,
    ) -> Result<T> {
        let (value, began_day) = self.engine.write(|tx| {
            let mut chain = Chain::load(tx, by)?;
            Ok((work(tx, &mut chain)?, chain.began_day))
        })?;
        if began_day {
            self.announce_new_day();
        }
        Ok(value)
    }

    pub(super) fn announce_new_day(&self) {
        self.feed.announce(&Change::Tree("history".into()), None);
    }

    pub fn agents_with_history(&self) -> Result<Vec<String>> {
        let sql = "SELECT agent FROM records WHERE agent > ?1 ORDER BY agent LIMIT 1";
        self.engine.read(|tx| each_distinct(|after| tx.first(sql, params![after], first_text)))
    }

    /// The days on which an agent has records, as `YYYY-MM-DD`, oldest first.
    pub fn history_days(&self, agent: &str) -> Result<Vec<String>> {
        let sql = "SELECT day FROM records WHERE agent = ?1 AND day > ?2 ORDER BY day LIMIT 1";
        self.engine
            .read(|tx| each_distinct(|after| tx.first(sql, params![agent, after], first_text)))
    }

    /// The size of a day's file and the time of its last record, if it has any.
    pub fn history_end(&self, agent: &str, day: &str) -> Result<Option<(u64, Timestamp)>> {
        let sql = "SELECT start, line FROM records WHERE agent = ?1 AND day = ?2 ORDER BY start DESC LIMIT 1";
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
                   AND start >= (SELECT start FROM records WHERE agent = ?1 AND day = ?2 AND start <= ?3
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
