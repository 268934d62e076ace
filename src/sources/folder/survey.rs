//! Goes through a whole folder to find what cannot be read.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures_util::FutureExt;

use super::twins::is_twin;
use super::{gap_in, has_twin};
use ctxfs_core::encoding::decode_document;
use ctxfs_core::health::Unconverted;
use ctxfs_core::node::{Kind, NodeRef, reading};

/// Enough to tell a binary file.
const FIRST_BYTES: usize = 8 << 10;
/// For all the conversions together.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(10);

/// Why a file that has no twin cannot be read.
pub const NOT_TEXT: &str = "it is not text, and no `convert` names a program for it";

/// What cannot be read, and how many documents were not converted in time to tell.
pub fn survey(top: PathBuf, node: NodeRef) -> (Vec<Unconverted>, usize) {
    let mut found = Vec::new();
    let mut twins = Vec::new();
    let mut todo = vec![(top, node)];
    while let Some((path, node)) = todo.pop() {
        match node.attr().map(|attr| attr.kind) {
            Ok(Kind::Folder) => {
                todo.extend(node.list().unwrap_or_default().iter().filter_map(|entry| {
                    Some((path.join(&entry.name), node.lookup(&entry.name).ok()?))
                }))
            }
            Ok(Kind::File) if is_twin(&*node) => twins.push((path.with_extension(""), node)),
            Ok(Kind::File) if !has_twin(&*node) => {
                let start = reading(node, |file| file.read(0, FIRST_BYTES));
                if start.is_ok_and(|start| decode_document(&start).is_none()) {
                    found.push(Unconverted { path, cause: NOT_TEXT.into() });
                }
            }
            _ => {}
        }
    }
    let deadline = Instant::now() + PATIENCE;
    let mut unknown = 0;
    for (path, twin) in twins {
        let mut waiting = twin.size_to_come();
        while waiting.take_if(|it| it.now_or_never().is_some()).is_none()
            && waiting.is_some()
            && Instant::now() < deadline
        {
            std::thread::sleep(POLL);
        }
        unknown += usize::from(waiting.is_some());
        found.extend(gap_in(&*twin).map(|gap| Unconverted { path, cause: gap.cause }));
    }
    found.sort_by(|one, other| one.path.cmp(&other.path));
    (found, unknown)
}
