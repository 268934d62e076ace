//! Parses JSON, and refuses what would silently change: a long number, or a repeated key.

use serde_json::Value;

use ctxfs_core::wording::{pasting_hint, shown};

pub fn json(text: &str) -> Result<Value, String> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let value = serde_json::from_str(text)
        .map_err(|error| format!("not valid JSON: {error}{}", pasting_hint(text, error.line())))?;
    let mut in_string = false;
    let mut escaped = false;
    let mut keys = 0;
    let mut outside_strings = text.split(|c: char| {
        let separates = in_string || !(c.is_ascii_alphanumeric() || "+-.".contains(c));
        keys += usize::from(c == ':' && !in_string);
        in_string ^= c == '"' && !escaped;
        escaped = c == '\\' && !escaped;
        separates
    });
    match outside_strings.find(|token| is_inexact(token)) {
        Some(number) => Err(format!("{} does not fit in 64 bits", shown(number))),
        None if keys > count_keys(&value) => Err("an object has the same key twice".to_owned()),
        None => Ok(value),
    }
}

fn count_keys(value: &Value) -> usize {
    match value {
        Value::Object(members) => members.len() + members.values().map(count_keys).sum::<usize>(),
        Value::Array(items) => items.iter().map(count_keys).sum(),
        _ => 0,
    }
}

/// Whether `token` is a number with more digits than a 64-bit integer or float keeps.
pub fn is_inexact(token: &str) -> bool {
    let unsigned = token.strip_prefix('-').unwrap_or(token);
    if !unsigned.starts_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    if unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        return token.parse::<i64>().is_err() && token.parse::<u64>().is_err();
    }
    let Ok(float) = unsigned.parse::<f64>() else { return false };
    let given = digits(unsigned);
    // Printers of the shortest form round a tie either way, and those of 17 digits write 0.1 as
    // 0.10000000000000001.
    given != digits(&format!("{float:e}"))
        && given != digits(&Value::from(float).to_string())
        && given != digits(&format!("{float:.16e}"))
}

fn digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace('.', "").trim_matches('0').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_keeps_its_value_or_is_refused() {
        for exact in ["19.90", "0.0", "-1e-7", "18446744073709551615", "0.10000000000000001"] {
            assert!(json(exact).is_ok(), "{exact}");
        }
        for tie in ["640709420938337.2", "640709420938337.3"] {
            assert_eq!(json(tie).unwrap(), 640_709_420_938_337.0 + 0.25);
        }
        for inexact in ["[1.000000000000000001]", "9007199254740993.0", "1e-999"] {
            assert!(json(inexact).unwrap_err().ends_with("does not fit in 64 bits"), "{inexact}");
        }
    }
}
