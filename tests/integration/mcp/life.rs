//! When MCP servers start and stop, and what is kept of them meanwhile.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal};

use crate::support::errno::ENOENT;
use crate::support::{Project, REPOSITORY, View, eventually, system};

const AGENTS: &str = "[agents.'*']\nallow = ['tools']";
const KEY: &str = "sk-0123456789";

fn config(quirk: &str, keys: &str) -> String {
    let script = format!("{REPOSITORY}/tests/tools/living_mcp.py");
    format!("[tools.living]\nmcp = ['python3', '{script}', '{quirk}']\n{keys}\n{AGENTS}")
}

fn living(keys: &str) -> Project {
    Project::new(&config("", keys))
}

fn starts(project: &Project) -> usize {
    fs::read_to_string(project.path("starts")).unwrap_or_default().lines().count()
}

#[track_caller]
fn pid_from(view: &View, tool: &str) -> Pid {
    system::pid(&view.sh(&format!("tools/living/{tool}")).json())
}

#[test]
fn a_known_server_starts_on_first_use_and_the_way_that_worked() {
    let project = Project::new(&config("exit-on-discover", ""));
    project.ctxfs("check").ok();
    assert_eq!(starts(&project), 2);
    let context = project.mount();
    context
        .sh("ls -lR tools knowledge; grep -r . tools; tools/living/pid --help")
        .stdout_has("nap");
    assert_eq!(starts(&project), 2);
    assert_eq!(pid_from(&context, "pid"), pid_from(&context, "pid"));
    assert_eq!(starts(&project), 3);
}

#[test]
fn cached_lists_give_way_to_a_start_to_check_and_to_other_settings() {
    let project = living("");
    project.sh("ctxfs check && touch extra").stdout_has("7 actions");
    let context = project.mount();
    context.sh("ls tools/living/extra").exits(2).stderr_has(ENOENT);
    context.sh("tools/living/pid").ok();
    eventually("the new tool shows", || context.sh("tools/living/extra").code == 0);
    project.sh("ctxfs stop && rm extra && ctxfs check").stdout_has("7 actions");

    let project = project.file("ctxfs.toml", &config("", "env = { MODE = '2' }")).file("extra", "");
    project.mount().sh("ls tools/living/extra").ok();
    project.sh("ctxfs stop && truncate -s 20 data/mcp/living.json").ok();
    project.mount().sh("ls tools/living/extra").ok();
}

#[test]
fn the_cache_holds_no_secret() {
    for variable in ["API_KEY", "TITLE"] {
        let project = living(&format!("env = {{ {variable} = '${{KEY}}' }}")).env("KEY", KEY);
        project.mount().sh("cat tools/README.md tools/living/README.md").ok().never_mentions(KEY);
        project.sh("cat data/mcp/living.json").ok().never_mentions(KEY);
    }
}

#[test]
fn a_changed_list_shows_within_a_second_to_the_instances_agents_alone() {
    for shared in [false, true] {
        let project = living(&format!("shared = {shared}"));
        let one = project.mount_as("one");
        let two = project.mount_as("two");
        let sees_it =
            |view: &View| view.sh("ls tools/living").ok().stdout.lines().any(|it| it == "grown");
        assert!(!sees_it(&one) && !sees_it(&two));
        one.sh("tools/living/grow").ok();
        let began = Instant::now();
        eventually("the new tool shows", || sees_it(&one));
        assert!(began.elapsed() < Duration::from_secs(1));
        one.sh("tools/living/grown").ok();
        eventually("only those who share it see it", || sees_it(&two) == shared);
        project.sh("grep grown data/mcp/living.json").exits(1);
        one.sh("tools/living/die").exits(4);
        eventually("it goes with its instance", || !sees_it(&one));
    }
}

#[test]
fn an_idle_server_stops_but_never_in_mid_call() {
    let project = living("idle_timeout = '1s'");
    let context = project.mount();
    let first = pid_from(&context, "nap");
    eventually("the idle server is gone", || !system::is_running(first));
    assert_ne!(pid_from(&context, "pid"), first);
}

