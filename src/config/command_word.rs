//! The `{name}` in a command's words, and the places where one must not stand.

use serde_json::{Map, Value};

use super::settings::{Piece, Word};
use super::template::{Part, Template};
use ctxfs_core::error::Result;
use ctxfs_core::wording::is_among;

/// These take code after a flag that ends in this letter.
const INTERPRETERS: [(&str, char); 2] =
    [("sh bash dash zsh ksh ash fish python", 'c'), ("node nodejs perl ruby", 'e')];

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

    /// As it was written, if it has no expansion.
    fn written(&self) -> &str {
        match &self.template.parts[..] {
            [Part::Text(text)] => text,
            _ => "",
        }
    }
}

/// `run` is the program and its words.
pub fn check_words(run: &[Text], arguments: &Map<String, Value>) -> Result<()> {
    for (index, word) in run.iter().enumerate() {
        let Some(name) = word.arguments().next() else { continue };
        let lists = word.arguments().filter(|name| arguments[*name]["type"] == "array");
        let why = if index == 0 {
            "an argument cannot choose the program; make a command for each".to_owned()
        } else if is_code(&run[..index]) {
            format!(
                r#"a value would become code here; pass it after the code, as in ["sh", "-c", 'echo "$1"', "sh", "{{{name}}}"]"#
            )
        } else if lists.count() > 1 {
            "a word is repeated for each item of a list, so it can hold only one list".to_owned()
        } else {
            continue;
        };
        return Err(word.template.position.error(why));
    }
    Ok(())
}

/// Whether the word after these is code for an interpreter.
fn is_code(before: &[Text]) -> bool {
    let program = |word: &Text| {
        let name = word.written().rsplit('/').next().unwrap_or_default();
        name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').to_owned()
    };
    let flag = before.last().map_or("", Text::written);
    INTERPRETERS.iter().any(|(names, letter)| {
        let takes_code =
            flag.starts_with('-') && !flag.starts_with("--") && flag.ends_with(*letter);
        takes_code && before.iter().any(|word| is_among(&program(word), names))
    })
}
