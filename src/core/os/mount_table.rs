//! The mount table. It lets the daemon keep clear of ctxfs mounts without touching one, which
//! could make it wait for its own answer.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use crate::error::{Context, Error, Result};

pub const TABLE: &str = "/proc/self/mountinfo";

/// In the data folder: where views were mounted, each path ended by a NUL. A daemon that crashes
/// leaves dead mounts there.
pub const POINTS_FILE: &str = "mount-points";

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;

#[derive(Debug, PartialEq)]
pub struct Mount {
    pub point: PathBuf,
    is_ctxfs: bool,
}

pub fn mounts() -> Result<Vec<Mount>> {
    let table = fs::read(TABLE).context(|| format!("cannot read {TABLE}"))?;
    Ok(table.split(|&byte| byte == b'\n').filter_map(parse_line).collect())
}

pub fn is_ctxfs(mounts: &[Mount], path: &Path) -> bool {
    mounts.iter().any(|mount| mount.is_ctxfs && mount.point == path)
}

pub fn ctxfs_points() -> Result<Vec<PathBuf>> {
    Ok(mounts()?.into_iter().filter(|mount| mount.is_ctxfs).map(|mount| mount.point).collect())
}

/// The noted points that still hold a mount.
pub fn noted_points(data_dir: &Path) -> Result<Vec<PathBuf>> {
    let noted = fs::read(data_dir.join(POINTS_FILE)).unwrap_or_default();
    let table = mounts()?;
    let points =
        noted.split(|&byte| byte == 0).map(|point| PathBuf::from(OsStr::from_bytes(point)));
    Ok(points.filter(|point| is_ctxfs(&table, point)).collect())
}

/// Like [`fs::canonicalize`], but it stops short of a ctxfs mount.
pub fn canonicalize_outside_ctxfs(path: &Path) -> Result<PathBuf> {
    walk_outside_ctxfs(path, |_, _| {})
}

/// The same, and shows `visit` each step: where it is, which may be a symlink, and what is left.
pub fn walk_outside_ctxfs(path: &Path, mut visit: impl FnMut(&Path, &Path)) -> Result<PathBuf> {
    let mounts = mounts()?;
    let mut resolved = PathBuf::new();
    let mut rest = std::path::absolute(path)?;
    let mut links = 0;
    loop {
        let mut components = rest.components();
        match components.next() {
            None => return Ok(resolved),
            Some(Component::ParentDir) => _ = resolved.pop(),
            Some(Component::CurDir) => {}
            Some(name) => resolved.push(name),
        }
        rest = components.as_path().to_owned();
        if is_ctxfs(&mounts, &resolved) {
            let mount = resolved.display();
            return Err(Error::invalid(format!(
                "it lies in the ctxfs mount {mount}; name a folder outside it"
            )));
        }
        visit(&resolved, &rest);
        if let Ok(target) = fs::read_link(&resolved) {
            links += 1;
            if links > MAX_LINKS {
                return Err(Error::plain(libc::ELOOP));
            }
            resolved.pop();
            rest = target.join(rest);
        }
    }
}

fn parse_line(line: &[u8]) -> Option<Mount> {
    let mut fields = line.split(|&byte| byte == b' ');
    let point = unescape(fields.nth(4)?);
    let kind = fields.skip_while(|field| field != b"-").nth(1)?;
    Some(Mount { point, is_ctxfs: kind == b"fuse.ctxfs" })
}

/// The table writes a space, tab, newline or backslash as `\` and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        bytes.extend(rest);
    }
    OsString::from_vec(bytes).into()
}
