//! From the bytes of a file to its value.

use serde_json::Value;

use super::yaml;
use crate::json;
use ctxfs_core::encoding::decode;
use ctxfs_core::error::{Error, Result};

const MAX_MIB: usize = 128;
pub const MAX_BYTES: usize = MAX_MIB << 20;
/// Larger files are written by programs, and a second reading would only delay the error.
const MAX_FLOW_YAML_BYTES: usize = 8 << 20;

pub fn too_large() -> Error {
    Error::invalid(format!("a description may have at most {MAX_MIB} MiB"))
}

pub fn parse(bytes: &[u8]) -> Result<Value> {
    if bytes.len() > MAX_BYTES {
        return Err(too_large());
    }
    let text = decode(bytes)?;
    let parsed = match text.trim_start().bytes().next() {
        Some(b'{' | b'[') => json_or_flow_yaml(&text),
        Some(b'<') => Err("this is a web page; give the JSON or YAML description behind it".into()),
        Some(b'/') if text.trim_start().starts_with("//") => {
            Err("it starts with a comment, which JSON does not allow; remove that line".into())
        }
        _ => yaml::parse(&text),
    };
    parsed.map_err(Error::invalid)
}

/// The first file of a description, which says its version.
pub fn description(bytes: &[u8]) -> Result<Value> {
    let root = parse(bytes)?;
    let (key, major) = if is_swagger(&root) { ("swagger", '2') } else { ("openapi", '3') };
    match root.get(key) {
        Some(version) if version.to_string().trim_start_matches('"').starts_with(major) => Ok(root),
        Some(version) => Err(Error::invalid(format!(
            "`{key}: {version}` is not supported; give Swagger 2.0 or OpenAPI 3"
        ))),
        None => Err(Error::invalid(
            "not an OpenAPI description: it has no `openapi` key, or `swagger` key, at the top",
        )),
    }
}

pub fn is_swagger(root: &Value) -> bool {
    root.get("swagger").is_some() && root.get("openapi").is_none()
}

fn json_or_flow_yaml(text: &str) -> Result<Value, String> {
    json::check_count(text.as_bytes()).map_err(|why| format!("it {why}; mount a part of it"))?;
    serde_json::from_str(text).or_else(|error| {
        if is_too_deep(&error) {
            return Err(yaml::too_deep());
        }
        let flow = (text.len() <= MAX_FLOW_YAML_BYTES).then(|| yaml::parse(text).ok());
        flow.flatten().ok_or_else(|| format!("not valid JSON: {error}"))
    })
}

/// serde_json keeps its error codes private, so only the text tells.
fn is_too_deep(error: &serde_json::Error) -> bool {
    error.to_string().starts_with("recursion limit")
}
