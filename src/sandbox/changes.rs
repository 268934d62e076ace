//! Which files of a workspace a run has changed, by looking before and after.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Bounds the delay to a run's start. Of a larger workspace, the deepest folders are left out.
const MAX_ENTRIES: usize = 50_000;

pub struct Snapshot {
    /// The files in each folder that was looked at.
    folders: BTreeMap<PathBuf, BTreeMap<PathBuf, Stamp>>,
    /// No folder was left out.
    is_whole: bool,
}

/// A file's size, and its change time in seconds and nanoseconds.
type Stamp = (u64, i64, i64);

impl Snapshot {
    /// It follows no symlink, and opens no file.
    pub fn of(workspace: &Path) -> Self {
        let mut found = BTreeMap::new();
        let mut entries = 0;
        let mut folders = VecDeque::from([PathBuf::new()]);
        while let Some(folder) = folders.pop_front_if(|_| entries < MAX_ENTRIES) {
            let mut files = BTreeMap::new();
            for entry in fs::read_dir(workspace.join(&folder)).into_iter().flatten().flatten() {
                let (path, Ok(it)) = (folder.join(entry.file_name()), entry.metadata()) else {
                    continue;
                };
                entries += 1;
                if !it.is_dir() {
                    files.insert(path, (it.size(), it.ctime(), it.ctime_nsec()));
                } else if entry.file_name() != ".git" {
                    folders.push_back(path);
                }
            }
            found.insert(folder, files);
        }
        Self { folders: found, is_whole: folders.is_empty() }
    }

    /// The files that were made, changed or removed since `self`.
    pub fn changes(&self, later: &Self) -> Vec<PathBuf> {
        let mut changed: Vec<_> = self.unlike(later).chain(later.unlike(self)).cloned().collect();
        changed.sort();
        changed.dedup();
        changed
    }

    fn unlike<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a PathBuf> {
        self.folders.iter().flat_map(move |(folder, files)| {
            let others = other.folders.get(folder);
            let differs =
                move |path, stamp| others.map_or(other.is_whole, |it| it.get(path) != Some(stamp));
            files.iter().filter(move |(path, stamp)| differs(*path, *stamp)).map(|(path, _)| path)
        })
    }
}
