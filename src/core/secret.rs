//! The secrets that the daemon knows, so that it can mask them in all that leaves it.

use std::cmp::Reverse;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use parking_lot::RwLock;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

pub const MASK: &str = "***";

/// Masking shorter values, such as a port or `true`, would corrupt results and protect nothing.
pub(crate) const MIN_SECRET_BYTES: usize = 6;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const RESERVED_IN_PATHS: &AsciiSet = &RESERVED.remove(b'/');

/// Cheap to clone; clones share one set, which only grows.
#[derive(Clone, Default)]
pub struct Secrets {
    known: Arc<RwLock<Spellings>>,
}

impl Secrets {
    pub fn add(&self, secret: &str) {
        if secret.len() >= MIN_SECRET_BYTES {
            let mut known = self.known.write();
            spellings(secret)
                .into_iter()
                .chain(in_base64(secret))
                .for_each(|spelling| known.add(spelling));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.known.read().by_first_byte.iter().all(Vec::is_empty)
    }

    pub fn mask(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.mask_bytes(text.as_bytes())).into_owned()
    }

    pub fn mask_bytes(&self, bytes: &[u8]) -> Vec<u8> {
        self.known.read().mask(bytes, false).0
    }

    /// Text is masked. Other bytes would be corrupted by that, so they come whole or not at all.
    pub fn mask_if_text(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        Some(self.mask_bytes(bytes)).filter(|masked| masked == bytes || !is_binary(bytes))
    }

    /// Masks keys and values, leaving valid JSON.
    pub fn mask_json(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.mask(text).into(),
            Value::Number(number) if self.mask(&number.to_string()).contains(MASK) => MASK.into(),
            Value::Array(items) => items.iter().map(|item| self.mask_json(item)).collect(),
            Value::Object(fields) => {
                fields.iter().map(|(key, value)| (self.mask(key), self.mask_json(value))).collect()
            }
            _ => value.clone(),
        }
    }

    pub fn masker(&self) -> Masker {
        Masker { secrets: self.clone(), held: Vec::new(), has_masked: false }
    }
}

/// Whether a change of length would break these bytes. A PDF holds its own offsets.
pub fn is_binary(start: &[u8]) -> bool {
    start.starts_with(b"%PDF-") || crate::media::binary(start).is_some()
}

/// Masks a stream, in which a secret may be split across chunks. It also knows the secrets that
/// are added while it runs, such as a refreshed token.
pub struct Masker {
    secrets: Secrets,
    held: Vec<u8>,
    pub has_masked: bool,
}

impl Masker {
    /// Gives what is safe to pass on: all but a tail that a secret starts with.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(chunk);
        self.release(true)
    }

    /// Gives the rest, at the end of the stream.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(false)
    }

    fn release(&mut self, more_to_come: bool) -> Vec<u8> {
        let (masked, used) = self.secrets.known.read().mask(&self.held, more_to_come);
        self.has_masked |= masked != self.held[..used];
        self.held.drain(..used);
        masked
    }
}

/// Every spelling of every secret, filed under its first byte, the longest first.
struct Spellings {
    by_first_byte: [Vec<Vec<u8>>; 256],
    /// Which two bytes start a spelling. It keeps masking fast as renewed tokens pile up.
    openings: Vec<bool>,
}

fn opening(first: u8, second: u8) -> usize {
    usize::from(u16::from_be_bytes([first, second]))
}

impl Default for Spellings {
    fn default() -> Self {
        Self { by_first_byte: [const { Vec::new() }; 256], openings: vec![false; 1 << 16] }
    }
}

impl Spellings {
    fn add(&mut self, spelling: String) {
        let spelling = spelling.into_bytes();
        self.openings[opening(spelling[0], spelling[1])] = true;
        let peers = &mut self.by_first_byte[usize::from(spelling[0])];
        if !peers.contains(&spelling) {
            peers.push(spelling);
            peers.sort_by_key(|peer| Reverse(peer.len()));
        }
    }

    /// Gives the masked bytes, and how much of `input` they stand for.
    fn mask(&self, input: &[u8], more_to_come: bool) -> (Vec<u8>, usize) {
        let mut masked = Vec::with_capacity(input.len());
        // `settled` is where the bytes begin that are neither copied nor part of a secret.
        let mut settled = 0;
        let mut end = input.len();
        let mut group_start = 0;
        let mut group_output = 0;
        for (at, byte) in input.iter().enumerate() {
            let rest = &input[at..];
            if rest.len() > 1 && !self.openings[opening(*byte, rest[1])] {
                continue;
            }
            let found = self.by_first_byte[usize::from(*byte)].iter().find(|spelling| {
                rest.starts_with(spelling) || (more_to_come && spelling.starts_with(rest))
            });
            let Some(spelling) = found else { continue };
            let overlaps = at < settled;
            if spelling.len() > rest.len() {
                // Secrets that overlap share one mask, so they are held back together.
                if overlaps && input.len() - group_start <= MAX_HELD {
                    masked.truncate(group_output);
                    return (masked, group_start);
                }
                end = at;
                break;
            }
            if !overlaps {
                masked.extend_from_slice(&input[settled..at]);
                group_start = at;
                group_output = masked.len();
                masked.extend_from_slice(MASK.as_bytes());
            }
            settled = settled.max(at + spelling.len());
        }
        masked.extend_from_slice(&input[settled.min(end)..end]);
        (masked, end)
    }
}

