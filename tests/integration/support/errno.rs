//! How programs word an errno.

pub const EACCES: &str = "Permission denied";
pub const EIO: &str = "Input/output error";
pub const ENOENT: &str = "No such file or directory";
pub const EXDEV: &str = "Invalid cross-device link";

/// What `line` gets for changing a read-only file. A hard link to one would cross trees.
pub fn refusal_of(line: &str) -> &'static str {
    if line.starts_with("ln ") { EXDEV } else { EACCES }
}
