//! A project with one OpenAPI source, `api`, whose description the test writes.

use serde_json::{Value, json};

use super::Project;
use super::http::Server;

/// `keys` are further keys of the source.
pub fn project(server: &Server, paths: Value, keys: &str) -> Project {
    described(server, json!({ "openapi": "3.0.3", "paths": paths }), keys)
}

pub fn described(server: &Server, description: Value, keys: &str) -> Project {
    let config =
        format!("[tools.api]\nopenapi = 'api.json'\nbase_url = '{}'\n{keys}", server.url());
    Project::new(&config).file("api.json", &description.to_string())
}

/// The action `g/<name>`. Spaces separate its query's parameters, and `#` marks an integer.
pub fn operation(name: &str, query: &str) -> Value {
    let parameter = |name: &str| {
        let kind = if name.starts_with('#') { "integer" } else { "string" };
        json!({"name": name.trim_start_matches('#'), "in": "query", "schema": {"type": kind}})
    };
    let parameters: Vec<_> = query.split_whitespace().map(parameter).collect();
    json!({"operationId": name, "tags": ["g"], "parameters": parameters})
}

/// YAML in which each of `levels` repeats the one before nine times.
pub fn multiplying_aliases(levels: usize) -> String {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    format!("a0: &a0 x\n{}", (1..levels).map(level).collect::<String>())
}
