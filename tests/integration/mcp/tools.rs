//! MCP servers over stdio: their tools, results and instances.

use crate::support::mcp::{everything, faulty, received};
use crate::support::{Output, Project, eventually, system};

const AGENTS: &str = "\n[agents.'*']\nallow = ['tools']";
const PID: &str = "tools/faulty/pid";

fn pid_from(output: Output) -> rustix::process::Pid {
    system::pid(&output.json())
}

#[test]
fn one_warm_server_takes_many_calls_at_once() {
    let project = Project::new(&everything());
    let sums = "seq 30 | xargs -P 30 -I N tools/everything/get-sum --a N --b 1 | sort -u | wc -l";
    project.mount().sh(sums).prints("30\n");
    assert_eq!(received(&project, "everything", "tools/call"), 30);
    assert_eq!(received(&project, "everything", "initialize"), 1);
}

#[test]
fn every_page_is_listed_whatever_the_servers_quirks() {
    for quirk in ["exit-on-discover", "log-on-stdout", "stuck-cursor"] {
        let project = Project::new(&faulty(&[quirk]));
        let context = project.mount();
        context
            .sh("ls tools/faulty | xargs")
            .prints("README.md crash pid refuse start-child structured wipe\n");
        context.sh(PID).ok();
    }
}

#[test]
fn annotations_give_the_effects() {
    let project = Project::new(&faulty(&[]));
    let context = project.mount();
    context
        .sh("cd tools/faulty/.schema; jq -r .effect pid.json refuse.json wipe.json")
        .prints("read\nwrite\ndestructive\n");
    context.sh("tools/faulty/wipe").exits(3);
    assert_eq!(received(&project, "faulty", "tools/call"), 0);
}

#[test]
fn structured_content_is_json_and_an_error_exits_1() {
    let project = Project::new(&faulty(&[]));
    let context = project.mount();
    context.sh("tools/faulty/structured").prints("{\"answer\":42}\n");
    context.sh("tools/faulty/refuse").exits(1).no_stdout().stderr_has("not today");
}

#[test]
fn agents_have_their_own_instances_unless_the_source_is_shared() {
    for shared in [false, true] {
        let project = Project::new(&format!("{}shared = {shared}{AGENTS}", faulty(&[])));
        let pid_for = |agent| pid_from(project.ctxfs(&format!("call --agent {agent} {PID}")));
        let first = pid_for("one");
        let second = pid_for("two");
        assert_eq!(first == second, shared);
        assert_eq!(pid_for("one"), first);
        assert_eq!(received(&project, "faulty", "initialize"), if shared { 1 } else { 2 });
    }
}

#[test]
fn a_server_that_dies_in_mid_call_is_quoted_and_restarted_but_not_asked_again() {
    let project = Project::new(&faulty(&[]));
    let context = project.mount();
    let first = pid_from(context.sh(PID));
    context
        .sh("tools/faulty/crash")
        .exits(4)
        .stderr_has("tools.faulty")
        .stderr_has("may have taken effect")
        .stderr_has("out of biscuits");
    assert_ne!(pid_from(context.sh(PID)), first);
    assert_eq!(received(&project, "faulty", "tools/call"), 3);
}

#[test]
fn stop_ends_the_server_and_its_children() {
    let project = Project::new(&faulty(&[]));
    let context = project.mount();
    let server = pid_from(context.sh(PID));
    let child = pid_from(context.sh("tools/faulty/start-child"));
    assert!(system::is_running(child));
    project.ctxfs("stop").ok();
    assert!(!system::is_running(server));
    eventually("the server's child is gone", || !system::is_running(child));
}
