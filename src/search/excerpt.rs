//! The part of a passage that is worth a line of output.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::setting::{is_row, is_rule};
use super::{Hit, words};
use ctxfs_core::wording::brief;

const MAX_BYTES: usize = 240;

/// Makes the excerpts of one query's hits.
pub struct Excerpts {
    terms: HashSet<String>,
}

impl Excerpts {
    pub fn new(query: &str) -> Self {
        Self { terms: words::query_terms(query).into_iter().collect() }
    }

    /// The number of the line that best matches the query, and the text from there on.
    pub fn of(&self, hit: &Hit) -> (u32, String) {
        let matches =
            |text| HashSet::from_iter(words::terms(text)).intersection(&self.terms).count();
        let mut offset = 0;
        let starts = hit.text.split_inclusive('\n').flat_map(pieces).map(|piece| {
            offset += piece.len();
            (Reverse(matches(piece)), offset - piece.len())
        });
        let start = starts.min().map_or(0, |(_, start)| start);
        let (before, from) = hit.text.split_at(start);
        let line = hit.last_line.min(hit.line + before.matches('\n').count() as u32);
        let mark = if before.is_empty() || before.ends_with('\n') { "" } else { "..." };
        (line, format!("{mark}{}", brief(from, MAX_BYTES)))
    }
}

impl Hit {
    /// The headings of the table that this line of the file is a row of.
    pub fn header_for(&self, line: u32) -> Option<String> {
        let lines: Vec<_> =
            self.text.lines().take(line.checked_sub(self.line)? as usize + 1).collect();
        let rows = &lines[lines.iter().rposition(|it| !is_row(it)).map_or(0, |at| at + 1)..];
        if let Some(pair) = rows.windows(2).find(|pair| is_rule(pair[1])) {
            return Some(brief(pair[0], MAX_BYTES));
        }
        let (at, header) = self.setting.header.as_ref()?;
        (*at < line && (rows.len() == lines.len() || !is_row(header)))
            .then(|| brief(header, MAX_BYTES))
    }
}

/// Cuts a line that is too long to show, after sentences or else after words.
fn pieces(mut line: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let window = &line[..line.floor_char_boundary(MAX_BYTES)];
        let after = |mark: &str| Some(window.rfind(mark)? + mark.len());
        let cut =
            [". ", "。", " "].into_iter().find_map(after).filter(|_| window.len() < line.len());
        let piece;
        (piece, line) = line.split_at(cut.unwrap_or(window.len()));
        (!piece.is_empty()).then_some(piece)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(text: &str, query: &str) -> (u32, String) {
        let hit = Hit { line: 10, last_line: 12, text: text.into(), ..Hit::default() };
        Excerpts::new(query).of(&hit)
    }

    #[test]
    fn it_starts_at_the_best_line_or_else_the_first() {
        let text = "About tea\nGreen tea steeps \x1b[31mbriefly.\nThe end.";
        assert_eq!(of(text, "steeping tea"), (11, "Green tea steeps [31mbriefly. The end.".into()));
        assert_eq!(of(text, "beverage").0, 10);
    }

    #[test]
    fn a_match_far_into_a_line_is_shown() {
        let (line, text) =
            of(&format!("{}Here is a walrus.", "Nothing yet. ".repeat(50)), "walrus");
        assert!(line == 10 && text.starts_with("...") && text.contains("walrus"));
    }
}
