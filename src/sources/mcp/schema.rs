//! Brings a tool's schemas, often written in draft 7, to self-contained JSON Schema 2020-12.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

type Object = Map<String, Value>;

/// Keywords that hold a schema or a list of them.
const SCHEMAS: &[&str] = &[
    "additionalProperties",
    "allOf",
    "anyOf",
    "contains",
    "else",
    "if",
    "items",
    "not",
    "oneOf",
    "prefixItems",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// Keywords that hold schemas by name.
const NAMED_SCHEMAS: &[&str] = &["dependentSchemas", "patternProperties", "properties"];

pub fn input(original: &Object) -> Value {
    let mut schema = normalise(original);
    inline_root_reference(&mut schema);
    schema.insert("type".into(), "object".into());
    let mut properties = take_object(&mut schema, "properties");
    name_branch_arguments(&schema, &mut properties);
    schema.insert("properties".into(), properties.into());
    schema.into()
}

pub fn output(original: Option<&Object>) -> Value {
    original.map(normalise).unwrap_or_default().into()
}

/// Afterwards every reference is a `$ref` into `$defs`.
pub fn normalise(original: &Object) -> Object {
    let mut schema = original.clone();
    let mut references = References { root: original.clone().into(), ..References::default() };
    upgrade(&mut schema, &mut references);
    let mut definitions = Object::new();
    // Upgrading one target may find more.
    while let Some((pointer, name)) = references.targets.get_index(definitions.len()) {
        let name = name.clone();
        let mut target = references.root.pointer(pointer).cloned().unwrap_or(Value::Bool(true));
        upgrade_each(&mut target, &mut references);
        definitions.insert(name, target);
    }
    if !definitions.is_empty() {
        schema.insert("$defs".into(), definitions.into());
    }
    schema
}

/// Whatever a `$ref` points at, wherever it stands, gets a name in `$defs`.
#[derive(Default)]
struct References {
    root: Value,
    /// Pointers into `root`, and their names.
    targets: IndexMap<String, String>,
    names: HashSet<String>,
}

impl References {
    /// `None` for a reference that leads out of the schema or nowhere.
    fn relocate(&mut self, reference: &str) -> Option<String> {
        let fragment = reference.strip_prefix('#')?;
        let pointer = percent_encoding::percent_decode_str(fragment).decode_utf8().ok()?;
        self.root.pointer(&pointer).filter(|target| target.is_object() || target.is_boolean())?;
        let name = self.targets.get(&*pointer).cloned().unwrap_or_else(|| self.add(&pointer));
        Some(format!("#/$defs/{name}"))
    }

    fn add(&mut self, pointer: &str) -> String {
        let last = pointer.rsplit('/').next().filter(|last| !last.is_empty()).unwrap_or("root");
        let mut name = last.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        while !self.names.insert(name.clone()) {
            name += &format!("_{}", self.targets.len());
        }
        self.targets.insert(pointer.to_owned(), name.clone());
        name
    }
}

fn upgrade_each(value: &mut Value, references: &mut References) {
    match value {
        Value::Object(schema) => upgrade(schema, references),
        Value::Array(schemas) => schemas.iter_mut().for_each(|one| upgrade_each(one, references)),
        _ => {}
    }
}

fn upgrade(schema: &mut Object, references: &mut References) {
    for keyword in ["$schema", "$id", "$defs", "definitions", "$dynamicRef"] {
        schema.shift_remove(keyword);
    }
    if let Some(Value::String(reference)) = schema.shift_remove("$ref")
        && let Some(relocated) = references.relocate(&reference)
    {
        schema.insert("$ref".into(), relocated.into());
    }
    upgrade_tuple(schema);
    upgrade_bound(schema, "exclusiveMinimum", "minimum");
    upgrade_bound(schema, "exclusiveMaximum", "maximum");
    upgrade_dependencies(schema);
    for (keyword, value) in schema {
        if SCHEMAS.contains(&keyword.as_str()) {
            upgrade_each(value, references);
        } else if NAMED_SCHEMAS.contains(&keyword.as_str())
            && let Value::Object(named) = value
        {
            named.values_mut().for_each(|one| upgrade_each(one, references));
        }
    }
}

fn upgrade_tuple(schema: &mut Object) {
    if schema.get("items").is_some_and(Value::is_array) {
        rename(schema, "items", "prefixItems");
        rename(schema, "additionalItems", "items");
    }
}

fn upgrade_bound(schema: &mut Object, exclusive: &str, inclusive: &str) {
    if let Some(&Value::Bool(is_exclusive)) = schema.get(exclusive) {
        schema.shift_remove(exclusive);
        if is_exclusive {
            rename(schema, inclusive, exclusive);
        }
    }
}

fn upgrade_dependencies(schema: &mut Object) {
    for (name, dependency) in take_object(schema, "dependencies") {
        let keyword = if dependency.is_array() { "dependentRequired" } else { "dependentSchemas" };
        if let Value::Object(named) = schema.entry(keyword).or_insert(json!({})) {
            named.insert(name, dependency);
        }
    }
}

/// Generators often wrap the arguments: `{"$ref": "#/definitions/Arguments"}`.
fn inline_root_reference(schema: &mut Object) {
    if !schema.contains_key("properties")
        && let Some(target) = referent(schema, schema).cloned()
    {
        schema.shift_remove("$ref");
        schema.extend(target);
    }
}

/// Names the arguments that only a branch of a union or intersection mentions.
fn name_branch_arguments(root: &Object, properties: &mut Object) {
    let branches = ["allOf", "anyOf", "oneOf"].iter().filter_map(|key| root.get(*key)?.as_array());
    let mut found = IndexMap::<&String, Vec<&Value>>::new();
    for branch in branches.flatten().filter_map(Value::as_object) {
        let named = referent(root, branch).unwrap_or(branch).get("properties");
        for (name, schema) in named.and_then(Value::as_object).into_iter().flatten() {
            found.entry(name).or_default().push(schema);
        }
    }
    for (name, mut schemas) in found {
        schemas.dedup();
        properties.entry(name).or_insert_with(|| match schemas[..] {
            [only] => only.clone(),
            _ => json!({ "anyOf": schemas }),
        });
    }
}

fn referent<'a>(root: &'a Object, schema: &Object) -> Option<&'a Object> {
    let name = schema.get("$ref")?.as_str()?.strip_prefix("#/$defs/")?;
    root.get("$defs")?.get(name)?.as_object()
}

