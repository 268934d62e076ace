//! What a group of actions is for, where its source does not say.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::Group;
use ctxfs_core::action::Effect;
use ctxfs_search::spelt_as_words;

const MAX_SUBJECTS: usize = 12;

/// It goes by the actions that the reader has, and so tells nothing of any other.
pub fn of_group(actions: &Group) -> String {
    // For each, whether it has members, and how many actions are on it.
    let mut subjects = IndexMap::<String, (bool, usize)>::new();
    for (subject, has_members) in actions.values().filter_map(|action| subject(&action.origin)) {
        let known = subjects.entry(subject).or_default();
        *known = (known.0 || has_members, known.1 + 1);
    }
    if let (Some(only), 1) = (actions.values().next(), actions.len()) {
        return only.summary.clone();
    }
    let reads = actions.values().filter(|action| action.effect == Effect::Read).count();
    let verb = match reads {
        0 => "change",
        _ if reads == actions.len() => "read",
        _ => "read and change",
    };
    subjects.sort_by_key(|_, weight| Reverse(*weight));
    let named: Vec<_> = subjects.keys().take(MAX_SUBJECTS).map(String::as_str).collect();
    let more = if subjects.len() > MAX_SUBJECTS { ", ..." } else { "" };
    if named.is_empty() {
        format!("{verb} its data")
    } else {
        format!("{verb} {}{more}", named.join(", "))
    }
}

/// The last name in an HTTP path, and whether an id follows it.
fn subject(origin: &str) -> Option<(String, bool)> {
    let path = origin.split_once(" /")?.1.trim_end_matches('/');
    let name = path.rsplit('/').find(|step| !step.contains('{'))?;
    let is_version =
        name.strip_prefix('v').is_some_and(|it| it.starts_with(|c: char| c.is_ascii_digit()));
    (!is_version && !name.is_empty()).then(|| (spelt_as_words(name), path.ends_with('}')))
}
