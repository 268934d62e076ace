//! Values under names that the user chooses: headers, variables and credentials.

use super::document::{Item, credential, template};
use super::expand::Expander;
use super::template::Template;
use ctxfs_core::error::Result;

pub type Named = (String, Template);

pub fn named(item: &Item) -> Result<Named> {
    Ok((item.name.to_owned(), template(item)?))
}

pub fn named_credential(item: &Item) -> Result<Named> {
    Ok((item.name.to_owned(), credential(item)?))
}

pub fn header(item: &Item) -> Result<Named> {
    let is_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
    if item.name.is_empty() || !item.name.chars().all(is_token) {
        return Err(item.error("this cannot be a header's name; use letters, digits and `-`"));
    }
    named_credential(item)
}

pub fn variable(item: &Item) -> Result<Named> {
    source_variable(item).and_then(|_| named(item))
}

/// It may hold `${cmd:...}`.
pub fn source_variable(item: &Item) -> Result<Named> {
    if item.name.is_empty() || item.name.contains(['=', '\0']) {
        return Err(item.error("this cannot be a variable's name; use letters, digits and `_`"));
    }
    named_credential(item)
}

pub fn values(entries: &[Named]) -> impl Iterator<Item = &Template> {
    entries.iter().map(|(_, value)| value)
}

pub fn expand_headers(headers: &[Named], expander: &Expander) -> Result<Vec<(String, String)>> {
    expand_each(headers, |name, value| one_line(value, expander.header_value(name, value)?))
}

pub fn expand_each(
    entries: &[Named],
    expand: impl Fn(&str, &Template) -> Result<String>,
) -> Result<Vec<(String, String)>> {
    entries.iter().map(|(name, value)| Ok((name.clone(), expand(name, value)?))).collect()
}

pub fn one_line(template: &Template, value: String) -> Result<String> {
    if value.contains(|c: char| c.is_ascii_control() && c != '\t') {
        return Err(template.position.error(
            "the value holds a line break or another control character, which HTTP cannot carry",
        ));
    }
    Ok(value)
}
