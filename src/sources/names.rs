//! File names for groups and actions.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;

use heck::ToKebabCase;
use sha2::{Digest, Sha256};

use super::text::is_invisible;
use ctxfs_core::record::hex;

/// Leaves room within the kernel's 255 bytes for clash suffixes and `.json`.
const MAX_NAME_BYTES: usize = 160;
const MAX_SUFFIX_BYTES: usize = 60;

pub(crate) fn kebab(name: &str) -> String {
    name.to_kebab_case()
}

/// `name` as a file name, changed only where it is unsafe.
pub(crate) fn safe(name: &str) -> String {
    let replace = |c: char| if c == '/' || c.is_whitespace() || is_invisible(c) { '_' } else { c };
    let mut escaped: String = name.chars().map(replace).collect();
    if escaped.is_empty() || escaped.starts_with(['.', '-']) || escaped == "README.md" {
        escaped.insert(0, '_');
    }
    if escaped.len() > MAX_NAME_BYTES {
        escaped.truncate(escaped.floor_char_boundary(MAX_NAME_BYTES - 9));
        let _ = write!(escaped, "-{}", digest(name));
    }
    escaped
}

/// The file name that an action wants in its group's folder, or at the top of its source.
pub struct Claim<'a> {
    pub group: Option<&'a str>,
    pub name: &'a str,
    pub origin: &'a str,
}

/// A name of its own for each claim, whatever their order. All who want the same name get a suffix,
/// so that a grant never passes from one action to another when a description grows.
pub(crate) fn resolve_clashes(claims: &[Claim]) -> Vec<String> {
    let mut names: Vec<String> = claims.iter().map(|claim| claim.name.to_owned()).collect();
    for suffix in [origin_words, digest] {
        for index in clashing(claims, &names) {
            let claim = &claims[index];
            // A suffixed name gives way to an action that was called so from the start.
            if names[index] != claim.name || !is_sole_claim(claims, index) {
                names[index] = format!("{}-{}", claim.name, suffix(claim.origin));
            }
        }
    }
    // Only a source that lists the same origin twice gets here.
    while let twins @ [_, ..] = clashing(claims, &names).as_slice() {
        let mut numbers = HashMap::<_, usize>::new();
        for &index in twins {
            let number = numbers.entry((claims[index].group, names[index].clone())).or_default();
            *number += 1;
            let _ = write!(names[index], "-{number}");
        }
    }
    names
}

fn is_sole_claim(claims: &[Claim], index: usize) -> bool {
    let Claim { group, name, .. } = claims[index];
    claims.iter().enumerate().all(|(position, other)| {
        let same_file = position != index && other.group == group && other.name == name;
        !(same_file || group.is_none() && other.group == Some(name))
    })
}

/// The claims whose name is also that of another claim, or of a group's folder.
fn clashing(claims: &[Claim], names: &[String]) -> Vec<usize> {
    let paths = || claims.iter().zip(names).map(|(claim, name)| (claim.group, name.as_str()));
    let groups: HashSet<&str> = claims.iter().filter_map(|claim| claim.group).collect();
    let mut uses: HashMap<_, usize> = groups.into_iter().map(|group| ((None, group), 1)).collect();
    for path in paths() {
        *uses.entry(path).or_default() += 1;
    }
    paths().enumerate().filter(|(_, path)| uses[path] > 1).map(|(index, _)| index).collect()
}

fn origin_words(origin: &str) -> String {
    let words = kebab(origin);
    if words.is_empty() || words.len() > MAX_SUFFIX_BYTES { digest(origin) } else { words }
}

fn digest(text: &str) -> String {
    hex(&Sha256::digest(text)[..4])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(claims: &[(Option<&str>, &str, &str)]) -> Vec<String> {
        let claims: Vec<_> =
            claims.iter().map(|&(group, name, origin)| Claim { group, name, origin }).collect();
        resolve_clashes(&claims)
    }

    #[test]
    fn only_unsafe_names_change() {
        assert_eq!(safe("get_Time.v2"), "get_Time.v2");
        assert_eq!(safe("a/b c\0"), "a_b_c_");
        assert_eq!(["..", "-x", "", "README.md"].map(safe), ["_..", "_-x", "_", "_README.md"]);
        let long = "é".repeat(300);
        assert!(safe(&long).len() <= MAX_NAME_BYTES);
        assert_ne!(safe(&long), safe(&format!("{long}x")));
    }

    #[test]
    fn clashes_are_resolved_whatever_the_order() {
        let owls = (None, "op", "GET /owls");
        let bats = (None, "op", "GET /bats");
        assert_eq!(resolve(&[owls, bats]), ["op-get-owls", "op-get-bats"]);
        assert_eq!(resolve(&[bats, owls]), ["op-get-bats", "op-get-owls"]);
    }

    #[test]
    fn an_action_gives_way_to_a_group() {
        let names = resolve(&[(None, "pets", "GET /"), (Some("pets"), "pets", "GET /pets")]);
        assert_eq!(names, ["pets-get", "pets"]);
    }

    #[test]
    fn nothing_is_lost_when_suffixes_clash_too() {
        let origins = ["GET /a", "GET /a/", "twin", "twin", "GET /b"];
        let mut claims = origins.map(|origin| (None, "op", origin)).to_vec();
        claims.push((None, "op-get-b", "GET /c"));
        let names = resolve(&claims);
        assert_eq!(names.iter().collect::<HashSet<_>>().len(), 6);
        assert_eq!(names[5], "op-get-b");
    }
}
