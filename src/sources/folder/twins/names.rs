//! What a twin is called.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ctxfs_core::node::MAX_NAME_BYTES;

const SUFFIX: &str = ".md";

/// What the twin of a file of this name is called, if its folder gives it one.
pub fn twin_name(original: &OsStr) -> Option<OsString> {
    let fits = original.len() + SUFFIX.len() <= MAX_NAME_BYTES;
    let has_type = Path::new(original).extension().is_some();
    (fits && has_type).then(|| [original, SUFFIX.as_ref()].into_iter().collect())
}

/// The document whose twin would have this path.
pub fn original_of(twin: &Path) -> Option<&Path> {
    let original = twin.as_os_str().as_bytes().strip_suffix(SUFFIX.as_bytes())?;
    let name = original.rsplit(|&byte| byte == b'/').next()?;
    twin_name(OsStr::from_bytes(name)).map(|_| Path::new(OsStr::from_bytes(original)))
}