#[test]
fn a_failing_server_is_quoted_and_tried_less_and_less_often() {
    let project = living("");
    let context = project.mount();
    context.sh("touch $PROJECT/broken; tools/living/die").exits(4).stderr_has("exit status 1");
    for _ in 0..4 {
        context.sh("tools/living/pid").exits(4).stderr_has("the database is missing");
    }
    let before = starts(&project);
    let refused = context.sh("tools/living/pid");
    refused.exits(4).stderr_has("nothing was sent").stderr_has("5 failures in a row");
    assert_eq!(starts(&project), before);
    project.ctxfs("status").stdout_has("failed").stdout_has("the database is missing");
    project.sh("rm broken").ok();
    eventually("it is tried again", || context.sh("sleep 0.2; tools/living/pid").code == 0);
    assert_eq!(project.status()["sources"][0]["state"], "ok");
}

#[test]
fn a_program_that_is_no_server_is_explained_in_plain_words() {
    for (program, words) in [("false", "exit status 1"), ("no-such-program", "not on the PATH")] {
        let check = Project::new(&format!("[tools.it]\nmcp = ['{program}']")).ctxfs("check");
        check.exits(1).stdout_has(words).never_mentions("::").never_mentions("Transport");
    }
}

#[test]
fn a_server_gets_its_env_and_the_path_of_whoever_mounted_and_little_else() {
    let project = living("env = { MODE = 'quiet' }").env("OTHER_TOKEN", KEY);
    project.ctxfs("check").ok();
    project.sh("PATH=$PATH:/of/mount ctxfs mount --agent one one").ok();
    project.mount();
    let env = project.sh("PATH=$PATH:/of/call ctxfs call --agent one tools/living/env");
    env.stdout_has("/of/mount").never_mentions("/of/call").never_mentions(KEY);
    assert_eq!(env.json()["MODE"], "quiet");
}

#[test]
fn a_flood_on_stderr_ends_in_a_bounded_masked_log() {
    let project = living("env = { API_KEY = '${KEY}' }").env("KEY", KEY);
    let context = project.mount();
    context.sh("tools/living/flood").ok();
    let death = context.sh("tools/living/die");
    death.exits(4).stderr_has("the key is ***").stderr_has("out of biscuits");
    assert!(death.stderr.len() < 16 << 10);
    project.ctxfs("status").stdout_has("the key is ***").never_mentions("\x1b");
    project.sh("cat data/mcp/living.log*").ok().never_mentions(KEY);
    project.sh("test $(cat data/mcp/living.log* | wc -c) -lt 600000").ok();
}

#[test]
fn no_process_outlives_the_daemon_or_its_server() {
    for end in ["stop", "kill", "crash"] {
        let project = living("");
        let context = project.mount();
        let family = [pid_from(&context, "pid"), pid_from(&context, "scatter")];
        assert!(family.into_iter().all(system::is_running));
        match end {
            "stop" => _ = project.ctxfs("stop").ok(),
            "kill" => system::end(project.daemon(), Signal::KILL),
            _ => _ = context.sh("tools/living/die").exits(4),
        }
        eventually("all are gone", || !family.into_iter().any(system::is_running));
    }
}

#[test]
fn a_daemon_with_a_warm_server_sleeps() {
    let project = living("");
    let server = pid_from(&project.mount(), "pid").as_raw_pid();
    let daemon = project.daemon().as_raw_pid();
    // An idle thread may end between the listing and the reading, which fails `grep`.
    let switches = format!(
        "reaper=$(cut -d' ' -f4 /proc/{server}/stat)
         grep -s ctxt /proc/{{{daemon},$reaper}}/task/*/status || true"
    );
    eventually("no thread wakes for a second", || {
        let before = project.sh(&switches);
        before.ok().stdout_has(&format!("/proc/{daemon}/task/{daemon}/status"));
        sleep(Duration::from_secs(1));
        before.stdout == project.sh(&switches).stdout
    });
}
