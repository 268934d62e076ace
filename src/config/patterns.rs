//! The patterns of an agent's grants and limits, which are paths from the mount's root.

use super::document::{Item, pattern, restriction};
use super::names::check_name;
use super::spelling::nearest;
use ctxfs_core::error::Result;
use ctxfs_core::policy::{Pattern, ROOTS};

pub fn action_restriction(item: &Item) -> Result<Pattern> {
    action_pattern(item).and_then(|_| restriction(item))
}

pub fn action_pattern(item: &Item) -> Result<Pattern> {
    let pattern = namespace_pattern(item)?;
    if pattern.enters("tools") {
        return Ok(pattern);
    }
    Err(item.error(format_args!("`{pattern}` names no action; those are under `tools/`")))
}

pub fn namespace_pattern(item: &Item) -> Result<Pattern> {
    let pattern = pattern(item)?;
    let names: Vec<_> = pattern.literal_prefix().collect();
    match names[..] {
        ["context", ..] => {
            let why = format!("`{pattern}` must be relative to the mount's root; drop `context/`");
            return Err(item.error(why));
        }
        [root, ..] if !ROOTS.contains(&root) => {
            return Err(item.error(format_args!(
                "`{pattern}` must start with one of {}, such as `{}/`; \
                 `**/{pattern}` matches at any depth",
                ROOTS.join(", "),
                nearest(root, &ROOTS)
            )));
        }
        ["memory", "shared", space, ..] => check_name(space).map_err(|why| item.error(why))?,
        _ => {}
    }
    Ok(pattern)
}
