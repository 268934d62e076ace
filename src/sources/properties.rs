use std::collections::HashSet;
use std::path::{Component, Path};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::names::{Claim, resolve_clashes, safe};
use ctxfs_config::tool_pattern;
use ctxfs_core::node::MAX_NAME_BYTES;
use ctxfs_core::policy::Pattern;
use ctxfs_core::wording::is_unsafe;
use ctxfs_testing::{for_all, text_of};

type Wanted = (Option<&'static str>, &'static str, &'static str);

/// Few enough that most clash, with each other, with a group, or with a suffixed name.
fn wanted_names() -> impl Strategy<Value = Vec<Wanted>> {
    let group = select(&[None, None, Some("op"), Some("op-get-a")][..]);
    let name = select(&["op", "op", "op-get-a", "op-get-b", "op-get-a-get-b", "other"][..]);
    vec((group, name, select(&["GET /a", "GET /a/", "GET /b", "POST /a", "/", ""][..])), 1..9)
}

fn resolve(wanted_names: &[Wanted]) -> Vec<String> {
    let claims = wanted_names.iter().map(|&(group, name, origin)| Claim { group, name, origin });
    resolve_clashes(&claims.collect::<Vec<_>>())
}

#[test]
fn any_name_becomes_one_visible_file_name_that_needs_no_more_change() {
    const PIECES: &[&str] =
        &["a", ".", "-", "/", " ", "\0", "\u{1b}", "\u{202e}", "README.md", "é"];
    for_all((text_of(PIECES), select(&[1, 1, 40][..])), |(name, times)| {
        let name = safe(&name.repeat(times));
        assert!(Path::new(&name).components().eq([Component::Normal(name.as_ref())]));
        assert!(!name.starts_with(['.', '-']) && name != "README.md");
        assert!(!name.contains(is_unsafe) && !name.contains(char::is_whitespace));
        assert_eq!(safe(&name), name);
        let origins = ["a".repeat(60), "b".repeat(300), "b".repeat(300)];
        let claims = origins.each_ref().map(|origin| Claim { group: None, name: &name, origin });
        assert!(
            resolve_clashes(&claims).iter().all(|it| it.len() + ".json".len() <= MAX_NAME_BYTES)
        );
    });
}

#[test]
fn every_action_gets_a_path_of_its_own_and_keeps_a_name_that_is_uncontested() {
    for_all(wanted_names(), |wanted_names| {
        let groups: HashSet<_> =
            wanted_names.iter().filter_map(|wanted_name| Some((None, wanted_name.0?))).collect();
        let names = resolve(&wanted_names);
        let mut taken = groups.clone();
        for (&(group, wanted, _), name) in wanted_names.iter().zip(&names) {
            assert!(taken.insert((group, name)), "{name} is taken");
            let rivals = wanted_names.iter().filter(|other| (other.0, other.1) == (group, wanted));
            let is_uncontested = rivals.count() == 1 && !groups.contains(&(group, wanted));
            assert_eq!(name == wanted, is_uncontested, "{name}");
        }
    });
}

#[test]
fn the_order_of_a_description_decides_no_name() {
    let orders = wanted_names().prop_flat_map(|wanted_names| {
        (Just(wanted_names.clone()), Just(wanted_names).prop_shuffle())
    });
    for_all(orders, |(one, other)| {
        let named = |wanted_names: Vec<Wanted>| {
            HashSet::<_>::from_iter(resolve(&wanted_names).into_iter().zip(wanted_names))
        };
        assert_eq!(named(one), named(other));
    });
}

#[test]
fn an_imported_filter_matches_the_action_of_its_tool_and_no_other() {
    const PIECES: &[&str] =
        &["a", "README.md", "*", "?", "[", "]", "{", "}", "!", ".", "-", "/", " ", "é"];
    for_all((text_of(PIECES), text_of(PIECES)), |(tool, other)| {
        let Some(pattern) = tool_pattern(&tool) else { return };
        let pattern = Pattern::new(&pattern).unwrap();
        assert!(pattern.covers(safe(&tool)));
        assert!(
            !other.is_ascii()
                || !tool.is_ascii()
                || pattern.covers(safe(&other)) == (safe(&other) == safe(&tool))
        );
    });
}
