//! Symlinks are served as text and never followed here: the reader's kernel follows them,
//! inside the view and under its grants.

use std::ffi::OsStr;
use std::iter;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustix::fs::readlinkat;

use super::path::{Resolved, ServedPath, left_out};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::node::Kind;

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

/// The link's target as a relative path that stays inside the folder. It climbs first and then
/// only descends, so that no other link on the way can turn it outwards.
pub fn served_target(link: &ServedPath, pinned: &OwnedFd) -> Result<PathBuf> {
    let written = readlinkat(pinned, c"", Vec::new()).map_err(left_out)?;
    let written = Path::new(OsStr::from_bytes(written.as_bytes()));
    let folder = link.parent.as_ref().ok_or_else(Error::not_found)?;
    let target = path_inside(folder, written).ok_or_else(Error::not_found)?;
    Ok(relative(&folder.path, &target))
}

/// Refuses a link that loops or leads to what is left out, also through other links.
/// One whose target is merely missing is served as the host has it.
pub fn unless_dead_end(found: Resolved) -> Result<Resolved> {
    match (&found.served.parent, &found.target) {
        (Some(folder), Some(target)) if is_dead_end(folder.clone(), target)? => {
            Err(Error::not_found())
        }
        _ => Ok(found),
    }
}

fn is_dead_end(mut folder: Arc<ServedPath>, target: &Path) -> Result<bool> {
    let backwards = |path: &Path| path.iter().rev().map(OsStr::to_owned).collect::<Vec<_>>();
    let mut names = backwards(target);
    let mut symlinks = 1;
    while let Some(name) = names.pop() {
        if name == ".." {
            folder = folder.parent.clone().ok_or_else(Error::not_found)?;
        } else if name != "." {
            match folder.find_unfollowed(&name) {
                Ok(Resolved { target: Some(_), .. }) if symlinks == MAX_LINKS => return Ok(true),
                Ok(Resolved { target: Some(next), .. }) => {
                    names.extend(backwards(&next));
                    symlinks += 1;
                }
                Ok(Resolved { kind: Kind::Folder, served, .. }) => folder = served,
                Ok(_) => break,
                Err(error) if error.is_not_found() => {
                    return Ok(folder.host_has(&name) || folder.rules()?.ignore(&name, false));
                }
                Err(error) => return Err(error),
            }
        }
    }
    Ok(false)
}

fn top(near: &Arc<ServedPath>) -> &Arc<ServedPath> {
    iter::successors(Some(near), |served| served.parent.as_ref()).last().unwrap_or(near)
}

fn path_inside(folder: &Arc<ServedPath>, written: &Path) -> Option<PathBuf> {
    let root = &folder.root;
    let start = root.path.join(&folder.path);
    let mut target = start.clone();
    for component in written.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if start.starts_with(&target) || is_folder(folder, &target) => {
                target.pop();
            }
            // `link/..` is not where it seems to be.
            Component::ParentDir => return None,
            other => target.push(other),
        }
    }
    // An absolute symlink may spell the folder as the config does.
    let inside =
        target.strip_prefix(&root.path).or_else(|_| target.strip_prefix(&root.settings.dir));
    inside.ok().map(Path::to_owned)
}

/// Whether a host path is a real folder inside the one that is served.
fn is_folder(near: &Arc<ServedPath>, path: &Path) -> bool {
    let top = top(near);
    path.strip_prefix(&top.root.path).is_ok_and(|below| top.has_folder(below))
}

fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
    let up = from.iter().skip(shared).map(|_| OsStr::new(".."));
    let path: PathBuf = up.chain(to.iter().skip(shared)).collect();
    if path.as_os_str().is_empty() { ".".into() } else { path }
}
