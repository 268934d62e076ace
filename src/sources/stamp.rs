//! Tells when a file that a source was made from has changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A local file as it was just before it was read.
pub struct Stamp {
    path: PathBuf,
    state: Option<(u64, u64, i64, i64)>,
}

impl Stamp {
    pub fn of(path: &Path) -> Self {
        let file = path.metadata().ok();
        let state = file.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        Self { path: path.to_owned(), state }
    }

    pub fn has_changed(&self) -> bool {
        Self::of(&self.path).state != self.state
    }
}
