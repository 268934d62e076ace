//! A call that keeps failing.

use crate::support::petstore::{self, ADD_PET, GET_PET};
use crate::support::{Output, Project};

const AGENTS: &str = "
[agents.a]
allow = ['tools']
[agents.brief]
allow = ['tools']
max_failures = 1
failure_window = '2s'
[agents.free]
allow = ['tools']
max_failures = false";

/// `get WORDS` prints the call's exit code.
#[track_caller]
fn run(project: &Project, agent: &str, lines: &str) -> Output {
    let get = format!(r#"get() {{ {GET_PET} "$@" >/dev/null; printf $?; }}"#);
    project.ctxfs(&format!("run --agent {agent} -- bash -s <<'END'\n{get}\n{lines}\nEND"))
}

#[test]
fn it_is_pointed_out_and_then_refused() {
    let api = petstore::api();
    let project = petstore::project(&api, AGENTS);
    run(&project, "a", "get 7; get --pet-id=7; get 1; get 7; get 7; get 8")
        .prints("110131")
        .stderr_has("has now failed 2 times in a row")
        .stderr_has("has failed 3 times in a row; nothing was sent");
    assert_eq!(api.requests().len(), 5);
    let denied = project.ctxfs("history export --kind denied").json();
    assert_eq!((&denied["reason"], &denied["args"]["petId"]), (&"keeps failing".into(), &7.into()));
    run(&project, "a", "get 7; for _ in 1 2 3 4; do get --nope; done; get --nix").prints("122232");
}

#[test]
fn time_or_a_change_clears_it() {
    let api = petstore::api();
    let project = petstore::project(&api, AGENTS);
    let lines = format!("get 7; get 7; sleep 2; get 7; {ADD_PET} --name Rex >&2; get 7");
    run(&project, "brief", &lines).prints("1311");
}

#[test]
fn mounts_waits_and_exempt_agents_are_not_counted() {
    let api = petstore::api();
    let project = petstore::project(&api, AGENTS);
    run(&project, "free", "for _ in 1 2 3 4 5; do get 7; done").prints("11111");
    let ask = "for _ in 1 2 3; do tools/ctx/ask Well --wait 0; printf $?; done";
    run(&project, "brief", ask).prints("555");
    let calls = format!("for _ in 1 2 3; do {GET_PET} 7 || printf $?; done");
    project.mount_as("brief").sh(&calls).prints("111").never_mentions("in a row");
}

#[test]
fn an_agents_lines_count_together() {
    let api = petstore::api();
    let project = petstore::project(&api, AGENTS);
    for (agent, exit) in [("a", 1), ("a", 1), ("a", 1), ("triage", 1), ("a", 3)] {
        project.ctxfs(&format!("exec --agent {agent} '{GET_PET} 7'")).exits(exit);
    }
}
