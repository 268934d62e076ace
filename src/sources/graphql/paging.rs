//! `--all-pages`: follows the one Relay connection that a document selects.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use apollo_compiler::ast::{Field, FieldDefinition, Selection, Value as Literal};
use apollo_compiler::{Name, name};
use serde_json::{Map, Value};

use super::document::{Document, by_variable, parse_selection};
use super::endpoint::Endpoint;
use super::schema::Types;
use crate::action::{Exit, Failure, Output};
use crate::sources::raw_json;

/// Names of our own, which leave the caller's selection as it is.
const CURSOR: Name = name!("ctxfsCursor");
const PLACE: &str = "ctxfsPage";
const MAX_CURSOR_BYTES: usize = 1 << 20;

pub struct Pager {
    /// The keys from `data` to the connection.
    path: Vec<Name>,
    /// The variable that takes the cursor.
    cursor: Name,
    /// The key of the connection's `nodes` or `edges`.
    items: Name,
    /// The key of `node`, where that is all that an edge has.
    node: Option<Name>,
}

/// A connection in a selection, and the keys that lead to it.
type Found<'d, 's> = (Vec<Name>, &'d mut Field, &'s FieldDefinition);

impl Pager {
    /// Makes `document` take a cursor and ask for the next one.
    pub fn attach(
        types: &Types,
        root: &FieldDefinition,
        document: &mut Document,
        variables: &mut Map<String, Value>,
    ) -> Result<Self, String> {
        let mut found = Vec::new();
        find(types, root, &mut document.root, &[], &mut found);
        let Ok([(path, field, definition)]) = <[Found; 1]>::try_from(found) else {
            return Err(
                "it needs exactly one Relay connection, not inside a list, in the result".into()
            );
        };
        if field.arguments.iter().any(|argument| argument.name == "last") {
            return Err("it pages forwards; use `first` instead of `last`".into());
        }
        let mut cursor = CURSOR;
        match field.arguments.iter().find(|a| a.name == "after").map(|after| &*after.value) {
            Some(Literal::Variable(given)) => cursor = given.clone(),
            start => {
                let start = start.and_then(Literal::as_str);
                variables.extend(start.map(|start| (CURSOR.to_string(), start.into())));
                let after = definition.argument_by_name("after");
                document.variables.extend(after.map(|after| (CURSOR, (*after.ty).clone())));
                field.arguments.retain(|argument| argument.name != "after");
                field.arguments.push(by_variable(&name!("after"), &CURSOR));
            }
        }
        let selected = |name| {
            field.selection_set.iter().filter_map(Selection::as_field).find(|f| f.name == name)
        };
        let list = selected("nodes").or_else(|| selected("edges"));
        let list = list.ok_or("select the connection's `nodes` or `edges`")?;
        let node = match &list.selection_set[..] {
            [Selection::Field(only)] if list.name == "edges" && only.name == "node" => {
                Some(only.response_name().clone())
            }
            _ => None,
        };
        let items = list.response_name().clone();
        let place = parse_selection(&format!("{PLACE}: pageInfo {{ hasNextPage endCursor }}"))?;
        field.selection_set.extend(place);
        Ok(Self { path, cursor, items, node })
    }

    /// Prints one array. After a failure it holds the items that had come.
    pub async fn run(
        &self,
        endpoint: &Endpoint,
        query: &str,
        mut variables: Map<String, Value>,
        output: &mut dyn Output,
    ) -> Result<(), Failure> {
        let (mut seen, hasher, mut has_items) = (HashSet::new(), RandomState::new(), false);
        let outcome = async {
            loop {
                let answer = endpoint.send(endpoint.request(query, &variables, true)).await?;
                let page = answer.data(self.path.iter().map(Name::as_str)).unwrap_or("null");
                let mut text = String::new();
                for item in raw_json::parts(raw_json::member(page, &self.items).unwrap_or_default())
                {
                    text += if std::mem::replace(&mut has_items, true) { "," } else { "[" };
                    text += self
                        .node
                        .as_ref()
                        .and_then(|key| raw_json::member(item, key))
                        .unwrap_or(item);
                }
                output.stdout(text.as_bytes()).await;
                answer.check(&self.path[0], output).await?;
                let place = raw_json::member(page, PLACE).unwrap_or_default();
                if raw_json::member(place, "hasNextPage") != Some("true") {
                    return Ok(());
                }
                let cursor =
                    raw_json::member(place, "endCursor").filter(|it| it.len() <= MAX_CURSOR_BYTES);
                let cursor: Value = cursor.and_then(|it| it.parse().ok()).unwrap_or_default();
                if cursor.is_null() || !seen.insert(hasher.hash_one(&cursor)) {
                    let message =
                        "the server has more pages but gave no new cursor; the list is partial";
                    return Err(Failure::new(Exit::Failed, message));
                }
                variables.insert(self.cursor.to_string(), cursor);
            }
        }
        .await;
        if has_items || outcome.is_ok() {
            output.stdout(if has_items { "]\n" } else { "[]\n" }.as_bytes()).await;
        }
        outcome
    }
}

/// Whether the field gives a connection that can be walked forwards.
pub fn is_pageable(types: &Types, field: &FieldDefinition) -> bool {
    !field.ty.is_list()
        && types.is_connection(field.ty.inner_named_type())
        && field.argument_by_name("after").is_some()
}

fn find<'d, 's>(
    types: &'s Types,
    definition: &'s FieldDefinition,
    field: &'d mut Field,
    above: &[Name],
    found: &mut Vec<Found<'d, 's>>,
) {
    let path = [above, std::slice::from_ref(field.response_name())].concat();
    if is_pageable(types, definition) {
        found.push((path, field, definition));
    } else if !definition.ty.is_list() {
        find_below(types, definition.ty.inner_named_type(), &mut field.selection_set, &path, found);
    }
}

fn find_below<'d, 's>(
    types: &'s Types,
    parent: &str,
    selections: &'d mut [Selection],
    path: &[Name],
    found: &mut Vec<Found<'d, 's>>,
) {
    for selection in selections {
        match selection {
            Selection::Field(field) => {
                if let Some(definition) = types.field(parent, &field.name) {
                    find(types, definition, field.make_mut(), path, found);
                }
            }
            Selection::InlineFragment(fragment) => {
                let fragment = fragment.make_mut();
                let on = fragment.type_condition.as_deref().unwrap_or(parent);
                find_below(types, on, &mut fragment.selection_set, path, found);
            }
            Selection::FragmentSpread(_) => {}
        }
    }
}
