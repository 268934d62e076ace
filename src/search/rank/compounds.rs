//! Spells out the words of a query that stand for several words of an action's name.

use crate::action::ActionFacts;
use crate::words;

/// Only so many words of a query are looked at.
const MAX_WORDS: usize = 32;
const MIN_COMPOUND_BYTES: usize = 6;

/// `cronjobs` becomes `cron job`, and `CRD` gains `custom resource definition`.
pub fn spelt_out(query: &str, actions: &[&ActionFacts]) -> String {
    let spell = |(index, word): (usize, &str)| {
        let bare = word.trim_matches(|c: char| !c.is_alphanumeric()).trim_end_matches('s');
        let lower = bare.to_lowercase();
        let is_initials =
            matches!(bare.len(), 3 | 4) && bare.chars().all(|c| c.is_ascii_uppercase());
        let is_known = || {
            let term = words::terms(&lower).pop().unwrap_or_default();
            actions
                .iter()
                .any(|it| it.terms.contains(&term) && it.terms.split(' ').any(|it| it == term))
        };
        if index >= MAX_WORDS || !is_initials && bare.len() < MIN_COMPOUND_BYTES || is_known() {
            return word.to_owned();
        }
        let found = actions.iter().find_map(|action| match is_initials {
            true => Some(format!("{word} {}", by_initials(&lower, &action.path)?)),
            false => joined(&lower, &action.path),
        });
        found.unwrap_or_else(|| word.to_owned())
    };
    words::query_start(query)
        .split_whitespace()
        .enumerate()
        .map(spell)
        .collect::<Vec<_>>()
        .join(" ")
}

/// The last words of `path`, if they have these initials.
fn by_initials(initials: &str, path: &str) -> Option<String> {
    let mut last: Vec<_> = path.rsplit(' ').take(initials.len()).collect();
    last.reverse();
    last.iter().filter_map(|word| word.chars().next()).eq(initials.chars()).then(|| last.join(" "))
}

/// Neighbouring words of `path` that make `compound`, but for a plural's ending.
fn joined(compound: &str, path: &str) -> Option<String> {
    let first = path
        .split(' ')
        .position(|word| word.len() < compound.len() && compound.starts_with(word))?;
    let mut rest = compound;
    let mut used = Vec::new();
    for word in path.split(' ').skip(first) {
        used.push(word);
        if word.trim_end_matches('s') == rest {
            return Some(used.join(" "));
        }
        rest = rest.strip_prefix(word)?;
    }
    None
}

#[test]
fn a_compound_or_initials_are_found_in_a_name() {
    let path = "batch list cron job templates";
    assert_eq!(joined("cronjob", path).as_deref(), Some("cron job"));
    assert_eq!(joined("jobtemplate", path).as_deref(), Some("job templates"));
    assert_eq!(joined("crontab", path), None);
    assert_eq!(by_initials("cjt", path).as_deref(), Some("cron job templates"));
    assert_eq!(by_initials("lcj", path), None);
}
