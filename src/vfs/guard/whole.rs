//! Finds a value in a text, but not as a piece of a longer one.

use memchr::memmem;
use serde_json::{Number, Value};

/// Between two words, these make one value of them, as in an address, a date or a path.
const JOINERS: &str = "._-/\\:@+?&%~";
/// These belong to a value that they begin, as in `-5` and `.env`.
const OPENERS: &str = "._-/\\+~";
/// A longer number that begins a line is more likely an id.
const MAX_STEP_DIGITS: usize = 2;

pub fn has_value(text: &str, value: &str) -> bool {
    // `*` and `/` stand alone in any text, and mean everything to many tools.
    value.contains(char::is_alphanumeric)
        && places(text, value).any(|(before, after)| {
            !joins_left(before, value)
                && !joins_right(value, after)
                && !numbers_an_item(before, value, after)
        })
}

/// The steps of a list or the headings of a manual would vouch for every small id.
fn numbers_an_item(before: &str, value: &str, after: &str) -> bool {
    let margin = before.trim_end_matches([' ', '\t', '#', '>', '*', '-', '(']);
    let rest = after.strip_prefix(['.', ')']).map(|rest| rest.trim_start_matches('*'));
    rest.is_some_and(|rest| rest.starts_with([' ', '\t']))
        && value.len() <= MAX_STEP_DIGITS
        && value.bytes().all(|byte| byte.is_ascii_digit())
        && (margin.is_empty() || margin.ends_with(['\n', '\r']))
        // In `#12. It is urgent`, it is a ticket's.
        && !before.ends_with('#')
}

/// By itself, or as the host of a URL.
pub fn has_host(text: &str, host: &str) -> bool {
    places(text, host).any(|(before, after)| {
        let authority = after.split(|c: char| c.is_whitespace() || "/?#".contains(c)).next();
        let ends = after.starts_with(['/', ':', '?']) || !joins_right(host, after);
        (before.ends_with("://") || !joins_left(before, host))
            && ends
            && !authority.is_some_and(|rest| rest.contains('@'))
    })
}

/// Whether it is there at all, other than within a word. Both are in lower case.
pub fn has_trace(text: &str, value: &str) -> bool {
    places(text, value).any(|(before, after)| {
        !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric)
    })
}

/// What comes before and after each occurrence.
fn places<'a>(text: &'a str, value: &'a str) -> impl Iterator<Item = (&'a str, &'a str)> {
    let found = memmem::find_iter(text.as_bytes(), value.as_bytes());
    found.filter_map(|at| Some((text.get(..at)?, text.get(at + value.len()..)?)))
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || unicode_normalization::char::is_combining_mark(c)
}

fn joins_left(before: &str, value: &str) -> bool {
    let is_group = before.strip_suffix(',').is_some_and(|before| are_thousands(before, value));
    let stem = before.trim_end_matches(|c| JOINERS.contains(c) || c == '\'');
    is_group || before.ends_with(|c| OPENERS.contains(c)) || stem.ends_with(is_word)
}

fn joins_right(value: &str, after: &str) -> bool {
    let is_group = after.strip_prefix(',').is_some_and(|after| are_thousands(value, after));
    is_group || after.trim_start_matches(|c| JOINERS.contains(c)).starts_with(is_word)
}

/// Whether a comma between these two is that of `1,250`.
fn are_thousands(before: &str, after: &str) -> bool {
    before.ends_with(|c: char| c.is_ascii_digit())
        && after.bytes().take_while(u8::is_ascii_digit).count() == 3
}

/// As people write it too: `1250.5` is `1,250.50`.
pub fn spellings(number: &Number) -> Vec<String> {
    let plain = number.to_string();
    let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
    let fraction = fraction.trim_end_matches('0');
    let mut grouped = whole.to_owned();
    let digits = whole.trim_start_matches('-').len();
    (3..digits).step_by(3).for_each(|place| grouped.insert(whole.len() - place, ','));
    let endings = (0..=2).map(|width| format!(".{fraction:0<width$}"));
    let endings: Vec<_> = endings.map(|it| it.trim_end_matches('.').to_owned()).collect();
    let mut all = vec![plain.clone()];
    for spelling in
        [whole, &grouped].iter().flat_map(|it| endings.iter().map(move |end| [*it, end].concat()))
    {
        if !all.contains(&spelling) && !plain.contains(['e', 'E']) {
            all.push(spelling);
        }
    }
    all
}

