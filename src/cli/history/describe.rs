//! A record as one line for a person.

use serde_json::{Map, Value};

use crate::wording::{count, shell_word, spelt_out};

const MAX_VALUE_BYTES: usize = 100;

/// All of a record's text is spelt out, so that none can steer the terminal or pose as a record.
pub fn describe(line: &str) -> String {
    let Ok(mut fields) = serde_json::from_str::<Map<String, Value>>(line) else {
        return format!("damaged; run `ctxfs history verify`: {}", spelt_out(&shortened(line)));
    };
    let mut take = |name: &str| match fields.shift_remove(name) {
        Some(Value::String(text)) => text,
        other => other.map(|value| value.to_string()).unwrap_or_default(),
    };
    let [time, agent, seq, kind, mut path, ..] =
        ["time", "agent", "seq", "kind", "path", "run", "prev"].map(&mut take);
    let time = time.split('.').next().unwrap_or_default().replace('T', " ");
    if path.contains(char::is_whitespace) {
        path = Value::from(path).to_string();
    }
    let gist = gist(&kind, &mut fields).map(|gist| shortened(&gist)).unwrap_or_default();
    let details =
        fields.iter().filter(|(_, value)| *value != "").map(|(name, value)| match value {
            Value::String(hash) if name.ends_with("sha256") => format!("{name}={hash}"),
            _ => format!("{name}={}", shortened(&value.to_string())),
        });
    let words: Vec<_> =
        [path, gist].into_iter().filter(|word| !word.is_empty()).chain(details).collect();
    spelt_out(&format!("{time}  {agent:10} {seq:>5}  {kind:8} {}", words.join(" ")))
}

/// Takes out the fields that read better as words.
fn gist(kind: &str, fields: &mut Map<String, Value>) -> Option<String> {
    let mut take = |name: &str| fields.shift_remove(name);
    match kind {
        "exec" => match take("line") {
            Some(line) => Some(format!("$ {}", line.as_str()?)),
            None => {
                let (program, args) = (take("program")?, take("args").unwrap_or_default());
                let words = [&program].into_iter().chain(args.as_array().into_iter().flatten());
                Some(Vec::from_iter(words.filter_map(Value::as_str).map(shell_word)).join(" "))
            }
        },
        "turn" => {
            let (input, output) = (take("input_tokens")?, take("output_tokens")?);
            _ = (take("request"), take("reply"));
            Some(format!("{input} tokens in, {output} out"))
        }
        "miss" => {
            let (what, name) = (take("what")?, take("name").unwrap_or_default());
            let name = name.as_str().map(|name| format!("{} ", shell_word(name)));
            Some(format!("{}(no such {})", name.unwrap_or_default(), what.as_str()?))
        }
        "pack" => {
            let (items, tokens, budget) = (take("items")?, take("tokens")?, take("budget")?);
            Some(format!("{}, {tokens} of {budget} tokens", count(items.as_array()?.len(), "item")))
        }
        _ => None,
    }
}

fn shortened(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_VALUE_BYTES)];
    format!("{kept}{}", if kept.len() < text.len() { "..." } else { "" })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn some_kinds_read_as_words() {
        let cases = [
            (json!({"kind": "exec", "line": "ls\nwc", "exit": 0}), r"$ ls\nwc exit=0"),
            (json!({"kind": "exec", "program": "/bin/echo", "args": ["a b"]}), "/bin/echo 'a b'"),
            (json!({"kind": "turn", "input_tokens": 9, "output_tokens": 2}), "9 tokens in, 2 out"),
            (json!({"kind": "miss", "what": "command", "name": "gh"}), "gh (no such command)"),
            (
                json!({"kind": "pack", "items": [{}], "tokens": 5, "budget": 9}),
                "1 item, 5 of 9 tokens",
            ),
        ];
        for (record, end) in cases {
            let described = describe(&record.to_string());
            assert!(described.ends_with(end), "{described}");
        }
    }
}
