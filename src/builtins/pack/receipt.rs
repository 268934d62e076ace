//! The record of what a pack showed. It holds none of the text, so that a memory can be purged.

use std::path::Path;
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::item::Item;
use crate::error::Result;
use crate::record::{PackItem, RecordPath, hex};
use crate::view::View;

/// `began` is when the items were looked for.
pub fn items(view: &View, items: &[Item], began: SystemTime) -> Result<Vec<PackItem>> {
    let entry = |item: &Item| {
        let version = version(view, &item.path, began)?;
        Ok(PackItem {
            path: RecordPath::new(&item.path).masked(&view.services().secrets),
            line: item.line(),
            last_line: item.last_line(),
            version,
            sha256: version.is_none().then(|| hex(&Sha256::digest(item.text()))),
        })
    };
    items.iter().map(entry).collect()
}

/// A version that was saved meanwhile may not be the one that is shown.
fn version(view: &View, path: &Path, began: SystemTime) -> Result<Option<u64>> {
    let Ok((space, within)) = view.locate(path) else { return Ok(None) };
    let store = &view.services().store;
    let Some(number) = store.current_version(&space, &within)? else { return Ok(None) };
    let version = store.version(&space, &within, number)?;
    Ok(version.filter(|version| version.saved <= began).map(|version| version.number))
}
