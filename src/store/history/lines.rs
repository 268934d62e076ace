//! The lines of one day, in order, from the store or from the day's archive.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;

use flate2::read::MultiGzDecoder;
use jiff::Timestamp;
use serde::Deserialize;

use super::{ChainPosition, position_of};
use crate::Store;
use crate::sql::{Row, params};
use ctxfs_core::error::{Context, Result};
use ctxfs_core::record::Kind;

const ROWS_AT_ONCE: u64 = 256;

pub struct Line {
    /// Where it lies in its day's file.
    pub start: u64,
    /// Without the newline.
    pub bytes: Vec<u8>,
    /// What the store noted as it wrote the line. An archive holds only the lines.
    pub noted: Option<ChainPosition>,
}

/// The fields by which records are selected and checked.
#[derive(Deserialize)]
pub struct Header {
    pub seq: u64,
    pub time: Timestamp,
    pub agent: String,
    pub kind: Kind,
    pub run: Option<String>,
    pub path: Option<String>,
    pub from: Option<String>,
    pub prev: String,
    pub sha256: Option<String>,
    #[serde(default)]
    pub kept: bool,
    pub args_sha256: Option<String>,
    #[serde(default)]
    pub args_kept: bool,
}

impl Line {
    /// `None` if the line is damaged.
    pub fn header(&self) -> Option<Header> {
        serde_json::from_slice(&self.bytes).ok()
    }

    fn from_row(row: Row) -> Result<Self> {
        Ok(Self {
            start: row.int(0)?,
            bytes: row.bytes(1)?.into(),
            noted: Some(position_of(row, 2)?),
        })
    }
}

/// It can be asked again after the end, and keeps its place if the day is archived meanwhile.
pub struct DayReader {
    agent: String,
    pub day: String,
    /// Lines that start before this are passed over.
    from: u64,
    rows: VecDeque<Line>,
    archive: Option<ArchiveReader>,
}

impl DayReader {
    pub fn new(agent: &str, day: &str, from: u64) -> Self {
        Self { agent: agent.into(), day: day.into(), from, rows: VecDeque::new(), archive: None }
    }

    pub fn next(&mut self, store: &Store) -> Result<Option<Line>> {
        if self.rows.is_empty() && self.archive.is_none() {
            self.rows = store.lines_from(&self.agent, &self.day, self.from)?.into();
            // Asked second: the rows begin to go once the day is archived.
            if store.archive_end(&self.agent, &self.day)?.is_some() {
                let path = store.archive_path(&self.agent, &self.day);
                self.archive = Some(ArchiveReader::open(path)?);
            }
        }
        let line = match &mut self.archive {
            Some(archive) => archive.next_from(self.from)?,
            None => self.rows.pop_front(),
        };
        Ok(line.inspect(|line| self.from = line.start + 1))
    }

    /// For lines that lie far apart, in their order.
    pub fn line_at(&mut self, store: &Store, start: u64) -> Result<Option<Vec<u8>>> {
        if self.archive.is_none() {
            let sql = "SELECT line FROM records WHERE agent = ?1 AND day = ?2 AND start = ?3";
            let values = params![&*self.agent, &*self.day, start];
            let line =
                store.engine.read(|tx| tx.first(sql, values, |it| Ok(it.bytes(0)?.into())))?;
            if line.is_some() {
                return Ok(line);
            }
        }
        self.from = start;
        self.rows.clear();
        Ok(self.next(store)?.filter(|line| line.start == start).map(|line| line.bytes))
    }
}

struct ArchiveReader {
    path: PathBuf,
    text: BufReader<MultiGzDecoder<File>>,
    offset: u64,
}

impl ArchiveReader {
    fn open(path: PathBuf) -> Result<Self> {
        let file = File::open(&path)
            .context(|| format!("cannot open the archive {} (put it back)", path.display()))?;
        Ok(Self { path, text: BufReader::new(MultiGzDecoder::new(file)), offset: 0 })
    }

    fn next_from(&mut self, from: u64) -> Result<Option<Line>> {
        loop {
            let start = self.offset;
            let mut bytes = Vec::new();
            let length = self.text.read_until(b'\n', &mut bytes);
            self.offset += length
                .context(|| format!("the archive {} is damaged", self.path.display()))?
                as u64;
            if bytes.is_empty() {
                return Ok(None);
            }
            if start >= from {
                bytes.pop_if(|last| *last == b'\n');
                return Ok(Some(Line { start, bytes, noted: None }));
            }
        }
    }
}

impl Store {
    fn lines_from(&self, agent: &str, day: &str, from: u64) -> Result<Vec<Line>> {
        let sql = "SELECT start, line, seq, hash FROM records
                   WHERE agent = ?1 AND day = ?2 AND start >= ?3 ORDER BY start LIMIT ?4";
        self.engine.read(|tx| tx.all(sql, params![agent, day, from, ROWS_AT_ONCE], Line::from_row))
    }

    /// A page of a day that is not archived, newest first.
    pub(super) fn lines_before(&self, agent: &str, day: &str, end: u64) -> Result<Vec<Line>> {
        let sql = "SELECT start, line, seq, hash FROM records
                   WHERE agent = ?1 AND day = ?2 AND start < ?3 ORDER BY start DESC LIMIT ?4";
        self.engine.read(|tx| tx.all(sql, params![agent, day, end, ROWS_AT_ONCE], Line::from_row))
    }

    /// Archived or not, oldest first.
    pub(super) fn all_days(&self, agent: &str) -> Result<Vec<String>> {
        // In this order, a day that is being archived is seen twice rather than never.
        let mut days = self.days_with_rows(agent)?;
        days.extend(self.archived_days(agent)?);
        days.sort();
        days.dedup();
        Ok(days)
    }

    pub(super) fn day_after(&self, agent: &str, day: &str) -> Result<Option<String>> {
        let sql = "SELECT day FROM (
                       SELECT MIN(day) AS day FROM records WHERE agent = ?1 AND day > ?2
                       UNION ALL
                       SELECT MIN(day) FROM archives WHERE agent = ?1 AND day > ?2) AS days
                   WHERE day IS NOT NULL ORDER BY day LIMIT 1";
        self.engine.read(|tx| tx.first(sql, params![agent, day], super::first_text))
    }
}
