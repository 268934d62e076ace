//! A selection as a tree, which gives both its text and the schema of its result.

use apollo_compiler::Name;
use apollo_compiler::ast::FieldDefinition;
use serde_json::{Map, Value, json};

use super::json_schema::{leaf, wrapped};
use super::schema::Types;

pub enum Selected<'a> {
    TypeName,
    Field {
        field: &'a FieldDefinition,
        alias: Option<String>,
        first: Option<u32>,
        below: Vec<Self>,
    },
    On(&'a Name, Vec<Self>),
}

impl<'a> Selected<'a> {
    pub fn leaf(field: &'a FieldDefinition) -> Self {
        Self::object(field, Vec::new())
    }

    pub fn object(field: &'a FieldDefinition, below: Vec<Self>) -> Self {
        Self::Field { field, alias: None, first: None, below }
    }

    fn to_text(&self) -> String {
        match self {
            Self::TypeName => "__typename".into(),
            Self::On(member, below) => format!("... on {member}{}", text(below)),
            Self::Field { field, alias, first, below } => {
                let alias = alias.as_ref().map(|alias| format!("{alias}: ")).unwrap_or_default();
                let first = first.map(|first| format!("(first: {first})")).unwrap_or_default();
                format!("{alias}{}{first}{}", field.name, text(below))
            }
        }
    }
}

/// With its braces; empty for no picks.
pub fn text(picks: &[Selected]) -> String {
    if picks.is_empty() {
        return String::new();
    }
    format!(" {{ {} }}", picks.iter().map(Selected::to_text).collect::<Vec<_>>().join(" "))
}

/// The JSON Schema of `field` with these picks below it.
pub fn result(types: &Types, field: &FieldDefinition, picks: &[Selected]) -> Value {
    wrapped(&field.ty, &mut |name| {
        if picks.is_empty() {
            return leaf(types, name);
        }
        json!({ "title": name.as_str(), "type": "object", "properties": properties(types, picks) })
    })
}

fn properties(types: &Types, picks: &[Selected]) -> Map<String, Value> {
    let mut all = Map::new();
    for pick in picks {
        match pick {
            Selected::TypeName => _ = all.insert("__typename".into(), json!({ "type": "string" })),
            Selected::On(_, below) => all.extend(properties(types, below)),
            Selected::Field { field, alias, below, .. } => {
                let key = alias.clone().unwrap_or_else(|| field.name.to_string());
                all.insert(key, result(types, field, below));
            }
        }
    }
    all
}
