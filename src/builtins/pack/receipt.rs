//! The record of what a pack showed. It holds none of the text, so that a memory can be purged.

use std::path::Path;
use std::time::SystemTime;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::item::Item;
use crate::error::Result;
use crate::record::{Record, hex};
use crate::view::View;

/// `began` is when the items were looked for.
pub fn record(view: &View, items: &[Item], began: SystemTime) -> Result<Record> {
    let entry = |item: &Item| {
        let entry = Record::about("pack", &item.path)
            .with("line", item.line())
            .with("last_line", item.last_line());
        let entry = match version(view, &item.path, began)? {
            Some(number) => entry.with("version", number),
            None => entry.with("sha256", hex(&Sha256::digest(item.text()))),
        };
        Ok(Value::Object(entry.masked(&view.services().secrets).fields))
    };
    let entries = items.iter().map(entry).collect::<Result<Vec<_>>>()?;
    Ok(Record::about("pack", "tools/ctx/pack").with("items", entries))
}

/// A version that was saved meanwhile may not be the one that is shown.
fn version(view: &View, path: &Path, began: SystemTime) -> Result<Option<u64>> {
    let Ok((space, within)) = view.locate(path) else { return Ok(None) };
    let store = &view.services().store;
    let Some(number) = store.current_version(&space, &within)? else { return Ok(None) };
    let version = store.version(&space, &within, number)?;
    Ok(version.filter(|version| version.saved <= began).map(|version| version.number))
}
