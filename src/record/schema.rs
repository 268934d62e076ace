//! Generates `schemas/record.schema.json`.

use serde_json::{Value, json};

use super::format::{FIELDS, FORMS, Field, HEAD, Type};

pub fn schema() -> Value {
    let forms = FORMS.iter().flat_map(|(kind, forms)| {
        let properties = json!({ "kind": { "const": kind } });
        forms.iter().map(move |fields| json!({ "properties": properties, "required": fields }))
    });
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "One line of a ctxfs history",
        "description": "docs/history.md says when each kind is written. \
            Readers should pass over kinds and fields that they do not know.",
        "type": "object",
        "required": HEAD.iter().map(|(name, ..)| *name).collect::<Value>(),
        "properties": HEAD.iter().chain(FIELDS).map(property).collect::<Value>(),
        "oneOf": forms.collect::<Value>(),
        "$defs": {
            "count": { "type": "integer", "minimum": 0 },
            "hash": { "type": "string", "pattern": "^[0-9a-f]{64}$" },
            "hex": { "type": "string", "pattern": "^([0-9a-f]{2})+$" },
        },
    })
}

fn property((name, kind, about): &Field) -> (&'static str, Value) {
    let mut schema = match kind {
        Type::Text => json!({ "type": "string" }),
        Type::Texts => json!({ "type": "array", "items": { "type": "string" } }),
        Type::Word(words) => json!({ "enum": words }),
        Type::Boolean => json!({ "type": "boolean" }),
        Type::Mark => json!({ "const": true }),
        Type::Count => json!({ "$ref": "#/$defs/count" }),
        Type::Seq => json!({ "type": "integer", "minimum": 1 }),
        Type::ExitCode => json!({ "type": "integer", "minimum": 0, "maximum": 255 }),
        Type::Hash => json!({ "$ref": "#/$defs/hash" }),
        Type::Hex => json!({ "$ref": "#/$defs/hex" }),
        Type::Mode => json!({ "type": "string", "pattern": "^[0-7]{4}$" }),
        Type::Time => json!({ "type": "string", "format": "date-time" }),
        Type::UtcTime => json!({ "type": "string", "format": "date-time", "pattern": "Z$" }),
        Type::Day => json!({ "type": "string", "format": "date" }),
        Type::Object => json!({ "type": "object" }),
        Type::ObjectOrList => json!({ "type": ["object", "array"] }),
        Type::Entries { fields, required, one_of } => json!({
            "type": "array",
            "items": {
                "type": "object",
                "required": required,
                "properties": fields.iter().map(property).collect::<Value>(),
                "oneOf": one_of.iter().map(|name| json!({ "required": [name] })).collect::<Value>(),
            },
        }),
    };
    schema["description"] = (*about).into();
    (name, schema)
}
