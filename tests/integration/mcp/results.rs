//! Nothing that an MCP server sends is lost, and nothing malformed passes for a result.

use serde_json::{Value, json};

use crate::support::Project;
use crate::support::mcp::{self, scripted};

fn tool(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}})
}

/// With a tool for each result.
fn answering(mut results: Value) -> Project {
    let tools: Value = results.as_object().unwrap().keys().map(|name| tool(name)).collect();
    results["tools/list"] = json!({ "tools": tools });
    scripted(results, "")
}

fn text(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

#[test]
fn structured_content_that_the_text_lacks_goes_to_stdout() {
    let project = answering(json!({
        "rows": {"content": text("Found 2 rows."), "structuredContent": {"rows": ["a1", "b2"]}},
        "both": {"content": text("Oslo: 12 degrees"), "structuredContent": {"city": "Oslo", "degrees": 12}},
        "prose": {"content": text("only words")},
    }));
    let context = project.mount();
    let rows = context.sh("tools/s/rows");
    assert_eq!(rows.prints("{\"rows\":[\"a1\",\"b2\"]}\n").stderr, "Found 2 rows.\n");
    context.sh("tools/s/both").prints("Oslo: 12 degrees\n").no_stderr();
    context.sh("tools/s/both --structured").prints("{\"city\":\"Oslo\",\"degrees\":12}\n");
    context.sh("tools/s/prose --structured").exits(1).no_stdout().stderr_has("only words");
}

#[test]
fn the_help_says_what_is_printed() {
    let project = Project::new(&mcp::everything());
    let help = project.ctxfs("call tools/everything/get-structured-content --help");
    help.stdout_has("Returns: text, or this JSON if it holds more, or with --structured: ");
}

#[test]
fn a_malformed_result_is_an_error() {
    let results = json!({
        "empty": {},
        "list": [],
        "bare": {"content": "hello"},
        "misnamed": {"contents": text("hello")},
        "textless": {"content": [{"type": "text"}]},
        "garbled": {"content": [{"type": "image", "mimeType": "image/png", "data": "%%"}]},
        "flag": {"content": text("hello"), "isError": "true"},
    });
    let project = answering(results.clone());
    let context = project.mount();
    for name in results.as_object().unwrap().keys() {
        context.sh(&format!("tools/s/{name}")).exits(1).no_stdout();
    }
}

#[test]
fn odd_but_sound_content_is_kept() {
    let project = answering(json!({
        "cut": {"content": text("cut HALF here")},
        "novel": {"content": [{"type": "chart", "points": [1]}]},
    }));
    let context = project.mount();
    context.sh("tools/s/cut").prints("cut \u{fffd} here\n");
    context.sh("tools/s/novel").prints("{\"type\":\"chart\",\"points\":[1]}\n");
}

#[test]
fn one_malformed_tool_is_left_out_with_a_warning() {
    let tools = json!({"tools": [{"name": "bare"}, tool("go")]});
    let project = scripted(json!({"tools/list": tools, "go": {"content": text("fine")}}), "");
    project.ctxfs("check").ok().stdout_has("warning").stdout_has("\"bare\"");
    project.mount().sh("ls tools/s; tools/s/go").prints("README.md\ngo\nfine\n");
}

#[test]
fn instructions_are_in_the_readme_and_name_nothing_that_is_hidden() {
    let script = json!({
        "initialize": {"instructions": "Call look first.\nThen call wipe_all."},
        "tools/list": {"tools": [tool("look"), tool("wipe_all")]},
    });
    let project = scripted(script, "[agents.a]\nallow = ['tools/s/look']");
    project.mount().sh("cat tools/s/README.md").stdout_has("Call look first.\nThen call wipe_all.");
    project
        .mount_as("a")
        .sh("cat tools/s/README.md")
        .stdout_has("Call look first.")
        .never_mentions("wipe");
}
