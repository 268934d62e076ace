//! Keeps passwords and tokens that pass through a call out of its records. The config never named
//! them, so they are told by the name that they stand under.

use std::collections::VecDeque;
use std::ops::Range;

use heck::ToSnakeCase;
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{CONTENT_FIELDS, Encoded, hex};
use crate::secret::{MASK, MIN_SECRET_BYTES};
use crate::wording::is_among;

const ENDINGS: &str = "password passwd passphrase secret token secret_key private_key api_key \
    apikey access_key authorization cookie jwt";
const PASSWORDS: [&str; 4] = ["password", "passwd", "passphrase", "pwd"];
/// These may follow the name proper.
const SUFFIXES: [&str; 4] = ["_confirmation", "_confirm", "_again", "_string"];
/// Tokens of these kinds mark a place or a request, and open nothing.
const HARMLESS: &str = "page next prev previous continuation pagination paging sync cursor resume \
    idempotency request start skip delta stop eos bos pad";
const MAX_NAME_BYTES: usize = 64;
/// A PIN has no fewer.
const MIN_PASSWORD_BYTES: usize = 4;
/// How far back a quote is looked for that another closes.
const MAX_QUOTED_BYTES: usize = 4 << 10;
const MAX_REMEMBERED: usize = 64;

/// The latest that one agent has used or been given, which it may go on to use under no name.
#[derive(Default)]
pub struct Passwords(VecDeque<String>);

impl Passwords {
    pub fn remember(&mut self, value: &str) {
        if (MIN_PASSWORD_BYTES..16 << 10).contains(&value.len())
            && !self.0.iter().any(|it| it == value)
        {
            self.0.push_front(value.to_owned());
            self.0.truncate(MAX_REMEMBERED);
        }
    }

    pub fn conceal(&mut self, mut record: Encoded) -> Encoded {
        for (_, value) in
            record.fields.iter_mut().filter(|(key, _)| CONTENT_FIELDS.contains(&key.as_str()))
        {
            self.in_json(value, "");
        }
        let Some(blob) = &mut record.blob else { return record };
        let Ok(text) = str::from_utf8(&blob.bytes) else { return record };
        let concealed = self.in_text(text);
        if concealed != text {
            let is_args = record.fields.get("args_sha256").is_some_and(|hash| *hash == blob.sha256);
            let prefix = if is_args { "args_" } else { "" };
            blob.sha256 = hex(&Sha256::digest(&concealed));
            blob.bytes = concealed.into_bytes();
            record.fields.insert(format!("{prefix}sha256"), blob.sha256.clone().into());
            record.fields.insert(format!("{prefix}bytes"), blob.bytes.len().into());
        }
        record
    }

    fn in_json(&mut self, value: &mut Value, name: &str) {
        match value {
            Value::String(text) if !text.is_empty() && is_password(name, text) => {
                self.remember_if_distinct(text);
                *text = MASK.into();
            }
            Value::Number(_) if takes_numbers(name) => *value = MASK.into(),
            Value::String(text) => *text = self.in_text(text),
            Value::Array(items) => {
                let mut flag = None;
                for item in items {
                    let word = item.as_str().filter(|it| it.starts_with("--")).map(str::to_owned);
                    let named = flag.take().filter(|_| word.is_none());
                    self.in_json(item, named.as_deref().unwrap_or(name));
                    flag = word;
                }
            }
            Value::Object(members) => {
                for (inner, it) in members {
                    self.in_json(it, if inner == "value" { name } else { inner });
                }
            }
            _ => {}
        }
    }

    pub fn in_text(&mut self, text: &str) -> String {
        let mut concealed = String::new();
        let mut at = 0;
        while let Some(value) = next_value(text, at) {
            self.remember_if_distinct(&text[value.clone()]);
            concealed.extend([&text[at..value.start], MASK]);
            at = value.end;
        }
        concealed += &text[at..];
        self.0.iter().fold(concealed, |text, known| match text.contains(known) {
            true if known.len() < MIN_SECRET_BYTES => without_word(&text, known),
            true => text.replace(known, MASK),
            false => text,
        })
    }

