//! Whether a result's `structuredContent` holds data that its blocks lack.

use serde_json::Value;

use crate::json::{entries, items};

/// Beyond so many searches of the whole text, what is left counts as lacking.
const MAX_FULL_SEARCHES: usize = 200;

pub fn adds_to(data: &Value, blocks: &[Value]) -> bool {
    let mut said = String::new();
    for block in blocks {
        let Some(text) = block["text"].as_str() else {
            scalars(block, &mut |value| said.extend([value, "\n"]));
            continue;
        };
        match serde_json::from_str::<Value>(text) {
            // SDKs wrap a value that is no object.
            Ok(json) if json == *data || entries(data).map(|it| it.1).eq([&json]) => return false,
            Ok(json) => scalars(&json, &mut |value| said.extend([value, "\n"])),
            Err(_) => {}
        }
        said.extend([text, "\n"]);
    }
    let mut search = Search { said: &said, at: 0, full_searches: 0 };
    let mut is_lacking = said.trim().is_empty();
    // Some servers repeat their blocks there, whose kind says nothing.
    let repeats = |value: &Value| value.as_array().is_some_and(|repeated| repeated == blocks);
    if entries(data).map(|(_, value)| repeats(value)).eq([true]) {
        return false;
    }
    facts(data, &repeats, &mut |value| is_lacking = is_lacking || !search.finds(value));
    is_lacking
}

/// Each value, and the name of each that says nothing without one, as a number does.
fn facts(value: &Value, is_skipped: &impl Fn(&Value) -> bool, visit: &mut impl FnMut(&str)) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| facts(item, is_skipped, visit)),
        Value::Object(members) => {
            for (name, member) in members.iter().filter(|(_, member)| !is_skipped(member)) {
                facts(member, is_skipped, visit);
                let is_filled = member.is_string()
                    || !items(member).is_empty()
                    || entries(member).next().is_some();
                if !is_filled {
                    visit(name);
                }
            }
        }
        other => scalars(other, visit),
    }
}

/// The text of a block that is the same JSON, with every digit as the server wrote it.
pub fn as_written<'a>(data: &Value, blocks: &'a [Value]) -> Option<&'a str> {
    let mut texts = blocks.iter().filter_map(|block| block["text"].as_str());
    texts.find(|text| serde_json::from_str::<Value>(text).is_ok_and(|json| json == *data))
}

/// Whether it has a number that was too long to be read exactly.
pub fn is_rounded(value: &Value) -> bool {
    match value {
        Value::Number(number) => {
            number.is_f64() && number.as_f64().is_some_and(|it| it.abs() >= 9.2e18)
        }
        Value::Array(items) => items.iter().any(is_rounded),
        Value::Object(members) => members.values().any(is_rounded),
        _ => false,
    }
}

fn scalars(value: &Value, visit: &mut impl FnMut(&str)) {
    match value {
        Value::Null => {}
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter().for_each(|item| scalars(item, visit)),
        Value::Object(members) => members.values().for_each(|member| scalars(member, visit)),
        other => visit(&other.to_string()),
    }
}

/// Values mostly come in the text's order, which keeps the search linear.
struct Search<'a> {
    said: &'a str,
    at: usize,
    full_searches: usize,
}

impl Search<'_> {
    fn finds(&mut self, value: &str) -> bool {
        let value = value.trim();
        let from = |start: usize| {
            let mut ends = self.said[start..].match_indices(value).map(|(at, _)| start + at);
            let at = ends.find(|at| {
                !self.said[..*at].ends_with(char::is_alphanumeric)
                    && !self.said[at + value.len()..].starts_with(char::is_alphanumeric)
            });
            at.map(|at| at + value.len())
        };
        if value.is_empty() {
            return true;
        }
        let found = from(self.at).or_else(|| {
            self.full_searches += 1;
            from(0).filter(|_| self.full_searches <= MAX_FULL_SEARCHES)
        });
        found.inspect(|end| self.at = *end).is_some()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn data_counts_only_where_the_text_lacks_it() {
        for (text, data, adds) in [
            ("Found 2 rows.", json!({"rows": ["one", "two"]}), true),
            ("Born in 2012", json!({"age": 12}), true),
            ("", json!({"rows": []}), true),
            ("Done", json!({"saved": false}), true),
            ("3 tests, 0 skipped", json!({"passed": 0, "failed": 3}), true),
            ("Two files", json!({"a.txt": null}), true),
            ("x", json!({"content": [{"type": "text", "text": "x"}]}), false),
            ("x", json!({"content": [{"type": "text", "text": "x"}], "rows": ["one"]}), true),
            ("Oslo: 12 degrees", json!({"degrees": 12, "city": "Oslo"}), false),
            ("a\nb\n", json!({"content": "a\nb\n"}), false),
            ("[1, \"a\\nb\"]", json!({"result": [1, "a\nb"]}), false),
        ] {
            assert_eq!(adds_to(&data, &[json!({"type": "text", "text": text})]), adds, "{text}");
        }
    }
}
