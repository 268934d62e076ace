//! Whether a call has the arguments of a recorded one, in which passwords are masked.

use serde_json::{Map, Value, json};

use ctxfs_core::record::Arguments;
use ctxfs_core::secret::MASK;
use ctxfs_core::wording::brief;

const MAX_SHOWN_BYTES: usize = 300;

pub fn are_same(recorded: &Arguments, given: &Arguments) -> bool {
    let whole = |it: &Arguments| match (&it.blob, &it.args_sha256) {
        (Some(blob), _) => serde_json::from_slice(&blob.bytes).ok(),
        (None, None) => Some(it.args.clone()),
        (None, Some(_)) => None,
    };
    let has_same_hash = recorded.args_sha256.is_some() && recorded.args_sha256 == given.args_sha256;
    members_fit(&recorded.options, &given.options)
        && (has_same_hash
            || whole(recorded).zip(whole(given)).is_some_and(|(a, b)| members_fit(&a, &b)))
}

pub fn describe(path: &str, arguments: &Arguments) -> String {
    let mut text = format!("{path} {}", json!(arguments.args));
    text.extend(arguments.options.iter().map(|(name, value)| format!(" {name}={value}")));
    brief(&text, MAX_SHOWN_BYTES)
}

fn members_fit(recorded: &Map<String, Value>, given: &Map<String, Value>) -> bool {
    recorded.len() == given.len()
        && recorded.iter().all(|(name, value)| given.get(name).is_some_and(|it| fits(value, it)))
}

fn fits(recorded: &Value, given: &Value) -> bool {
    match (recorded, given) {
        (Value::Object(recorded), Value::Object(given)) => members_fit(recorded, given),
        (Value::Array(recorded), Value::Array(given)) => {
            recorded.len() == given.len() && recorded.iter().zip(given).all(|(a, b)| fits(a, b))
        }
        (Value::String(recorded), Value::String(given)) => text_fits(recorded, given),
        _ => recorded == given || recorded == MASK,
    }
}

/// A mask stands for any text, unless the call itself has one: then it is Markdown, or the like.
fn text_fits(recorded: &str, given: &str) -> bool {
    let mut parts = recorded.split(MASK).collect::<Vec<_>>().into_iter();
    let (Some(first), Some(last)) = (parts.next(), parts.next_back()) else {
        return recorded == given;
    };
    if given.matches(MASK).count() >= recorded.matches(MASK).count() {
        return recorded == given;
    }
    let rest = given.strip_prefix(first);
    let rest =
        rest.and_then(|rest| parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1)));
    rest.is_some_and(|rest| rest.ends_with(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mask_stands_for_what_it_hid() {
        assert!(fits(
            &json!({"a": "***", "b": ["x=***&y"]}),
            &json!({"b": ["x=secret&y"], "a": 7})
        ));
        assert!(!fits(&json!("x=***&y"), &json!("x=secret&z")));
        assert!(!fits(&json!("***bold***"), &json!("***very bold***")));
        assert!(!fits(&json!({"a": 1}), &json!({"a": 1, "b": 2})));
    }
}
