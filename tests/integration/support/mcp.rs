//! Configs for MCP servers. All that a server is sent is copied to `<source>.jsonl` in the project.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::http::{Reply, Request, Server};
use super::{Project, REPOSITORY};

/// The text of tests/tools/faulty_mcp.py, for a project that needs a copy of its own.
pub const FAULTY_SERVER: &str = include_str!("../../tools/faulty_mcp.py");

/// The real reference server, as `tools/everything`. More keys may follow.
#[track_caller]
pub fn everything() -> String {
    let program = format!("{REPOSITORY}/target/test-tools/node_modules/.bin/mcp-server-everything");
    assert!(Path::new(&program).exists(), "{program} is missing; scripts/test installs it");
    recorded("everything", &[&program])
}

/// tests/tools/faulty_mcp.py, as `tools/faulty`. More keys may follow.
pub fn faulty(quirks: &[&str]) -> String {
    let script = format!("{REPOSITORY}/tests/tools/faulty_mcp.py");
    recorded("faulty", &[&["python3", &script], quirks].concat())
}

pub fn recorded(source: &str, command: &[&str]) -> String {
    // A line is logged before it is passed on, and the server stays the process that ctxfs started.
    let copy =
        r#"while IFS= read -r line; do printf '%s\n' "$line" >>"$0"; printf '%s\n' "$line"; done"#;
    let wrapper = format!(r#"exec "$@" < <({copy})"#);
    let log = format!("{source}.jsonl");
    let command = [&["bash", "-c", &wrapper, &log], command].concat();
    format!("[tools.{source}]\nmcp = {}\ncwd = \".\"\n", json!(command))
}

/// How many messages with this method the source's instances have been sent.
#[track_caller]
pub fn received(project: &Project, source: &str, method: &str) -> usize {
    let log =
        fs::read_to_string(project.path(&format!("{source}.jsonl"))).expect("the server started");
    let messages = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    messages.filter(|message| message["method"] == method).count()
}

/// With the source `s`, which answers as `script` says. `HALF` stands for half of a surrogate pair.
pub fn scripted(script: serde_json::Value, config: &str) -> Project {
    let source = recorded("s", &["python3", &format!("{REPOSITORY}/tests/tools/scripted_mcp.py")]);
    Project::new(&(source + config))
        .file("script.json", &script.to_string().replace("HALF", r"\ud83d"))
}

/// An MCP server over HTTP. `answer` gets each message about tools.
pub fn http_server(answer: impl Fn(&Value) -> Reply + Send + Sync + 'static) -> Server {
    Server::new(move |request: &Request| {
        let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let info = json!({"name": "odd", "version": "1"});
        match message["method"].as_str() {
            Some("tools/list" | "tools/call") => answer(&message),
            Some("initialize") => result(
                &message,
                json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}),
            ),
            Some(method) if method.starts_with("notifications/") => Reply::new(202, ""),
            _ => Reply::new(405, ""),
        }
    })
}

pub fn result(message: &Value, result: Value) -> Reply {
    Reply::json(200, json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
}
