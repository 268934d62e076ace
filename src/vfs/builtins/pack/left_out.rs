//! The end of a pack: what it lacks, and the commands that find it.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jiff::Timestamp;

use super::Pack;
use super::item::{Item, Section, breaks_out};
use crate::builtins::search::MAX_LIMIT;
use crate::view::View;
use ctxfs_core::wording::{brief, shell_word};

/// A long task is quoted only in part, or it would use up the budget.
const MAX_TASK_BYTES: usize = 120;

pub struct Pointers {
    list_pinned: String,
    search: String,
    /// Whether there may be more matches than the pack knows of.
    is_partial: bool,
    /// How many memories the guard has kept out, and how many of those are pinned.
    marked: (usize, usize),
}

impl Pointers {
    pub fn new(
        view: &View,
        pack: &Pack,
        at: Option<Timestamp>,
        candidates: usize,
        is_partial: bool,
        marked: (usize, usize),
    ) -> Self {
        let mount = view.mount_path();
        let mut words = vec![path_word(&mount.join("tools/ctx/search"))];
        words.extend(pack.within.iter().map(|path| format!("--in {}", path_word(path))));
        words.extend(at.map(|time| format!("--at {time}")));
        words.extend(pack.rerank.then(|| "--rerank".to_owned()));
        words.push(format!("--limit {}", candidates.clamp(1, MAX_LIMIT).next_multiple_of(10)));
        let task = brief(&view.secrets().mask(&pack.task), MAX_TASK_BYTES);
        words.push(format!("-- {}", shell_word(&task)));
        let list_pinned =
            format!("grep -rli '^pinned: *true' {}", path_word(&mount.join("memory")));
        Self { list_pinned, search: words.join(" "), is_partial, marked }
    }

    pub fn ending<'a>(&self, left: impl Iterator<Item = &'a Item>) -> String {
        let (pinned, matches): (Vec<_>, Vec<_>) =
            left.partition(|item| item.section == Section::Pinned);
        let mut text = "# Left out\n".to_owned();
        // A path can hold an instruction too.
        let pointer = |label: &str, items: &[&Item]| {
            let first = items.first().filter(|item| item.marks.is_empty());
            first.map(|item| format!(", {label} {}", item.address())).unwrap_or_default()
        };
        if !pinned.is_empty() {
            let (number, first) = (pinned.len(), pointer("first", &pinned));
            text += &format!("{number} pinned{first}\n{}\n", self.list_pinned);
        }
        if let (marked @ 1.., pinned) = self.marked {
            let pinned =
                if pinned > 0 { format!(", {pinned} of them pinned") } else { String::new() };
            text += &format!(
                "{marked} marked in memory{pinned}; pack --marked takes those too, and marks this run\n"
            );
        }
        let more = if self.is_partial { "+" } else { "" };
        text += &match matches.first() {
            Some(_) => format!("{}{more} matching{}\n", matches.len(), pointer("best", &matches)),
            None if self.is_partial => "Weaker matches\n".to_owned(),
            None => "No other match\n".to_owned(),
        };
        text + &self.search + "\n"
    }
}

/// A word for a shell that stays on one line, whatever the path holds.
fn path_word(path: &Path) -> String {
    if let Some(text) = path.to_str().filter(|text| !text.contains(breaks_out)) {
        return shell_word(text).into_owned();
    }
    let spell = |byte: &u8| match byte {
        b'/' | b'.' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(*byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("$'{}'", path.as_os_str().as_bytes().iter().map(spell).collect::<String>())
}
