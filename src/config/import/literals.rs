//! Finds a credential that is written out in a config, ours or another client's.

use heck::ToSnakeCase;
use serde_json::Value;

use crate::credentials::is_credential_name;
use crate::tokens::credentials_in;

/// Anything shorter is a switch or a placeholder.
const MIN_BYTES: usize = 6;
/// Tables whose keys are the names of headers, variables or parameters.
const NAMED: [&str; 4] = ["headers", "http_headers", "env", "params"];
/// Keys whose values are addresses or commands.
const LINES: [&str; 13] = [
    "args", "base_url", "command", "graphql", "httpUrl", "inspect", "mcp", "notify", "openapi",
    "run", "schema", "store", "url",
];

/// The key that holds one.
pub fn literal_credential(root: &Value) -> Option<String> {
    search("", root)
}

fn search(parent: &str, table: &Value) -> Option<String> {
    table.as_object()?.iter().find_map(|(key, value)| {
        let words: Vec<_> = match value {
            Value::Object(_) => return search(key, value).map(|rest| format!("{key}.{rest}")),
            Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
            other => other.as_str().into_iter().collect(),
        };
        let name = key.to_snake_case();
        let is_named = NAMED.contains(&parent);
        let is_credential = name == "client_secret"
            || is_named && is_credential_name(key)
            || parent == "auth" && value.is_string() && name != "client_id";
        let has_inside = |(word, before): (&&str, &&str)| {
            credentials_in(word, before).into_iter().any(is_written_out)
        };
        let holds = is_credential && words.iter().copied().any(is_written_out)
            || (is_named || LINES.contains(&&**key))
                && words.iter().zip([&""].into_iter().chain(&words)).any(has_inside);
        holds.then(|| key.clone())
    })
}

fn is_written_out(value: &str) -> bool {
    let default = value.split_once(":-").and_then(|(_, rest)| Some(rest.split_once('}')?.0));
    let value = default.unwrap_or(value);
    let is_elsewhere = value.contains("${")
        || value.split(' ').any(|word| word.starts_with('$'))
        || ["/", "./", "~/"].iter().any(|start| value.starts_with(start));
    !is_elsewhere && value.len() >= MIN_BYTES
}
