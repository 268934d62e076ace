//! Clears the data folder of what it keeps for sources that are gone.

use std::fs;
use std::path::Path;

/// Removes the folders in `parent` whose names are not wanted. What stays is tried again next time.
pub fn folders(parent: &Path, is_wanted: impl Fn(&str) -> bool) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        if !entry.file_name().to_str().is_some_and(&is_wanted) {
            _ = fs::remove_dir_all(entry.path());
        }
    }
}
