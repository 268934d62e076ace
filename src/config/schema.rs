//! Generates `schemas/config.schema.json`.
//!
//! It has no `$ref` or `allOf`: beside those, Taplo shows no description and offers no keys.

use serde_json::{Map, Value, json};

use super::keys::{Key, Keys, Shape, names};
use super::knowledge::{PARTICULAR, PLACES};
use super::prices::MAX_MONEY;
use super::root::ROOT_KEYS;
use super::{mcp, tools};

#[test]
fn the_config_schema_is_published() {
    ctxfs_testing::assert_published("config", &schema());
}

fn schema() -> Value {
    let head = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "ctxfs.toml",
        "description": "The sources that ctxfs mounts, and what each agent may reach.",
    });
    let mut schema = merged(head, table(ROOT_KEYS));
    schema["properties"]["knowledge"]["additionalProperties"]["anyOf"] = places();
    let agent = &mut schema["properties"]["agents"]["additionalProperties"];
    agent["properties"]["credentials"]["additionalProperties"]["minProperties"] = 1.into();
    schema
}

/// A source of documents has one place, and only the keys that go with it.
fn places() -> Value {
    let place = |key: &'static str| {
        let others = PLACES.iter().map(|it| it.0).filter(|other| *other != key);
        let strays = PARTICULAR.iter().filter(|it| !it.1.contains(&key)).map(|it| it.0);
        merged(json!({ "required": [key] }), without(others.chain(strays)))
    };
    PLACES.iter().map(|it| place(it.0)).collect()
}

fn of(shape: &Shape) -> Value {
    match shape {
        Shape::Text => json!({ "type": "string" }),
        Shape::Boolean => json!({ "type": "boolean" }),
        Shape::Count => json!({ "type": "integer", "minimum": 1, "maximum": u32::MAX }),
        Shape::Money => json!({ "type": "number", "minimum": 0, "maximum": MAX_MONEY as u64 }),
        Shape::Budget => {
            json!({ "type": "number", "exclusiveMinimum": 0, "maximum": MAX_MONEY as u64 })
        }
        // Durations have many spellings, so this asks only for ISO 8601 or a number with a unit.
        Shape::Duration => {
            json!({ "type": "string", "pattern": r"^[Pp][Tt0-9]|[0-9]\s*[wdhmsuµn:]" })
        }
        Shape::Size => json!({ "type": "string", "pattern": r"[0-9.]\s*([KMGTkmgt][Ii]?)?[Bb]$" }),
        Shape::Word(words) => json!({ "type": "string", "enum": words }),
        Shape::List(item) => json!({ "type": "array", "items": of(item) }),
        Shape::Map(value) => json!({ "type": "object", "additionalProperties": of(value) }),
        Shape::Table(groups) => table(groups),
        Shape::Tool => tool(),
        Shape::JsonSchema => json!({ "type": "object" }),
        Shape::Either(one, other) => either(of(one), of(other)),
        Shape::OrFalse(shape) => {
            either(of(shape), json!({ "type": "boolean", "not": { "const": true } }))
        }
        Shape::Required(shape) => of(shape),
    }
}

fn table(groups: &[Keys]) -> Value {
    let keys = || groups.iter().copied().flatten();
    let properties: Value = keys().map(|key| (key.name, property(key))).collect();
    let mut schema = json!({ "type": "object", "additionalProperties": false });
    let required = keys().filter(|key| matches!(key.shape, Shape::Required(_)));
    let required: Vec<_> = required.map(|key| key.name).collect();
    if !required.is_empty() {
        schema["required"] = required.into();
    }
    merged(schema, json!({ "properties": properties }))
}

fn property(key: &Key) -> Value {
    let mut schema = json!({ "description": key.about.trim() });
    if let Some(default) = key.default {
        schema["default"] = default.parse().expect("a default reads the same in TOML and JSON");
    }
    merged(schema, of(&key.shape))
}

/// One table with the keys of every kind, so that they are offered before the kind is known.
fn tool() -> Value {
    let every_key = tools::every_key();
    let only = |kind: &tools::Kind| {
        let own = names(&kind.all_keys());
        without(names(&every_key).into_iter().filter(|name| !own.contains(name)))
    };
    let mut schema = table(&every_key);
    schema["anyOf"] = tools::KINDS.iter().map(|kind| json!({ "required": [kind.key] })).collect();
    schema["dependencies"] = tools::KINDS.iter().map(|kind| (kind.key, only(kind))).collect();
    schema["properties"]["mcp"]["minItems"] = 1.into();
    let commands = &mut schema["properties"]["commands"];
    commands["minProperties"] = 1.into();
    commands["additionalProperties"]["properties"]["run"]["minItems"] = 1.into();
    let by_form = json!({
        "if": { "properties": { "mcp": { "type": "string" } } },
        "then": without(names(&[mcp::COMMAND_KEYS])),
        "else": without(names(mcp::URL_KEYS)),
    });
    schema["dependencies"]["mcp"] = merged(schema["dependencies"]["mcp"].take(), by_form);
    schema
}

fn without(names: impl IntoIterator<Item = &'static str>) -> Value {
    json!({ "properties": names.into_iter().map(|name| (name, false)).collect::<Value>() })
}

/// A keyword for one type lets every other type pass, so the two can stand side by side.
fn either(one: Value, other: Value) -> Value {
    let types = json!({ "type": [one["type"], other["type"]] });
    merged(merged(one, other), types)
}

fn merged(first: Value, second: Value) -> Value {
    let members = |schema: Value| serde_json::from_value::<Map<_, _>>(schema).expect("an object");
    members(first).into_iter().chain(members(second)).collect()
}
