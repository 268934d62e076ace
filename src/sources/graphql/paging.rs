//! `--all-pages`: follows the one Relay connection that a document selects.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};

use apollo_compiler::ast::{Field, FieldDefinition, Selection, Value as Literal};
use apollo_compiler::{Name, name};
use serde_json::{Map, Value};

use super::document::{Document, by_variable, parse_selection};
use super::endpoint::{Answer, Endpoint};
use super::schema::Types;
use super::truncated::Truncated;
use crate::paging::end_list;
use crate::raw_json;
use crate::relay::Relay;
use ctxfs_core::action::{Exit, Failure, Output};

/// Names of our own, which leave the caller's selection as it is.
const CURSOR: Name = name!("ctxfsCursor");
const PAGE_INFO: &str = "ctxfsPage";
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
        let place = parse_selection(&format!("{PAGE_INFO}: pageInfo {{ hasNextPage endCursor }}"))?;
        field.selection_set.extend(place);
        Ok(Self { path, cursor, items, node })
    }

    /// Prints one array.
    pub async fn run(
        &self,
        endpoint: &Endpoint,
        query: &str,
        variables: Map<String, Value>,
        relay: Relay,
        output: &mut dyn Output,
    ) -> Result<(), Failure> {
        let mut walk = Walk { variables, ..Walk::default() };
        let is_from_start = walk.variables.get(&*self.cursor).is_none_or(Value::is_null);
        let mut goes_on = Ok(true);
        while matches!(goes_on, Ok(true)) {
            let request = endpoint.request(query, &walk.variables, true);
            let step = async {
                if !walk.cursors.is_empty() {
                    output.next_page().await?;
                }
                let page = walk.cursors.len() + 1;
                tracing::debug!(page, items_so_far = walk.items, "asking for a page");
                let answer = endpoint.send(request, relay, output).await?;
                self.take(&answer, &mut walk, is_from_start, output).await
            };
            goes_on = step.await;
        }
        end_list(goes_on.map(drop), walk.items, output).await?;
        if let Some(notice) = walk.truncated.notice() {
            output.partial(&notice).await;
        }
        Ok(())
    }

    /// Prints a page's items, and gives whether another page follows.
    async fn take(
        &self,
        answer: &Answer,
        walk: &mut Walk,
        is_from_start: bool,
        output: &mut dyn Output,
    ) -> Result<bool, Failure> {
        let failed = |why: &str| Failure::new(Exit::Failed, format!("--all-pages: {why}."));
        let page = answer.data(self.path.iter().map(Name::as_str)).unwrap_or("null");
        let path =
            self.path.iter().chain([&self.items]).map(Name::as_str).collect::<Vec<_>>().join(".");
        let items = raw_json::member(page, &self.items).filter(|items| items.starts_with('['));
        let mut text = String::new();
        for item in raw_json::parts(items.unwrap_or_default()) {
            let node = self.node.as_ref().and_then(|key| raw_json::member(item, key));
            text += if walk.items == 0 { "[" } else { "," };
            text += &walk.truncated.take_from(node.unwrap_or(item), &path);
            walk.items += 1;
        }
        if !text.is_empty() {
            output.stdout(text.as_bytes()).await;
            output.progress();
        }
        answer.check(&self.path[0], output).await?;
        items.ok_or_else(|| failed(&format!("the answer has no list at {path}")))?;
        let place = raw_json::member(page, PAGE_INFO).unwrap_or_default();
        let counts = raw_json::members(page)
            .filter(|(name, _)| name.ends_with("Count") || name == "total" || name == "count");
        let total =
            counts.filter_map(|(name, count)| Some((count.parse::<u64>().ok()?, name))).max();
        match (raw_json::member(place, "hasNextPage"), total) {
            (Some("true"), _) => {}
            (Some("false"), Some((total, name))) if is_from_start && walk.items < total => {
                return Err(failed(&format!(
                    "`{name}` is {total}, but the server's pages end before that. If that \
                     number does not count the items, leave it out of --select"
                )));
            }
            (Some("false"), _) => return Ok(false),
            _ => return Err(failed("the server does not say whether there is a next page")),
        }
        let cursor = raw_json::member(place, "endCursor").filter(|it| it.len() <= MAX_CURSOR_BYTES);
        let cursor: Value = cursor.and_then(|it| it.parse().ok()).unwrap_or_default();
        if cursor.is_null() || !walk.cursors.insert(walk.hasher.hash_one(&cursor)) {
            return Err(failed("the server has more pages but gave no new cursor"));
        }
        walk.variables.insert(self.cursor.to_string(), cursor);
        Ok(true)
    }
}

#[derive(Default)]
struct Walk {
    variables: Map<String, Value>,
    items: u64,
    hasher: RandomState,
    cursors: HashSet<u64>,
    truncated: Truncated,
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
