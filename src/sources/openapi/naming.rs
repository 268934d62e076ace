//! An operation's group, name and effect.

use serde_json::Value;

use crate::effect;
use crate::names::kebab;
use ctxfs_core::action::Effect;

pub struct Naming {
    pub group: Option<String>,
    pub name: String,
    pub effect: Effect,
}

impl Naming {
    pub fn of(method: &str, path: &str, operation: &Value) -> Self {
        let words = |value: &Value| value.as_str().map(words_of).filter(|words| !words.is_empty());
        let group = words(&operation["tags"][0]).or_else(|| group_of_path(path));
        let full_name =
            words(&operation["operationId"]).unwrap_or_else(|| kebab(&format!("{method} {path}")));
        let effect = match method.to_ascii_lowercase().as_str() {
            "get" | "head" => effect::of_get(
                &words(&operation["operationId"]).unwrap_or_else(|| literal_words(path)),
            ),
            "delete" => Effect::Destructive,
            // By the full name, since `refunds/create` still refunds.
            _ => effect::of_name(&format!("{method} {full_name}")),
        };
        let name = group.as_deref().and_then(|group| without_group(&full_name, group));
        Self { group, name: name.unwrap_or(full_name), effect }
    }
}

/// Kebab-case in which a version ends its word, even before capitals as in `V1API`.
pub fn words_of(name: &str) -> String {
    let mut spaced = String::with_capacity(name.len());
    for c in name.chars() {
        if c.is_ascii_uppercase() && ends_with_version(&spaced) {
            spaced.push(' ');
        }
        spaced.push(c);
    }
    kebab(&spaced)
}

/// The path without its variables, as a name that no word can lead.
fn literal_words(path: &str) -> String {
    let segments = path.split('/').filter(|segment| !segment.starts_with('{'));
    format!("path {}", segments.collect::<Vec<_>>().join(" "))
}

fn ends_with_version(text: &str) -> bool {
    let stem = text.trim_end_matches(|c: char| c.is_ascii_digit());
    stem.len() < text.len() && stem.ends_with('V')
}

fn group_of_path(path: &str) -> Option<String> {
    let segments = path.split(['?', '#']).next()?.split('/');
    let mut names = segments.filter(|segment| !segment.starts_with('{') && !is_version(segment));
    names.find_map(|segment| Some(kebab(segment)).filter(|group| !group.is_empty()))
}

/// Such as `v1`, `v2beta1`, `2.0` or `2010-04-01`.
fn is_version(segment: &str) -> bool {
    match segment.strip_prefix(['v', 'V']) {
        Some(rest) => rest.starts_with(|c: char| c.is_ascii_digit()),
        None => segment.chars().all(|c| c.is_ascii_digit() || c == '.' || c == '-'),
    }
}

fn without_group(name: &str, group: &str) -> Option<String> {
    if let Some(rest) = name.strip_prefix(group).and_then(|rest| rest.strip_prefix('-')) {
        return Some(rest.to_owned());
    }
    // One word elsewhere is usually the name's object, as in `pet/add-pet`.
    if !group.contains('-') {
        return None;
    }
    let shorter = format!("-{name}-").replacen(&format!("-{group}-"), "-", 1);
    Some(shorter.trim_matches('-').to_owned()).filter(|shorter| !shorter.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn named(method: &str, path: &str, tag: Option<&str>, id: Option<&str>) -> String {
        let naming = Naming::of(method, path, &json!({"tags": [tag], "operationId": id}));
        format!("{}/{} {}", naming.group.unwrap_or_default(), naming.name, naming.effect)
    }

    #[test]
    fn tags_and_ids_give_the_names() {
        for (method, tag, id, expected) in [
            ("get", "pet", "getPetById", "pet/get-pet-by-id read"),
            ("post", "issues", "issues/create", "issues/create write"),
            ("get", "core_v1", "listCoreV1NamespacedPod", "core-v1/list-namespaced-pod read"),
            ("get", "core_v1", "getCoreV1APIResources", "core-v1/get-api-resources read"),
            ("PURGE", "cache", "flush", "cache/flush destructive"),
            ("put", "core_v1", "coreV1", "core-v1/core-v1 write"),
            ("post", "refunds", "refunds.create", "refunds/create destructive"),
            ("get", "refunds", "GetRefunds", "refunds/get-refunds read"),
        ] {
            assert_eq!(named(method, "/x", Some(tag), Some(id)), expected);
        }
    }

    #[test]
    fn the_path_stands_in_for_both() {
        assert_eq!(
            named("delete", "/v1/bats/{id}", None, None),
            "bats/delete-v1-bats-id destructive"
        );
        assert_eq!(named("get", "/2.0/{org}/2fa", None, Some("show")), "2fa/show read");
        assert_eq!(named("get", "/", None, None), "/get read");
    }
}

#[cfg(test)]
mod properties {
    use proptest::collection::vec;
    use serde_json::json;

    use super::*;
    use ctxfs_testing::{for_all, text_of};

    const PIECES: &[&str] =
        &["pet", "Pet", "API", "V1", "v2", "7", "_", "-", ".", "/", "{id}", "é"];

    #[test]
    fn every_operation_has_a_name_of_whole_words() {
        for_all([(); 3].map(|()| text_of(PIECES)), |[path, tag, id]| {
            let naming = Naming::of("get", &path, &json!({"tags": [tag], "operationId": id}));
            for name in naming.group.iter().chain([&naming.name]) {
                assert!(name.split('-').all(|word| !word.is_empty()), "{name}");
                assert!(
                    !name.contains(
                        |c: char| c.is_ascii() && !matches!(c, 'a'..='z' | '0'..='9' | '-')
                    )
                );
            }
        });
    }

    #[test]
    fn the_style_of_an_id_does_not_change_the_name() {
        for_all((vec("[a-c]{2,3}", 1..3), vec("[a-c]{2,3}", 1..4)), |(tag, words)| {
            let words = [&tag[..], &words].concat();
            let capitals = words.iter().map(|word| word[..1].to_uppercase() + &word[1..]);
            for id in [capitals.collect(), words.join("_"), words.join("/"), words.join(".")] {
                let naming =
                    Naming::of("get", "/", &json!({"tags": [tag.join(" ")], "operationId": id}));
                assert_eq!(naming.group, Some(tag.join("-")));
                assert_eq!(naming.name, words[tag.len()..].join("-"));
            }
        });
    }
}
