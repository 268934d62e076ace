//! What an action selects unless it is told: a result's scalars, and what names its relations.

use std::collections::HashMap;

use apollo_compiler::Name;
use apollo_compiler::ast::{FieldDefinition, OperationType};

use super::schema::Types;
use super::selected::Selected;
use crate::names;

/// What people call a thing. A reference has its `id` and the first of each list.
const LABELS: [&[&str]; 3] =
    [&["id"], &["identifier", "number", "key", "login", "slug"], &["name", "title"]];
const MAX_SCALARS: usize = 80;
const MAX_RELATIONS: usize = 24;
/// For a related object without an `id`, such as an amount or an error.
const MAX_VALUE_SCALARS: usize = 8;
/// A type with more is a hub, whose connections are costly and often need further rights.
const MAX_CONNECTIONS: usize = 6;
const NESTED_PAGE_SIZE: u32 = 10;
/// Up to this many members of a union are told in full, and up to the next they are named.
const MAX_FULL_MEMBERS: usize = 4;
const MAX_MEMBERS: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    Full,
    /// What names it, and its `url`.
    Link,
    Reference,
}

pub fn default<'a>(
    types: &'a Types,
    kind: OperationType,
    field: &FieldDefinition,
) -> Vec<Selected<'a>> {
    let name = field.ty.inner_named_type();
    if types.is_leaf(name) {
        return Vec::new();
    }
    let selector = Selector { types, is_mutation: kind.is_mutation() };
    selector.page(name, Detail::Full).unwrap_or_else(|| selector.any(name, Detail::Full))
}

struct Selector<'a> {
    types: &'a Types,
    is_mutation: bool,
}

