//! Overwrites given texts with asterisks. Nothing changes its length, so every record keeps its place.

use std::collections::BTreeSet;
use std::ops::Range;

use parking_lot::Mutex;
use serde::de::IgnoredAny;

use super::finding::{Finder, escaped};
use ctxfs_core::error::Result;
use ctxfs_core::record::{CONTENT_FIELDS, from_hex, hex};
use ctxfs_core::wording::is_among;

/// The fields besides [`CONTENT_FIELDS`] that hold words of the agent's.
const NAME_FIELDS: &str = "path path_hex from from_hex program name host endpoint reason items autoruns changed session model";
/// A line of a file that is shorter than this is no quotation where it is a part of a word.
const MIN_BYTES_IN_A_WORD: usize = 16;

pub struct Blanker {
    finder: Finder,
    /// The operator spelt the texts out, so they go wherever they stand, in paths too.
    is_thorough: bool,
    found: Mutex<BTreeSet<usize>>,
}

impl Blanker {
    pub fn of_texts(texts: Vec<String>) -> Result<Self> {
        let finder = Finder::new(texts.into_iter().map(String::into_bytes))?;
        Ok(Self { finder, is_thorough: true, found: Mutex::default() })
    }

    pub fn of_passages(passages: impl IntoIterator<Item = Vec<u8>>) -> Result<Self> {
        Ok(Self { finder: Finder::new(passages)?, is_thorough: false, found: Mutex::default() })
    }

    /// Whether the text with this index has been met so far.
    pub fn has_found(&self, text: usize) -> bool {
        self.found.lock().contains(&text)
    }

    /// Which bytes belong to one of the texts; `None` if none does.
    fn marks(&self, bytes: &[u8]) -> Option<Vec<bool>> {
        let mut found = self.finder.find(bytes);
        found.retain(|it| self.is_thorough || !it.is_whole || !is_in_a_word(bytes, &it.range));
        let mut marks = found.first().map(|_| vec![false; bytes.len()])?;
        self.found.lock().extend(found.iter().map(|it| it.text));
        found.into_iter().for_each(|found| marks[found.range].fill(true));
        Some(marks)
    }

    /// `None` if there is nothing to blank.
    pub fn bytes(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let blank = |(byte, is_marked): (&u8, bool)| if is_marked { b'*' } else { *byte };
        Some(bytes.iter().zip(self.marks(bytes)?).map(blank).collect())
            .filter(|new: &Vec<u8>| new != bytes)
    }

    /// The same for a record, which stays valid JSON with all its fields.
    pub fn line(&self, line: &[u8]) -> Option<String> {
        let line = str::from_utf8(line).ok().filter(|line| {
            self.finder.may_find(line.as_bytes()) || self.is_thorough && line.contains("_hex\":")
        })?;
        let mut is_hex = false;
        let mut blanked = String::new();
        let mut rest = line;
        let mut depth = 0;
        let mut is_open = false;
        while let Some(first) = rest.chars().next() {
            let (token, after) = rest.split_at(token_length(rest)?);
            depth += i32::from("{[".contains(first)) - i32::from("}]".contains(first));
            let is_field_name = depth == 1 && after.starts_with(':');
            if is_field_name {
                let name = token.trim_matches('"');
                is_open = CONTENT_FIELDS.contains(&name)
                    || self.is_thorough && is_among(name, NAME_FIELDS);
                is_hex = name.ends_with("_hex");
            }
            let blank = || if is_hex { self.hex_token(token) } else { self.token(token) };
            let new = (is_open && !is_field_name).then(blank).flatten();
            blanked += new.as_deref().unwrap_or(token);
            rest = after;
        }
        (blanked != line && serde_json::from_str::<IgnoredAny>(&blanked).is_ok()).then_some(blanked)
    }

    fn hex_token(&self, token: &str) -> Option<String> {
        let bytes = from_hex(token.trim_matches('"'));
        Some(format!("\"{}\"", hex(&self.bytes(&bytes)?)))
    }

