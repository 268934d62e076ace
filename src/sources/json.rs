//! Parsed JSON: walking it, and what it costs in memory, where a value of two bytes takes seventy.

use serde_json::Value;

/// Real JSON has a value for every 20 to 50 bytes, so it meets a limit on its size first.
pub(crate) const MAX_VALUES: usize = 5_000_000;

/// The items of an array; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of an object; none for anything else.
pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

/// Refuses text that would be too large once parsed. The error is a predicate.
pub(crate) fn check_count(json: &[u8]) -> Result<(), String> {
    let mut in_string = false;
    let mut escaped = false;
    let starts_value = |byte: &&u8| {
        in_string ^= **byte == b'"' && !escaped;
        escaped = **byte == b'\\' && !escaped;
        !in_string && matches!(byte, b',' | b'[' | b'{')
    };
    if json.len() > MAX_VALUES && json.iter().filter(starts_value).nth(MAX_VALUES).is_some() {
        return Err(format!("has more than {MAX_VALUES} values"));
    }
    Ok(())
}

/// About how many bytes a copy of `value` takes.
pub fn footprint(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(footprint).sum(),
            Value::Object(members) => members.iter().map(|(k, v)| k.len() + footprint(v)).sum(),
            _ => 0,
        }
}

#[test]
fn only_commas_outside_strings_count() {
    let commas = ",0".repeat(MAX_VALUES);
    assert!(check_count(format!(r#"["\"{commas}"]"#).as_bytes()).is_ok());
    assert!(check_count(format!(r#"["\\"{commas}]"#).as_bytes()).is_err());
}