impl<'a> Selector<'a> {
    fn any(&self, name: &str, detail: Detail) -> Vec<Selected<'a>> {
        let mut picks: Vec<_> =
            self.scalars(name, detail).into_iter().map(Selected::leaf).collect();
        if detail == Detail::Full {
            picks.extend(self.relations(name));
        }
        let members = self.types.members(name);
        if picks.is_empty() || !members.is_empty() {
            picks.insert(0, Selected::TypeName);
        }
        picks.extend(self.fragments(name, &members, detail));
        picks
    }

    fn page(&self, name: &str, detail: Detail) -> Option<Vec<Selected<'a>>> {
        let field = |parent: &str, name| self.types.field(parent, name).filter(|f| is_free(f));
        let info = field(name, "pageInfo")?;
        let node = |node: &'a FieldDefinition| match node.ty.inner_named_type() {
            name if self.types.is_leaf(name) => Selected::leaf(node),
            name => Selected::object(node, self.any(name, detail)),
        };
        let items = field(name, "nodes").map(node).or_else(|| {
            let edges = field(name, "edges")?;
            Some(Selected::object(edges, vec![node(field(edges.ty.inner_named_type(), "node")?)]))
        })?;
        let wanted = ["hasNextPage", "endCursor"].into_iter();
        let wanted = wanted.take(if detail == Detail::Full { 2 } else { 1 });
        let place = wanted.filter_map(|name| field(info.ty.inner_named_type(), name));
        let place: Vec<_> = place.map(Selected::leaf).collect();
        let mut picks = vec![items];
        picks.extend((!place.is_empty()).then(|| Selected::object(info, place)));
        if detail == Detail::Full {
            picks.extend(self.scalars(name, detail).into_iter().map(Selected::leaf));
        }
        Some(picks)
    }

    /// A root type offers nothing, since its fields are other actions.
    fn offered(&self, name: &str) -> impl Iterator<Item = &'a FieldDefinition> {
        let fields = if self.types.is_root(name) { Vec::new() } else { self.types.fields(name) };
        fields.into_iter().filter(|field| {
            let target = field.ty.inner_named_type();
            is_free(field)
                && !field.directives.has("deprecated")
                && self.types.get(target).is_some_and(|ty| ty.is_output_type())
                && !self.types.is_root(target)
                && (self.is_mutation || !is_credential(&field.name))
        })
    }

    fn scalars(&self, name: &str, detail: Detail) -> Vec<&'a FieldDefinition> {
        let is_leaf = |field: &&FieldDefinition| self.types.is_leaf(field.ty.inner_named_type());
        let all: Vec<_> = self.offered(name).filter(is_leaf).collect();
        let find = |name: &&str| all.iter().copied().find(|field| field.name == *name);
        let mut chosen: Vec<_> = LABELS.iter().filter_map(|l| l.iter().find_map(find)).collect();
        chosen.extend(find(&"url").filter(|_| detail != Detail::Reference));
        let limit = match detail {
            Detail::Full => MAX_SCALARS,
            _ if find(&"id").is_some() => 0,
            _ if chosen.is_empty() || all.len() <= MAX_VALUE_SCALARS => MAX_VALUE_SCALARS,
            _ => 0,
        };
        for field in all {
            if chosen.len() < limit && !chosen.iter().any(|seen| seen.name == field.name) {
                chosen.push(field);
            }
        }
        chosen
    }

    fn relations(&self, name: &str) -> Vec<Selected<'a>> {
        let target = |field: &'a FieldDefinition| field.ty.inner_named_type();
        let related = self.offered(name).filter(|field| !self.types.is_leaf(target(field)));
        let (connections, objects): (Vec<_>, Vec<_>) =
            related.partition(|field| self.types.is_connection(target(field)));
        // A mutation's payload wraps the thing that was changed.
        let is_payload = self.is_mutation && self.types.field(name, "id").is_none();
        let detail = if is_payload { Detail::Link } else { Detail::Reference };
        let mut picks: Vec<_> = (objects.into_iter().map(|f| (f, self.any(target(f), detail))))
            .filter(|(_, below)| !matches!(below[..], [Selected::TypeName]))
            .map(|(field, below)| Selected::object(field, below))
            .take(MAX_RELATIONS)
            .collect();
        if connections.len() <= MAX_CONNECTIONS {
            picks.extend(connections.into_iter().filter_map(|field| {
                field.argument_by_name("first").filter(|n| n.ty.inner_named_type() == "Int")?;
                let below = self.page(target(field), Detail::Reference)?;
                Some(Selected::Field { field, alias: None, first: Some(NESTED_PAGE_SIZE), below })
            }));
        }
        picks
    }

    /// The scalars that the members of a union or an interface add to it.
    fn fragments(&self, name: &str, members: &[&'a Name], detail: Detail) -> Vec<Selected<'a>> {
        let (members, detail) = match members.len() {
            count if count > MAX_MEMBERS => (self.shared_interfaces(members), Detail::Reference),
            count if count > MAX_FULL_MEMBERS && detail == Detail::Full => {
                (members.to_vec(), Detail::Link)
            }
            _ => (members.to_vec(), detail),
        };
        // One key may not have two types, even in fragments that exclude each other.
        let mut keys = HashMap::new();
        let mut fragments = Vec::new();
        for member in members {
            let scalars = self.scalars(member, detail).into_iter();
            let added = scalars.filter(|field| self.types.field(name, &field.name).is_none());
            let picks: Vec<_> = added
                .map(|field| {
                    let clashes = *keys.entry(&field.name).or_insert(&field.ty) != &field.ty;
                    let alias = clashes.then(|| format!("{}_{member}", field.name));
                    Selected::Field { field, alias, first: None, below: Vec::new() }
                })
                .collect();
            fragments.extend((!picks.is_empty()).then_some(Selected::On(member, picks)));
        }
        fragments
    }

    /// The interface with an `id` that most of these members have, such as Relay's `Node`.
    fn shared_interfaces(&self, members: &[&'a Name]) -> Vec<&'a Name> {
        let mut counts = indexmap::IndexMap::<&Name, usize>::new();
        for member in members.iter().filter_map(|member| self.types.schema.get_object(member)) {
            for interface in &member.implements_interfaces {
                *counts.entry(&interface.name).or_default() += 1;
            }
        }
        counts.retain(|interface, _| self.types.field(interface, "id").is_some());
        Vec::from_iter(counts.into_iter().max_by_key(|(_, count)| *count).map(|(name, _)| name))
    }
}

fn is_free(field: &FieldDefinition) -> bool {
    !field.arguments.iter().any(|argument| argument.is_required())
}

fn is_credential(name: &str) -> bool {
    let words = names::kebab(name);
    let words: Vec<_> = words.split('-').collect();
    matches!(words[..], [.., "secret" | "password" | "token"])
        && !words.iter().any(|word| matches!(*word, "next" | "page" | "continuation" | "has"))
}
