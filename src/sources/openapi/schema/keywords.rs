//! The keywords that hold no schema. Malformed and unknown ones are left out.

use serde_json::{Value, json};

use super::Schema;
use crate::json::{entries, items};
use crate::openapi::document::Document;
use crate::text;

const TYPES: [&str; 7] = ["string", "number", "integer", "boolean", "array", "object", "null"];

pub fn plain(source: &Value, document: &Document) -> Schema {
    let mut schema = Schema::new();
    for (keyword, value) in entries(source) {
        // A `$ref` in a constant is data. Elsewhere it is not allowed, but meant.
        let is_data = matches!(keyword, "const" | "default");
        let value = if is_data { value } else { document.resolve(value).unwrap_or(value) };
        if let Some(value) = converted(keyword, value) {
            let keyword = if keyword == "example" { "examples" } else { keyword };
            schema.insert(keyword.to_owned(), value);
        }
    }
    for (bound, exclusive) in [("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")] {
        if source[exclusive] == true
            && let Some(limit) = schema.shift_remove(bound)
        {
            schema.insert(exclusive.into(), limit);
        }
    }
    // Swagger has no union of types, so Kubernetes says it by a format.
    if source["format"] == "int-or-string" {
        schema.insert("type".into(), json!(["integer", "string"]));
        schema.shift_remove("format");
    }
    schema
}

fn converted(keyword: &str, value: &Value) -> Option<Value> {
    let is_bound =
        ["min", "max", "exclusiveM", "multipleOf"].iter().any(|it| keyword.starts_with(it));
    if let Some(text) = value.as_str().filter(|_| is_bound) {
        return converted(keyword, &Value::Number(text.trim().parse().ok()?));
    }
    let is_valid = match keyword {
        "description" | "title" => return Some(text::plain(value.as_str()?).into()),
        "example" => return Some(json!([value])),
        "required" => return distinct(items(value), |_| true),
        "type" if value.is_array() => return distinct(items(value), |name| TYPES.contains(&name)),
        "type" => value.as_str().is_some_and(|name| TYPES.contains(&name)),
        "const" | "default" => true,
        "enum" | "examples" => !items(value).is_empty(),
        "format" | "pattern" | "contentMediaType" | "contentEncoding" => value.is_string(),
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
        "multipleOf" => value.as_f64().is_some_and(|step| step > 0.0),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" => {
            value.is_u64()
        }
        "uniqueItems" | "deprecated" | "readOnly" | "writeOnly" => value == true,
        _ => false,
    };
    is_valid.then(|| value.clone())
}

/// The strings that pass `keep`, each once; nothing if none does.
fn distinct(values: &[Value], keep: impl Fn(&str) -> bool) -> Option<Value> {
    let names = values.iter().filter_map(Value::as_str).filter(|name| keep(name));
    let names: indexmap::IndexSet<_> = names.collect();
    (!names.is_empty()).then(|| names.into_iter().collect())
}

/// The names in `type`.
pub fn types(kind: &Value) -> &[Value] {
    if kind.is_string() { std::slice::from_ref(kind) } else { items(kind) }
}

/// What 3.0's `nullable: true` means.
pub fn or_null(mut schema: Schema) -> Schema {
    let null_schema = json!({"type": "null"});
    if ["$ref", "allOf", "const"].iter().any(|keyword| schema.contains_key(*keyword)) {
        let outer = ["description", "readOnly", "writeOnly"];
        let outer = outer.iter().filter_map(|keyword| schema.shift_remove_entry(*keyword));
        let mut union: Schema = outer.collect();
        union.insert("anyOf".into(), json!([schema, null_schema]));
        return union;
    }
    if let Some(kind) = schema.get_mut("type") {
        *kind = types(kind).into();
    }
    for (keyword, member) in
        [("type", json!("null")), ("enum", Value::Null), ("anyOf", null_schema)]
    {
        if let Some(Value::Array(members)) = schema.get_mut(keyword)
            && !members.contains(&member)
        {
            members.push(member);
        }
    }
    schema
}