/// JSON's names and values, one to a line, and so free of its escapes and commas. Other text stays.
pub fn unquoted(text: &str) -> String {
    let mut lines = String::new();
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    if text.trim_start().starts_with(['{', '[', '"']) {
        values.by_ref().map_while(Result::ok).for_each(|value| push_lines(&mut lines, &value));
    }
    lines + text.get(values.byte_offset()..).unwrap_or_default()
}

pub fn push_lines(lines: &mut String, value: &Value) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| push_lines(lines, item)),
        Value::Object(members) => {
            for (name, member) in members {
                lines.extend([name, "\n"]);
                push_lines(lines, member);
            }
        }
        Value::String(text) => lines.extend([text, "\n"]),
        other => lines.extend([&other.to_string(), "\n"]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_counts_only_whole() {
        let text = "Mail <ada@example.com>, o'brien@example.com or @bo. Pay $1,250.50 (order #77) \
                    by 2027-01-05; see docs/plan.md, .env and https://a.example/x?y=1. Lose -5 * / cafe\u{301}";
        for value in [
            "ada@example.com",
            "bo",
            "1,250.50",
            "77",
            "2027-01-05",
            "docs/plan.md",
            ".env",
            "-5",
            "Pay $1,250.50",
            "https://a.example/x?y=1",
        ] {
            assert!(has_value(text, value), "{value}");
        }
        for value in [
            "a@example.com",
            "ada@example.co",
            "example.com",
            "ada",
            "brien@example.com",
            "250.50",
            "1,250",
            "50",
            "7",
            "05",
            "2027",
            "docs",
            "plan.md",
            "env",
            "5",
            "*",
            "/",
            "",
            "https://a.example",
            "https://a.example/x",
            "cafe",
            "mail",
        ] {
            assert!(!has_value(text, value), "{value}");
        }
    }

    #[test]
    fn the_number_of_a_step_is_no_value() {
        let text = "1. Read it.\r\n  2) Answer 20. Then\n## 3. Close\n> **4.** Go\n(5) Stop\n21.\n22\n#23. Urgent\n- 6. Rest\n48213. Broken";
        assert!(["1", "2", "3", "4", "5", "6"].iter().all(|step| !has_value(text, step)));
        assert!(["20", "21", "22", "23", "48213"].iter().all(|id| has_value(text, id)));
    }

    #[test]
    fn a_host_counts_alone_or_in_a_url() {
        let text = "See a.example, https://b.example/x, http://c.example:81 and https://d.example:x@e.example/f.example or ada@g.example";
        let found = |host: &&str| has_host(text, &format!("{host}.example"));
        assert_eq!(
            Vec::from_iter(["a", "b", "c", "d", "f", "g"].into_iter().filter(found)),
            ["a", "b", "c"]
        );
        assert!(
            !has_host("https://a.example.org", "a.example")
                && !has_host("https://a.b.example", "b.example")
        );
    }

    #[test]
    fn a_number_is_found_as_people_write_it() {
        let found = |text, number: &str| {
            spellings(&number.parse().unwrap()).iter().any(|it| has_value(text, it))
        };
        assert!(found("$1,250.50", "1250.5") && found("25.00 EUR", "25") && found("25", "25.0"));
        assert!(found("-1,000,000", "-1000000") && !found("25.01", "25") && !found("250", "25"));
    }

    #[test]
    fn json_loses_its_escapes_and_commas() {
        let text = unquoted(
            r#"{"ids":[101,102],"url":"https:\/\/a.example","to":"x\ncaf\u00e9"} {"cut": "of"#,
        );
        assert!(
            ["101", "102", "https://a.example", "café", "cut"]
                .iter()
                .all(|it| has_value(&text, it)),
            "{text}"
        );
        assert_eq!(unquoted("[note] 7"), "[note] 7");
    }
}
