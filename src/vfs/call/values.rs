//! Builds the object of arguments from a command line, with the types that the schema wants.

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::exact;
use super::flags::{Assignment, CommandLine, Given};
use super::names::{Names, nearest};
use super::shape::{Shape, type_of};
use ctxfs_core::wording::shown;

#[derive(Default)]
pub struct Arguments {
    pub values: Map<String, Value>,
    pub problems: Vec<String>,
    /// Arguments that have a problem already, and so are not to be reported as missing.
    pub spoiled: Vec<String>,
    /// Members of `--json` that the action does not have.
    pub unknown: Vec<String>,
}

/// Every [`Given::File`] must have been read by now.
pub fn build(line: &CommandLine, names: &Names) -> Arguments {
    let mut arguments = Arguments { problems: line.problems.clone(), ..Arguments::default() };
    if let Some(json) = &line.json {
        arguments.start_from(json, names);
    }
    let mut by_path: IndexMap<&[String], Vec<&Assignment>> = IndexMap::new();
    for assignment in &line.assignments {
        by_path.entry(&assignment.target.path).or_default().push(assignment);
    }
    // An object goes in before its members, so that `--a.b` adds to `--a` in either order.
    by_path.sort_by(|left, _, right, _| left.len().cmp(&right.len()));
    for (path, assignments) in by_path {
        arguments.assign(path, &assignments);
    }
    for name in names.shape.required() {
        if let Some(default) = names.shape.property(name).default() {
            arguments.values.entry(name).or_insert_with(|| default.clone());
        }
    }
    arguments
}

impl Arguments {
    fn start_from(&mut self, json: &Given, names: &Names) {
        let parsed = match json {
            Given::Text(text) => Some(exact::json(text)),
            _ => None,
        };
        match parsed {
            Some(Ok(Value::Object(values))) => return self.keep_known(values, names),
            Some(Ok(_)) => self.problems.push("--json needs an object of arguments".to_owned()),
            Some(Err(why)) => self.problems.push(format!("--json: {why}")),
            None => {}
        }
        self.spoiled.extend(names.iter().map(str::to_owned));
    }

    fn keep_known(&mut self, values: Map<String, Value>, names: &Names) {
        const MAX_HINTS: usize = 50;
        let is_open = names.shape.is_open();
        for (name, value) in values {
            if is_open || names.contains(&name) {
                self.values.insert(name, value);
                continue;
            }
            let right = (self.problems.len() < MAX_HINTS).then(|| nearest(&name, names.iter()));
            let hint = right.flatten().map(|right| format!("; did you mean {}?", shown(right)));
            let hint = hint.unwrap_or_default();
            self.problems.push(format!("unknown argument {} in --json{hint}", shown(&name)));
            self.unknown.push(name);
        }
    }

    fn assign(&mut self, path: &[String], assignments: &[&Assignment]) {
        let texts = assignments.iter().map(|assignment| match &assignment.given {
            Given::Text(text) => Some(text.as_str()),
            _ => None,
        });
        if let Some(texts) = texts.collect::<Option<Vec<_>>>() {
            let Assignment { flag, target, .. } = assignments[0];
            let value = from_texts(&target.shape, &texts);
            match value.and_then(|value| insert(&mut self.values, path, value)) {
                Ok(()) => return,
                Err(why) => self.problems.push(format!("{flag}: {why}")),
            }
        }
        self.spoiled.push(path[0].clone());
    }
}

fn insert(object: &mut Map<String, Value>, path: &[String], value: Value) -> Result<(), String> {
    let Some((name, rest)) = path.split_first() else { return Ok(()) };
    if rest.is_empty() {
        object.insert(name.clone(), value);
        return Ok(());
    }
    match object.entry(name).or_insert_with(|| Map::new().into()) {
        Value::Object(inner) => insert(inner, rest, value),
        _ => Err(format!("{} is also given, and not as an object", shown(name))),
    }
}

/// The value that a flag stands for when it is given once for each of `texts`.
pub fn from_texts(shape: &Shape, texts: &[&str]) -> Result<Value, String> {
    let as_items = || {
        let items = texts.iter().enumerate();
        items.map(|(index, text)| from_text(&shape.item_at(index), text)).collect()
    };
    let [text] = texts else {
        if shape.allows_type("array") {
            return as_items();
        }
        return Err("takes one value, but is given several. Quote text that has spaces".to_owned());
    };
    if !shape.names_type("array") {
        return from_text(shape, text);
    }
    match from_text(shape, text) {
        Ok(Value::Array(items)) if !are_items(shape, &items) => as_items(),
        Ok(value) if shape.fits(&value) => Ok(value),
        _ => as_items(),
    }
}

fn are_items(array: &Shape, items: &[Value]) -> bool {
    let mut items = items.iter().enumerate();
    items.all(|(index, item)| item.is_null() || array.item_at(index).allows_type(type_of(item)))
}

/// JSON of a wanted type other than string wins. The rest is text, for the validator to judge.
fn from_text(shape: &Shape, text: &str) -> Result<Value, String> {
    let types = shape.types();
    if types.len() == 1 && types.contains("string") {
        return Ok(text.into());
    }
    let may_be_text = shape.allows_type("string");
    match exact::json(text) {
        Ok(Value::Null | Value::String(_)) => Ok(text.into()),
        Ok(value) if shape.allows_type(type_of(&value)) || !may_be_text => Ok(value),
        Err(why) if !may_be_text && looks_like_json(text) => Err(why),
        _ => Ok(text.into()),
    }
}

fn looks_like_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[']) || exact::is_inexact(text.trim())
}
