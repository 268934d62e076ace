//! What a memory's front matter asks of ctxfs: `sources` to follow, and a time to expire.

use std::path::{Component, Path, PathBuf};

use jiff::Timestamp;
use serde_json::Value;

use crate::builtins::time;
use ctxfs_core::citation::{Citation, Noted};
use ctxfs_core::encoding::decode_document;
pub use ctxfs_core::front_matter::MAX_BYTES;
use ctxfs_core::front_matter::{Split, split};

pub const MAX_SOURCES: usize = 1000;
/// The blanks before it.
const MAX_LEAD_BYTES: usize = 64;
const MAX_DEPTH: usize = 8;

pub struct FrontMatter {
    lines: Vec<String>,
    is_cut_off: bool,
}

impl FrontMatter {
    /// `start` is that of a file.
    pub fn of(start: &[u8]) -> Option<Self> {
        // Every save comes here, and few are worth decoding.
        start.iter().take(MAX_LEAD_BYTES).find(|byte| **byte == b'-')?;
        let text = decode_document(start)?;
        let Split { lines, body } = split(&text)?;
        let (lines, is_cut_off) = (lines.into_iter().map(String::from).collect(), body.is_none());
        (!is_cut_off || start.len() >= MAX_BYTES).then_some(Self { lines, is_cut_off })
    }

    /// With nothing noted yet. Its paths are as `agent` spells them, under `mount`.
    pub fn sources(&self, agent: &str, mount: &Path) -> Vec<Citation> {
        let Some(field) = self.field("sources") else { return Vec::new() };
        let mut entries = Vec::new();
        let value = parse(&field).inspect(|value| push_strings(value, &mut entries));
        if value.is_none() || self.is_cut_off || entries.len() > MAX_SOURCES {
            let is_ours = ["knowledge/", "memory/"].iter().any(|root| field.contains(root));
            let malformed = Citation { path: String::new(), noted: Noted::Malformed };
            return Vec::from_iter(is_ours.then_some(malformed));
        }
        let cite = |entry: &String| match source_path(entry, mount) {
            Some(path) => Some(Citation { path: for_anyone(&path, agent), noted: Noted::Nothing }),
            None => looks_like_path(entry)
                .then(|| Citation { path: entry.clone(), noted: Noted::Foreign }),
        };
        let mut cited: Vec<_> = entries.iter().filter_map(cite).collect();
        cited.sort_by(|a, b| a.path.cmp(&b.path));
        cited.dedup();
        cited
    }

    /// Only that of a fact, since a note on a certificate may have `expires` too.
    pub fn expires(&self) -> Option<Timestamp> {
        self.field("agent").and(self.field("run"))?;
        time::named(parse(&self.field("expires")?)?.as_str()?)
    }

    /// One key with its value. Each is parsed alone, since a title with a colon is no YAML.
    fn field(&self, key: &str) -> Option<String> {
        let is_it = |line: &String| begins_field(line, key);
        let (first, rest) = self.lines[self.lines.iter().position(is_it)?..].split_first()?;
        let rest = rest.iter().take_while(|line| continues_field(line));
        Some([first].into_iter().chain(rest).flat_map(|line| [line, "\n"]).collect())
    }
}

pub fn begins_field(line: &str, key: &str) -> bool {
    let name = line.split_once(':').map_or("", |(name, _)| name.trim_end());
    name.trim_matches(['"', '\'']).eq_ignore_ascii_case(key)
}

/// Whether a line belongs to the key before it.
pub fn continues_field(line: &str) -> bool {
    line.is_empty() || line.starts_with([' ', '\t', '-', '#', ']'])
}

fn looks_like_path(entry: &str) -> bool {
    let first = entry.split(' ').next().unwrap_or_default();
    !entry.contains("://") && (first.contains('/') || first == entry && entry.contains('.'))
}

fn parse(field: &str) -> Option<Value> {
    let options = serde_saphyr::options! { budget: serde_saphyr::budget! { max_depth: MAX_DEPTH } };
    let field: serde_json::Map<_, _> = serde_saphyr::from_str_with_options(field, options).ok()?;
    field.into_values().next()
}

fn push_strings(value: &Value, strings: &mut Vec<String>) {
    match value {
        Value::String(text) => strings.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| push_strings(item, strings)),
        Value::Object(members) => members.values().for_each(|item| push_strings(item, strings)),
        _ => {}
    }
}

/// From the mount's root.
pub fn source_path(entry: &str, mount: &Path) -> Option<PathBuf> {
    let given = Path::new(entry);
    let steps = given.strip_prefix(mount).unwrap_or(given).components();
    let path: PathBuf = steps.filter(|step| *step != Component::CurDir).collect();
    let is_plain = path.components().all(|step| matches!(step, Component::Normal(_)));
    (is_plain && ["knowledge", "memory"].iter().any(|root| path.starts_with(root))).then_some(path)
}

/// A path of `agent`'s view, in a spelling that does not depend on who reads it.
pub fn for_anyone(path: &Path, agent: &str) -> String {
    let is_others = ["memory/shared", "memory/agents"].iter().any(|top| path.starts_with(top));
    match path.strip_prefix("memory") {
        Ok(own) if !is_others => format!("memory/agents/{agent}/{}", own.display()),
        _ => path.display().to_string(),
    }
}

/// The reverse.
pub fn for_reader(path: &str, agent: &str) -> PathBuf {
    let own = Path::new(path).strip_prefix(Path::new("memory/agents").join(agent));
    own.map_or(path.into(), |own| Path::new("memory").join(own))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cited(text: &str) -> Vec<String> {
        let sources = FrontMatter::of(text.as_bytes()).map(|it| it.sources("ada", "/m".as_ref()));
        sources.into_iter().flatten().map(|it| format!("{} {:?}", it.path, it.noted)).collect()
    }

    #[test]
    fn every_usual_spelling_of_a_list_cites_the_same_file() {
        for field in [
            "sources: [knowledge/h/a b.md]",
            "sources: knowledge/h/a b.md # why",
            "title: Returns: how\nsources:\n- '/m/knowledge/h/a b.md'\n- https://a.example/x\n- a call\nx: y",
            "sources:\n  - path: ./knowledge/h/a b.md",
            "sources: [\n  \"knowledge/h/a b.md\",\n]",
        ] {
            let text = format!("---\n{field}\n---\nText");
            assert_eq!(cited(&text), ["knowledge/h/a b.md Nothing"], "{field}");
            assert_eq!(cited(&text.replace('\n', "\r")), cited(&text));
            assert_eq!(cited(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), cited(&text));
        }
    }

    #[test]
    fn what_cannot_be_followed_is_kept_to_be_told_of() {
        assert_eq!(cited("---\nsources: [knowledge/a\n---\n"), [" Malformed"]);
        assert_eq!(
            cited("---\nsources: [h/a.md, knowledge/../pad/a, memory/n.md]\n---\n"),
            ["h/a.md Foreign", "knowledge/../pad/a Foreign", "memory/agents/ada/n.md Nothing"]
        );
        assert!(cited("Text\n---\nsources: [knowledge/a]\n---\n").is_empty());
    }
}
