//! What plain text would lose, as characters that Unicode sets aside for a program's own use.
//! They can be put into a document before a library reads it, and come out at the other end.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Superscript,
    Subscript,
    Inserted,
    Deleted,
    Struck,
    Hidden,
    /// The page, sheet or slide that begins here.
    Place,
}

/// Holds a cell's place, and is not written out.
pub const FILLER: char = '\u{fdef}';

const FIRST: u32 = 0xFDD0;
const ALL: [Mark; 7] = [
    Mark::Superscript,
    Mark::Subscript,
    Mark::Inserted,
    Mark::Deleted,
    Mark::Struck,
    Mark::Hidden,
    Mark::Place,
];
/// Those that Unicode has both raised and lowered.
const LEVEL: &str = "0123456789+-−=()";
const RAISED: &str = "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾";
const LOWERED: &str = "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎";

impl Mark {
    pub fn open(self) -> char {
        char::from_u32(FIRST + 2 * self as u32).unwrap_or(FILLER)
    }

    pub fn close(self) -> char {
        char::from_u32(FIRST + 2 * self as u32 + 1).unwrap_or(FILLER)
    }

    pub fn around(self, text: &str) -> String {
        format!("{}{text}{}", self.open(), self.close())
    }

    fn tags(self) -> (&'static str, &'static str) {
        match self {
            Self::Superscript => ("<sup>", "</sup>"),
            Self::Subscript => ("<sub>", "</sub>"),
            Self::Inserted => ("<ins>", "</ins>"),
            Self::Deleted => ("<del>", "</del>"),
            Self::Struck => ("~~", "~~"),
            Self::Hidden => ("<hidden>", "</hidden>"),
            Self::Place => ("<!-- ", " -->"),
        }
    }

    /// `text` in characters that need no tags, if there are such.
    fn spelt(self, text: &str) -> Option<String> {
        let shifted = match self {
            _ if text.trim().is_empty() => return Some(text.to_owned()),
            Self::Superscript => RAISED,
            Self::Subscript => LOWERED,
            _ => return None,
        };
        let shift = |letter| shifted.chars().nth(LEVEL.chars().position(|it| it == letter)?);
        text.chars().map(shift).collect()
    }
}

pub fn is_mark(letter: char) -> bool {
    ('\u{fdd0}'..=FILLER).contains(&letter)
}

pub fn comment(author: &str, text: &str) -> String {
    let by =
        if author.trim().is_empty() { String::new() } else { format!(" by {}", author.trim()) };
    format!(" [Comment{by}: {}]", text.split_whitespace().collect::<Vec<_>>().join(" "))
}

pub fn write_out(marked: &str) -> String {
    let mut text = marked.replace(FILLER, "");
    if !text.contains(is_mark) {
        return text;
    }
    // A program may have split one stretch of text into many.
    for mark in ALL.into_iter().rev().filter(|mark| *mark != Mark::Place) {
        text = text.replace(&String::from_iter([mark.close(), mark.open()]), "");
    }
    for mark in ALL {
        let (start, end) = mark.tags();
        let mut parts = text.split(mark.open());
        let mut written = parts.next().unwrap_or_default().replace(mark.close(), end);
        for part in parts {
            let spelt = part
                .split_once(mark.close())
                .and_then(|(inner, rest)| Some(mark.spelt(inner)? + rest));
            written +=
                &spelt.unwrap_or_else(|| format!("{start}{part}")).replace(mark.close(), end);
        }
        text = written;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_are_shifted_and_all_else_is_tagged() {
        let up = |text| Mark::Superscript.around(text);
        let text = format!("10{}{} 1{} {}", up("-"), up("6"), up("st"), Mark::Deleted.around("30"));
        assert_eq!(write_out(&text), "10⁻⁶ 1<sup>st</sup> <del>30</del>");
    }
}
