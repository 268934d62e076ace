//! Running headers and footers, which are kept only where they first stand.

use std::collections::{HashMap, HashSet};

use super::lines::Line;

const MIN_PAGES: usize = 3;
/// A line that is closer than this to the next belongs to the text, as a table's headings do.
const APART: f32 = 2.2;
/// In points from the foot. A last line that is higher up is where the text ends.
const MARGIN: f32 = 110.0;
const WORDS_FOR_PAGE: [&str; 8] =
    ["page", "p.", "seite", "página", "pagina", "side", "sida", "стр."];

/// A line goes only if it repeats exactly, but for its page's number.
pub fn drop_repeats(pages: &mut [Vec<Line>]) {
    let mut counts = HashMap::<_, usize>::new();
    for (lines, number) in pages.iter().zip(1..) {
        at_edges(lines, number)
            .into_iter()
            .for_each(|(_, key)| *counts.entry(key).or_default() += 1);
    }
    // Where pages differ, as invoices do in their totals, each says its own.
    let mut heights = HashMap::<i32, usize>::new();
    counts.keys().for_each(|(height, _)| *heights.entry(*height).or_default() += 1);
    let needed = MIN_PAGES.max(pages.len() / 3);
    let mut seen = HashSet::new();
    for (lines, number) in pages.iter_mut().zip(1..) {
        for (at, key) in at_edges(lines, number) {
            let is_only_number = !key.1.contains(char::is_alphanumeric);
            if counts[&key] >= needed
                && heights[&key.0] == 1
                && (is_only_number || !seen.insert(key))
            {
                lines.remove(at);
            }
        }
    }
}

/// The last and the first line, if they stand apart: each with its height and its text.
fn at_edges(lines: &[Line], number: usize) -> Vec<(usize, (i32, String))> {
    let [first, second, ..] = lines else { return Vec::new() };
    let last = lines.len() - 1;
    let edges = [(last, lines[last].below(&lines[last - 1])), (0, second.below(first))];
    let apart =
        edges.into_iter().filter(|(at, gap)| *gap > APART && (*at == 0 || lines[*at].y < MARGIN));
    apart
        .map(|(at, _)| (at, (lines[at].y.round() as i32, without_number(&lines[at], number))))
        .collect()
}

/// "Invoice 2" on the second page is not its number.
fn without_number(line: &Line, number: usize) -> String {
    let number = number.to_string();
    let mut key = String::new();
    for cell in &line.cells {
        let mut before = String::new();
        for word in cell.text.split(' ') {
            let is_number = word.split('/').next() == Some(&number)
                && (!before.contains(char::is_alphanumeric) || WORDS_FOR_PAGE.contains(&&*before));
            let stands_alone = !before.is_empty()
                || !cell.text.contains(char::is_alphabetic)
                || cell.text.contains(" of ");
            key += if is_number && stands_alone { &word[number.len()..] } else { word };
            key.push(' ');
            before = word.to_lowercase();
        }
    }
    key
}
