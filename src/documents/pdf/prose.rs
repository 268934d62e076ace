//! Lines of running text as headings and paragraphs, with the words mended that a line's end split.

use std::collections::{HashMap, HashSet};

use super::lines::{Line, is_bullet, is_numbering};
use crate::plain_line;

/// In units of the font's size.
const PARAGRAPH_GAP: f32 = 1.65;
/// A shorter line has ended because its writer ended it.
const MIN_FULL_BYTES: usize = 28;
/// After these, a hyphen is more often the word's own than a typesetter's.
const COMPOUNDING: [&str; 12] =
    ["self", "well", "non", "long", "short", "high", "low", "full", "third", "cross", "half", "e"];

/// What the whole document says about its parts.
pub struct Style {
    body_size: f32,
    words: HashSet<String>,
}

fn word_of(text: &str) -> String {
    text.trim_matches(|letter: char| !letter.is_alphanumeric()).to_lowercase()
}

impl Style {
    pub fn of(pages: &[Vec<Line>]) -> Self {
        let mut sizes = HashMap::<u32, usize>::new();
        let mut words = HashSet::new();
        let mut goes_on = false;
        for cell in pages.iter().flatten().flat_map(|line| &line.cells) {
            *sizes.entry(cell.size.round() as u32).or_default() += cell.text.len();
            let whole =
                cell.text.split(' ').skip(goes_on.into()).filter(|word| !word.ends_with('-'));
            words.extend(whole.map(word_of));
            goes_on = cell.text.ends_with('-');
        }
        let usual = sizes.into_iter().max_by_key(|&(size, bytes)| (bytes, size));
        Self { body_size: usual.map_or(1.0, |(size, _)| size as f32), words }
    }

    pub fn is_heading(&self, line: &Line) -> bool {
        line.size >= 1.19 * self.body_size && line.text().len() < 120
    }

    /// `right` is where a full line ends.
    pub fn paragraphs(&self, lines: &[Line], right: f32) -> Vec<String> {
        let is_together = |one: &Line, next: &Line| {
            let is_split = one.cells[0].text.ends_with('-') && next.below(one) < 2.5;
            (next.below(one) < PARAGRAPH_GAP || is_split)
                && self.is_heading(one) == self.is_heading(next)
        };
        let paragraphs = lines.chunk_by(is_together).map(|lines| {
            if self.is_heading(&lines[0]) {
                let level = if lines[0].size >= 1.5 * self.body_size { "#" } else { "##" };
                return format!(
                    "{level} {}",
                    lines.iter().map(Line::text).collect::<Vec<_>>().join(" ")
                );
            }
            let mut text = plain_line(&lines[0].text());
            lines.windows(2).for_each(|pair| self.go_on(&mut text, &pair[0], &pair[1], right));
            text
        });
        paragraphs.collect()
    }

    fn go_on(&self, text: &mut String, above: &Line, line: &Line, right: f32) {
        let more = line.text();
        let first = more.split(' ').next().unwrap_or_default();
        let last = text.rsplit([' ', '\n']).next().unwrap_or_default();
        let stem = last
            .strip_suffix(['-', '\u{ad}', '‐'])
            .filter(|it| it.ends_with(char::is_alphanumeric));
        let needed = (first.chars().count() + 1) as f32 * 0.55 * line.size;
        let is_full = above.right() + needed > right && above.text().len() >= MIN_FULL_BYTES;
        match stem {
            // As in "pre- and post-sale".
            Some(_) if ["and", "or", "und", "oder"].contains(&first) => text.push(' '),
            Some(stem) if !last.ends_with('\u{ad}') && self.is_compound(stem, first) => {}
            Some(stem) => text.truncate(text.len() - (last.len() - stem.len())),
            None if is_full && !is_bullet(first) && !is_numbering(first) && first != "-" => {
                // Chinese and Japanese have no spaces.
                let is_unspaced = |it: char| ('\u{3000}'..='\u{9fff}').contains(&it);
                text.extend(
                    (!text.ends_with(is_unspaced) || !more.starts_with(is_unspaced)).then_some(' '),
                );
            }
            None => return text.extend(["\n", &plain_line(&more)]),
        }
        *text += &more;
    }

    /// Whether the hyphen between these belongs to the word.
    fn is_compound(&self, start: &str, end: &str) -> bool {
        let is_address = [start, end]
            .iter()
            .any(|it| it.contains(['@', '_']) || it.contains("://") || it.starts_with("www."));
        if is_address
            || !start.ends_with(char::is_alphabetic)
            || !end.starts_with(char::is_lowercase)
        {
            return true;
        }
        let (start, end) = (word_of(start), word_of(end));
        let has = |word: &str| self.words.contains(word);
        !has(&format!("{start}{end}"))
            && (has(&format!("{start}-{end}"))
                || start.contains('-')
                || end.len() > 3
                    && (COMPOUNDING.contains(&&*start)
                        || start.len() > 2 && has(&start) && has(&end)))
    }
}
