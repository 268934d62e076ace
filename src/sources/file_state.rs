//! Tells when a file that a source was made from has changed.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use ctxfs_config::Ledger;

/// A local file as it was just before it was read.
pub struct FileState {
    path: PathBuf,
    state: Option<(u64, u64, i64, i64)>,
}

impl FileState {
    pub fn of(path: &Path) -> Self {
        let file = path.metadata().ok();
        let state = file.map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        Self { path: path.to_owned(), state }
    }

    /// Changes when the operator accepts another version of any file.
    pub fn of_accepted(data_dir: &Path) -> Self {
        Self::of(&Ledger::path(data_dir))
    }

    pub fn has_changed(&self) -> bool {
        Self::of(&self.path).state != self.state
    }
}
