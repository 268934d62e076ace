//! Compares and shows the arguments of calls, as the history has them.

use serde_json::{Map, Value, json};

use ctxfs_core::record::Arguments;
use ctxfs_core::wording::brief;

const MAX_SHOWN_BYTES: usize = 300;

pub fn are_same(one: &Arguments, other: &Arguments) -> bool {
    let whole = |it: &Arguments| {
        serde_json::from_slice::<Map<String, Value>>(&it.blob.as_ref()?.bytes).ok()
    };
    one.options == other.options
        && match (&one.args_sha256, &other.args_sha256) {
            (None, None) => one.args == other.args,
            // The hash depends on their order.
            (hash, other_hash) => {
                hash == other_hash || whole(one).is_some_and(|it| Some(it) == whole(other))
            }
        }
}

pub fn describe(path: &str, arguments: &Arguments) -> String {
    let mut text = format!("{path} {}", json!(arguments.args));
    text.extend(arguments.options.iter().map(|(name, value)| format!(" {name}={value}")));
    brief(&text, MAX_SHOWN_BYTES)
}
