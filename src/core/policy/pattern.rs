//! Globs on namespace paths: `*` stops at `/`, `**` crosses it, and a match covers all below it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fmt::{self, Display};
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use serde::{Serialize, Serializer};
use unicode_normalization::UnicodeNormalization;

/// A path as its names, so that one can be shortened or spliced without allocating.
pub(super) trait Names<'a>: Iterator<Item = &'a OsStr> + Clone {}

impl<'a, T: Iterator<Item = &'a OsStr> + Clone> Names<'a> for T {}

/// How far a pattern reaches at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Nothing,
    /// Not the path itself, but perhaps something below it.
    Below,
    Covers,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    case: Case,
    segments: Vec<Segment>,
}

#[derive(Clone, Debug)]
enum Segment {
    Literal(String, Case),
    Glob(GlobMatcher, Case),
    AnyDepth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Case {
    Exact,
    Ignored,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, String> {
        Self::parse(text, Case::Exact)
    }

    /// A pattern that takes something away. It ignores letter case, so that a name which changes
    /// only in that stays covered.
    pub fn restriction(text: &str) -> Result<Self, String> {
        Self::parse(text, Case::Ignored)
    }

    fn parse(text: &str, case: Case) -> Result<Self, String> {
        let trimmed = text.trim_matches('/');
        if trimmed.is_empty() {
            return Err("a pattern cannot be empty; `**` covers everything".into());
        }
        let mut segments = Vec::new();
        for part in trimmed.split('/') {
            let segment = Segment::new(part, case).map_err(|why| format!("`{text}`: {why}"))?;
            if !matches!((&segment, segments.last()), (Segment::AnyDepth, Some(Segment::AnyDepth)))
            {
                segments.push(segment);
            }
        }
        Ok(Self { text: trimmed.to_owned(), case, segments })
    }

    /// Itself, or else one pattern for each choice in `{a,b}`, since any of them may be mistyped.
    pub fn choices(&self) -> Vec<Self> {
        let text = &self.text;
        let groups = text.match_indices('{').filter(|(at, _)| !text[..*at].ends_with('\\'));
        let choices = groups.filter_map(|(at, _)| {
            let (inside, after) = text[at + 1..].split_once('}')?;
            let choices =
                inside.split(',').filter(move |it| !it.is_empty() && !inside.contains('{'));
            Some(
                choices
                    .flat_map(move |it| Self::parse(&[&text[..at], it, after].concat(), self.case)),
            )
        });
        let choices: Vec<_> = choices.flatten().collect();
        if choices.is_empty() { vec![self.clone()] } else { choices }
    }

    pub fn covers(&self, path: impl AsRef<Path>) -> bool {
        self.reach(path.as_ref()) == Reach::Covers
    }

    /// Whether it covers the folder, or perhaps something in it.
    pub fn enters(&self, folder: &str) -> bool {
        self.reach(Path::new(folder)) != Reach::Nothing
    }

    /// Whether it puts an action under terms. It has to spell out `tools/ctx` for a built-in one.
    pub(super) fn governs(&self, action: &str) -> bool {
        self.covers(action)
            && (!action.starts_with(super::BUILT_INS)
                || self.literal_prefix().take(2).eq(["tools", "ctx"]))
    }

    pub fn reach(&self, path: &Path) -> Reach {
        self.reach_names(path.iter())
    }

    pub(super) fn reach_names<'a>(&self, names: impl Names<'a>) -> Reach {
        reach(&self.segments, names)
    }

    /// Whether it starts with `**`, and so is tied to no folder.
    pub fn floats(&self) -> bool {
        matches!(self.segments.first(), Some(Segment::AnyDepth))
    }

    /// For one that floats: whether it may cover something below the folder only because of the
    /// names that lead there, so that moving the folder could uncover it.
    pub(super) fn depends_on(&self, folder: &Path) -> bool {
        let rest = &self.segments[1..];
        (0..folder.iter().count())
            .any(|start| reach(rest, folder.iter().skip(start)) == Reach::Below)
    }

    /// Of `paths` and the folders above them, the one that is spelt most like it.
    pub fn nearest<'a>(&self, paths: impl Iterator<Item = &'a str>) -> Option<&'a str> {
        let bare = |text: &str| text.to_lowercase().replace(['-', '_', '*'], "");
        let wanted = bare(&self.text);
        let with_folders =
            paths.flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at]).chain([path]));
        let candidates: BTreeSet<_> = with_folders.collect();
        candidates.into_iter().min_by_key(|path| strsim::osa_distance(&wanted, &bare(path)))
    }

    /// The leading names that hold no wildcard.
    pub fn literal_prefix(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().map_while(|segment| match segment {
            Segment::Literal(name, _) => Some(name.as_str()),
            _ => None,
        })
    }

    /// The name at this depth, if it holds no wildcard and no `**` comes before it.
    pub(super) fn literal_at(&self, depth: usize) -> Option<&str> {
        match self.anchored().get(depth)? {
            Segment::Literal(name, _) => Some(name),
            _ => None,
        }
    }

    /// Whether it may single out something inside a tree that `trees` covers, where no tree's
    /// top is fewer than `min_depth` names deep. In doubt, it may.
    pub(super) fn may_cut_into(&self, trees: &Self, min_depth: usize) -> bool {
        let own = self.anchored();
        let other = trees.anchored();
        let floats_on = self.segments.len() > own.len() + 1;
        (floats_on || own.len() > other.len().max(min_depth))
            && own.iter().zip(other).all(|(a, b)| a.may_overlap(b))
    }

    /// The segments before the first `**`.
    fn anchored(&self) -> &[Segment] {
        self.segments.split(|segment| matches!(segment, Segment::AnyDepth)).next().unwrap_or(&[])
    }
}

