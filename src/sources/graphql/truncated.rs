//! Finds out which connections of a result have more items than it shows.

use std::collections::BTreeSet;

use apollo_compiler::ast::{Field, FieldDefinition, Selection};
use serde_json::Value;

use super::document::parse_selection;
use super::schema::Types;
use crate::raw_json::{members, parts};

/// A name of our own, under which each connection is asked whether it goes on.
const MORE: &str = "ctxfsMore";
/// No selection is so deep.
const MAX_DEPTH: usize = 100;

/// Adds that question to every connection in `field` whose items are selected.
pub fn ask(types: &Types, definition: &FieldDefinition, field: &mut Field) {
    let name = definition.ty.inner_named_type();
    ask_below(types, name, &mut field.selection_set);
    let is_backwards = field.arguments.iter().any(|argument| argument.name == "last");
    let flag = if is_backwards { "hasPreviousPage" } else { "hasNextPage" };
    let info = types.field(name, "pageInfo").filter(|_| types.is_connection(name));
    let is_items =
        |it: &Selection| it.as_field().is_none_or(|it| it.name == "nodes" || it.name == "edges");
    if info.is_some_and(|info| types.field(info.ty.inner_named_type(), flag).is_some())
        && field.selection_set.iter().any(is_items)
    {
        let question = parse_selection(&format!("{MORE}: pageInfo {{ {flag} }}"));
        field.selection_set.extend(question.into_iter().flatten());
    }
}

fn ask_below(types: &Types, parent: &str, selections: &mut [Selection]) {
    for selection in selections {
        match selection {
            Selection::Field(field) => {
                if let Some(definition) = types.field(parent, &field.name) {
                    ask(types, definition, field.make_mut());
                }
            }
            Selection::InlineFragment(fragment) => {
                let fragment = fragment.make_mut();
                let on = fragment.type_condition.as_deref().unwrap_or(parent);
                ask_below(types, on, &mut fragment.selection_set);
            }
            Selection::FragmentSpread(_) => {}
        }
    }
}

/// The connections that go on, each by its dotted path.
#[derive(Default)]
pub struct Truncated(BTreeSet<String>);

impl Truncated {
    /// Gives `json` without the answers to [`ask`], which it notes. `path` leads to it.
    pub fn take_from(&mut self, json: &str, path: &str) -> String {
        self.strip(json, path, MAX_DEPTH)
    }

    fn strip(&mut self, json: &str, path: &str, depth: usize) -> String {
        if depth == 0 || !json.contains(MORE) || json.starts_with('"') {
            return json.to_owned();
        }
        if json.starts_with('[') {
            let items: Vec<_> = parts(json).map(|item| self.strip(item, path, depth - 1)).collect();
            return format!("[{}]", items.join(","));
        }
        let mut kept = Vec::new();
        for (name, value) in members(json) {
            if name != MORE {
                let value = self.strip(value, &format!("{path}.{name}"), depth - 1);
                kept.push(format!("{}:{value}", Value::from(name)));
            } else if members(value).any(|(_, flag)| flag == "true") {
                self.0.insert(path.to_owned());
            }
        }
        format!("{{{}}}", kept.join(","))
    }

    pub fn notice(&self) -> Option<String> {
        let paths: Vec<_> = self.0.iter().map(String::as_str).collect();
        let advice = match paths[..] {
            [] => return None,
            [only] if !only.contains('.') => "--all-pages gets every item",
            _ => "--all-pages gets every item of one connection that --select names",
        };
        Some(format!("there is more than is shown in {}; {advice}.", paths.join(", ")))
    }
}
