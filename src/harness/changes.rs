//! Which files of a workspace a run has changed, by looking before and after.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Bounds the delay to a run's start. Of a larger workspace, the deepest folders are left out.
const MAX_ENTRIES: usize = 50_000;

/// The size and change time of the files in each folder that was looked at, and whether all were.
pub struct Survey(BTreeMap<PathBuf, BTreeMap<PathBuf, (u64, i64, i64)>>, bool);

impl Survey {
    /// It follows no symlink, and opens no file.
    pub fn of(workspace: &Path) -> Self {
        let (mut found, mut entries) = (BTreeMap::new(), 0);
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
        Self(found, folders.is_empty())
    }

    /// The files that were made, changed or removed since `self`.
    pub fn changes(&self, later: &Self) -> Vec<PathBuf> {
        let mut changed: Vec<_> = self.unlike(later).chain(later.unlike(self)).cloned().collect();
        changed.sort();
        changed.dedup();
        changed
    }

    fn unlike<'a>(&'a self, Self(others, is_whole): &'a Self) -> impl Iterator<Item = &'a PathBuf> {
        self.0.iter().flat_map(move |(folder, files)| {
            let others = others.get(folder);
            let differs =
                move |path, stamp| others.map_or(*is_whole, |it| it.get(path) != Some(stamp));
            files.iter().filter(move |(path, stamp)| differs(*path, *stamp)).map(|(path, _)| path)
        })
    }
}
