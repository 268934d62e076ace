//! Types in a few bytes: `integer`, `open|closed`, `[string]`, `{name, size?}`.

use indexmap::IndexSet;
use serde_json::Value;

use crate::call::example::is_file;
use crate::call::shape::{Shape, type_of};

const CHOICES_BYTES: usize = 160;
const MEMBERS_BYTES: usize = 110;
const KEYS_BYTES: usize = 2000;
const RESULT_BYTES: usize = 280;
const MAX_ARRAY_DEPTH: usize = 2;
/// String, number, boolean, object and array.
const JSON_TYPES: usize = 5;
/// An object with no more members than this, one of them a list, is taken to wrap that list.
const WRAPPER_MEMBERS: usize = 6;

/// The type of an argument.
pub fn kind(shape: &Shape) -> String {
    kind_at(shape, 0)
}

fn kind_at(shape: &Shape, depth: usize) -> String {
    let choices = shape.choices();
    let describe = |name: &str| match name {
        "array" if depth < MAX_ARRAY_DEPTH => format!("[{}]", kind_at(&shape.items(), depth + 1)),
        "object" if !shape.names().is_empty() => {
            let all = telling_first(&shape.names(), MEMBERS_BYTES);
            format!("{{{}}}", required_first(shape, all, MEMBERS_BYTES))
        }
        "string" if is_file(shape) => "file".to_owned(),
        _ => {
            let own = choices.iter().filter(|choice| type_of(choice) == name);
            let mut own: IndexSet<_> = own.map(|choice| plain(choice)).collect();
            if own.is_empty() || shape.takes_any(name) {
                own.insert(scalar(shape, name));
            }
            joined(own.into_iter(), "|", CHOICES_BYTES)
        }
    };
    match shape.types() {
        types if types.is_empty() || types.len() >= JSON_TYPES => "any".to_owned(),
        types => types.into_iter().map(describe).collect::<Vec<_>>().join("|"),
    }
}

/// All of an object's keys, as in `name, size?`.
pub fn keys(shape: &Shape) -> String {
    required_first(shape, shape.names().into_iter().collect(), KEYS_BYTES)
}

fn required_first(shape: &Shape, names: Vec<&str>, limit: usize) -> String {
    let required = shape.first_choice().required();
    let optional = names.into_iter().filter(|name| !required.contains(name));
    let members = required.iter().map(|name| (*name).to_owned());
    joined(members.chain(optional.map(|name| format!("{name}?"))), ", ", limit)
}

/// A type's name, with the range or format that a caller could not guess.
fn scalar(shape: &Shape, name: &str) -> String {
    let bound = |keyword| shape.keyword(keyword).filter(|bound| is_notable(bound));
    let format = shape.keyword("format").and_then(Value::as_str);
    let detail = match (name, bound("minimum"), bound("maximum")) {
        ("integer" | "number", Some(low), Some(high)) => format!("{low}..{high}"),
        ("integer" | "number", Some(low), None) => format!(">={low}"),
        ("integer" | "number", None, Some(high)) => format!("<={high}"),
        _ => match format {
            Some("byte") => "base64".to_owned(),
            Some("int32" | "int64" | "float" | "double") | None => return name.to_owned(),
            Some(format) => format.chars().take(30).collect(),
        },
    };
    format!("{name}({detail})")
}

/// The limits of a machine's integers go without saying.
fn is_notable(bound: &Value) -> bool {
    bound.as_f64().is_some_and(|bound| bound.abs() < f64::from(i32::MAX))
}

/// The outline of a result, as in `{total, items: [{id, owner{}, labels[]}]}`.
pub fn result(shape: &Shape) -> Option<String> {
    result_at(shape, 0)
}

fn result_at(shape: &Shape, depth: usize) -> Option<String> {
    let names = shape.names();
    match shape.types().first().copied()? {
        "array" if depth <= MAX_ARRAY_DEPTH => {
            Some(format!("[{}]", result_at(&shape.items(), depth + 1).unwrap_or("any".to_owned())))
        }
        "object" if !names.is_empty() => {
            let wraps = |name: &&str| {
                let member = shape.property(name);
                let inner = if member.names_type("array") { member.items() } else { member };
                (!inner.names().is_empty()).then(|| inner.names().len())
            };
            let wrapped = names.iter().copied().filter(|name| wraps(name).is_some());
            let wrapped = wrapped
                .max_by_key(|name| (shape.property(name).names_type("array"), wraps(name)))
                .filter(|_| depth == 0 && names.len() <= WRAPPER_MEMBERS);
            let member = |name: &str| {
                let shape = shape.property(name);
                let inner = (wrapped == Some(name)).then(|| result_at(&shape, 1)).flatten();
                match (inner, shape.types().first().copied()) {
                    (Some(inner), _) => format!("{name}: {inner}"),
                    (None, Some("array")) => format!("{name}[]"),
                    (None, Some("object")) => format!("{name}{{}}"),
                    _ => name.to_owned(),
                }
            };
            let limit = if wrapped.is_some() { 2 * RESULT_BYTES } else { RESULT_BYTES };
            let members = telling_first(&names, RESULT_BYTES).into_iter().map(member);
            Some(format!("{{{}}}", joined(members, ", ", limit)))
        }
        "string" if is_file(shape) => Some("bytes".to_owned()),
        other => Some(other.to_owned()),
    }
}

/// Names of one word, such as `state` and `title`, say what a thing is. Longer ones, such as
/// `events_url`, tend to be details.
pub fn obscurity(name: &str) -> (bool, usize) {
    (name != "id", name.matches(|c: char| !c.is_lowercase()).count())
}

/// The schema's order, unless not all will fit.
fn telling_first<'a>(names: &IndexSet<&'a str>, limit: usize) -> Vec<&'a str> {
    let mut names: Vec<_> = names.iter().copied().collect();
    if names.iter().map(|name| name.len() + 2).sum::<usize>() > limit {
        names.sort_by_key(|name| obscurity(name));
    }
    names
}

/// As many items as fit in `limit` bytes, and a count of the rest.
pub fn joined(items: impl Iterator<Item = String>, separator: &str, limit: usize) -> String {
    let mut items: Vec<_> = items.collect();
    let mut size = 0;
    let fitting = items.iter().take_while(|item| {
        size += item.len() + separator.len();
        size <= limit
    });
    let fitting = fitting.count();
    let all = items.len();
    if fitting < all {
        items.truncate(fitting);
        items.push(format!("+{} more", all - fitting));
    }
    items.join(separator)
}

/// A value as a flag takes it.
pub fn plain(value: &Value) -> String {
    let text = value.as_str().filter(|text| !text.is_empty());
    text.map_or_else(|| value.to_string(), str::to_owned)
}
