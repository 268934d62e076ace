//! The record of what `search` or `pack` showed. It holds none of the text, so that a memory can
//! be purged.

use std::path::Path;
use std::time::SystemTime;

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::view::{Versions, View};
use ctxfs_core::error::Result;
use ctxfs_core::marks::Marks;
use ctxfs_core::record::{PackItem, Record, RecordPath, hex};
use ctxfs_search::Hit;

pub struct Passage<'a> {
    pub path: &'a Path,
    pub lines: (u32, u32),
    pub text: &'a str,
    /// Those of its file.
    pub marks: Marks,
}

/// Marks the run for the hits that `action` is about to show, and records them. Gives all the marks
/// that each brings.
pub fn record_found<'a>(
    view: &View,
    action: &str,
    hits: impl Iterator<Item = &'a Hit>,
    began: SystemTime,
) -> Result<Vec<Marks>> {
    let note = |Hit { path, line, last_line, text, marks, .. }: &Hit| {
        note(view, &Passage { path, lines: (*line, *last_line), text, marks: *marks }, began)
    };
    let items: Vec<_> = hits.map(note).collect::<Result<_>>()?;
    let marks = items.iter().map(|item| item.marks).collect();
    if !items.is_empty() {
        let items = items.iter().map(|item| json!(item)).collect();
        view.recorder.record_soon(Record::Found { path: action.to_owned(), items });
    }
    Ok(marks)
}

/// Marks the run for a passage that is about to be shown, and gives its item of the record.
/// `began` is when it was looked for.
pub fn note(view: &View, passage: &Passage, began: SystemTime) -> Result<PackItem> {
    let Passage { path, lines: (line, last_line), text, marks } = *passage;
    view.note_seen(path, &[]);
    // A version that was saved meanwhile may not be the one that is shown.
    let version = Versions(view).current_unless_after(path, began)?;
    Ok(PackItem {
        path: RecordPath::new(path).masked(view.secrets()),
        line,
        last_line,
        version,
        sha256: version.is_none().then(|| hex(&Sha256::digest(text))),
        marks: view.observer.note_passage(path, text, marks)?,
    })
}
