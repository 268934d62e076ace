//! A record as one line for a person.

use serde_json::{Map, Value};

use ctxfs_core::record::{Exec, Miss, Pack, Record, Turn};
use ctxfs_core::wording::{count, shell_word, spelt_out};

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
    let (gist, covered) = serde_json::from_str(line).ok().and_then(gist).unwrap_or_default();
    let gist = shortened(&gist);
    fields.retain(|name, _| !covered.contains(&name.as_str()));
    let details =
        fields.iter().filter(|(_, value)| *value != "").map(|(name, value)| match value {
            Value::String(hash) if name.ends_with("sha256") => format!("{name}={hash}"),
            _ => format!("{name}={}", shortened(&value.to_string())),
        });
    let words: Vec<_> =
        [path, gist].into_iter().filter(|word| !word.is_empty()).chain(details).collect();
    spelt_out(&format!("{time}  {agent:10} {seq:>5}  {kind:8} {}", words.join(" ")))
}

/// For the kinds that read better as words: those, and the fields that they stand for.
fn gist(record: Record) -> Option<(String, &'static [&'static str])> {
    Some(match record {
        Record::Exec(Exec::Line { line, .. }) => (format!("$ {line}"), &["line"]),
        Record::Exec(Exec::Program { program, args, .. }) => {
            let words = [&program].into_iter().chain(&args).map(|word| shell_word(word));
            (Vec::from_iter(words).join(" "), &["program", "args"])
        }
        Record::Turn(Turn { input_tokens, output_tokens, .. }) => (
            format!("{input_tokens} tokens in, {output_tokens} out"),
            &["input_tokens", "output_tokens", "request", "reply"],
        ),
        Record::Miss(Miss { what, name, .. }) => {
            let name = name.map(|name| format!("{} ", shell_word(&name))).unwrap_or_default();
            (format!("{name}(no such {})", what.name()), &["what", "name"])
        }
        Record::Pack(Pack { items, tokens, budget, .. }) => (
            format!("{}, {tokens} of {budget} tokens", count(items.len(), "item")),
            &["items", "tokens", "budget"],
        ),
        _ => return None,
    })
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
            (
                json!({"kind": "exec", "line": "ls\nwc", "ms": 1, "exit": 0}),
                r"$ ls\nwc ms=1 exit=0",
            ),
            (json!({"kind": "exec", "program": "/bin/echo", "args": ["a b"]}), "/bin/echo 'a b'"),
            (
                json!({"kind": "turn", "method": "", "endpoint": "", "ms": 1, "input_tokens": 9, "output_tokens": 2}),
                "9 tokens in, 2 out ms=1",
            ),
            (json!({"kind": "miss", "what": "command", "name": "gh"}), "gh (no such command)"),
            (
                json!({"kind": "pack", "path": "", "items": [{"path": "p", "****": "**"}], "tokens": 5, "budget": 9}),
                "1 item, 5 of 9 tokens",
            ),
        ];
        for (record, end) in cases {
            let described = describe(&record.to_string());
            assert!(described.ends_with(end), "{described}");
        }
    }
}
