//! Each page's jobs, in Chromium. All that an agent controls holds markup.

use std::time::Duration;

use super::Served;
use crate::support::http::Server;
use crate::support::shop::{GET, REFUND, run, shop};
use crate::support::{BINARY, Project, REPOSITORY, eventually};

/// It has no slash, so that it can name a file. It ends with a character that reverses text.
const MARKUP: &str = "<img src=x onerror=alert(1)>\"&amp;\u{202e}";
const GRANTS: &str = "
    ask = ['tools/api/g/refund']
    read = ['knowledge/docs']
    hide = ['knowledge/docs/wages.md']
    sandbox.env = { M = '${MARKUP}' }
    limits = [{ path = 'tools/api/g/get', max_calls = 50 }, { path = 'tools/api/g/[ru]*', args.order.maximum = 1000 }]
    [knowledge.docs]
    dir = 'docs'
    [tools.gone]
    mcp = ['no-such-program']";

fn project() -> (Server, Project) {
    let (api, project) = shop(GRANTS);
    let project = project
        .file("docs/returns.md", &format!("Walrus returns take 30 days. {MARKUP}"))
        .file("docs/wages.md", "Walrus keepers earn little.")
        .file(&format!("docs/{MARKUP}.pdf"), "%PDF-1.4 broken")
        .file("task.md", &format!("Refund {MARKUP}"))
        .file("site/index.html", "old\n")
        .env("MARKUP", MARKUP)
        .env("NODE_PATH", &format!("{REPOSITORY}/target/test-tools/node_modules"));
    (api, project)
}

/// Runs one job of tests/tools/console.cjs.
#[track_caller]
fn browse(served: &Served, job: &str) {
    let line = format!("node '{REPOSITORY}/tests/tools/console.cjs' {job} '{}'", served.link);
    served.project.spawn(&line).wait_at_most(Duration::from_secs(180)).prints("done\n");
}

#[test]
fn requests_and_questions_come_live_and_are_decided() {
    let (api, project) = project();
    let served = Served::new(&project, "");
    browse(&served, "needs");
    api.assert_received(&["POST /refunds?order=1&note=%3Cimg%20src%3Dx%20onerror%3Dalert%281%29%3E%22%26amp%3B%E2%80%AE", "POST /refunds?order=3", "POST /refunds?order=4", "POST /refunds?order=8", "POST /refunds?order=9"]);
    let decided = project.ctxfs("cat --agent bot state/decisions.md");
    decided.ok().stdout_has(r#"Denied, saying "Too <b>old</b>""#).stdout_has(r#"Answered "Monzo""#);
    project.ctxfs("history --kind approval").stdout_has(r#"state="denied" by="ada""#);
}

#[test]
fn a_run_is_reviewed_undone_applied_and_discarded() {
    let (_api, project) = project();
    run(&project, "--workspace site --review", "echo x > /workspace/unwanted").ok();
    let script = format!(
        r#"cd /context; echo "$M" > state/status; for n in {{1..5}}; do {GET} --order $n; done; {GET} --order 404
           {REFUND} --order 1 --note "$M"
           echo "$M" | tee "memory/$M" "/workspace/$M" /workspace/index.html; ln -s "$M" /workspace/link
           touch "knowledge/$M"; /bin/echo "$M""#
    );
    let approving = project.spawn("await ctxfs approve 1 2> /dev/null");
    run(&project, "--task task.md --workspace site --review", &script).ok();
    approving.wait().ok();
    browse(&Served::new(&project, ""), "runs");
    project.sh("cat site/index.html; ls site | wc -l").prints(&format!("{MARKUP}\n3\n"));
    project.ctxfs("ls --agent bot memory").ok().never_mentions("img");
    project.ctxfs("runs --waiting --format json").prints("[]\n");
}

#[test]
fn a_live_run_updates_by_itself_and_is_stopped() {
    let (_api, project) = project();
    let running = project.spawn("ctxfs run --agent bot -- bash -c 'until [ -e memory/shared/team/go ]; do sleep 0.2; done; echo x > memory/later; sleep 600'");
    browse(&Served::new(&project, ""), "live");
    running.wait().exits(125).stderr_has("ada killed it");
}

#[test]
fn agents_memory_and_sources_are_looked_at_without_a_trace() {
    let (_api, project) = project();
    let script = format!(
        r#"{GET} --order 1; printf -- '---\nsources: knowledge/docs/old.md\n---\nNarwhal' > memory/summary.md
           cat "knowledge/docs/no $M"; cd memory/shared/team; echo first > "$M"; echo "$M" > "$M"; echo x > gone; rm gone"#
    );
    project.sh("echo Old > docs/old.md").ok();
    run(&project, "", &script).ok();
    project.sh("rm docs/old.md").ok();
    let records = || project.ctxfs("history export --agent bot | wc -l").ok().stdout.clone();
    let before = records();
    browse(&Served::new(&project, ""), "looking");
    assert_eq!(records(), before);
    project.ctxfs(r#"cat "memory/shared/team/$MARKUP""#).prints("first\n");
    project.ctxfs("history --kind restore").stdout_has(r#"by="ada""#);
}

#[test]
fn empty_pages_and_errors_say_what_to_do_next() {
    let project =
        Project::new("").env("NODE_PATH", &format!("{REPOSITORY}/target/test-tools/node_modules"));
    browse(&Served::new(&project, ""), "empty");
}

#[test]
fn the_demo_opens_the_console_on_some_runs() {
    let project = Project::new("").env("CTXFS_BIN", BINARY);
    let demo = project.spawn(&format!("exec '{REPOSITORY}/scripts/demo' --console > link"));
    project.sh("until [ -s link ]; do sleep 0.1; done").ok();
    let page = project.sh(r#"curl -sfL -c jar "$(cat link)""#);
    page.ok()
        .stdout_has("Remove Marmalade")
        .stdout_has("store credit?")
        .stdout_has("Add this week");
    let port = project.sh(r#"cut -d/ -f3 link"#).ok().stdout.trim().to_owned();
    demo.signal(rustix::process::Signal::INT);
    _ = demo.wait();
    eventually("it has ended", || std::net::TcpStream::connect(&port).is_err());
}
