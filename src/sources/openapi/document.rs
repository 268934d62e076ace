//! A parsed description, and the following of its references.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{swagger, yaml};
use crate::encoding::decode;
use crate::error::{Error, Result};

pub const METHODS: [&str; 9] =
    ["get", "head", "post", "put", "patch", "delete", "options", "trace", "query"];
const MAX_REFERENCE_CHAIN: usize = 32;

pub struct Document {
    root: Value,
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut root = parse_text(&decode(bytes)?).map_err(Error::invalid)?;
        if root.get("swagger").is_some() && root.get("openapi").is_none() {
            swagger::upgrade(&mut root);
        } else {
            check_version(&root).map_err(Error::invalid)?;
        }
        Ok(Self { root })
    }

    pub fn root(&self) -> &Value {
        &self.root
    }

    pub fn paths(&self) -> impl Iterator<Item = (&str, &Value)> {
        entries(&self.root["paths"]).filter(|(path, _)| !path.starts_with("x-"))
    }

    /// `value` itself, or what its chain of `$ref` leads to.
    pub fn resolve<'a>(&'a self, value: &'a Value) -> Result<&'a Value> {
        resolve(&self.root, value)
    }

    pub fn target(&self, reference: &str) -> Result<&Value> {
        target(&self.root, reference)
    }
}

pub fn resolve<'a>(root: &'a Value, mut value: &'a Value) -> Result<&'a Value> {
    for _ in 0..MAX_REFERENCE_CHAIN {
        let Some(reference) = reference(value) else { return Ok(value) };
        value = target(root, reference)?;
    }
    Err(Error::invalid("a `$ref` leads back to itself"))
}

fn target<'a>(root: &'a Value, reference: &str) -> Result<&'a Value> {
    let Some(pointer) = reference.strip_prefix('#') else {
        return Err(Error::invalid(format!(
            "`$ref` {reference:?} is in another file; bundle the description into one"
        )));
    };
    root.pointer(&percent_decode_str(pointer).decode_utf8_lossy())
        .ok_or_else(|| Error::invalid(format!("`$ref` {reference:?} leads nowhere")))
}

pub fn each_reference(value: &mut Value, visit: &mut impl FnMut(&mut String)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each_reference(item, visit)),
        Value::Object(object) => {
            for (key, value) in object {
                match value {
                    Value::String(reference) if key == "$ref" => visit(reference),
                    _ => each_reference(value, visit),
                }
            }
        }
        _ => {}
    }
}

pub fn reference(value: &Value) -> Option<&str> {
    value["$ref"].as_str()
}

/// The items of an array; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of an object; none for anything else.
pub fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

fn parse_text(text: &str) -> Result<Value, String> {
    match text.trim_start().bytes().next() {
        // YAML's flow style starts like JSON.
        Some(b'{') => serde_json::from_str(text)
            .or_else(|error| yaml::parse(text).map_err(|_| format!("not valid JSON: {error}"))),
        Some(b'<') => Err("this is a web page; give the JSON or YAML description behind it".into()),
        _ => yaml::parse(text).map_err(|error| format!("not valid YAML: {error}")),
    }
}

fn check_version(root: &Value) -> Result<(), String> {
    match root.get("openapi") {
        Some(version) if version.to_string().trim_start_matches('"').starts_with('3') => Ok(()),
        Some(version) => Err(format!("OpenAPI {version} is not supported; give version 3")),
        None => Err("not an OpenAPI description: it has no `openapi` key at the top".into()),
    }
}
