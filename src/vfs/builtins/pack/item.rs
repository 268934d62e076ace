//! Passages, and how they are printed. No line of a pack starts with a file's text, so none can
//! pose as a heading or an item.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use crate::builtins::labels;
use ctxfs_core::marks::Marks;
use ctxfs_core::wording::is_unsafe;
use ctxfs_search::{Hit, Setting};

/// From a passage's last line to its neighbour's first. A blank line may lie between.
const NEIGHBOURING: u32 = 2;

/// In the order of printing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Section {
    Pinned,
    Memories,
    Passages,
    Tools,
}

impl Section {
    pub fn heading(self) -> &'static str {
        match self {
            Self::Pinned => "# Pinned\n",
            Self::Memories => "# Memories\n",
            Self::Passages => "# Passages\n",
            Self::Tools => "# Tools\n",
        }
    }
}

/// A passage of a file, several neighbouring ones, or an action's usage.
#[derive(Clone)]
pub struct Item {
    pub section: Section,
    /// From the mount's root.
    pub path: PathBuf,
    /// Those that showing it gives.
    pub marks: Marks,
    /// The heading that a memory stands under: its day and its author.
    pub heading: String,
    /// What goes before its text.
    flags: String,
    absolute: String,
    setting: Setting,
    /// Those of its first and last passage. A long line has many.
    ordinals: (usize, usize),
    /// Those that are not blank, with their numbers. There is at least one.
    lines: Vec<(u32, String)>,
}

impl Item {
    /// Gives none for a blank text.
    pub fn new(section: Section, mount: &Path, hit: &Hit, text: &str) -> Option<Self> {
        let path = &hit.path;
        let line = hit.line;
        let ordinals = (hit.ordinal, hit.ordinal);
        let lines = text.lines().map(|line| line.replace(breaks_out, " ").trim_end().to_owned());
        let lines: Vec<_> = (line..).zip(lines).filter(|(_, line)| !line.is_empty()).collect();
        let mut absolute = String::new();
        for c in mount.join(path).to_string_lossy().chars() {
            if breaks_out(c) { absolute.extend(c.escape_default()) } else { absolute.push(c) }
        }
        (!lines.is_empty()).then(|| Self {
            section,
            path: path.to_owned(),
            marks: hit.marks,
            heading: hit.origin.iter().map(|it| format!("## {}\n", labels::day(it))).collect(),
            flags: labels::doubt(hit) + if hit.is_older { "[a newer one is similar] " } else { "" },
            absolute,
            setting: hit.setting.clone(),
            ordinals,
            lines,
        })
    }

    pub fn line(&self) -> u32 {
        self.lines[0].0
    }

    pub fn last_line(&self) -> u32 {
        self.lines[self.lines.len() - 1].0
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.absolute, self.line())
    }

    pub fn text(&self) -> String {
        self.lines.iter().flat_map(|(_, line)| [line, "\n"]).collect()
    }

    pub fn is_beside(&self, other: &Self) -> bool {
        (self.section, &self.path) == (other.section, &other.path)
            && self.setting.place == other.setting.place
            && (self.ordinals.1 + 1 == other.ordinals.0 || other.ordinals.1 + 1 == self.ordinals.0)
            && self.line() <= other.last_line().saturating_add(NEIGHBOURING)
            && other.line() <= self.last_line().saturating_add(NEIGHBOURING)
    }

    /// As it is printed when it follows a neighbour.
    pub fn continuation(&self) -> String {
        format!("{}| {}", self.line(), Body(&self.lines))
    }

    /// About the first `bytes` of it, and a mark.
    pub fn start(&self, mut bytes: usize) -> Self {
        let mut lines = Vec::new();
        for (number, line) in &self.lines {
            if line.len() >= bytes {
                let kept = &line[..line.floor_char_boundary(bytes)];
                let whole_words = kept.rfind(' ').filter(|end| *end > bytes / 2);
                lines.push((
                    *number,
                    format!("{} [...]", &kept[..whole_words.unwrap_or(kept.len())]),
                ));
                break;
            }
            bytes -= line.len();
            lines.push((*number, line.clone()));
        }
        Self { lines, ..self.clone() }
    }

    fn absorb(&mut self, later: &Self) {
        self.lines.extend_from_slice(&later.lines);
        self.ordinals.1 = later.ordinals.1;
    }
}

impl Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.address(), self.flags)?;
        if let Some(place) = &self.setting.place {
            write!(f, "[{place}] ")?;
        }
        if let Some((_, header)) = self.setting.header.as_ref().filter(|(at, _)| *at < self.line())
        {
            write!(f, "[columns: {header}] ")?;
        }
        write!(f, "{}", Body(&self.lines))
    }
}

/// Each line but the first follows a bar, and its number too where lines were skipped.
struct Body<'a>(&'a [(u32, String)]);

impl Display for Body<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut previous = None;
        for (number, line) in self.0 {
            match previous.replace(*number) {
                None => writeln!(f, "{line}"),
                Some(previous) if previous + 1 == *number => writeln!(f, "| {line}"),
                Some(_) => writeln!(f, "{number}| {line}"),
            }?;
        }
        Ok(())
    }
}

/// Whether a character could end a line for some reader, or steer a terminal.
pub fn breaks_out(c: char) -> bool {
    is_unsafe(c) || matches!(c, '\n' | '\u{2028}' | '\u{2029}')
}

/// Joins neighbours and sorts by section. Files keep the order in which they first come.
pub fn arrange<'a>(passages: impl Iterator<Item = &'a Item>) -> Vec<Item> {
    let mut passages: Vec<_> = passages.collect();
    let mut ranks = HashMap::new();
    for (rank, passage) in passages.iter().copied().enumerate() {
        ranks.entry(&passage.path).or_insert(rank);
    }
    passages.sort_by_key(|it| (it.section, ranks[&it.path], it.line(), it.ordinals));
    let mut items: Vec<Item> = Vec::new();
    for passage in passages {
        match items.last_mut() {
            Some(last) if last.is_beside(passage) => last.absorb(passage),
            _ => items.push(passage.clone()),
        }
    }
    items
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printed(passages: &[(usize, u32, &str)]) -> Vec<String> {
        let item = |&(ordinal, line, text): &(usize, u32, &str)| {
            let path = "a\nb".into();
            let hit = Hit { path, line, last_line: line, ordinal, ..Hit::default() };
            Item::new(Section::Passages, "/m".as_ref(), &hit, text).unwrap()
        };
        let passages: Vec<_> = passages.iter().map(item).collect();
        arrange(passages.iter()).iter().map(Item::to_string).collect()
    }

    #[test]
    fn neighbours_are_joined_and_keep_their_line_numbers() {
        assert_eq!(
            printed(&[(1, 4, "four\r\nfive"), (4, 9, "nine"), (0, 1, "one\ntwo"), (2, 6, "six")]),
            ["/m/a\\nb:1: one\n| two\n4| four\n| five\n| six\n", "/m/a\\nb:9: nine\n"]
        );
    }

    #[test]
    fn the_pieces_of_a_long_line_keep_their_order_and_their_gaps() {
        assert_eq!(
            printed(&[(8, 1, "last"), (0, 1, "first"), (7, 1, "late")]),
            ["/m/a\\nb:1: first\n", "/m/a\\nb:1: late\n1| last\n"]
        );
    }
}
