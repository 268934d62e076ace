//! Applies an OpenAPI Overlay (1.0 or 1.1), by which an operator corrects a description.

use serde_json::Value;
use serde_json_path::JsonPath;

use super::document::unescape;
use crate::json::entries;
use ctxfs_core::error::{Context, Error, Result};

const KEYS: [&str; 5] = ["target", "description", "update", "remove", "copy"];

/// Gives a warning for each action whose target is not there.
pub fn apply(overlay: &Value, description: &mut Value) -> Result<Vec<String>> {
    let version = overlay.get("overlay").map(Value::to_string).unwrap_or_default();
    let actions =
        overlay["actions"].as_array().filter(|_| version.trim_matches('"').starts_with('1'));
    let actions = actions.ok_or_else(|| {
        Error::invalid("not an OpenAPI Overlay: it needs `overlay: 1.0.0` and a list of `actions`")
    })?;
    let mut warnings = Vec::new();
    for (number, action) in (1..).zip(actions) {
        if !act(action, description).context(|| format!("action {number}"))? {
            warnings.push(format!(
                "the target of action {number} matches nothing: {}",
                action["target"]
            ));
        }
    }
    if !description.is_object() {
        return Err(Error::invalid("it leaves no description"));
    }
    Ok(warnings)
}

/// Gives whether the action found its target.
fn act(action: &Value, description: &mut Value) -> Result<bool> {
    let is_known = |key: &&str| KEYS.contains(key) || key.starts_with("x-");
    if let Some(key) = entries(action).map(|(key, _)| key).find(|key| !is_known(key)) {
        return Err(Error::invalid(format!("unknown key {key:?}; use {}", KEYS.join(", "))));
    }
    let mut targets = locate(action, "target", description)?;
    let is_found = !targets.is_empty();
    if action["remove"] == true {
        // The last of an array goes first, so that the others stay where they were found.
        let index = |pointer: &String| pointer.rsplit('/').next()?.parse::<usize>().ok();
        targets.sort_by_key(|pointer| (pointer.matches('/').count(), index(pointer)));
        targets.iter().rev().for_each(|pointer| remove(description, pointer));
        return Ok(is_found);
    }
    let update = match (action.get("update"), action.get("copy")) {
        (Some(update), None) => update.clone(),
        (None, Some(_)) => match &locate(action, "copy", description)?[..] {
            [source] => description.pointer(source).cloned().unwrap_or_default(),
            _ => return Err(Error::invalid("`copy` must match exactly one place")),
        },
        _ => return Err(Error::invalid("give one of `update`, `copy` and `remove: true`")),
    };
    for pointer in targets {
        match description.pointer_mut(&pointer) {
            Some(Value::Array(items)) if !update.is_array() => items.push(update.clone()),
            Some(target) => merge(target, &update),
            None => {}
        }
    }
    Ok(is_found)
}

/// The JSON pointer of each place that the action's `key` matches.
fn locate(action: &Value, key: &str, description: &Value) -> Result<Vec<String>> {
    let advice = "write a JSONPath such as $.paths['/pets'].get";
    let text = action[key].as_str().ok_or_else(|| Error::invalid(format!("`{key}`: {advice}")))?;
    let path =
        JsonPath::parse(text).map_err(|why| Error::invalid(format!("`{key}` {why}; {advice}")))?;
    let found = path.query_located(description).dedup();
    Ok(found.locations().map(|location| location.to_json_pointer()).collect())
}

fn merge(target: &mut Value, update: &Value) {
    match (target, update) {
        (Value::Object(own), Value::Object(update)) => {
            for (key, value) in update {
                merge(own.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(own), Value::Array(more)) => own.extend_from_slice(more),
        (target, _) => *target = update.clone(),
    }
}

fn remove(description: &mut Value, pointer: &str) {
    let Some((parent, last)) = pointer.rsplit_once('/') else { return };
    match (description.pointer_mut(parent), last.parse::<usize>()) {
        (Some(Value::Object(members)), _) => drop(members.shift_remove(&unescape(last))),
        (Some(Value::Array(items)), Ok(index)) if index < items.len() => drop(items.remove(index)),
        _ => {}
    }
}
