//! Folds `allOf` into one schema, which is what flags and help need.

use serde_json::{Value, json};

use super::Schema;
use super::keywords::types;

/// Where these differ, the schema nearest to the point of use says it best.
const ANNOTATIONS: [&str; 5] = ["default", "description", "examples", "format", "title"];

/// Makes `schema` demand what `other` does as well.
pub fn merge(schema: &mut Schema, other: Schema) {
    if schema.is_empty() {
        *schema = other;
        return;
    }
    let mut conflicts = Vec::new();
    for (keyword, value) in other {
        match schema.get_mut(&keyword) {
            None => drop(schema.insert(keyword, value)),
            Some(own) if *own == value || ANNOTATIONS.contains(&keyword.as_str()) => {}
            Some(own) => {
                conflicts.extend(combine(&keyword, own, value).map(|left| json!({keyword: left})));
            }
        }
    }
    if !conflicts.is_empty()
        && let Value::Array(all) = schema.entry("allOf").or_insert(json!([]))
    {
        all.extend(conflicts);
    }
}

/// Folds `other` into `own`, or gives it back.
fn combine(keyword: &str, own: &mut Value, other: Value) -> Option<Value> {
    match (keyword, own, other) {
        ("properties", Value::Object(own), Value::Object(other)) => {
            for (name, property) in other {
                match (own.get_mut(&name), property) {
                    (Some(Value::Object(own)), Value::Object(property)) => merge(own, property),
                    (_, property) => drop(own.insert(name, property)),
                }
            }
        }
        ("items" | "additionalProperties", Value::Object(own), Value::Object(other)) => {
            merge(own, other);
        }
        ("additionalProperties", own, other) => {
            if *own == true || other == false {
                *own = other;
            }
        }
        ("required" | "allOf", Value::Array(own), Value::Array(mut other)) => {
            other.retain(|member| !own.contains(member));
            own.extend(other);
        }
        ("type", own, other) => {
            let shared = types(own).iter().filter(|kind| types(&other).contains(kind));
            match shared.cloned().collect::<Vec<_>>().as_slice() {
                [] if [&*own, &other].into_iter().all(is_numeric) => *own = "integer".into(),
                // No value has both types. The description is wrong, so the server decides.
                [] => *own = [types(own), types(&other)].concat().into(),
                [kind] => *own = kind.clone(),
                kinds => *own = kinds.into(),
            }
        }
        (_, _, other) => return Some(other),
    }
    None
}

fn is_numeric(kind: &Value) -> bool {
    types(kind).iter().any(|name| name == "integer" || name == "number")
}

/// A schema that accepts what any of `variants` does.
pub fn any_of(mut variants: Vec<Schema>) -> Schema {
    if variants.len() <= 1 {
        return variants.pop().unwrap_or_default();
    }
    Schema::from_iter([("anyOf".to_owned(), variants.into())])
}
