//! Real MCP servers of both eras, on every transport.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::mcp::everything;
use crate::support::node::NodeServer;
use crate::support::{Project, REPOSITORY, eventually};

/// A tool, the rest of its command line, and a part of what that prints.
const CALLS: &[(&str, &str, &str)] = &[
    ("echo", "--message hi", "Echo: hi"),
    ("get-annotated-message", "--messageType success", "completed"),
    ("get-env", "| jq 'has(\"PATH\")'", "true"),
    ("get-resource-links", "--count 2", "/knowledge/everything/"),
    ("get-resource-reference", "", "plaintext resource"),
    ("get-structured-content", "--location Chicago", "temperature"),
    ("get-sum", "--a 2 --b 3", "is 5"),
    ("get-tiny-image", "| grep '/pad/.*png$' | xargs head -c 4 | tail -c 3", "PNG"),
    ("gzip-file-as-resource", "--data data:,packed --outputType resource | xargs zcat", "packed"),
    ("simulate-research-query", "--topic tides", "Research Report: tides"),
    ("toggle-simulated-logging", "", "Started"),
    ("toggle-subscriber-updates", "", "Started"),
    ("trigger-long-running-operation", "--duration 0.2 --steps 2 2>&1 | head -1", "completed"),
];

/// The same, with what the person then says.
const QUESTIONS: &[(&str, &str, &str, &str)] = &[
    ("trigger-elicitation-request", "", r#"answer ID '{"name":"Ada"}'"#, "Favorite Integer: 42"),
    ("trigger-elicitation-request", "", "deny ID", "declined"),
    ("trigger-url-elicitation", "--url https://example.com/", "approve ID", "accept"),
    ("simulate-research-query", "--topic python --ambiguous", "answer ID snake", "(snake)"),
];

fn decide(project: &Project, decision: &str) {
    let mut id = Value::Null;
    eventually("the question is in the queue", || {
        id = project.ctxfs("approvals --format json").json()[0]["id"].clone();
        !id.is_null()
    });
    project.ctxfs(&decision.replace("ID", &id.to_string())).ok();
}

fn every_tool_works(config: &str) {
    let project = Project::new(config);
    let context = project.mount();
    let mut tools: Vec<_> = CALLS.iter().map(|call| call.0).collect();
    tools.extend(QUESTIONS.iter().map(|call| call.0));
    tools.sort_unstable();
    tools.dedup();
    let listing = "ls tools/everything | grep -vx -e README.md -e prompts | LC_ALL=C sort | xargs";
    context.sh(listing).prints(&format!("{}\n", tools.join(" ")));
    for (tool, rest, expected) in CALLS {
        context.sh(&format!("tools/everything/{tool} {rest}")).stdout_has(expected);
    }
    for (tool, rest, decision, expected) in QUESTIONS {
        let call = context.spawn(&format!("tools/everything/{tool} {rest}"));
        decide(&project, decision);
        call.wait().ok().stdout_has(expected);
    }
    let slow = "tools/everything/trigger-long-running-operation --duration 0.4 --steps 2";
    let on_a_terminal = format!("python3 -c 'import pty, sys; pty.spawn(sys.argv[1:])' {slow}");
    context.sh(&on_a_terminal).stdout_has("1/2");
}

fn every_tool_works_over(transport: &str) {
    let server = NodeServer::start("everything_http.cjs", &[transport]);
    every_tool_works(&format!("[tools.everything]\nmcp = '{}'", server.address));
}

#[test]
fn every_tool_works_over_stdio() {
    every_tool_works(&everything());
}

#[test]
fn every_tool_works_over_streamable_http() {
    every_tool_works_over("streamableHttp");
}

#[test]
fn every_tool_works_over_sse() {
    every_tool_works_over("sse");
}

#[test]
fn a_stateless_server_gets_its_input_over_stdio_and_http() {
    let python = format!("{REPOSITORY}/target/test-tools/python/bin/python");
    let script = format!("{REPOSITORY}/tests/tools/stateless_mcp.py");
    let server = NodeServer::run(Command::new(&python).args([&script, "http"]));
    for endpoint in [json!([python, script]), json!(server.address)] {
        let project = Project::new(&format!("[tools.s]\nmcp = {endpoint}"));
        let context = project.mount();
        context.sh("tools/s/revision").prints("2026-07-28\n");
        let call = context.spawn("tools/s/book");
        decide(&project, r#"answer ID '{"name":"Ada"}'"#);
        call.wait().prints("2 seats for Ada\n");
    }
}
