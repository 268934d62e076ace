//! The names of agents, sources and spaces, which become file names.

use super::document::Item;
use ctxfs_core::error::Result;

const MAX_BYTES: usize = 128;
pub const RESERVED: [&str; 2] = ["ctx", "README.md"];

pub fn check_name(name: &str) -> Result<(), String> {
    let is_safe = name.len() <= MAX_BYTES
        && name.starts_with(|first: char| first.is_alphanumeric() || first == '_')
        && name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-' | '.'));
    if is_safe {
        return Ok(());
    }
    Err(format!(
        "{name:?} cannot be a name: use up to {MAX_BYTES} bytes of letters, digits, `_`, `-` and \
         `.`, and do not start with `-` or `.`"
    ))
}

pub fn source_name(item: &Item) -> Result<String> {
    check_name(item.name).map_err(|why| item.error(why))?;
    if RESERVED.contains(&item.name) {
        return Err(item.error("ctxfs itself uses this name; choose another"));
    }
    Ok(item.name.to_owned())
}