/// An endless run of overlapping secrets is masked in pieces of about this size.
const MAX_HELD: usize = 64 << 10;

/// How common JSON and URL encoders would write a secret that a server echoes.
fn spellings(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let json = &quoted[1..quoted.len() - 1];
    vec![
        secret.to_owned(),
        json.to_owned(),
        json.replace('/', "\\/"),
        unicode_escaped(json, |c| !c.is_ascii()),
        unicode_escaped(json, |c| matches!(c, '<' | '>' | '&')),
        utf8_percent_encode(secret, RESERVED).to_string(),
        utf8_percent_encode(secret, RESERVED_IN_PATHS).to_string(),
        utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string(),
        utf8_percent_encode(secret, RESERVED)
            .map(|part| if part.starts_with('%') { part.to_lowercase() } else { part.to_owned() })
            .collect(),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
    ]
}

/// The part of its Base64 that is the same whatever stands around it, at each of three offsets.
fn in_base64(secret: &str) -> impl Iterator<Item = String> {
    (0..3).flat_map(|offset| {
        let bytes = [&vec![0; offset], secret.as_bytes()].concat();
        // A character holds six bits, and those at the edges also hold some of the neighbours'.
        let own = (offset * 8).div_ceil(6)..bytes.len() * 8 / 6;
        [BASE64_STANDARD, BASE64_URL_SAFE].map(|engine| engine.encode(&bytes)[own.clone()].into())
    })
}

fn unicode_escaped(text: &str, needs_escape: fn(char) -> bool) -> String {
    let escape = |c: char| -> String {
        c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
    };
    text.chars().map(|c| if needs_escape(c) { escape(c) } else { c.to_string() }).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secrets(values: &[&str]) -> Secrets {
        let secrets = Secrets::default();
        values.iter().for_each(|value| secrets.add(value));
        secrets
    }

    #[test]
    fn no_whole_byte_of_a_secret_is_left_in_base64() {
        let secrets = secrets(&["SEKRETccc333"]);
        for (before, masked) in [("", "***"), ("u", "dV***w=="), ("u:", "dTp***M=")] {
            let encoded = BASE64_STANDARD.encode(format!("{before}SEKRETccc333"));
            assert_eq!(secrets.mask(&encoded), masked);
        }
    }

    #[test]
    fn chunking_never_changes_the_result() {
        let secrets = secrets(&["token-1", "token-1-long", "long-tail", "aaaaaa"]);
        let text = "ttoken-1 token-1-long-tail token-1token-1 aaaaaaaa token-1-lo token-";
        let expected = "t*** *** ****** *** ***-lo token-";
        assert_eq!(secrets.mask(text), expected);
        for size in 1..=text.len() {
            let mut masker = secrets.masker();
            let mut out: Vec<u8> =
                text.as_bytes().chunks(size).flat_map(|chunk| masker.push(chunk)).collect();
            out.extend(masker.finish());
            assert_eq!(String::from_utf8(out).unwrap(), expected, "chunks of {size}");
        }
    }

    #[test]
    fn only_the_start_of_a_secret_is_held_back() {
        let mut masker = secrets(&["hunter22"]).masker();
        assert_eq!(masker.push(b"data: \xff\n\n"), b"data: \xff\n\n");
        assert_eq!(masker.push(b"a hunt"), b"a ");
        assert_eq!(masker.push(b"s"), b"hunts");
    }

    #[test]
    fn encoded_spellings_are_masked() {
        let secrets = secrets(&["a/b \"é&"]);
        for spelling in [
            r#"a/b \"é&"#,
            r#"a\/b \"é&"#,
            r#"a/b \"\u00e9&"#,
            r#"a/b \"é\u0026"#,
            "a%2Fb%20%22%C3%A9%26",
            "a%2fb%20%22%c3%a9%26",
            "a%2Fb+%22%C3%A9%26",
        ] {
            assert_eq!(secrets.mask(spelling), MASK, "{spelling}");
        }
    }

    #[test]
    fn json_is_masked_in_keys_and_values() {
        let masked = secrets(&["123456", "80"]).mask_json(&json!({"k123456": [123456, 80]}));
        assert_eq!(masked, json!({"k***": ["***", 80]}));
    }
}
