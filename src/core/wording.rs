//! Text for people and models to read: safe to show, short, and quoted where a shell needs it.

use std::borrow::Cow;
use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

/// Whether `word` is one of `words`, which spaces separate.
pub fn is_among(word: &str, words: &str) -> bool {
    words.split_whitespace().any(|known| known == word)
}

/// Whether a character could steer a terminal, or reorder the text around it.
pub fn is_unsafe(c: char) -> bool {
    (c.is_control() && !matches!(c, '\n' | '\t'))
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Unicode's default-ignorable characters, and the annotation controls.
pub fn is_ignorable(c: char) -> bool {
    matches!(u32::from(c),
        0xAD | 0x34F | 0x61C | 0x115F | 0x1160 | 0x17B4 | 0x17B5 | 0x180B..=0x180F
        | 0x200B..=0x200F | 0x202A..=0x202E | 0x2060..=0x206F | 0x3164 | 0xFE00..=0xFE0F
        | 0xFEFF | 0xFFA0 | 0xFFF0..=0xFFFB | 0x1BCA0..=0x1BCA3 | 0x1D173..=0x1D17A
        | 0xE0000..=0xE0FFF)
}

pub fn printable(text: &str) -> String {
    text.replace(is_unsafe, "")
}

/// One line of at most `limit` bytes and an ellipsis.
pub fn brief(text: &str, limit: usize) -> String {
    printable(&one_line(text, limit))
}

/// The same for text that will be [`spelt_out`], and so must keep what is unsafe.
pub fn one_line(text: &str, limit: usize) -> String {
    let mut line = String::new();
    for word in text.split_whitespace() {
        if line.len() + word.len() > limit {
            if line.len() < limit / 2 {
                line.push_str(&word[..word.floor_char_boundary(limit - line.len())]);
            }
            return format!("{}...", line.trim_end());
        }
        line.push_str(word);
        line.push(' ');
    }
    line.trim_end().to_owned()
}

/// A caller's word, for a message about it.
pub fn shown(word: impl AsRef<[u8]>) -> String {
    format!("`{}`", brief(&String::from_utf8_lossy(word.as_ref()), 80))
}

/// `word`, quoted for a shell where it needs to be.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@+,=".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        single_quoted(word).into()
    }
}

/// A path below `folder`, as one word for a shell.
pub fn shell_path(folder: &Path, path: impl AsRef<Path>) -> String {
    shell_word(&folder.join(path).to_string_lossy()).into_owned()
}

pub fn single_quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

/// An ending for a syntax error on this line of `text`, where the cause may be hard to see.
pub fn pasting_hint(text: &str, line: usize) -> &'static str {
    let line = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
    if line.contains(['\u{a0}', '\u{202f}', '\u{200b}']) {
        " (the line has a no-break or zero-width space: retype it)"
    } else if line.contains(['“', '”', '‘', '’']) {
        " (the line has curly quotes: type straight ones)"
    } else if line.trim_start().starts_with("```") {
        " (the line is a Markdown fence: remove it)"
    } else {
        ""
    }
}

/// `1 action`, `2 actions`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// For text that a person must see exactly: what would steer a terminal or not show is escaped.
pub fn spelt_out(text: &str) -> String {
    text.chars().map(|c| spelling(c).unwrap_or_else(|| c.into())).collect()
}

/// With `\xNN` for each byte that is not UTF-8, so that two such bytes do not look alike.
pub fn bytes_as_text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for piece in bytes.utf8_chunks() {
        text += piece.valid();
        piece.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text
}

/// The escape for a character that cannot be shown as it is.
pub fn spelling(c: char) -> Option<String> {
    match c {
        '\t' | ' '..='~' => None,
        // Hangul's fillers count as letters, and the blank of Braille as a symbol.
        _ if is_ignorable(c) || c == '\u{2800}' => Some(c.escape_unicode().to_string()),
        _ if c.is_alphanumeric() || c.escape_debug().len() == 1 => None,
        _ => Some(c.escape_debug().to_string()),
    }
}

/// `250ms`, `1h 30m`: milliseconds are dropped from ten seconds on.
pub fn duration(time: Duration) -> String {
    let millis = i64::try_from(time.as_millis()).unwrap_or(i64::MAX);
    let shown = if millis < 10_000 { millis } else { millis / 1000 * 1000 };
    format!("{:#}", jiff::SignedDuration::from_millis(shown))
}

/// In whole seconds, from one on.
pub fn took(ms: u64) -> String {
    duration(Duration::from_millis(if ms < 1000 { ms } else { ms / 1000 * 1000 }))
}

/// In the currency of the config's `prices`, which ctxfs does not know.
pub fn money(amount: f64) -> String {
    if amount >= 0.995 || amount == 0.0 {
        format!("{amount:.2}")
    } else {
        format!("{:.4}", amount.max(0.0001))
    }
}

/// Far past any use, and within what every clock can add.
const MAX_DURATION: Duration = Duration::from_hours(1000 * 366 * 24);

/// A time above zero: seconds, or such as `1h30m` and `7d`.
pub fn parse_duration(text: &str) -> Option<Duration> {
    // jiff would read `1,000s` as one second.
    if text.split(',').skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit())) {
        return None;
    }
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => {
            let span: jiff::Span = text.parse().ok()?;
            span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()?
        }
    };
    Some(time).filter(|time| !time.is_zero() && *time <= MAX_DURATION)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_shows_as_nothing_is_spelt_out() {
        assert_eq!(spelt_out("한\u{3164}\u{2800}\u{200b}é"), r"한\u{3164}\u{2800}\u{200b}é");
    }

    #[test]
    fn a_comma_in_a_number_is_ambiguous() {
        assert_eq!(parse_duration("1,000s"), None);
        assert_eq!(parse_duration("1h, 30m"), parse_duration("1.5h"));
    }
}
