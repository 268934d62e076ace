//! An API's path, such as `/repos/{owner}/issues/{number}`, as a pattern for file names.

use std::sync::Arc;

use percent_encoding::percent_decode_str;

use ctxfs_core::action::{Action, Effect};

const EXTENSION: &str = ".json";

/// A variable's name and its value.
pub type Binding<'a> = (&'a str, String);

pub struct Template {
    pub action: Arc<Action>,
    /// The folders, and then the file.
    pub names: Vec<String>,
}

impl Template {
    pub fn of(action: &Arc<Action>) -> Option<Self> {
        let path = action.origin.strip_prefix("GET ").filter(|_| action.effect == Effect::Read)?;
        let path = path.split(['?', '#']).next()?;
        let mut names: Vec<_> =
            path.split('/').filter(|name| !name.is_empty()).map(str::to_owned).collect();
        let file = names.last_mut()?;
        if !file.ends_with(EXTENSION) {
            file.push_str(EXTENSION);
        }
        Some(Self { action: action.clone(), names })
    }

    /// The variables' values, if `path` fits the template's first names.
    pub fn bind(&self, path: &[String]) -> Option<Vec<Binding<'_>>> {
        let mut bindings = Vec::new();
        let patterns = self.names.get(..path.len())?;
        patterns
            .iter()
            .zip(path)
            .try_for_each(|(pattern, name)| bind_name(pattern, name, &mut bindings))?;
        Some(bindings)
    }

    /// Of two templates that fit a path, the one that spells out more of it, earlier, is greater.
    pub fn precision(&self) -> Vec<(bool, usize)> {
        let spelt = |name: &str| {
            name.split('{').map(|part| part.rsplit('}').next().unwrap_or("").len()).sum()
        };
        self.names.iter().map(|name| (is_literal(name), spelt(name))).collect()
    }
}

pub fn is_literal(pattern: &str) -> bool {
    !pattern.contains('{')
}

fn bind_name<'a>(pattern: &'a str, name: &str, bindings: &mut Vec<Binding<'a>>) -> Option<()> {
    // Programs probe every folder for `.git`, `.ignore` and the like.
    if name.starts_with('.') && !pattern.starts_with('.') {
        return None;
    }
    let mut parts = pattern.split('{');
    let mut rest = name.strip_prefix(parts.next()?)?;
    let mut parts = parts.peekable();
    while let Some(part) = parts.next() {
        let (variable, then) = part.split_once('}')?;
        let value;
        (value, rest) = match parts.peek() {
            Some(_) => rest.split_once(then)?,
            None => (rest.strip_suffix(then)?, ""),
        };
        let value =
            percent_decode_str(value).decode_utf8().ok().filter(|value| !value.is_empty())?;
        bindings.push((variable, value.into_owned()));
    }
    rest.is_empty().then_some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(pattern: &str, name: &str) -> Option<String> {
        let mut bindings = Vec::new();
        bind_name(pattern, name, &mut bindings)?;
        Some(bindings.iter().map(|(variable, value)| format!("{variable}={value} ")).collect())
    }

    #[test]
    fn names_bind_their_variables() {
        assert_eq!(bound("issues", "issues").unwrap(), "");
        assert_eq!(bound("{id}.json", "v1.json.json").unwrap(), "id=v1.json ");
        assert_eq!(bound("{base}...{head}.json", "a...b.json").unwrap(), "base=a head=b ");
        assert_eq!(bound("{path}", "%2Egithub%2Fci").unwrap(), "path=.github/ci ");
        for (pattern, name) in
            [("issues", "issues2"), ("{id}.json", "7"), ("{id}", ".git"), ("v{n}", "v")]
        {
            assert_eq!(bound(pattern, name), None, "{pattern} {name}");
        }
    }
}
