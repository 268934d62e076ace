//! Whether a result's `structuredContent` holds data that its blocks lack.

use serde_json::Value;

use crate::sources::json::entries;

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
    scalars(data, &mut |value| is_lacking = is_lacking || !search.finds(value));
    // Some servers repeat their blocks there, whose kind says nothing.
    is_lacking && data["content"].as_array().is_none_or(|repeated| repeated != blocks)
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
            ("Oslo: 12 degrees", json!({"degrees": 12, "city": "Oslo"}), false),
            ("a\nb\n", json!({"content": "a\nb\n"}), false),
            ("[1, \"a\\nb\"]", json!({"result": [1, "a\nb"]}), false),
        ] {
            assert_eq!(adds_to(&data, &[json!({"type": "text", "text": text})]), adds, "{text}");
        }
    }
}
