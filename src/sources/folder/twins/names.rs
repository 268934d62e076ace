//! Which names get a twin, and what it is called.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::folder::converter::Format;
use ctxfs_core::node::MAX_NAME_BYTES;

const SUFFIX: &str = ".md";

/// Whether a file of this name gets a twin.
pub fn has_twin_type(name: &OsStr) -> bool {
    Format::of(name.as_ref()).is_some() && name.len() + SUFFIX.len() <= MAX_NAME_BYTES
}

pub fn twin_name(original: &OsStr) -> Option<OsString> {
    has_twin_type(original).then(|| [original, SUFFIX.as_ref()].into_iter().collect())
}

/// The document whose twin would have this path.
pub fn original_of(twin: &Path) -> Option<&Path> {
    let original = twin.as_os_str().as_bytes().strip_suffix(SUFFIX.as_bytes())?;
    let name = original.rsplit(|&byte| byte == b'/').next()?;
    has_twin_type(OsStr::from_bytes(name)).then(|| Path::new(OsStr::from_bytes(original)))
}
