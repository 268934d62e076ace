//! GraphQL types as JSON Schema.

use apollo_compiler::Name;
use apollo_compiler::ast::{self, InputValueDefinition, Type};
use apollo_compiler::schema::ExtendedType;
use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::schema::Types;
use crate::{names, text};

/// A schema says nothing of a custom scalar's values, so the last word of its name has to.
const TEXT_WORDS: [&str; 16] = [
    "string", "id", "uuid", "guid", "url", "uri", "html", "email", "date", "time", "datetime",
    "cursor", "name", "refname", "decimal", "hash",
];
const INTEGER_WORDS: [&str; 5] = ["int", "integer", "long", "int64", "bigint"];

/// Wraps the schema that `named` gives for the innermost type in its lists and nulls.
pub fn wrapped(ty: &Type, named: &mut dyn FnMut(&Name) -> Value) -> Value {
    let mut schema = match ty {
        Type::Named(name) | Type::NonNullNamed(name) => named(name),
        Type::List(item) | Type::NonNullList(item) => {
            json!({ "type": "array", "items": wrapped(item, named) })
        }
    };
    if ty.is_non_null() {
        return schema;
    }
    if schema.get("$ref").is_some() {
        return json!({ "anyOf": [schema, { "type": "null" }] });
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.push(Value::Null);
    }
    match schema.get_mut("type") {
        Some(Value::Array(kinds)) => kinds.push("null".into()),
        Some(kind) => *kind = json!([kind, "null"]),
        None => {}
    }
    schema
}

pub fn leaf(types: &Types, name: &str) -> Value {
    if let Some(ExtendedType::Enum(choices)) = types.get(name) {
        let values: Vec<_> = choices.values.keys().map(Name::as_str).collect();
        return json!({ "type": "string", "enum": values });
    }
    let words = names::kebab(name);
    match (name, words.rsplit('-').next().unwrap_or_default()) {
        ("String" | "ID", _) => json!({ "type": "string" }),
        ("Int", _) => json!({ "type": "integer", "minimum": i32::MIN, "maximum": i32::MAX }),
        ("Float", _) => json!({ "type": "number" }),
        ("Boolean", _) => json!({ "type": "boolean" }),
        (_, word) if TEXT_WORDS.contains(&word) => json!({ "title": name, "type": "string" }),
        (_, word) if INTEGER_WORDS.contains(&word) => {
            json!({ "title": name, "type": ["integer", "string"] })
        }
        _ => json!({ "title": name, "type": ["string", "number", "boolean", "object", "array"] }),
    }
}

/// Converts inputs, and collects the input objects that they refer to.
pub struct Inputs<'a> {
    types: &'a Types,
    referred: IndexSet<Name>,
}

impl<'a> Inputs<'a> {
    pub fn new(types: &'a Types) -> Self {
        Self { types, referred: IndexSet::new() }
    }

    pub fn value(&mut self, input: &InputValueDefinition) -> Value {
        let mut schema = wrapped(&input.ty, &mut |name| {
            if self.types.schema.get_input_object(name).is_none() {
                return leaf(self.types, name);
            }
            self.referred.insert(name.clone());
            json!({ "$ref": format!("#/$defs/{name}") })
        });
        if let Some(description) = &input.description {
            schema["description"] = text::plain(description).into();
        }
        if let Some(default) = &input.default_value {
            schema["default"] = literal(default, &input.ty);
        }
        if input.directives.has("deprecated") {
            schema["deprecated"] = true.into();
        }
        schema
    }

    /// The `$defs` for all that was converted.
    pub fn definitions(mut self) -> Map<String, Value> {
        let mut definitions = Map::new();
        while let Some(name) = self.referred.get_index(definitions.len()).cloned()
            && let Some(input) = self.types.schema.get_input_object(&name)
        {
            let fields = || input.fields.values();
            let properties = fields().map(|field| (field.name.to_string(), self.value(field)));
            let required = fields().filter(|field| field.is_required()).map(|f| f.name.as_str());
            let mut schema = object(properties.collect(), required.collect());
            if input.directives.has("oneOf") {
                schema["minProperties"] = 1.into();
                schema["maxProperties"] = 1.into();
            }
            definitions.insert(name.to_string(), schema);
        }
        definitions
    }
}

pub fn object(properties: Map<String, Value>, required: Vec<&str>) -> Value {
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}

fn literal(value: &ast::Value, ty: &Type) -> Value {
    match value {
        ast::Value::Null | ast::Value::Variable(_) => Value::Null,
        ast::Value::List(items) => items.iter().map(|item| literal(item, ty.item_type())).collect(),
        // GraphQL lets one item stand for a list.
        _ if ty.is_list() => json!([literal(value, ty.item_type())]),
        ast::Value::Enum(name) => name.as_str().into(),
        ast::Value::String(text) => text.as_str().into(),
        ast::Value::Boolean(flag) => (*flag).into(),
        ast::Value::Int(number) if ty.inner_named_type() == "ID" => number.as_str().into(),
        ast::Value::Int(number) => number.as_str().parse().unwrap_or_default(),
        ast::Value::Float(number) => number.as_str().parse().unwrap_or_default(),
        ast::Value::Object(fields) => {
            Value::Object(fields.iter().map(|(k, v)| (k.to_string(), literal(v, ty))).collect())
        }
    }
}
