//! The names, schemas, results and sessions that MCP clients break on.

use std::time::Duration;

use serde_json::json;

use crate::support::node::NodeServer;
use crate::support::{Project, REPOSITORY, eventually};

fn config(revision: &str, delay: &str) -> String {
    let script = format!("{REPOSITORY}/tests/tools/awkward_mcp.cjs");
    format!("[tools.s]\nmcp = {}\n", json!(["node", script, "stdio", revision, delay]))
}

fn local() -> Project {
    Project::new(&config("2025-11-25", "0"))
}

fn remote(key: &str) -> (NodeServer, Project) {
    let server = NodeServer::start("awkward_mcp.cjs", &["http", "2025-11-25"]);
    let config = format!("[tools.s]\nmcp = '{}'\nheaders.x-key = '{key}'", server.address);
    (server, Project::new(&config))
}

#[test]
fn every_revision_is_spoken() {
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"] {
        let greetings = if revision == "2026-07-28" { "0\n" } else { "1\n" };
        let project = Project::new(&config(revision, "0"));
        project.ctxfs("call tools/s/count --of initialize").prints(greetings);
    }
}

#[test]
fn a_server_may_take_15_seconds_to_start() {
    let project = Project::new(&config("2025-11-25", "15"));
    let call = project.mount().spawn("until tools/s/echo; do [ $? = 127 ]; sleep 1; done");
    call.wait_at_most(Duration::from_secs(40)).prints("{}\n");
}

#[test]
fn each_awkward_name_reaches_its_own_tool() {
    let each = "for tool in tools/s/{a_b*,_..,[Cc]ase*}; do $tool; done | LC_ALL=C sort";
    local().mount().sh(each).prints("..\nCase\na b\na/b\ncase\n");
}

#[test]
fn arguments_keep_their_types() {
    let call = r#"tools/s/echo --arg.help me --stamp 1234567890.123456 --at '{"x":1}' --limit 5"#;
    let sent = json!({ "help": "me", "stamp": "1234567890.123456", "at": { "x": 1 }, "limit": 5 });
    assert_eq!(local().mount().sh(call).json(), sent);
}

#[test]
fn ten_megabytes_pass_through_a_pipe() {
    let (_server, remote) = remote("open-sesame");
    for project in [local(), remote] {
        project.mount().sh("tools/s/big | wc -c").prints("10000001\n");
    }
}

#[test]
fn a_hundred_calls_at_once_get_their_own_answers() {
    let calls =
        r#"seq 100 | xargs -P 100 -I N sh -c 'tools/s/echo --limit N | grep ":N}"' | wc -l"#;
    let (_server, remote) = remote("open-sesame");
    for project in [local(), remote] {
        project.mount().sh(calls).prints("100\n");
    }
}

#[test]
fn binary_content_is_saved_and_named_by_its_path() {
    let read = r#"mapfile -t got < <(tools/s/mixed)
        echo "${got[0]}"; od -An -tx1 "${got[1]}"; cat "${got[2]}"; echo " ${got[2]##*.} ${got[3]}""#;
    local().mount().sh(read).prints("a note\n 00 01 ff\nRIFF wav https://example.com/\n");
}

#[test]
fn a_task_is_polled_to_its_end_or_cancelled_on_timeout() {
    let project = Project::new(&format!("{}timeout = '3s'", config("2026-07-28", "0")));
    let context = project.mount();
    context.sh("tools/s/task").prints("done\n");
    context.sh("tools/s/endless").exits(4);
    eventually("the task is cancelled", || {
        context.sh("tools/s/count --of tasks/cancel").json() == 1
    });
}

#[test]
fn an_expired_session_is_replaced_and_the_call_runs_once() {
    let (_server, project) = remote("open-sesame");
    let calls = "cd tools/s; ./expire; ./echo; ./count --of echo; ./count --of initialize";
    project.mount().sh(calls).prints("1\n{}\n1\n2\n");
}

#[test]
fn a_broken_stream_is_resumed_and_a_lost_call_is_not_repeated() {
    let (_server, project) = remote("open-sesame");
    let context = project.mount();
    context.sh("tools/s/resume").prints("resumed\n");
    context.sh("tools/s/drop --confirm").exits(4).stderr_has("may have taken effect");
    context.sh("tools/s/count --of resume; tools/s/count --of drop").prints("1\n1\n");
}

#[test]
fn a_refused_key_is_reported() {
    let (_server, project) = remote("wrong-key");
    project.ctxfs("check").exits(1).mentions("403").never_mentions("wrong-key");
}
