//! Whether a host folder shows more of a knowledge folder than the view does.

use std::fs;
use std::path::{Path, PathBuf};

use ctxfs_core::policy::{Access, Policy, Reach};

/// A path or pattern of the source `name`, served from `dir`, that only `folder` would show.
pub fn hidden_part(name: &str, dir: &Path, folder: &Path, policy: &Policy) -> Option<String> {
    let shared = if dir.starts_with(folder) { dir } else { folder };
    let below = shared.strip_prefix(dir).ok()?;
    let top: PathBuf = Path::new("knowledge").join(name).iter().chain(below).collect();
    if policy.access(&top) < Access::Read {
        return Some(top.display().to_string());
    }
    let hides = &policy.grants().hide;
    if let Some(hide) = hides.iter().find(|hide| !hide.floats() && hide.reach(&top) == Reach::Below)
    {
        return Some(hide.to_string());
    }
    // `**/*.env` could match in any folder, so it counts only where it does.
    let mut unseen =
        Vec::from_iter(hides.iter().any(|hide| hide.floats()).then(|| (shared.to_owned(), top)));
    while let Some((host, seen_as)) = unseen.pop() {
        for entry in fs::read_dir(host).into_iter().flatten().flatten() {
            let path = seen_as.join(entry.file_name());
            if policy.hides(&path) {
                return Some(path.display().to_string());
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                unseen.push((entry.path(), path));
            }
        }
    }
    None
}
