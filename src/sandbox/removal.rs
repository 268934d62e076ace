//! Removes a folder that an agent has filled, however deep it is and whatever its modes are.

use std::ffi::{CStr, CString, OsStr};
use std::fs;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, ResolveFlags, chmodat, openat2, unlinkat};
use rustix::io::Errno;

use ctxfs_core::error::{Context, Result};

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);
const GONE: &str = "gone";

/// It loses its name first, so that a crash leaves no part of it to be taken for the whole. What
/// earlier crashes have left beside it goes too.
pub fn remove(folder: &Path) -> Result<()> {
    let removing = || format!("cannot remove {}", folder.display());
    let parent = folder.parent().unwrap_or(folder);
    // Two removals would otherwise take each other's folder for a leftover.
    let one_at_a_time = fs::File::open(parent).context(removing)?;
    one_at_a_time.lock().context(removing)?;
    let gone = folder.with_extension(GONE);
    fs::rename(folder, &gone).context(removing)?;
    remove_whole(&gone).context(|| format!("cannot remove {}", gone.display()))?;
    for left in parent.read_dir()?.flatten().map(|entry| entry.path()) {
        if left.extension() == Some(OsStr::new(GONE)) {
            _ = remove_whole(&left);
        }
    }
    Ok(())
}

fn remove_whole(folder: &Path) -> Result<(), Errno> {
    empty(openat2(CWD, folder, FOLDER, Mode::empty(), ResolveFlags::empty())?)?;
    unlinkat(CWD, folder, AtFlags::REMOVEDIR)
}

/// With one descriptor at a time, and no path.
fn empty(mut here: OwnedFd) -> Result<(), Errno> {
    let enter = |from: &OwnedFd, name: &CStr| {
        openat2(from, name, FOLDER, Mode::empty(), ResolveFlags::NO_XDEV)
    };
    let mut waiting = remove_files(&here)?;
    let mut above = Vec::new();
    loop {
        if let Some(name) = waiting.pop() {
            chmodat(&here, &name, Mode::RWXU, AtFlags::empty())?;
            here = enter(&here, &name)?;
            above.push((name, std::mem::replace(&mut waiting, remove_files(&here)?)));
        } else if let Some((name, rest)) = above.pop() {
            here = enter(&here, c"..")?;
            unlinkat(&here, &name, AtFlags::REMOVEDIR)?;
            waiting = rest;
        } else {
            return Ok(());
        }
    }
}

/// Gives the folders that are left in it.
fn remove_files(folder: &OwnedFd) -> Result<Vec<CString>, Errno> {
    let mut folders = Vec::new();
    for entry in Dir::read_from(folder)? {
        let name = entry?.file_name().to_owned();
        if [c".", c".."].contains(&&*name) {
            continue;
        }
        match unlinkat(folder, &name, AtFlags::empty()) {
            Err(Errno::ISDIR) => folders.push(name),
            other => other?,
        }
    }
    Ok(folders)
}
