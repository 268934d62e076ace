use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use unicode_normalization::UnicodeNormalization;

use super::{Access, Grants, Pattern, Policy, Reach};
use ctxfs_testing::{for_all, text_of};

const NAMES: &[&str] = &["a", "b", "ab", "ba", ".a", "a\nb", "é", "aé"];
const SEGMENTS: &[&str] = &["a", "b", "ab", "é", "*", "**", "**", "a*", "*b", "a?b", "*é", "*a*"];

fn list(words: &'static [&str], least: usize) -> impl Strategy<Value = Vec<&'static str>> {
    vec(select(words), least..6)
}

fn pattern(segments: &[&str]) -> Pattern {
    Pattern::new(&segments.join("/")).unwrap()
}

/// The rules as the manual gives them, by trying every way.
fn covers(segments: &[&str], names: &[&str]) -> bool {
    let letters = |text: &str| text.chars().collect::<Vec<_>>();
    match (segments, names) {
        ([], _) => true,
        (["**", rest @ ..], _) => (0..=names.len()).any(|skip| covers(rest, &names[skip..])),
        ([segment, rest @ ..], [name, below @ ..]) => {
            fits(&letters(segment), &letters(name)) && covers(rest, below)
        }
        (_, []) => false,
    }
}

fn fits(glob: &[char], name: &[char]) -> bool {
    match (glob, name) {
        (['*', rest @ ..], _) => (0..=name.len()).any(|skip| fits(rest, &name[skip..])),
        ([wanted, rest @ ..], [letter, others @ ..]) => {
            (wanted == letter || *wanted == '?') && fits(rest, others)
        }
        _ => glob.is_empty() && name.is_empty(),
    }
}

#[test]
fn a_pattern_reaches_as_far_as_a_plain_search_says() {
    for_all((list(SEGMENTS, 1), list(NAMES, 0)), |(segments, names)| {
        // Every segment matches its own text, so some ending of the pattern leads on if any path does.
        let leads_on = |from| covers(&segments, &[&names[..], &segments[from..]].concat());
        let expected = if covers(&segments, &names) {
            Reach::Covers
        } else if (0..segments.len()).any(leads_on) {
            Reach::Below
        } else {
            Reach::Nothing
        };
        assert_eq!(pattern(&segments).reach(Path::new(&names.join("/"))), expected);
    });
}

#[test]
fn an_accent_matches_however_it_is_stored() {
    for_all((list(SEGMENTS, 1), list(NAMES, 1)), |(segments, names)| {
        let spellings = |words: &[&str]| [words.join("/"), words.join("/").nfd().collect()];
        for text in spellings(&segments) {
            let pattern = Pattern::new(&text).unwrap();
            assert_eq!(
                spellings(&names).map(|it| pattern.covers(it)),
                [covers(&segments, &names); 2]
            );
        }
    });
}

#[test]
fn any_text_is_refused_or_is_the_pattern_that_it_prints() {
    const SYNTAX: &[&str] =
        &["a", "b", "/", "/", "*", "?", "[", "]", "!", "{", ",", "}", "\\", "."];
    for_all((text_of(SYNTAX), list(NAMES, 0)), |(text, names)| {
        let Ok(pattern) = Pattern::new(&text) else {
            return assert!(text.is_empty() || text.contains(|c: char| !c.is_alphanumeric()));
        };
        let again = Pattern::new(&pattern.to_string()).unwrap();
        let path = names.join("/");
        assert_eq!(again.reach(Path::new(&path)), pattern.reach(Path::new(&path)));
        assert!(!pattern.covers(&path) || pattern.covers(Path::new(&path).join("below")));
    });
}

#[test]
fn a_document_is_readable_if_granted_and_not_hidden_and_so_is_the_way_to_it() {
    for_all((list(SEGMENTS, 1), list(SEGMENTS, 1), list(NAMES, 1)), |(read, hide, names)| {
        let inside = |segments: &[&str]| vec![pattern(&[&["knowledge"], segments].concat())];
        let grants = Grants { read: inside(&read), hide: inside(&hide), ..Grants::default() };
        let policy = Policy::new("a", grants);
        let path = Path::new("knowledge").join(names.join("/"));
        let is_readable = policy.access(&path) == Access::Read;
        assert_eq!(is_readable, covers(&read, &names) && !covers(&hide, &names));
        assert!(!is_readable || path.ancestors().all(|up| policy.access(up) != Access::None));
    });
}