    /// A plain word would be masked wherever it stands.
    fn remember_if_distinct(&mut self, value: &str) {
        if value.contains(|c: char| c.is_ascii_digit())
            && value.contains(char::is_alphabetic)
            && !value.contains(' ')
            && value.len() >= MIN_SECRET_BYTES
        {
            self.remember(value);
        }
    }
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn without_word(text: &str, word: &str) -> String {
    let words = text.split_inclusive(|c: char| c.is_whitespace() || "=\"';".contains(c));
    let masked = words.map(|it| match it.strip_prefix(word) {
        Some(rest) if rest.len() <= 1 && !rest.starts_with(char::is_alphanumeric) => {
            format!("{MASK}{rest}")
        }
        _ => it.to_owned(),
    });
    masked.collect()
}

/// In snake case and without a suffix, if it is the name of a password or a token.
fn plain_name(name: &str) -> Option<String> {
    let last = name.as_bytes().last()?.to_ascii_lowercase();
    if name.len() > MAX_NAME_BYTES || !b"detnymg".contains(&last) || name.contains(['=', ' ']) {
        return None;
    }
    let snake = name.to_snake_case();
    let plain = SUFFIXES.iter().find_map(|suffix| snake.strip_suffix(suffix)).unwrap_or(&snake);
    let is_harmless = match plain.split('_').collect::<Vec<_>>()[..] {
        ["has" | "is", ..] => true,
        [.., kind, "token"] => is_among(kind, HARMLESS),
        // The shell's are folders.
        _ => ["PWD", "OLDPWD"].contains(&name),
    };
    let is_named = ENDINGS.split_whitespace().chain(PASSWORDS).any(|end| plain.ends_with(end));
    (is_named && !is_harmless).then(|| plain.to_owned())
}

/// A bare `token` may also be a currency's, or that of "invalid token: expired".
fn is_password(name: &str, value: &str) -> bool {
    let is_word = value.len() <= 10 && value.chars().all(char::is_alphabetic);
    plain_name(name).is_some_and(|plain| plain != "token" || name.starts_with("--") || !is_word)
}

fn takes_numbers(name: &str) -> bool {
    plain_name(name).is_some_and(|plain| PASSWORDS.iter().any(|end| plain.ends_with(end)))
}

/// The next value from `at` on that stands as in `"token": "X"`, `token=X`, `--token X`,
/// `<token>X</token>` or `://user:X@`.
fn next_value(text: &str, mut at: usize) -> Option<Range<usize>> {
    loop {
        let start = at + text[at..].find(is_name_char)?;
        at = text[start..].find(|c| !is_name_char(c)).map_or(text.len(), |length| start + length);
        let before = &text[..start];
        let name = &text[start..at];
        let rest = &text[at..];
        let enclosed = |end: char, is_allowed: fn(char) -> bool| {
            let length = rest[1..].find(|c| c == end || !is_allowed(c))?;
            let value = &rest[1..=length];
            (rest[1 + length..].starts_with(end) && !is_blank(value))
                .then_some(at + 1..at + 1 + length)
        };
        let found = if before.ends_with("://") && rest.starts_with(':') {
            enclosed('@', |c| !c.is_whitespace() && !"/\"'".contains(c))
        } else if before.ends_with('<') && rest.starts_with('>') {
            plain_name(name).and_then(|_| enclosed('<', |c| c != '\n'))
        } else {
            assigned(text, name, rest)
        };
        if found.is_some() {
            return found;
        }
    }
}

/// `rest` is what follows `name` in `text`.
fn assigned(text: &str, name: &str, rest: &str) -> Option<Range<usize>> {
    // JSON inside JSON has backslashes before its quotes.
    let after_name = rest.trim_start_matches(['\\', '"', '\'']).trim_start_matches(' ');
    let is_flag = name.starts_with("--");
    let value = match after_name.strip_prefix([':', '=']) {
        Some(value) => value.trim_start_matches(' '),
        None if is_flag && rest.starts_with(' ') => rest.trim_start_matches(' '),
        None => return None,
    };
    plain_name(name)?;
    let offset = text.len() - value.len();
    let range = if value.trim_start_matches('\\').starts_with(['"', '\'']) {
        quoted(&text[..offset], value)?
    } else if rest.starts_with(':') {
        header_value(value)?
    } else if is_flag
        || after_name.starts_with('=') && !value.starts_with('=')
        || takes_numbers(name) && value.starts_with(|c: char| c.is_ascii_digit())
    {
        let ends = |c: char| c.is_whitespace() || "&;|,\"'\\)}".contains(c);
        Some(0..value.find(ends).unwrap_or(value.len()))
            .filter(|it| !is_code(&value[it.clone()]))?
    } else {
        return None;
    };
    let found = &value[range.clone()];
    (!is_blank(found) && is_password(name, found)).then(|| offset + range.start..offset + range.end)
}

/// Where the content of the string at the start of `text` lies.
fn quoted(before: &str, text: &str) -> Option<Range<usize>> {
    let escapes = text.len() - text.trim_start_matches('\\').len();
    let quote = text[escapes..].chars().next()?;
    let start = escapes + 1;
    let content = &text[start..][..quotes(&text[start..], quote, escapes).next()? - escapes];
    // In `grep "token=" f; echo "done"`, the quote after the name closes a string.
    let is_between_strings = || {
        let near =
            &before[before.ceil_char_boundary(before.len().saturating_sub(MAX_QUOTED_BYTES))..];
        quotes(near.rsplit('\n').next().unwrap_or(near), quote, escapes).count() % 2 == 1
    };
    let is_several_lines = content.contains('\n') && !content.starts_with("-----");
    let is_other = is_several_lines || content.contains(' ') && is_between_strings();
    (!is_other).then_some(start..start + content.len())
}

/// Where quotes stand that are escaped as deeply as one with `escapes` backslashes.
fn quotes(text: &str, quote: char, escapes: usize) -> impl Iterator<Item = usize> {
    let backslashes = |at: usize| at - text[..at].trim_end_matches('\\').len();
    let all = text.match_indices(quote).map(|(at, _)| at);
    all.filter(move |at| backslashes(*at) % (2 * escapes + 2) == escapes)
}

fn header_value(text: &str) -> Option<Range<usize>> {
    let line = text[..text.find(['\n', '\r', '"', '\'', '\\']).unwrap_or(text.len())].trim_end();
    let scheme = ["Bearer ", "Basic ", "token "].into_iter().find(|it| line.starts_with(it));
    let value = &line[scheme.map_or(0, str::len)..];
    (!value.contains(' ') && !is_code(value)).then_some(line.len() - value.len()..line.len())
}

/// Such as `get_token(user)` or `Optional[str]`.
fn is_code(value: &str) -> bool {
    value
        .trim_start_matches(|c: char| c.is_ascii_alphabetic() || "_.".contains(c))
        .starts_with(['(', '['])
}

/// What a shell would run or expand is no password either.
fn is_blank(value: &str) -> bool {
    ["true", "false", "null"].contains(&value)
        || !value.contains(char::is_alphanumeric)
        || ["--", "${"].iter().any(|start| value.starts_with(start))
        || value.contains("$(")
        || value.contains('`')
        || value.strip_prefix('$').is_some_and(|name| name.chars().all(is_name_char))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_masked_by_the_name_before_it() {
        for (text, expected) in [
            (r#"{"access_token": "a\"b", "type":"x"}"#, r#"{"access_token": "***", "type":"x"}"#),
            (
                r#""{\"clientSecret\":\"a\\\"b\",\"n\":1}""#,
                r#""{\"clientSecret\":\"***\",\"n\":1}""#,
            ),
            ("access_token=abc&scope=x", "access_token=***&scope=x"),
            ("login --password 'a b' --user ann", "login --password '***' --user ann"),
            ("Authorization: Bearer abc\nAccept: x", "Authorization: Bearer ***\nAccept: x"),
            (
                "page_access_token=a --password-confirmation b",
                "page_access_token=*** --password-confirmation ***",
            ),
            (
                r#"{"password":1234,"SecretString":"a b"}"#,
                r#"{"password":***,"SecretString":"***"}"#,
            ),
            (
                "password = a\npostgres://u:b@h/d <pwd>c</pwd>",
                "password = ***\npostgres://u:***@h/d <pwd>***</pwd>",
            ),
            ("token=k3y-v4lue; echo k3y-v4lue", "token=***; echo ***"),
        ] {
            assert_eq!(Passwords::default().in_text(text), expected);
        }
    }

    #[test]
    fn a_short_password_is_masked_only_as_a_whole_word() {
        let mut passwords = Passwords::default();
        passwords.remember("9917");
        assert_eq!(passwords.in_text("x --pin 9917; echo 199170"), "x --pin ***; echo 199170");
    }

    #[test]
    fn the_rest_stays() {
        for text in [
            r#"{"nextPageToken":"abc","max_tokens":"5","token":null,"token_type":"bearer"}"#,
            r#"login --password "$(cat file)" --token $T --secret --verbose"#,
            "The password: it must be long. é",
            r#"grep -c "password=" f; rm x; echo "Enter token: "; rm y; echo "ok""#,
            "if password==other: token=get_token(user)\ndef f(password: Optional[str]):",
            r#"invalid token: expired\n{"token":"USDC"} http://h:80/a@b PWD=/tmp"#,
        ] {
            assert_eq!(Passwords::default().in_text(text), text);
        }
    }
}
