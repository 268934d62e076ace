//! The files of `.types`: the part of the schema that some actions can reach.

use std::collections::{BTreeSet, HashSet};

use apollo_compiler::ast::FieldDefinition;
use apollo_compiler::schema::ExtendedType;

use super::api::{Api, origin};
use crate::{TypeDocs, text};

const SUFFIX: &str = ".graphql";

impl TypeDocs for Api {
    fn files(&self, origins: &HashSet<&str>) -> BTreeSet<String> {
        let types = &self.types;
        let mut shown = HashSet::new();
        let mut pending = Vec::new();
        for (kind, field) in types.root_fields() {
            if origins.contains(&*origin(kind, field)) {
                shown.extend(types.schema.root_operation(kind).map(|root| root.as_str()));
                pending.extend(mentions(field));
            }
        }
        let mut entered = HashSet::new();
        while let Some(name) = pending.pop() {
            if types.is_root(name) || !entered.insert(name) {
                continue;
            }
            shown.insert(name);
            pending.extend(types.fields(name).into_iter().flat_map(mentions));
            pending.extend(types.members(name).into_iter().map(|member| member.as_str()));
            match types.get(name) {
                Some(ExtendedType::InputObject(input)) => {
                    pending.extend(input.fields.values().map(|f| f.ty.inner_named_type().as_str()));
                }
                // Having an interface does not lead to the other types that have it.
                Some(ExtendedType::Object(object)) => {
                    shown.extend(object.implements_interfaces.iter().map(|name| name.as_str()));
                }
                _ => {}
            }
        }
        shown.retain(|name| types.get(name).is_some_and(|ty| !ty.is_built_in()));
        shown.into_iter().map(|name| format!("{name}{SUFFIX}")).collect()
    }

    fn text(&self, file: &str, origins: &HashSet<&str>) -> String {
        let name = file.strip_suffix(SUFFIX).unwrap_or(file);
        let Some(mut definition) = self.types.get(name).cloned() else { return String::new() };
        let mut roots = self.types.schema.schema_definition.iter_root_operations();
        if let Some((kind, _)) = roots.find(|(_, root)| root.name == name)
            && let ExtendedType::Object(root) = &mut definition
        {
            let root = root.make_mut();
            root.implements_interfaces.clear();
            root.fields.retain(|_, field| origins.contains(&*origin(kind, field)));
        }
        definition.to_string().replace(|c| c != '\n' && text::is_invisible(c), "")
    }
}

/// The types of a field and of its arguments.
pub fn mentions(field: &FieldDefinition) -> impl Iterator<Item = &str> {
    let arguments = field.arguments.iter().map(|argument| &*argument.ty);
    arguments.chain([&field.ty]).map(|ty| ty.inner_named_type().as_str())
}
