//! Listings. A name's offset is its hash, so that any offset stays good while the folder changes,
//! and no open folder needs state of its own.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::connection::{Connection, TimedAttr};
use ctxfs_core::error::Result;
use ctxfs_core::node::{NodeId, fingerprint};
use ctxfs_vfs::view::PathNode;

/// How long a listing that is being read in parts is used for the next part.
const KEPT_FOR: Duration = Duration::from_secs(5);
const DOTS: u64 = 2;

/// Names by their offsets, in order.
type Names = Arc<[(u64, OsString)]>;

#[derive(Default)]
pub struct Listings(Mutex<HashMap<NodeId, (Instant, Names)>>);

impl Listings {
    pub fn forget(&self, folder: NodeId) {
        self.0.lock().remove(&folder);
    }

    fn get(&self, folder: NodeId) -> Option<Names> {
        let (made, names) = self.0.lock().get(&folder).cloned()?;
        (made.elapsed() < KEPT_FOR).then_some(names)
    }

    fn keep(&self, folder: NodeId, names: Names) {
        let mut kept = self.0.lock();
        kept.retain(|_, (made, _)| made.elapsed() < KEPT_FOR);
        kept.insert(folder, (Instant::now(), names));
    }
}

impl Connection {
    /// Gives `add` each entry after `offset`, with its own offset, until `add` says it is full.
    pub fn list(
        &self,
        id: NodeId,
        offset: u64,
        mut add: impl FnMut(u64, &OsStr, &TimedAttr) -> bool,
    ) -> Result<()> {
        let (folder, above) =
            self.inodes.lock().get(id).map(|known| (known.place.clone(), known.folder))?;
        self.check_mode(&folder, libc::R_OK)?;
        let names = self.names(id, &folder, offset)?;
        for (dots_offset, dots, dots_id) in [(1, ".", id), (DOTS, "..", above)] {
            if offset < dots_offset {
                let mut described = self.attr(id)?;
                described.attr.ino.0 = dots_id.0;
                if add(dots_offset, dots.as_ref(), &described) {
                    return Ok(());
                }
            }
        }
        let rest = &names[names.partition_point(|name| name.0 <= offset)..];
        if rest.is_empty() {
            self.listings.forget(id);
        }
        for (offset, name) in rest {
            let before = self.now();
            match self.view.lookup(&folder, name).and_then(|place| self.enter(id, place, before)) {
                Ok(described) if add(*offset, name, &described) => {
                    self.inodes.lock().forget(NodeId(described.attr.ino.0), 1);
                    break;
                }
                Err(error) if error.errno == libc::EIO => return Err(error),
                // One name that is gone or unreadable does not spoil the listing.
                _ => {}
            }
        }
        Ok(())
    }

    fn names(&self, id: NodeId, folder: &PathNode, offset: u64) -> Result<Names> {
        if let Some(names) = self.listings.get(id).filter(|_| offset > 0) {
            return Ok(names);
        }
        let entries = self.view.browse(folder)?.into_iter();
        let mut names: Vec<_> =
            entries.map(|entry| ((fingerprint(&entry.name) >> 2) + DOTS + 1, entry.name)).collect();
        names.sort_unstable();
        let names = Names::from(names);
        self.listings.keep(id, names.clone());
        Ok(names)
    }
}
