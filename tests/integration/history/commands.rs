//! Reading the history: the timeline, following it, blobs, and what the tail costs.

use std::fs;

use serde_json::json;

use crate::support::history::alter;
use crate::support::http::{Reply, Server};
use crate::support::petstore::{self, ADD_PET, GET_PET, TOKEN};
use crate::support::{Project, eventually};

#[test]
fn the_timeline_merges_agents_and_filters() {
    let project = Project::new("[agents.triage]");
    let context = project.mount();
    let triage = project.mount_as("triage");
    // Records of different agents are ordered by the millisecond.
    for (view, name) in [(&context, "a"), (&triage, "b"), (&context, "c")] {
        view.sh(&format!("mkdir memory/{name}; sleep 0.01")).ok();
    }
    triage.sh("rmdir memory/b").ok();
    let all = project.ctxfs("history --format json | jq -s .").json();
    let run = &all[1]["run"];
    let time = &all[2]["time"];
    for (flags, names) in [
        ("", "abcb"),
        ("-n 3", "bcb"),
        ("-n 0", ""),
        ("--agent operator", "ac"),
        ("--kind create -n 2", "bc"),
        (&format!("--run {run}"), "bb"),
        (&format!("--since {time}"), "cb"),
        (&format!("--until {time} --since 1h"), "ab"),
        ("--until 2020-01-01", ""),
    ] {
        project.ctxfs(&format!("history {flags} --format json | jq -j '.path[7:]'")).prints(names);
    }
    project.ctxfs("history -n 1 | cut -c 22- | tr -s ' '").prints("triage 2 delete memory/b\n");
    project.ctxfs("history --agent triag").exits(1).stderr_has("triage");
    project.ctxfs("history --since soon").exits(2).stderr_has("such as 2h");
    project.ctxfs("history --agent triage export").exits(1).no_stdout();
}

#[test]
fn a_name_cannot_steer_the_terminal_or_pose_as_a_record() {
    let project = Project::new("");
    project.mount().sh("mkdir $'memory/a\\e[2J\\nb\u{202e}\u{9b}'").ok();
    for format in ["text", "json"] {
        let shown = project.ctxfs(&format!("history --format {format}"));
        let line = shown.ok().stdout.trim_end();
        assert!(
            line.contains("memory/a") && line.chars().all(|c| matches!(c, ' '..='~')),
            "{line}"
        );
    }
    project.ctxfs("history export | cmp - <(cat context/history/operator/*)").ok();
}

#[test]
fn tail_and_the_command_both_follow() {
    let project = Project::new("[agents.triage]");
    let context = project.mount();
    context.sh("mkdir memory/first").ok();
    let _tail = context.spawn("tail -s 0.1 -f history/operator/*.jsonl > $PROJECT/tailed");
    let _follow = context.spawn("cd $PROJECT; ctxfs history -f > followed");
    let arrives = |file, text| {
        eventually(text, || {
            fs::read_to_string(project.path(file)).is_ok_and(|all| all.contains(text))
        });
    };
    arrives("tailed", "first");
    arrives("followed", "first");
    context.sh("mkdir memory/second").ok();
    project.mount_as("triage").sh("mkdir memory/third").ok();
    arrives("tailed", "second");
    arrives("followed", "third");
    context.sh("for f in history/*/*; do test $(stat -c %s $f) = $(cat $f | wc -c); done").ok();
}

#[test]
fn large_arguments_and_outputs_are_kept_masked_up_to_the_limit() {
    let api = Server::new(|request| match request.line() {
        "POST /pets" => Reply::json(201, json!([request.json()])),
        _ => Reply::json(200, json!("x".repeat(1 << 20))),
    });
    let project = petstore::project(&api, "");
    let context = project.mount();
    let long = "n".repeat(9000);
    let output = context.sh(&format!("{ADD_PET} --name {long}{TOKEN}"));
    let last = |kind| project.ctxfs(&format!("history export --kind {kind} -n 1")).json();
    let args = last("call")["args_sha256"].clone();
    let result = last("result")["sha256"].clone();
    assert_eq!(project.ctxfs(&format!("history blob {args}")).json()["name"], long + "***");
    project.ctxfs(&format!("history blob {result}")).prints(&output.ok().stdout);

    context.sh(&format!("{GET_PET} 1 > /dev/null")).ok();
    let too_large = last("result");
    assert!(too_large["kept"].is_null(), "{too_large}");
    project
        .ctxfs(&format!("history blob {}", too_large["sha256"]))
        .exits(1)
        .stderr_has("nothing is kept");

    project.ctxfs(&format!("history drop {args}")).ok();
    assert_eq!(last("drop")["sha256"], args);
    project.ctxfs(&format!("history blob {args}")).exits(1).stderr_has("was dropped");
    project.ctxfs("history verify").ok().stdout_has("1 blob");
    for (change, finding) in [
        ("UPDATE blobs SET data = x'00'", "of record 3 was edited"),
        ("UPDATE blobs SET dropped = 1", "of record 3 is gone"),
        ("DELETE FROM blobs", "of record 3 was removed"),
    ] {
        alter(&project, change);
        project.ctxfs("history verify").exits(1).stdout_has(finding);
    }
}

/// Microseconds for the best of 20 runs of `tail` on the mount, and of `ctxfs history -n 10`.
fn cost_of_the_tail(records: u32) -> [u64; 2] {
    let project = Project::new("");
    project.mount().sh("mkdir memory/d").ok();
    alter(
        &project,
        &format!(
            "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i + 1 < {records})
             INSERT INTO records SELECT agent, day, i * (length(line) + 1), i + 1, hash, line
             FROM n, records WHERE seq = 1"
        ),
    );
    let context = project.mount();
    ["tail history/operator/*.jsonl", "ctxfs history -n 10"].map(|command| {
        context.sh(&format!("{command} | wc -l")).prints("10\n");
        let timed = format!(
            "for _ in {{1..20}}; do
                 began=${{EPOCHREALTIME/./}}; {command} > /dev/null; echo $((${{EPOCHREALTIME/./}} - began))
             done | jq -s min"
        );
        context.sh(&timed).json().as_u64().unwrap()
    })
}

#[test]
fn the_tail_costs_the_same_with_a_million_records() {
    let few = cost_of_the_tail(1000);
    let many = cost_of_the_tail(1_000_000);
    println!("microseconds with a thousand records: {few:?}; with a million: {many:?}");
    // Reading a million rows takes far longer than this allowance for a busy machine.
    assert!(few.iter().zip(many).all(|(few, many)| many < 2 * few + 20_000), "{few:?} {many:?}");
}
