//! A record as one line for a person.

use serde_json::{Map, Value};

use crate::wording::spelt_out;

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
    let details =
        fields.iter().filter(|(_, value)| *value != "").map(|(name, value)| match value {
            Value::String(hash) if name.ends_with("sha256") => format!("{name}={hash}"),
            _ => format!("{name}={}", shortened(&value.to_string())),
        });
    let words: Vec<_> = [path].into_iter().filter(|path| !path.is_empty()).chain(details).collect();
    spelt_out(&format!("{time}  {agent:10} {seq:>5}  {kind:8} {}", words.join(" ")))
}

fn shortened(text: &str) -> String {
    let kept = &text[..text.floor_char_boundary(MAX_VALUE_BYTES)];
    format!("{kept}{}", if kept.len() < text.len() { "..." } else { "" })
}
