//! The record of what a pack showed. It holds none of the text, so that a memory can be purged.

use std::time::SystemTime;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::item::Item;
use crate::view::{Versions, View};
use ctxfs_core::error::Result;
use ctxfs_core::record::{PackItem, RecordPath, hex};

/// `began` is when the items were looked for.
pub fn items(view: &View, items: &[Item], began: SystemTime) -> Result<Vec<Value>> {
    let entry = |item: &Item| {
        // A version that was saved meanwhile may not be the one that is shown.
        let version = Versions(view).current_unless_after(&item.path, began)?;
        Ok(json!(PackItem {
            path: RecordPath::new(&item.path).masked(view.secrets()),
            line: item.line(),
            last_line: item.last_line(),
            version,
            sha256: version.is_none().then(|| hex(&Sha256::digest(item.text()))),
        }))
    };
    items.iter().map(entry).collect()
}
