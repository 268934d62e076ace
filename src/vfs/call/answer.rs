//! Reads what a person typed as the value that a question's schema asks for.

use serde_json::{Map, Value, json};

use super::{complexity, validate};
use ctxfs_core::error::{Error, Result};
use ctxfs_core::wording::{brief, spelt_out};

const MAX_PROBLEM_BYTES: usize = 1000;

/// `text` is JSON, or else the value of the only field that is needed. Defaults fill in the rest.
/// Without `text`, they have to be enough.
pub fn fit_answer(schema: &Value, text: Option<&str>) -> Result<Value> {
    let validator = complexity::check_schema(schema)
        .ok()
        .and_then(|()| jsonschema::options().should_validate_formats(true).build(schema).ok());
    let problems = |value: &Value| -> Vec<String> {
        let Some(validator) = &validator else { return Vec::new() };
        validate::errors(validator, schema, value, |error| {
            vec![format!("{} {error}", error.instance_path())]
        })
    };
    let readings: Vec<_> =
        readings(schema, text).into_iter().map(|value| with_defaults(schema, value)).collect();
    if let Some(fitting) = readings.iter().find(|value| problems(value).is_empty()) {
        return Ok(fitting.clone());
    }
    let why = readings
        .first()
        .map_or_else(|| "it must be a JSON object".into(), |value| problems(value).join("; "));
    // It quotes the asker's schema.
    let why = spelt_out(&brief(&why, MAX_PROBLEM_BYTES));
    Err(Error::invalid(format!(
        "that does not answer the question: {why}. `ctxfs approvals` shows what it asks for"
    )))
}

/// The likeliest first.
fn readings(schema: &Value, text: Option<&str>) -> Vec<Value> {
    let Some(text) = text else { return vec![json!({})] };
    let parsed = serde_json::from_str::<Value>(text).ok();
    if schema["type"] != "object" {
        return [Value::from(text)].into_iter().chain(parsed).collect();
    }
    let fields =
        schema["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str);
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let sole = |names: Vec<&str>| <[_; 1]>::try_from(names).ok().map(|[name]| name.to_owned());
    match (parsed, sole(required.collect()).or_else(|| sole(fields.collect()))) {
        (Some(object @ Value::Object(_)), _) => vec![object],
        (parsed, Some(field)) => [text.into()]
            .into_iter()
            .chain(parsed)
            .map(|value: Value| json!({ &field: value }))
            .collect(),
        (_, None) => Vec::new(),
    }
}

fn with_defaults(schema: &Value, mut value: Value) -> Value {
    if let (Some(fields), Some(given)) = (schema["properties"].as_object(), value.as_object_mut()) {
        for (name, field) in fields {
            if let Some(default) = field.get("default") {
                given.entry(name).or_insert_with(|| default.clone());
            }
        }
    }
    value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_becomes_the_only_field_that_is_needed() {
        let form = |kind| {
            let properties = json!({"a": {"type": kind}, "b": {"default": 2}});
            json!({"type": "object", "required": ["a"], "properties": properties})
        };
        assert_eq!(fit_answer(&form("string"), Some("007")).unwrap(), json!({"a": "007", "b": 2}));
        assert_eq!(fit_answer(&form("integer"), Some("7")).unwrap(), json!({"a": 7, "b": 2}));
        assert_eq!(
            fit_answer(&form("integer"), Some(r#"{"a":1,"b":3}"#)).unwrap(),
            json!({"a": 1, "b": 3})
        );
        assert_eq!(fit_answer(&json!({"type": "string"}), Some("12")).unwrap(), json!("12"));
        let email = json!({"type": "string", "format": "email"});
        for (schema, unfit, why) in [
            (email, Some("nope"), r#"is not a "email""#),
            (form("integer"), Some("seven"), r#"is not of type "integer""#),
            (form("integer"), None, r#""a" is a required property"#),
        ] {
            let error = fit_answer(&schema, unfit).unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        }
    }
}
