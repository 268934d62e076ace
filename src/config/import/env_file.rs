//! `.env` files, as the clients read them: nothing in a value is expanded.

use std::path::Path;

use crate::Variables;
use crate::files::read_text;
use ctxfs_core::error::{Context, Result};

pub fn read(path: &Path) -> Result<Variables> {
    let text = read_text(path).context(|| format!("cannot read the env file {}", path.display()));
    Ok(parse(&text?))
}

pub fn parse(text: &str) -> Variables {
    let text = text.replace("\r\n", "\n");
    let mut variables = Variables::new();
    let mut text = text.as_str();
    while !text.is_empty() {
        let (line, mut rest) = text.split_once('\n').unwrap_or((text, ""));
        let assignment = line.split_once('=').filter(|_| !line.trim_start().starts_with('#'));
        if let Some((name, bare)) = assignment {
            let value = match quoted(text[name.len() + 1..].trim_start_matches([' ', '\t'])) {
                Some((value, after)) => {
                    rest = after.split_once('\n').map_or("", |(_, rest)| rest);
                    value
                }
                None => bare.split('#').next().unwrap_or(bare).trim().into(),
            };
            let name = name.trim();
            variables.insert(name.strip_prefix("export ").unwrap_or(name).trim().into(), value);
        }
        text = rest;
    }
    variables
}

/// A value in quotes, which may span lines, and the text after it.
fn quoted(text: &str) -> Option<(String, &str)> {
    let quote = text.chars().next().filter(|c| matches!(c, '"' | '\'' | '`'))?;
    let (value, after) = text[1..].split_once(quote)?;
    Some((if quote == '"' { value.replace("\\n", "\n") } else { value.into() }, after))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_may_be_bare_or_quoted() {
        let text = "# A=no\nexport B = b=1 # note\nC='$x # y'\nD=\"1\\n2\n3\" # note\njunk\nE=";
        let expected = [("B", "b=1"), ("C", "$x # y"), ("D", "1\n2\n3"), ("E", "")];
        assert_eq!(parse(text), expected.map(|(name, value)| (name.into(), value.into())).into());
    }
}
