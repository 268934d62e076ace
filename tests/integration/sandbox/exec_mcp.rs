//! `ctxfs mcp`: the protocol, and the sandbox that it keeps.

use serde_json::json;

use crate::support::{Project, REPOSITORY, sandbox};

/// `run LINE [TIMEOUT]` calls a server that stays, and prints the result without its time.
const CLIENT: &str = r#"coproc SERVER { exec ctxfs mcp --agent operator; }
    server=$SERVER_PID name=nap-$RANDOM$RANDOM
    exec 7<&"${SERVER[0]}" 8>&"${SERVER[1]}"
    send() {
        jq -cn --arg command "$1" --argjson timeout "${2:-30}" \
            '{jsonrpc: "2.0", id: 1, method: "tools/call", params: {name: "run", arguments: $ARGS.named}}' >&8
    }
    receive() { read -r reply <&7; jq -r '.result.content[0].text' <<< "$reply" | sed -E 's/ \| [0-9]+ms]$/]/'; }
    run() { send "$@"; receive; }
    naps() { [ "$(pgrep -cf "^$name")" = "$1" ]; }
    nap="bash -c 'exec -a $name sleep 600'"
"#;

#[track_caller]
fn prints(script: &str, expected: &str) {
    sandbox::prints("", &format!("{CLIENT}{script}"), expected);
}

#[test]
fn the_folder_and_files_outlast_exits_and_crashes() {
    let script = r#"run 'mkdir /tmp/a; cd /tmp/a; echo kept > f; exit 3'
        run 'kill -KILL $$'; run '(cd /); pwd; cat f; cat'
        run 'rm -r /tmp/a'; run 'echo elsewhere'; run pwd"#;
    let expected = "[exit:3]\n[exit:137]\n/tmp/a\nkept\n[exit:0]\n[exit:0]\n\
        [the line did not run: /tmp/a is gone; the next starts in /context]\n[exit:125]\n\
        /context\n[exit:0]\n";
    prints(script, expected);
}

#[test]
fn a_timeout_kills_what_its_line_started_and_no_more() {
    let script = r#"run "{ sleep 0.2; echo late; $nap; } &"; await naps 1
        run "(setsid $nap &); echo so far; $nap" 1 | cut -c-21; await naps 1
        kill -KILL $server; await naps 0"#;
    prints(script, "[exit:0]\nso far\n[stopped: it reached \n[exit:124]\n");
}

#[test]
fn the_sandbox_comes_back() {
    let script = r#"run 'cd /usr'; ctxfs stop 2> /dev/null; run pwd | cut -c-22
        run 'kill -KILL $PPID; sleep 600'; run pwd | cut -c-22"#;
    let back = "/usr\n[this is a new sandbox\n[exit:0]\n";
    prints(
        script,
        &format!("[exit:0]\n{back}[the sandbox ended under this line]\n[exit:125]\n{back}"),
    );
}

#[test]
fn closing_stdin_ends_it_well_even_during_a_call() {
    let script = r#"send "$nap"; await naps 1
        eval "exec 8>&- ${SERVER[1]}>&-"; receive; wait $server; naps 0"#;
    prints(script, "[stopped: the client has left]\n[exit:124]\n");
}

#[test]
fn bad_messages_get_errors() {
    let messages = r#"nonsense
        {"id":1,"method":"no/such"}
        {"id":2,"method":"tools/call","params":{"name":"other"}}
        {"id":3,"method":"tools/call","params":7}
        {"id":4,"method":"tools/call","params":{"name":"run","arguments":{"cmd":"ls"}}}
        {"id":5,"method":"tools/list","params":{"_meta":{"io.modelcontextprotocol/protocolVersion":"1"}}}
        {"id":6,"method":"tools/call","params":{"name":"run","arguments":{"command":"true"}}}"#;
    let project = Project::new("")
        .file("messages", &messages.replace(r#"{"id""#, r#"{"jsonrpc":"2.0","id""#));
    let output = project.sh(
        "ctxfs mcp < messages | jq -s 'sort_by(.id)[] | .error.code // .result.isError' | xargs",
    );
    output.prints("-32700 -32601 -32602 -32600 true -32022 false\n");
}

#[test]
fn a_line_that_cannot_be_parsed_is_answered() {
    let messages = r#"{nope
        [{"jsonrpc":"2.0","id":1,"method":"ping"}]
        {"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"run","arguments":{"command":"echo \ud83d"}}}
        {"jsonrpc":"2.0","id":3,"method":"tools/call","params":5}"#;
    let project = Project::new("").file("messages", messages);
    let last = r#"{"jsonrpc":"2.0","id":4,"method":"ping"}"#;
    project
        .sh(&format!(
            "{{ cat messages; echo; head -c 70M /dev/zero; echo; echo '{last}'; }} | ctxfs mcp | jq '.id, .error.code' | xargs"
        ))
        .prints("null -32700 null -32600 2 -32700 3 -32600 null -32600 4 null\n");
}

#[test]
fn the_typescript_sdk_drives_it_and_the_definition_is_small() {
    let modules = format!("{REPOSITORY}/target/test-tools/node_modules");
    let project = Project::new("").env("NODE_PATH", &modules);
    let seen = project.sh(&format!("node '{REPOSITORY}/tests/tools/exec_client.cjs'")).json();
    assert!(seen["tools"].to_string().len() < 1200 && seen["tools"][0]["name"] == "run");
    assert_eq!(seen["cancelled"], "cancelled");
    let [first, second] = [0, 1].map(|index| &seen["together"][index]);
    assert!(
        first["content"][0]["text"].as_str().unwrap().starts_with("kept\n[exit:0 | "),
        "{seen}"
    );
    assert_eq!([&first["isError"], &second["isError"]], [false, true]);
}

#[test]
fn the_python_sdk_drives_it_in_both_eras_and_gets_an_image() {
    let python = format!("{REPOSITORY}/target/test-tools/python/bin/python");
    for (mode, revision) in [("auto", "2026-07-28"), ("legacy", "2025-11-25")] {
        let line = format!("'{python}' '{REPOSITORY}/tests/tools/exec_client.py' {mode}");
        let seen = Project::new("").sh(&line).json();
        assert_eq!([&seen["revision"], &seen["tools"]], [&json!(revision), &json!(["run"])]);
        let text = seen["content"][0]["text"].as_str().unwrap();
        let image = &seen["content"][1];
        assert!(text.starts_with("/tmp\na.png: a PNG image, 9 bytes\n[exit:0 | "), "{text}");
        assert_eq!([&image["mimeType"], &image["data"]], ["image/png", "iVBORw0KGgoA"]);
    }
}