fn rename(schema: &mut Object, from: &str, to: &str) {
    if let Some(value) = schema.shift_remove(from) {
        schema.insert(to.into(), value);
    }
}

fn take_object(schema: &mut Object, keyword: &str) -> Object {
    match schema.shift_remove(keyword) {
        Some(Value::Object(object)) => object,
        _ => Object::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn input_of(schema: Value) -> Value {
        input(schema.as_object().unwrap())
    }

    #[test]
    fn every_reference_ends_up_in_defs() {
        let schema = input_of(json!({
            "$schema": "http://json-schema.org/draft-07/schema#",
            "definitions": { "Node": { "items": { "$ref": "#/definitions/Node" } } },
            "properties": {
                "definitions": { "$ref": "#/definitions/Node" },
                "from": { "type": "string", "default": { "$ref": "data" } },
                "to": { "$ref": "#/properties/from" },
                "remote": { "$ref": "other.json" },
            },
        }));
        let from = json!({ "type": "string", "default": { "$ref": "data" } });
        let expected = json!({
            "type": "object",
            "$defs": { "Node": { "items": { "$ref": "#/$defs/Node" } }, "from": from },
            "properties": {
                "definitions": { "$ref": "#/$defs/Node" },
                "from": from,
                "to": { "$ref": "#/$defs/from" },
                "remote": {},
            },
        });
        assert_eq!(schema, expected);
    }

    #[test]
    fn old_keywords_get_their_new_names() {
        let schema = input_of(json!({
            "dependencies": { "pair": ["size"] },
            "properties": {
                "pair": { "items": [{ "type": "string" }], "additionalItems": false },
                "size": { "minimum": 0, "exclusiveMinimum": true },
            },
        }));
        assert_eq!(schema["dependentRequired"], json!({ "pair": ["size"] }));
        assert_eq!(
            schema["properties"]["pair"],
            json!({ "prefixItems": [{ "type": "string" }], "items": false })
        );
        assert_eq!(schema["properties"]["size"], json!({ "exclusiveMinimum": 0 }));
    }

    #[test]
    fn wrapped_and_branching_arguments_are_named() {
        let by = |name: &str| json!({ "properties": { name: { "type": "string" } } });
        let schema = input_of(json!({
            "$ref": "#/definitions/Arguments",
            "definitions": { "Arguments": { "anyOf": [by("id"), by("name")] } },
        }));
        assert_eq!(
            schema["properties"],
            json!({ "id": { "type": "string" }, "name": { "type": "string" } })
        );
    }
}
