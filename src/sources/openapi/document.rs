//! A parsed description, and the following of its references.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::yaml;
use crate::encoding::decode;
use crate::error::{Error, Result};

const MAX_REFERENCE_CHAIN: usize = 32;

pub struct Document {
    root: Value,
}

impl Document {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let root = parse_text(&decode(bytes)?).map_err(Error::invalid)?;
        check_version(&root).map_err(Error::invalid)?;
        Ok(Self { root })
    }

    pub fn root(&self) -> &Value {
        &self.root
    }

    pub fn paths(&self) -> impl Iterator<Item = (&str, &Value)> {
        entries(&self.root["paths"]).filter(|(path, _)| !path.starts_with("x-"))
    }

    /// `value` itself, or what its chain of `$ref` leads to.
    pub fn resolve<'a>(&'a self, mut value: &'a Value) -> Result<&'a Value> {
        for _ in 0..MAX_REFERENCE_CHAIN {
            let Some(reference) = reference(value) else { return Ok(value) };
            value = self.target(reference)?;
        }
        Err(Error::invalid("a `$ref` leads back to itself"))
    }

    pub fn target(&self, reference: &str) -> Result<&Value> {
        let Some(pointer) = reference.strip_prefix('#') else {
            return Err(Error::invalid(format!(
                "`$ref` {reference:?} is in another file; bundle the description into one"
            )));
        };
        self.root
            .pointer(&percent_decode_str(pointer).decode_utf8_lossy())
            .ok_or_else(|| Error::invalid(format!("`$ref` {reference:?} leads nowhere")))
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
    if root.get("swagger").is_some() {
        return Err("this is Swagger 2.0; convert it to OpenAPI 3 first".into());
    }
    match root.get("openapi") {
        Some(version) if version.to_string().trim_start_matches('"').starts_with('3') => Ok(()),
        Some(version) => Err(format!("OpenAPI {version} is not supported; give version 3")),
        None => Err("not an OpenAPI description: it has no `openapi` key at the top".into()),
    }
}
