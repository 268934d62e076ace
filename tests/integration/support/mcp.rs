//! Configs for MCP servers. All that a server is sent is copied to `<source>.jsonl` in the project.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{Project, REPOSITORY};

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
