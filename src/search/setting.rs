//! What a passage does not say itself: its page, sheet or slide, and the headings of its table.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use ctxfs_core::wording::brief;

const MAX_HEADER_BYTES: usize = 500;
const PLACES: [&str; 3] = ["page ", "sheet ", "slide "];
/// So many lines of a CSV file are looked at to find its headings.
const FIRST_LINES: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    /// Such as `page 2`.
    pub place: Option<String>,
    /// The headings of the table that the passage begins in, or in a CSV file reaches, with their line.
    pub header: Option<(u32, String)>,
}

/// Follows a text from one passage to the next.
pub struct Reader {
    pub is_csv: bool,
    setting: Setting,
}

/// The place that a twin's line marks the start of.
pub fn place_in(line: &str) -> Option<&str> {
    let place = line.strip_prefix("<!-- ")?.trim_end().strip_suffix(" -->")?;
    PLACES.iter().any(|kind| place.starts_with(kind)).then_some(place)
}

pub fn is_row(line: &str) -> bool {
    line.starts_with('|')
}

/// The line that parts a Markdown table's headings from its rows.
pub fn is_rule(line: &str) -> bool {
    is_row(line) && line.contains('-') && line.trim_end().chars().all(|it| "|-: ".contains(it))
}

impl Reader {
    pub fn new(name: &Path, text: &str) -> Self {
        let is_csv = name
            .extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("csv") || end.eq_ignore_ascii_case("tsv"));
        Self {
            is_csv,
            setting: Setting { place: None, header: is_csv.then(|| csv_header(text)).flatten() },
        }
    }

    /// Gives the setting of the passage that starts at `line`. `gap` is the text since the last one.
    pub fn next(&mut self, gap: &str, line: u32, passage: &str) -> Setting {
        if self.is_csv {
            return self.setting.clone();
        }
        if gap.matches('\n').count() > 1 || gap.contains('\n') && !is_row(passage) {
            self.setting.header = None;
        }
        if let Some(place) = passage.lines().next().and_then(place_in) {
            self.setting.place = Some(brief(place, MAX_HEADER_BYTES));
        }
        let own = self.setting.clone();
        let lines: Vec<_> = passage.lines().collect();
        for (pair, number) in lines.windows(2).zip(line..) {
            if is_rule(pair[1]) {
                self.setting.header = Some((number, brief(pair[0], MAX_HEADER_BYTES)));
            } else if !is_row(pair[1]) {
                self.setting.header = None;
            }
        }
        own
    }
}

/// A title or a blank line may come before it, with fewer fields than the rows have.
fn csv_header(text: &str) -> Option<(u32, String)> {
    let fields = |line: &str| {
        let unquoted =
            line.split('"').enumerate().map(|(at, it)| if at % 2 == 0 { it } else { "x" });
        unquoted
            .collect::<String>()
            .split([',', ';', '\t', '|'])
            .filter(|it| !it.trim().is_empty())
            .count()
    };
    let lines: Vec<_> = text.lines().take(FIRST_LINES).map(|line| (fields(line), line)).collect();
    let mut counts = HashMap::<_, usize>::new();
    lines.iter().filter(|it| it.0 > 0).for_each(|it| *counts.entry(it.0).or_default() += 1);
    let (usual, _) = counts.into_iter().max_by_key(|&(fields, count)| (count, fields))?;
    // Decimal commas add fields to a row, and an empty corner takes one from the headings.
    let is_header = |(fields, line): &(usize, &str)| {
        *fields >= usual.div_ceil(2).max(usual.min(2)) && !line.starts_with('#')
    };
    let at = lines.iter().position(is_header)?;
    // Headings of groups of columns have those of the columns below them.
    let is_second = |(fields, line): &&(usize, &str)| {
        lines[at].0 + 1 < *fields && !line.contains(|it: char| it.is_ascii_digit())
    };
    Some(match lines.get(at + 1).filter(is_second) {
        Some((_, second)) => {
            (at as u32 + 2, brief(&format!("{} / {second}", lines[at].1), MAX_HEADER_BYTES))
        }
        None => (at as u32 + 1, brief(lines[at].1, MAX_HEADER_BYTES)),
    })
}