    fn token(&self, token: &str) -> Option<String> {
        let Ok(text) = serde_json::from_str::<String>(token) else {
            let is_wanted = token.len() > 2 && self.marks(token.as_bytes()).is_some();
            return is_wanted.then(|| format!("\"{}\"", "*".repeat(token.len() - 2)));
        };
        let marks = self.marks(text.as_bytes())?;
        let spell = |(at, c): (usize, char)| {
            let spelt = escaped(c.encode_utf8(&mut [0; 4]));
            if marks[at..at + c.len_utf8()].contains(&true) {
                "*".repeat(spelt.len())
            } else {
                spelt
            }
        };
        Some(format!("\"{}\"", text.char_indices().map(spell).collect::<String>()))
            .filter(|new| new.len() == token.len())
    }
}

/// Of the string, number or mark at the start of some JSON.
fn token_length(json: &str) -> Option<usize> {
    if json.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
        let is_in_number = |c: char| c.is_ascii_digit() || "-+.eE".contains(c);
        return Some(json.find(|c| !is_in_number(c)).unwrap_or(json.len()));
    }
    if !json.starts_with('"') {
        return Some(json.ceil_char_boundary(1));
    }
    let mut is_escaped = false;
    let closes = |byte: u8| {
        let closes = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        closes
    };
    Some(json.bytes().skip(1).position(closes)? + 2)
}

fn is_in_a_word(bytes: &[u8], range: &Range<usize>) -> bool {
    let joins = |at: usize| {
        let pair = at.checked_sub(1).and_then(|before| bytes.get(before..=at));
        pair.is_some_and(|pair| pair.iter().all(u8::is_ascii_alphanumeric))
    };
    // As in `\n`, where JSON lies inside JSON.
    let follows_escape = range.start >= 2 && bytes[range.start - 2] == b'\\';
    range.len() < MIN_BYTES_IN_A_WORD && (joins(range.start) && !follows_escape || joins(range.end))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn blanker(texts: &[&str]) -> Blanker {
        Blanker::of_texts(texts.iter().map(|it| it.to_string()).collect()).unwrap()
    }

    #[test]
    fn any_number_and_a_name_in_hex_are_blanked_too() {
        let record = r#"{"path_hex":"ff3132322e34","args":{"a":-122.41,"b":1.5e+300,"c":true}}"#;
        let expected = r#"{"path_hex":"ff2a2a2a2a2a","args":{"a":"*****","b":"******","c":true}}"#;
        assert_eq!(blanker(&["122.4", "e+30"]).line(record.as_bytes()).unwrap(), expected);
    }

    #[test]
    fn a_part_of_a_long_text_goes_if_it_was_cut_off_or_is_long_itself() {
        let text: String = (1000..1100).map(|number| format!("{number}é")).collect();
        let blank = |quoted: &str| blanker(&[&text]).bytes(quoted.as_bytes());
        let stars = |count| "*".repeat(count);
        assert_eq!(blank(&text[..60]), None);
        assert_eq!(blank(&format!("{}...", &text[..60])), Some((stars(60) + "...").into()));
        assert_eq!(blank(&format!("{}è", &text[12..304])), Some((stars(292) + "è").into()));
    }

    #[test]
    fn a_short_line_of_a_file_is_not_blanked_inside_a_word() {
        let blanker = Blanker::of_passages(["done".into()]).unwrap();
        assert_eq!(blanker.bytes(br"abandoned\ndone").unwrap(), br"abandoned\n****");
    }

    #[test]
    fn a_record_keeps_its_length_its_fields_and_the_rest_of_its_text() {
        let blanker = blanker(&["né \"x\"", "4111222", "kind"]);
        let inner = json!({"a": "né \"x\""}).to_string();
        let record = json!({"kind": "kind", "ms": 4111222, "args": {"card": 4111222, "b": "\né \"x\""}, "output": inner});
        let blanked = blanker.line(record.to_string().as_bytes()).unwrap();
        assert_eq!(blanked.len(), record.to_string().len());
        let expected = json!({"kind": "kind", "ms": 4111222, "args": {"card": "*****", "b": "\né \"x\""}, "output": "{\"a\":\"*************\"}"});
        assert_eq!(blanked.parse::<Value>().unwrap(), expected);
    }
}
