//! The form of a fact's file: Markdown with front matter, named by a hash of what it says.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::front_matter::{begins_field, continues_field};
use crate::view::{Versions, View};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::front_matter::lines_and_body;
use ctxfs_core::node::Kind;
use ctxfs_core::record::hex;
use ctxfs_core::wording::shown;
use ctxfs_search::cut_up;

/// In each space.
pub const FOLDER: &str = "facts";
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

/// The facts' folder of the space that a path lies in.
pub fn folder_for(view: &View, path: &Path) -> Option<PathBuf> {
    let (space, _) = Versions(view).locate(path).ok()?;
    Some(Versions(view).path_of(&space, FOLDER.as_ref()))
}

pub fn is_fact(view: &View, path: &Path) -> bool {
    folder_for(view, path).is_some_and(|folder| path.starts_with(folder))
}

/// The fact at a path that a user gave.
pub fn find(view: &View, given: &Path) -> Result<PathBuf> {
    match view.find(given).ok().filter(|place| is_fact(view, &place.path)) {
        Some(place) if view.attr(&place)?.kind == Kind::File => Ok(place.path.to_path_buf()),
        _ => Err(Error::invalid(format!(
            "{} is not a file in memory/facts or in a space's facts; nothing was changed. \
             `ls -R memory/facts` lists the facts.",
            shown(given.as_os_str().as_encoded_bytes())
        ))),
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
    spelling(body(content)) == spelling(text)
}

pub fn says_exactly(content: &str, text: &str) -> bool {
    body(content).trim() == text
}

/// Whether `path` has one of the [`file_names`] of this text.
pub fn is_named_for(path: &Path, text: &str) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&stem(text)))
}

/// The index decides it, since that is what `pack` goes by.
pub fn is_pinned(path: &Path, content: &str) -> bool {
    cut_up(path, content).annotations.is_pinned
}

/// The same file, with this value for a key of its front matter, or without that key.
pub fn with_field(content: &str, key: &str, value: Option<Value>) -> String {
    let (front, body) = lines_and_body(content);
    let mut is_its_own = false;
    let others = front.into_iter().filter(|line| {
        is_its_own = begins_field(line, key) || is_its_own && continues_field(line);
        !is_its_own
    });
    let fields: Vec<_> =
        others.map(String::from).chain(value.map(|it| format!("{key}: {it}"))).collect();
    if fields.is_empty() {
        body.to_owned()
    } else {
        format!("---\n{}\n---\n{body}", fields.join("\n"))
    }
}

pub fn with_body(content: &str, text: &str) -> String {
    let front = &content[..content.len() - body(content).len()];
    format!("{front}{text}\n")
}

pub fn body(content: &str) -> &str {
    lines_and_body(content).1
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
