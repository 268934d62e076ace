//! The READMEs under `tools/`: a line for each thing in the folder, while that stays short.

use std::collections::HashSet;
use std::path::Path;

use super::{SourceActions, Toolbox, subjects};
use ctxfs_core::action::{Action, Effect};
use ctxfs_core::wording::{brief, count, shell_path};

const MAX_BYTES: usize = 4000;
/// A list of groups has no other place, so it may be longer, and its summaries are cut to fit.
const MAX_GROUPS_BYTES: usize = 6000;
const GROUP_WIDTHS: [usize; 4] = [usize::MAX, 80, 55, 35];

/// A name, what is always said of it, and the summary that is said where there is room.
struct Line {
    name: String,
    note: String,
    summary: String,
}

pub fn of_sources(toolbox: &Toolbox) -> String {
    let by_source = toolbox.by_source();
    let listed = by_source.iter().map(|(name, offered)| Line {
        name: format!("{name}/"),
        note: count(offered.actions().count(), "action"),
        summary: offered.catalog.summary.clone(),
    });
    let failed = toolbox.failed_sources().into_iter().map(|name| Line {
        name: name.to_string(),
        note: "unavailable; state/sources.json says why".into(),
        summary: String::new(),
    });
    let actions = by_source.values().map(|offered| offered.actions().count()).sum();
    let totals = format!("{} from {}", count(actions, "action"), count(by_source.len(), "source"));
    let head = "# tools\n\nEach source has a README.md. `cat` an action to see its help.\n\n";
    fit(head, &listed.chain(failed).collect::<Vec<_>>(), &totals, &toolbox.mount, "tools")
}

/// For a group, or with an empty `group` for the source.
pub fn of_actions(mount: &Path, source: &str, offered: &SourceActions, group: &str) -> String {
    let summary_of = |group: &str| {
        let described = offered.catalog.group_summaries.iter().find(|(name, _)| name == group);
        let derived = || offered.groups.get(group).map(subjects::of_group);
        described.map(|(_, summary)| summary.clone()).or_else(derived).unwrap_or_default()
    };
    let actions = offered.groups.get(group).into_iter().flat_map(|group| group.values());
    let mut lines: Vec<_> = actions.map(|action| line_for(action)).collect();
    let (path, summary, totals) = if group.is_empty() {
        lines.extend(offered.named_groups().map(|(name, actions)| Line {
            name: format!("{name}/"),
            note: count(actions.len(), "action"),
            summary: summary_of(name),
        }));
        let mut totals = count(offered.actions().count(), "action");
        if let groups @ 1.. = offered.named_groups().count() {
            totals += &format!(" in {}", count(groups, "group"));
        }
        (format!("tools/{source}"), offered.catalog.summary.clone(), totals)
    } else {
        (format!("tools/{source}/{group}"), summary_of(group), count(lines.len(), "action"))
    };
    let head = match &*summary {
        "" => format!("# {path}\n\n"),
        _ => format!("# {path}\n\n{summary}\n\n"),
    };
    let readme = fit(&head, &lines, &totals, mount, &path);
    match instructions(offered) {
        text if text.is_empty() || !group.is_empty() => readme,
        text => format!("{readme}\n## What the server says\n\n{text}"),
    }
}

/// Without the lines that name an action which the agent does not have.
fn instructions(offered: &SourceActions) -> String {
    let listed: HashSet<_> = offered.actions().map(|action| &*action.origin).collect();
    let all = offered.catalog.actions.iter().map(|action| &*action.origin);
    let absent = all.chain(offered.catalog.excluded.iter().map(String::as_str));
    let absent: HashSet<_> = absent.filter(|origin| !listed.contains(origin)).collect();
    let is_shown = |line: &&str| {
        let mut words = line.split(|c: char| !c.is_alphanumeric() && !"_-./".contains(c));
        !words.any(|word| absent.contains(word.trim_end_matches('.')))
    };
    offered.catalog.instructions.lines().filter(is_shown).flat_map(|line| [line, "\n"]).collect()
}

fn line_for(action: &Action) -> Line {
    let note = match action.effect {
        Effect::Read => String::new(),
        effect => effect.to_string(),
    };
    Line { name: action.name.clone(), note, summary: action.summary.clone() }
}

fn fit(head: &str, lines: &[Line], totals: &str, mount: &Path, path: &str) -> String {
    let has_groups = lines.iter().any(|line| line.name.ends_with('/'));
    let (limit, widths) = if has_groups {
        (MAX_GROUPS_BYTES, &GROUP_WIDTHS[..])
    } else {
        (MAX_BYTES, &GROUP_WIDTHS[..1])
    };
    let whole = |width: &usize| {
        lines.iter().fold(head.to_owned(), |text, line| text + &line.to_text(*width))
    };
    if let Some(text) = widths.iter().map(whole).find(|text| text.len() <= limit) {
        return text;
    }
    let [search, folder] = ["tools/ctx/search", path].map(|path| shell_path(mount, path));
    format!(
        "{head}{totals}: too many to describe here. `ls` names them, \
         and this finds one:\n\n    {search} 'WHAT TO DO' --in {folder}\n"
    )
}

impl Line {
    fn to_text(&self, width: usize) -> String {
        let note = if self.note.is_empty() { String::new() } else { format!(" ({})", self.note) };
        let colon = if self.summary.is_empty() { "" } else { ": " };
        format!("- {}{note}{colon}{}\n", self.name, brief(&self.summary, width))
    }
}
