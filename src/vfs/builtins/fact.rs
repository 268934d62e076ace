//! The form of a fact's file: Markdown with front matter, named by a hash of what it says.

use std::fmt::{self, Display};
use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;
use sha2::{Digest, Sha256};

use ctxfs_core::record::hex;
use ctxfs_search::cut_up;

pub const FOLDER: &str = "memory/facts";
const MAX_SLUG_BYTES: usize = 48;

pub struct Fact<'a> {
    pub agent: &'a str,
    pub run: &'a str,
    pub topic: Option<&'a str>,
    pub replaces: Option<&'a Path>,
    pub text: &'a str,
}

impl Display for Fact<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = format!("{:.0}", Timestamp::now());
        let replaces = self.replaces.map(Path::to_string_lossy);
        let fields = [
            ("agent", Some(self.agent)),
            ("time", Some(&time)),
            ("run", Some(self.run)),
            ("topic", self.topic),
            ("replaces", replaces.as_deref()),
        ];
        writeln!(f, "---")?;
        for (key, value) in fields {
            // A JSON string is a YAML string too, whatever it holds.
            value.map_or(Ok(()), |value| writeln!(f, "{key}: {}", Value::from(value)))?;
        }
        writeln!(f, "---\n{}", self.text)
    }
}

/// Whether a file's content is this fact, but for spacing, a last full stop and the case of its
/// first letter. Other letters count: 10 Mb is not 10 MB.
pub fn says(content: &str, text: &str) -> bool {
    let spelling = |text: &str| {
        let text = sentence(text);
        let (first, rest) = text.split_at(text.ceil_char_boundary(1));
        first.to_lowercase() + rest
    };
    spelling(front_and_body(content).1) == spelling(text)
}

pub fn says_exactly(content: &str, text: &str) -> bool {
    front_and_body(content).1.trim() == text
}

/// Whether `path` has one of the [`file_names`] of this text.
pub fn is_named_for(path: &Path, text: &str) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&stem(text)))
}

/// The index decides it, since that is what `pack` goes by.
pub fn is_pinned(path: &Path, content: &str) -> bool {
    cut_up(path, content).annotations.is_pinned
}

/// The same file, pinned or not.
pub fn with_pin(content: &str, pinned: bool) -> String {
    let (front, body) = front_and_body(content);
    let others = front.lines().filter(|line| !line.starts_with("pinned:"));
    let fields: Vec<_> = others.chain(pinned.then_some("pinned: true")).collect();
    if fields.is_empty() {
        body.to_owned()
    } else {
        format!("---\n{}\n---\n{body}", fields.join("\n"))
    }
}

fn front_and_body(content: &str) -> (&str, &str) {
    let parts = content.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
    parts.unwrap_or(("", content))
}

/// Where the fact is looked for, in order. The later names serve when an earlier file was edited.
/// They hold none of its words, since names stay in the history when a fact is purged.
pub fn file_names(text: &str) -> impl Iterator<Item = String> {
    let stem = stem(text);
    (1..).map(move |n: u64| if n == 1 { format!("{stem}.md") } else { format!("{stem}-{n}.md") })
}

/// The first words, as a file name that needs no quotes.
pub fn slug(text: &str) -> String {
    let lower = text.to_lowercase();
    let words = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-");
    if slug.len() > MAX_SLUG_BYTES {
        let cut = slug.floor_char_boundary(MAX_SLUG_BYTES);
        slug.truncate(slug[..cut].rfind('-').unwrap_or(cut));
    }
    slug
}

fn stem(text: &str) -> String {
    hex(&Sha256::digest(sentence(text).to_lowercase())[..4])
}

fn sentence(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().collect();
    words.join(" ").trim_end_matches('.').to_owned()
}
