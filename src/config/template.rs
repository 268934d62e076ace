//! The syntax of `${VAR}`, `${VAR:-default}`, `${file:PATH}` and `${cmd:PROGRAM ARGS}`.

use super::credentials::is_credential_name;
use super::position::Position;
use ctxfs_core::error::Result;

/// A string of the config that may hold expansions.
#[derive(Clone)]
pub struct Template {
    pub parts: Vec<Part>,
    pub position: Position,
}

#[derive(Clone)]
pub enum Part {
    Text(String),
    Variable {
        name: String,
        default: Option<String>,
    },
    File(String),
    /// A program and its arguments; never empty.
    Command(Vec<String>),
}

/// Paths as the config has them.
#[derive(Clone, Default)]
pub struct NamedFiles {
    pub secrets: Vec<Template>,
    pub authorities: Vec<Template>,
    /// The words of each `${cmd:...}`.
    pub commands: Vec<Vec<String>>,
}

impl Template {
    pub fn parse(text: &str, position: Position) -> Result<Self> {
        match parse_parts(text) {
            Ok(parts) => Ok(Self { parts, position }),
            Err(why) => Err(position.error(format_args!(
                "{why}; write ${{VAR}}, ${{VAR:-default}}, ${{file:PATH}} or ${{cmd:PROGRAM}}, \
                 or $${{ for a literal ${{"
            ))),
        }
    }

    /// The path in each `${file:PATH}`.
    pub fn files(&self) -> impl Iterator<Item = Self> {
        self.parts.iter().filter_map(|part| match part {
            Part::File(path) => Some(Self {
                parts: vec![Part::Text(path.clone())],
                position: self.position.clone(),
            }),
            _ => None,
        })
    }

    pub fn has_secret(&self) -> bool {
        self.parts.iter().any(|part| match part {
            Part::Variable { name, .. } => is_credential_name(name),
            Part::File(_) | Part::Command(_) => true,
            Part::Text(_) => false,
        })
    }

    pub fn commands(&self) -> impl Iterator<Item = &Vec<String>> {
        self.parts.iter().filter_map(|part| match part {
            Part::Command(words) => Some(words),
            _ => None,
        })
    }

    pub fn variable_names(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Variable { name, .. } => Some(name.as_str()),
            _ => None,
        })
    }
}

/// The template that yields `text` as it is.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

fn parse_parts(mut text: &str) -> Result<Vec<Part>, &'static str> {
    let mut parts = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if before.ends_with('$') {
            parts.push(Part::Text(format!("{before}{{")));
            text = after;
            continue;
        }
        let (inside, rest) = after.split_once('}').ok_or("a `${` has no closing `}`")?;
        parts.extend([Part::Text(before.into()), parse_expansion(inside)?]);
        text = rest;
    }
    parts.push(Part::Text(text.into()));
    Ok(parts)
}

fn parse_expansion(inside: &str) -> Result<Part, &'static str> {
    if inside.contains("${") {
        return Err("one `${...}` cannot hold another");
    }
    if let Some(path) = inside.strip_prefix("file:").filter(|path| !path.is_empty()) {
        return Ok(Part::File(path.into()));
    }
    if let Some(line) = inside.strip_prefix("cmd:") {
        let words = shlex::split(line).filter(|words| !words.is_empty());
        let words = words.ok_or("a `${cmd:...}` names no program, or has an unclosed quote")?;
        if words.iter().any(|word| ["|", "||", "&&", ";", ">", "<"].contains(&&**word)) {
            return Err("no shell runs a `${cmd:...}`, so put its pipeline in a script");
        }
        return Ok(Part::Command(words));
    }
    let (name, default) = match inside.split_once(":-") {
        Some((name, default)) => (name, Some(default.into())),
        None => (inside, None),
    };
    let is_name = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name {
        return Err("a `${...}` holds no variable's name");
    }
    Ok(Part::Variable { name: name.into(), default })
}
