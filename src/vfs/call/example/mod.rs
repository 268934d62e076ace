//! Makes up the arguments of a smallest call that an action's schema accepts.

mod form;
mod generator;
mod scalars;

use std::path::Path;

use serde_json::{Map, Value};

use super::names::{Names, Reserved};
use super::shape::{Shape, list};
use super::values::from_texts;
use ctxfs_core::action::NEEDED_KEYWORD;
use ctxfs_core::wording::{is_unsafe, shell_word};

/// The words that follow the action's path, quoted for a shell. `file` is one that any caller can
/// read. There are none if no arguments were found that `input` accepts.
pub fn words(input: &Value, names: &Names, file: &Path) -> Option<Vec<String>> {
    let with_needed = input.get(NEEDED_KEYWORD).and_then(|needed| {
        let mut input = input.clone();
        input["required"] = [list(&input["required"]), list(needed)].concat().into();
        generator::arguments(&input)
    });
    let mut args = with_needed.or_else(|| generator::arguments(input))?;
    let filled_in = |name: &str| {
        names.shape.required().contains(name) && names.shape.property(name).default().is_some()
    };
    args.retain(|name, value| {
        !(filled_in(name) && names.shape.property(name).default() == Some(value))
    });
    let mut words = Vec::new();
    let mut as_json = Map::new();
    for (name, value) in args {
        let flag = names.flag(&name);
        let shape = names.shape.property(&name);
        let is_reachable = !flag.contains(['=', '\n']) && !flag.contains(is_unsafe) && flag != "--";
        match as_texts(&shape, &value).filter(|_| is_reachable) {
            Some(_) if is_file(&shape) && !names.contains(&format!("{name}-file")) => {
                words.extend([format!("{flag}-file"), file.to_string_lossy().into_owned()]);
            }
            Some(texts) => words.extend(texts.into_iter().flat_map(|text| [flag.clone(), text])),
            None => drop(as_json.insert(name, value)),
        }
    }
    if !as_json.is_empty() {
        words.extend([Reserved::Json.flag(names), escaped(&as_json.into())]);
    }
    Some(words.iter().map(|word| shell_word(word).into_owned()).collect())
}

/// Whether the argument is a file's bytes, or those of several.
pub fn is_file(shape: &Shape) -> bool {
    let is_binary = |shape: &Shape| {
        let media = shape.keyword("contentMediaType").and_then(Value::as_str);
        let is_media = media.is_some_and(|media| !media.contains("json"));
        shape.keyword("format").is_some_and(|format| format == "binary")
            || (is_media && shape.keyword("contentEncoding").is_none())
    };
    is_binary(shape) || is_binary(&shape.items())
}

/// The texts that a flag, given once with each, would turn into exactly `value`.
fn as_texts(shape: &Shape, value: &Value) -> Option<Vec<String>> {
    let plain = |value: &Value| value.as_str().map_or_else(|| escaped(value), str::to_owned);
    let candidates = [list(value).iter().map(plain).collect(), vec![plain(value)]];
    candidates.into_iter().find(|texts: &Vec<String>| {
        let texts: Vec<_> = texts.iter().map(String::as_str).collect();
        let is_printable = |text: &&str| !text.contains(|c| is_unsafe(c) || c == '\n');
        // After a flag that may stand alone, such a word would be taken for the next flag.
        let is_flag = |text: &&str| text.starts_with("--") && shape.names_type("boolean");
        !texts.is_empty()
            && texts.iter().all(|text| is_printable(text) && !is_flag(text))
            && from_texts(shape, &texts).as_ref() == Ok(value)
    })
}

/// JSON that survives being made safe for a terminal.
fn escaped(value: &Value) -> String {
    let escape = |c| if is_unsafe(c) { format!("\\u{:04x}", c as u32) } else { c.to_string() };
    value.to_string().chars().map(escape).collect()
}
