//! The `{name}` in a command's words.

use serde_json::{Map, Value};

use super::settings::{Piece, Word};
use super::template::{Part, Template};
use ctxfs_core::error::Result;

/// The arguments are found before anything is expanded, so no variable's value can add one.
#[derive(Clone)]
pub struct Text {
    pub template: Template,
    chunks: Vec<Chunk>,
    /// A `{name}` that is no argument's.
    stray: Option<String>,
}

#[derive(Clone)]
enum Chunk {
    Parts(Vec<Part>),
    Argument(String),
}

pub fn is_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

impl Text {
    pub fn new(template: Template, arguments: &Map<String, Value>) -> Result<Self> {
        let text = Self::lenient(template, arguments);
        let Some(name) = &text.stray else { return Ok(text) };
        Err(text.template.position.error(format_args!(
            r#"{{{name}}} is not among `args`; add it there, or write "\\{{{name}}}" for the text itself"#
        )))
    }

    /// A `{name}` that is no argument's stays as it is.
    pub fn lenient(template: Template, arguments: &Map<String, Value>) -> Self {
        let mut text = Self { chunks: Vec::new(), stray: None, template: template.clone() };
        for part in template.parts {
            match &part {
                Part::Text(written) => text.scan(written, arguments),
                _ => text.push(part),
            }
        }
        text
    }

    fn scan(&mut self, mut rest: &str, arguments: &Map<String, Value>) {
        while let Some((before, after)) = rest.split_once('{') {
            let named = after.split_once('}').filter(|(name, _)| is_name(name));
            match (named, before.strip_suffix('\\')) {
                (Some(_), Some(unescaped)) => self.push(Part::Text(format!("{unescaped}{{"))),
                (Some((name, tail)), None) if arguments.contains_key(name) => {
                    self.push(Part::Text(before.into()));
                    self.chunks.push(Chunk::Argument(name.into()));
                    rest = tail;
                    continue;
                }
                _ => {
                    // A Go template has `{{end}}`.
                    let stray = named.filter(|(_, tail)| !tail.starts_with('}'));
                    self.stray = self.stray.take().or(stray.map(|(name, _)| name.into()));
                    self.push(Part::Text(format!("{before}{{")));
                }
            }
            rest = after;
        }
        self.push(Part::Text(rest.into()));
    }

    fn push(&mut self, part: Part) {
        match self.chunks.last_mut() {
            _ if matches!(&part, Part::Text(text) if text.is_empty()) => {}
            Some(Chunk::Parts(parts)) => parts.push(part),
            _ => self.chunks.push(Chunk::Parts(vec![part])),
        }
    }

    pub fn arguments(&self) -> impl Iterator<Item = &str> {
        self.chunks.iter().filter_map(|chunk| match chunk {
            Chunk::Argument(name) => Some(name.as_str()),
            Chunk::Parts(_) => None,
        })
    }

    pub fn expand(&self, expand: impl Fn(&Template) -> Result<String>) -> Result<Word> {
        let piece = |chunk: &Chunk| match chunk.clone() {
            Chunk::Argument(name) => Ok(Piece::Argument(name)),
            Chunk::Parts(parts) => {
                expand(&Template { parts, position: self.template.position.clone() })
                    .map(Piece::Text)
            }
        };
        self.chunks.iter().map(piece).collect()
    }

    /// With each variable as its default, or else as its name.
    pub fn outline(&self) -> String {
        let part = |part: &Part| match part {
            Part::Text(text) | Part::Variable { default: Some(text), .. } => text.clone(),
            Part::Variable { name, .. } => name.to_lowercase(),
            Part::File(_) | Part::Command(_) => String::new(),
        };
        self.template.parts.iter().map(part).collect()
    }

    pub fn is_one_argument(&self) -> bool {
        matches!(self.chunks[..], [Chunk::Argument(_)])
    }
}