fn reach<'a>(segments: &[Segment], mut names: impl Names<'a>) -> Reach {
    let Some((segment, rest)) = segments.split_first() else { return Reach::Covers };
    if let Segment::AnyDepth = segment {
        // Once the names run out, a later start cannot do better. So each `**` is one pass.
        loop {
            match reach(rest, names.clone()) {
                Reach::Nothing => names.next(),
                reached => return reached,
            };
        }
    }
    match names.next() {
        None => Reach::Below,
        Some(name) if segment.matches(name) => reach(rest, names),
        Some(_) => Reach::Nothing,
    }
}

impl Segment {
    fn new(part: &str, case: Case) -> Result<Self, String> {
        match part {
            "**" => Ok(Self::AnyDepth),
            "" | "." | ".." => {
                Err("write the path from the mount's root, without `.` or `..`".into())
            }
            _ if part.contains("**") => {
                Err("`**` must stand between slashes, as in `**/*.env`".into())
            }
            _ if part.contains(['*', '?', '[', '{', '\\']) => {
                GlobBuilder::new(&case.spelling(part))
                    .case_insensitive(case == Case::Ignored)
                    .build()
                    .map(|glob| Self::Glob(glob.compile_matcher(), case))
                    .map_err(|error| error.kind().to_string())
            }
            _ => Ok(Self::Literal(part.to_owned(), case)),
        }
    }

    fn matches(&self, name: &OsStr) -> bool {
        let accented = if name.is_ascii() { None } else { name.to_str() };
        match (self, accented) {
            (Self::Literal(literal, Case::Exact), None) => name == literal.as_str(),
            (Self::Literal(literal, Case::Ignored), None) => name.eq_ignore_ascii_case(literal),
            (Self::Literal(literal, case), Some(name)) => {
                case.spelling(name) == case.spelling(literal)
            }
            (Self::Glob(glob, _), None) => glob.is_match(name),
            (Self::Glob(glob, case), Some(name)) => glob.is_match(case.spelling(name)),
            (Self::AnyDepth, _) => true,
        }
    }

    fn may_overlap(&self, other: &Self) -> bool {
        let takes = |any: &Self, name: &str| any.matches(name.as_ref());
        match (self, other) {
            (Self::Literal(a, _), Self::Literal(b, _)) => takes(self, b) || takes(other, a),
            (Self::Literal(name, _), any) | (any, Self::Literal(name, _)) => takes(any, name),
            _ => true,
        }
    }
}

impl Case {
    /// An accent may be stored apart from its letter, as macOS does, and still looks the same.
    fn spelling(self, name: &str) -> String {
        match self {
            Self::Exact => name.nfc().collect(),
            Self::Ignored => name.nfc().flat_map(char::to_lowercase).collect(),
        }
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reach_follows_the_glob_rules() {
        for (pattern, path, expected) in [
            ("tools/github", "tools/github/issues/get", Reach::Covers),
            ("tools/github", "tools/github-enterprise", Reach::Nothing),
            ("tools/github", "tools", Reach::Below),
            ("tools/*/get", "tools/a/b/get", Reach::Nothing),
            ("tools/**/get", "tools/a/b/get", Reach::Covers),
            ("tools/**/get", "tools/get", Reach::Covers),
            ("**/*.env", "knowledge/docs/.env", Reach::Covers),
            ("**/*.env", "knowledge/docs/a.env/inside", Reach::Covers),
            ("**/*.env", "knowledge/docs/two\nlines.env", Reach::Covers),
            ("**/*.env", "knowledge/docs", Reach::Below),
            ("tools/{a,b}", "tools/b/x", Reach::Covers),
        ] {
            let reach = Pattern::new(pattern).unwrap().reach(Path::new(path));
            assert_eq!(reach, expected, "{pattern} at {path}");
        }
    }

    #[test]
    fn only_a_restriction_ignores_case() {
        for (pattern, path) in
            [("k/hr", "k/HR"), ("**/*.pem", "k/KEY.PEM"), ("k/Été*", "k/e\u{301}TÉ.md")]
        {
            assert!(Pattern::restriction(pattern).unwrap().covers(path), "{pattern}");
            assert!(!Pattern::new(pattern).unwrap().covers(path), "{pattern}");
        }
    }

    #[test]
    fn a_deep_path_is_searched_once_however_many_stars_there_are() {
        let pattern = Pattern::new(&format!("{}b", "**/a/".repeat(20))).unwrap();
        assert_eq!(pattern.reach(Path::new(&"a/".repeat(2000))), Reach::Below);
    }

    #[test]
    fn unclear_patterns_are_refused() {
        for (pattern, why) in [
            ("", "cannot be empty"),
            ("/", "cannot be empty"),
            ("tools/../x", "from the mount's root"),
            ("a**b", "between slashes"),
            ("tools/[", "unclosed character class"),
            ("a//b", "from the mount's root"),
        ] {
            let error = Pattern::new(pattern).unwrap_err();
            assert!(error.contains(why), "{pattern}: {error}");
        }
    }
}
