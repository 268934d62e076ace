//! What a group of actions is for, where its source does not say.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Group;
use ctxfs_core::wording::is_among;
use ctxfs_search::spelt_as_words;

const MAX_SUBJECTS: usize = 8;
/// Words of an action's name that do not say what it works on.
const FILLERS: &str = "a add all api by collection create delete for get head id list namespaced \
    namespaces of options patch post put read remove replace resources set update watch with";

/// The things that the names of its actions have most often, or else what its plainest action does.
/// It goes by the actions that the reader has, and so tells nothing of any other.
pub fn of_group(name: &str, actions: &Group) -> String {
    let own = spelt_as_words(name);
    let is_own = |word: &str| {
        own.split(' ').any(|it| it.trim_end_matches('s') == word.trim_end_matches('s'))
    };
    let mut counts = BTreeMap::<String, usize>::new();
    let mut subjects = Vec::new();
    for action in actions.values() {
        let words = spelt_as_words(&action.unsuffixed);
        let mut words: Vec<_> =
            words.split(' ').filter(|it| !is_among(it, FILLERS) && !is_own(it)).collect();
        words.dedup_by_key(|word| word.trim_end_matches('s'));
        subjects.extend((!words.is_empty()).then(|| words.join(" ")));
    }
    // `pod log` counts towards `pod`.
    subjects.sort_by_key(String::len);
    for subject in subjects {
        let is_start = |known: &&String| {
            subject
                .strip_prefix(known.trim_end_matches('s'))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with([' ', 's']))
        };
        let key = counts.keys().find(is_start).cloned().unwrap_or(subject);
        *counts.entry(key).or_default() += 1;
    }
    let mut common = Vec::from_iter(counts);
    common.sort_by_key(|(_, count)| Reverse(*count));
    if common.first().is_some_and(|(_, count)| *count > 2) {
        let named: Vec<_> = common.iter().take(MAX_SUBJECTS).map(|it| it.0.as_str()).collect();
        return named.join(", ") + if common.len() > MAX_SUBJECTS { ", ..." } else { "" };
    }
    let plainest = actions.values().min_by_key(|action| action.name.len());
    plainest.map(|action| action.summary.clone()).unwrap_or_default()
}
