//! The schema of a body's arguments, with files and raw bodies as text that stands for them.

use serde_json::{Value, json};

use super::arguments::described;
use super::body::{Body, Encoding, is_binary};
use super::schema::{Converter, Fields, Schema};
use crate::json::items;

const TEXT_RULES: [&str; 5] = ["minLength", "maxLength", "pattern", "enum", "const"];

/// The body's fields, or else the schema of the whole. Adds to `files` those fields that are.
pub fn body_schema<'a>(
    converter: &mut Converter<'a>,
    body: &Body<'a>,
    files: &mut Vec<String>,
) -> Result<Fields, Schema> {
    let schema = converter.convert(body.schema);
    if body.encoding == Encoding::Raw {
        return Err(raw_schema(schema, body.media_type));
    }
    let mut fields = Fields::of(&schema).ok_or(schema)?;
    let form = body.multipart.and_then(|(_, schema)| Fields::of(&converter.convert(schema)));
    for (name, property) in form.into_iter().flat_map(|form| form.properties) {
        if holds_files(&property) {
            files.push(name.clone());
            fields.properties.insert(name, for_files(property));
        }
    }
    Ok(fields)
}

fn holds_files(schema: &Value) -> bool {
    is_binary(schema)
        || schema.get("items").into_iter().chain(items(&schema["anyOf"])).any(holds_files)
}

/// Limits on a file's content cannot be checked on the label that stands for it.
fn for_files(mut schema: Value) -> Value {
    if let Some(keywords) = schema.as_object_mut() {
        keywords.retain(|keyword, _| !TEXT_RULES.contains(&keyword.as_str()));
    }
    if let Some(item) = schema.get_mut("items") {
        *item = for_files(item.take());
    }
    schema
}

/// A structure that is to be sent as XML or the like is the caller's to write out.
fn raw_schema(schema: Schema, media_type: &str) -> Schema {
    let schema = Value::from(schema);
    let is_scalar =
        matches!(schema["type"].as_str(), Some("string" | "integer" | "number" | "boolean"));
    let mut raw = match &schema {
        Value::Object(keywords) if is_scalar && !is_binary(&schema) => keywords.clone(),
        _ => Schema::from_iter([("type".to_owned(), json!("string"))]),
    };
    if is_binary(&schema) {
        raw.insert("format".into(), "binary".into());
    }
    raw.insert("contentMediaType".into(), media_type.into());
    described(raw, schema["description"].as_str())
}

pub fn has_rules(schema: &Schema) -> bool {
    TEXT_RULES.iter().any(|keyword| schema.contains_key(*keyword))
        || schema.get("type").is_some_and(|kind| kind != "string")
}
