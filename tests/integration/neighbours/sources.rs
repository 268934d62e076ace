//! A source that hangs, or has failed, delays only those who call it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;

use super::time_of;
use crate::support::http::{Reply, Server};
use crate::support::{Project, REPOSITORY, api, eventually};

const AGENTS: &str = "[agents.with]\nallow = ['tools/slow']\n[agents.without]\n";

fn description() -> Reply {
    let paths = json!({"/ping": {"get": api::operation("ping", "")}});
    Reply::json(200, json!({"openapi": "3.0.3", "paths": paths}))
}

/// It answers calls at once, and for its description as `describe` says.
fn server(describe: impl Fn() -> Reply + Send + Sync + 'static) -> Server {
    Server::new(
        move |it| if it.line().contains("/ping") { Reply::new(200, "pong\n") } else { describe() },
    )
}

fn project(server: &Server, agents: &str) -> Project {
    let url = server.url();
    Project::new(&format!(
        "[tools.slow]\nopenapi = '{url}/api.json'\nbase_url = '{url}'\ntimeout = '40s'\n{agents}"
    ))
}

#[test]
fn a_source_that_hangs_holds_up_no_command_that_leaves_it_alone() {
    let server = server(|| description().after(Duration::from_secs(600)));
    let project = project(&server, AGENTS);
    let took = time_of(|| {
        project.mount_as("without");
        project.ctxfs("exec --agent without --timeout 9s true").ok();
        project.ctxfs("ls memory").ok();
        // The wait for the source is longer than this timeout, and is no part of it.
        project.ctxfs("run --agent with --timeout 2s -- true").ok().stderr_has("slow is not ready");
        let line = "exec --agent with 'search ping; jq -r .[].state state/sources.json'";
        project
            .ctxfs(line)
            .ok()
            .stdout_has("Still loading /context/tools/slow")
            .stdout_has("loading\n");
    });
    assert!(took < Duration::from_secs(20), "{took:?}");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn a_call_waits_for_its_source_to_load() {
    let server = server(|| description().after(Duration::from_secs(6)));
    let project = project(&server, AGENTS);
    let direct = project.spawn("ctxfs call --agent with tools/slow/g/ping");
    project.ctxfs("run --agent with -- /context/tools/slow/g/ping").prints("pong\n");
    direct.wait().prints("pong\n");
}

#[test]
fn a_failed_source_is_tried_again_in_the_background_less_and_less_often() {
    let is_up = Arc::new(AtomicBool::new(false));
    let told = is_up.clone();
    let server =
        server(move || if told.load(SeqCst) { description() } else { Reply::new(404, "") });
    let mistyped = "[agents.careless]\nallow = ['tools/slow']\nhide = ['tools/slow/g/pong']\n";
    let project = project(&server, &format!("{AGENTS}{mistyped}"));
    let careless = project.mount_as("careless");
    let view = project.mount_as("with");
    view.sh("ls tools").prints("README.md\nctx\n");
    let before = server.requests().len();
    std::thread::sleep(Duration::from_secs(4));
    assert!((1..=3).contains(&(server.requests().len() - before)));

    is_up.store(true, SeqCst);
    eventually("the source is there", || view.sh("ls tools").stdout.contains("slow"));
    view.sh("tools/slow/g/ping").prints("pong\n");
    careless.sh("ls tools").prints("README.md\nctx\n");
}

#[test]
fn a_source_that_fails_as_before_leaves_the_others_caches_alone() {
    let config = "[knowledge.k]\ndir = 'docs'\n[tools.x]\nmcp = ['false']\n\
                  [tools.y]\nmcp = ['true']\nenv = { K = '${NOT_SET_ANYWHERE}' }\n";
    let project = Project::new(config).file("docs/a.md", "text");
    let view = project.mount();
    // The daemon is held still, so only what the kernel has kept can be listed.
    let listed_while_stopped = format!(
        "kill -STOP {0}; timeout -s KILL 5 stat -c %s knowledge/k/a.md; kill -CONT {0}",
        project.daemon().as_raw_pid()
    );
    view.sh("sleep 0.3; stat knowledge/k/a.md").ok();
    project.sh("for _ in 1 2 3; do ctxfs exec --agent operator true; done; sleep 0.5").ok();
    view.sh(&listed_while_stopped).prints("4\n");
}

#[test]
fn a_server_that_floods_is_read_at_its_share_and_loses_nothing() {
    let config =
        format!("[tools.m]\nmcp = ['python3', '{REPOSITORY}/tests/tools/flooding_mcp.py']");
    let project = Project::new(&config);
    let view = project.mount();
    // A thousand at once, and a thousand a second from then on.
    let took = time_of(|| view.sh("tools/m/flood --count 4000").prints("done\n").ok().stdout.len());
    assert!(took > Duration::from_millis(2500), "{took:?}");
}

#[test]
fn a_call_that_waits_for_its_source_holds_up_nothing_else_in_its_run() {
    let server = server(|| description().after(Duration::from_secs(600)));
    let project = project(&server, AGENTS);
    let line = "exec --agent with 'timeout 2 tools/slow/g/ping & sleep 0.5; /bin/echo $((SECONDS < 2)); wait $!'";
    project.ctxfs(line).exits(124).stdout_has("1\n").stdout_has("tools/slow is still loading");
}

#[test]
fn a_lookup_that_waits_for_a_source_does_not_keep_its_view_stale() {
    let is_hanging = Arc::new(AtomicBool::new(false));
    let told = is_hanging.clone();
    let server = server(move || match told.load(SeqCst) {
        true => description().after(Duration::from_secs(600)),
        false => Reply::new(404, ""),
    });
    let project = project(&server, "[tools.other]\nmcp = ['false']\n");
    let view = project.mount();
    let other = project.mount_with("", "other");
    view.sh("echo old > memory/f; ls -l memory tools").ok();
    is_hanging.store(true, SeqCst);
    let before = server.requests().len();
    eventually("a retry hangs", || server.requests().len() > before);
    let _call = view.spawn("tools/slow/g/ping");
    project.sh("sleep 0.3; sed -i 's/false/true/' ctxfs.toml; ctxfs ls memory").ok();
    other.sh("rm memory/f").ok();
    eventually("the view knows", || !view.sh("ls memory").stdout.contains("f\n"));
}

#[test]
fn a_run_never_meets_the_former_self_of_a_changed_source() {
    let quick = server(description);
    let slow = server(|| {
        let paths = json!({"/ping": {"get": api::operation("renamed", "")}});
        Reply::json(200, json!({"openapi": "3.0.3", "paths": paths})).after(Duration::from_secs(5))
    });
    let project =
        project(&quick, "[agents.with]\nallow = ['tools/slow']\nask = ['tools/slow/g/ping']\n");
    project.mount_as("with");
    let edit =
        format!("sed -i 's,{},{},g; s,g/ping,g/renamed,' ctxfs.toml", quick.url(), slow.url());
    project.sh(&edit).ok();
    project.ctxfs("run --agent with -- ls /context/tools/slow/g").ok().stdout_has("renamed\n");
}

#[test]
fn a_source_that_is_withheld_once_it_has_loaded_is_named() {
    let server = server(|| description().after(Duration::from_secs(5)));
    let project =
        project(&server, "[agents.a]\nallow = ['tools/slow']\nconfirm = ['tools/slow/g/pong']\n");
    let line = "run --agent a -- bash -c 'cd /context; tools/slow/g/ping; jq -r .[].error state/sources.json'";
    project.ctxfs(line).stdout_has("it is withheld").stderr_has("tools/slow is withheld");
}

#[test]
fn reload_does_not_wait_for_an_earlier_attempt_that_hangs() {
    let asked = std::sync::atomic::AtomicUsize::new(0);
    let server = server(move || match asked.fetch_add(1, SeqCst) {
        0 => Reply::new(404, ""),
        1 => description().after(Duration::from_secs(600)),
        _ => description(),
    });
    let project = project(&server, AGENTS);
    project.ctxfs("ls memory").ok();
    eventually("a retry hangs", || server.requests().len() == 2);
    project.ctxfs("reload").ok().never_mentions("failed");
    project.ctxfs("call --agent with tools/slow/g/ping").prints("pong\n");
}
