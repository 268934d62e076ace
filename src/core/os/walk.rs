//! Walks a folder of the host. It follows no symlink, and enters no ctxfs mount.

use std::fs::{self, FileType};
use std::path::Path;

use crate::os::mount_table::ctxfs_points;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    Enter,
    Skip,
    Stop,
}

/// `top` is canonical. `visit` gets each path below it, relative to it. Says whether it was stopped.
pub fn walk(top: &Path, mut visit: impl FnMut(&Path, FileType) -> Step) -> bool {
    let mounts = ctxfs_points().unwrap_or_default();
    let mut folders = vec![Path::new("").to_owned()];
    while let Some(folder) = folders.pop() {
        let on_host = top.join(&folder);
        if mounts.contains(&on_host) {
            continue;
        }
        for entry in fs::read_dir(on_host).into_iter().flatten().flatten() {
            let Ok(kind) = entry.file_type() else { continue };
            let path = folder.join(entry.file_name());
            match visit(&path, kind) {
                Step::Stop => return true,
                Step::Enter if kind.is_dir() => folders.push(path),
                Step::Enter | Step::Skip => {}
            }
        }
    }
    false
}
