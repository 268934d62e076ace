//! Remote agents, through the official MCP SDKs.

use serde_json::json;

use super::{Served, bearer};
use crate::support::shop::shop;
use crate::support::{REPOSITORY, eventually};

const JSON: &str =
    "-H 'Content-Type: application/json' -H 'Accept: application/json, text/event-stream'";

fn call(session: &str, line: &str) -> String {
    let message = json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": {"name": "run", "arguments": {"command": line}}});
    format!("{JSON} -H 'Mcp-Session-Id: {session}' -d '{message}'")
}

fn initialize() -> String {
    let parameters = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}});
    format!(
        "{JSON} -d '{}'",
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": parameters})
    )
}

#[track_caller]
fn begin(served: &Served, token: &str) -> String {
    let flags = format!("{token} -o /dev/null -w '%header{{mcp-session-id}}' {}", initialize());
    served.curl(&flags, "/mcp").ok().stdout.clone()
}

fn live_runs(served: &Served) -> usize {
    served.project.ctxfs("runs --outcome running --format json").json().as_array().unwrap().len()
}

#[test]
fn the_typescript_sdk_gets_a_sandbox_for_each_session() {
    let (api, project) = shop("");
    let project = project.env("NODE_PATH", &format!("{REPOSITORY}/target/test-tools/node_modules"));
    let served = Served::new(&project, "");
    let token = served.token("bot", "laptop");
    let seen = project
        .sh(&format!(
            "TOKEN={token} node '{REPOSITORY}/tests/tools/remote_client.cjs' {}/mcp",
            served.url
        ))
        .json();
    assert_eq!(
        seen,
        json!({"tools": ["run"], "agent": "bot", "call": "{\"serial\":1}", "cancelled": true, "own": "kept", "other": true})
    );
    api.assert_received(&["GET /orders?order=7"]);
    eventually("both sandboxes have ended", || live_runs(&served) == 0);
    project
        .ctxfs("runs --outcome done --task 'from laptop' --format json | jq length")
        .prints("2\n");
}

#[test]
fn the_python_sdk_drives_it_in_both_eras() {
    let (_api, project) = shop("");
    let served = Served::new(&project, "");
    let token = served.token("bot", "laptop");
    for (mode, revision) in [("auto", "2026-07-28"), ("legacy", "2025-11-25")] {
        let client = format!(
            "'{REPOSITORY}/target/test-tools/python/bin/python' '{REPOSITORY}/tests/tools/exec_client.py'"
        );
        let seen = project.sh(&format!("TOKEN={token} {client} {mode} {}/mcp", served.url)).json();
        assert_eq!(seen["revision"], revision);
        assert!(
            seen["content"][0]["text"].as_str().unwrap().starts_with("/tmp\na.png: a PNG image"),
            "{seen}"
        );
    }
}

#[test]
fn a_session_is_its_tokens_alone_and_ends_with_it() {
    let (_api, project) = shop("");
    let served = Served::new(&project, "");
    let [own, twin, operator] = [("bot", "own"), ("bot", "twin"), ("operator", "ada")]
        .map(|(agent, name)| bearer(&served.token(agent, name)));
    let session = begin(&served, &own);
    served
        .curl(&format!("{own} {}", call(&session, "sleep 600 & echo started")), "/mcp")
        .stdout_has("started");
    for other in [&twin, &operator] {
        assert_eq!(served.status(&format!("{other} {}", call(&session, "true")), "/mcp"), 404);
        served.status(&format!("{other} -X DELETE -H 'Mcp-Session-Id: {session}'"), "/mcp");
    }
    served
        .curl(&format!("{own} {}", call(&session, "pgrep -c sleep")), "/mcp")
        .stdout_has(r"1\n[exit:0");
    let hold = |token: &str, session: &str, line: &str| {
        let held =
            project.spawn(&format!("curl -s {token} {} {}/mcp", call(session, line), served.url));
        eventually("it sleeps", || project.ctxfs("history --kind exec").stdout.contains(line));
        held
    };
    let stopped = hold(&own, &session, "sleep 601");
    project.ctxfs("token revoke own").ok();
    stopped.wait().stdout_has("stopped: interrupted");
    eventually("its sandbox has ended", || live_runs(&served) == 0);
    assert_eq!(served.status(&format!("{own} {}", call(&session, "true")), "/mcp"), 401);
    project.ctxfs("show last").stdout_has("its session was ended under a line");

    // Sessions that were left give way, and one that is busy does not.
    let [busy, left] = [(); 2].map(|()| begin(&served, &twin));
    let held = hold(&twin, &busy, "sleep 602");
    (0..20).for_each(|_| assert!(!begin(&served, &twin).is_empty()));
    assert_eq!(served.status(&format!("{twin} {}", call(&left, "true")), "/mcp"), 404);
    project.ctxfs("kill last").ok();
    held.wait().stdout_has("killed it");
}

#[test]
fn an_idle_sandbox_is_ended_and_a_killed_session_stays_so() {
    let (_api, project) = shop("");
    let served = Served::new(&project, "--idle-timeout 2");
    let token = bearer(&served.token("bot", "laptop"));
    let session = begin(&served, &token);
    let run = |line: &str| served.curl(&format!("{token} {}", call(&session, line)), "/mcp");
    run("touch /tmp/a").stdout_has("[exit:0");
    eventually("it has ended", || live_runs(&served) == 0);
    run("ls /tmp/a").stdout_has("No such file").stdout_has("this is a new sandbox");
    let running = project.spawn(&format!(
        "curl -s {token} {} {}/mcp",
        call(&session, "sleep 600"),
        served.url
    ));
    eventually("it sleeps", || {
        project.ctxfs("history --run last --kind exec").stdout.contains("sleep 600")
    });
    project.ctxfs("kill last").ok();
    running.wait().stdout_has("killed it");
    run("true").stdout_has("this session has ended");
}
