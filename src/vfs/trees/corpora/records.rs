//! An agent's history, one passage a record. A day's file is indexed in pieces, so that a new
//! record costs only the last.

use std::path::Path;
use std::time::UNIX_EPOCH;

use serde_json::{Map, Value};

use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::{Handle, NodeRef, reading};
use ctxfs_core::wording::brief;
use ctxfs_search::{Content, Corpus, ListedDocument, Listing, MAX_PASSAGE_BYTES, Passage};

/// A piece has the records that start within it.
const PIECE_BYTES: u64 = 64 << 10;
/// These would match the very query that they record.
const UNINDEXED_PATH: &str = "tools/ctx/search";

/// The folder of the agent's days.
pub struct Records(pub NodeRef);

impl Corpus for Records {
    /// Each search is itself recorded.
    fn has_news(&self) -> bool {
        true
    }

    fn list(&self, _whole: bool) -> Result<Vec<Listing>> {
        let mut documents = Vec::new();
        for entry in self.0.list()? {
            let name = Path::new(&entry.name);
            if name.extension() == Some("jsonl".as_ref()) {
                let size = self.0.lookup(&entry.name)?.attr()?.size;
                documents.extend((0..size.div_ceil(PIECE_BYTES)).map(|piece| ListedDocument {
                    name: name.into(),
                    piece,
                    stamp: size.min((piece + 1) * PIECE_BYTES),
                    written: UNIX_EPOCH,
                }));
            }
        }
        Ok(vec![Listing { top: Path::new("").into(), documents }])
    }

    fn read(&self, document: &ListedDocument) -> Result<Content> {
        reading(self.0.lookup(document.name.as_os_str())?, |day| {
            let first = records(day, 0, 1)?.first().and_then(seq).ok_or(Error::not_found())?;
            let records = records(day, document.piece * PIECE_BYTES, PIECE_BYTES as usize)?;
            let passages = records.into_iter().filter_map(|record| passage(record, first));
            Ok(Content { passages: passages.collect(), ..Content::default() })
        })
    }
}

/// Every field is indexed, whatever the kind.
type Record = Map<String, Value>;

/// Those that start in a range of bytes.
fn records(day: &dyn Handle, start: u64, length: usize) -> Result<Vec<Record>> {
    // From the byte before, which shows whether a line starts right at `start`.
    let from = start.saturating_sub(1);
    let before = usize::from(start > 0);
    let mut bytes = day.read(from, before + length)?.to_vec();
    while !bytes.ends_with(b"\n") {
        let more = day.read(from + bytes.len() as u64, 4096)?;
        match more.split_inclusive(|&byte| byte == b'\n').next() {
            Some(rest) => bytes.extend(rest),
            None => break,
        }
    }
    let lines = bytes.split(|&byte| byte == b'\n').skip(before);
    Ok(lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())
}

fn seq(record: &Record) -> Option<u64> {
    record.get("seq")?.as_u64()
}

/// `first` is the day's first `seq`.
fn passage(mut record: Record, first: u64) -> Option<Passage> {
    let line = u32::try_from(seq(&record)?.checked_sub(first)? + 1).ok()?;
    if record.get("path").is_some_and(|path| path == UNINDEXED_PATH) {
        return None;
    }
    record.retain(|key, _| !["prev", "agent", "run"].contains(&key.as_str()));
    let record = Value::Object(record);
    let mut indexed_text = String::new();
    push_values(&mut indexed_text, &record);
    let text = brief(&record.to_string(), MAX_PASSAGE_BYTES);
    Some(Passage {
        line,
        last_line: line,
        gist: text.clone(),
        text,
        indexed_text,
        title: String::new(),
        details: String::new(),
        setting: Default::default(),
    })
}

fn push_values(words: &mut String, value: &Value) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| push_values(words, item)),
        Value::Object(fields) => fields.values().for_each(|field| push_values(words, field)),
        Value::String(text) => words.extend([text, " "]),
        other => words.extend([&other.to_string(), " "]),
    }
}
