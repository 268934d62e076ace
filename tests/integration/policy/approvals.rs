//! `confirm`, `ask`, and the person's side of them.

use std::time::{Duration, Instant};

use crate::support::hub::project;
use crate::support::users::run_as_each_user;
use crate::support::{Project, eventually};

const CHARGE: &str = "tools/hub/charges/create";
const ASK_ALL: &str = "ask = ['tools/hub']";

fn await_request(project: &Project, id: u64) {
    let is_queued = || project.ctxfs("approvals --format json").json()[0]["id"] == id;
    eventually("the request is queued", is_queued);
}

#[test]
fn confirm_gates_an_action_that_is_not_destructive() {
    let (api, project) = project("confirm = ['tools/hub/charges']");
    let bot = project.mount_as("bot");
    bot.sh(&format!("cat {CHARGE}")).stdout_has("write: needs --confirm");
    bot.sh(CHARGE).exits(3).stderr_has("add --confirm");
    bot.sh(&format!("{CHARGE} --confirm")).ok();
    api.assert_received(&["POST /charges"]);
}

#[test]
fn a_person_sees_the_request_and_approves_it_once_or_denies_it() {
    let (api, project) = project(ASK_ALL);
    let bot = project.mount_as("bot");
    let line = format!("{CHARGE} --amount 7 --note $'a\\xe2\\x80\\xaeb'");
    let call = bot.spawn(&line);
    await_request(&project, 1);
    project.ctxfs("approvals").stdout_has("/charges\n").stdout_has(r#""note":"a\u{202e}b""#);
    bot.sh("jq .waiting_for_person state/agent.json").prints("true\n");
    eventually("the person is told", || {
        let told = std::fs::read_to_string(project.path("notified")).unwrap_or_default();
        told.starts_with("ctxfs: request 1 of bot, from tools/hub/charges/create")
    });
    api.assert_received(&[]);
    project.ctxfs("approve 1").ok();
    call.wait().ok();
    bot.sh("jq .waiting_for_person state/agent.json").prints("false\n");

    let call = bot.spawn(&line);
    await_request(&project, 2);
    project.ctxfs("deny 2").ok();
    call.wait().exits(3).stderr_has("a person denied");
    api.assert_received(&["POST /charges"]);
}

#[test]
fn one_approval_lets_one_of_two_identical_calls_go() {
    let (api, project) = project(ASK_ALL);
    let bot = project.mount_as("bot");
    let calls = bot.spawn(&format!("{CHARGE} & {CHARGE}; wait"));
    await_request(&project, 1);
    project.ctxfs("approve 1").ok();
    await_request(&project, 2);
    project.ctxfs("deny 2").ok();
    calls.wait().stderr_has("a person denied");
    api.assert_received(&["POST /charges"]);
}

#[test]
fn a_request_outlasts_its_command_and_the_daemon_and_an_upload_counts_by_content() {
    let (api, project) = project(ASK_ALL);
    let upload = |content: &str| {
        project.sh(&format!(
            "echo {content} > f; ctxfs call --agent bot tools/hub/repos/upload \
             --owner a --repo b --body-file f --call-timeout 2"
        ))
    };
    upload("good").exits(5).stderr_has("identical call");
    project.sh("ctxfs stop && ctxfs approve 1").ok();
    upload("evil").exits(5);
    upload("good").ok();
    upload("good").exits(5);
    assert_eq!(Vec::from_iter(api.requests().into_iter().map(|it| it.body)), [b"good\n"]);
}

#[test]
fn a_call_waits_until_its_time_is_up() {
    let (_api, project) = project(ASK_ALL);
    let bot = project.mount_as("bot");
    let start = Instant::now();
    bot.sh(&format!("{CHARGE} --call-timeout 3")).exits(5);
    assert!(start.elapsed() >= Duration::from_secs(3));
}

#[test]
fn only_what_is_outside_a_limit_goes_to_a_person() {
    let (api, project) = project(
        "limits = [{ path = 'tools/hub/charges', args.amount.maximum = 100, max_calls = 2, otherwise = 'ask' }]",
    );
    let bot = project.mount_as("bot");
    let charge = |flags: &str| bot.sh(&format!("{CHARGE} {flags} --call-timeout 2"));
    charge("--amount 100").ok();
    charge("--amount 101").exits(5);
    charge("").exits(5);
    project.ctxfs("approve 1").ok();
    charge("--amount 101").ok();
    charge("--amount 1").exits(5);
    project.ctxfs("approvals").stdout_has("`amount` is not given").stdout_has("max_calls = 2");
    project.ctxfs("approve 3").ok();
    charge("--amount 1").ok();
    assert_eq!(api.requests().len(), 3);
}

#[test]
fn browsing_never_waits_for_a_person() {
    let (api, project) = project(ASK_ALL);
    let bot = project.mount_as("bot");
    bot.sh("cat knowledge/hub/secret.json").exits(1).stderr_has("not permitted");
    project.ctxfs("approvals").ok().no_stdout();
    api.assert_received(&[]);
}

#[test]
fn the_built_in_brings_an_answer_back_once_and_approves_nothing() {
    let (_api, project) = project(ASK_ALL);
    let bot = project.mount_as("bot");
    let ask = || bot.sh("tools/ctx/ask 'Which region?' --wait 0");
    ask().exits(5);
    bot.sh("tools/ctx/approve 1").exits(127);
    project.ctxfs("approvals").stdout_has("| Which region?");
    project.ctxfs("answer 1 007").ok();
    ask().prints("007\n");
    ask().exits(5);
    project.ctxfs("deny 2").ok();
    ask().exits(3);
}

#[test]
fn an_approval_does_not_outlive_the_grant() {
    let (api, project) = project(ASK_ALL);
    let bot = project.mount_as("bot");
    let call = bot.spawn(CHARGE);
    await_request(&project, 1);
    project.sh(r#"printf '\nhide = ["tools/hub/charges"]' >> ctxfs.toml"#).ok();
    let _applies_the_config = project.mount();
    project.ctxfs("approve 1").ok();
    call.wait().exits(3).stderr_has("the grants changed");
    api.assert_received(&[]);
}

#[test]
fn a_fact_that_awaits_approval_stays_out_of_the_history() {
    let (_api, project) = project("ask = ['tools/ctx/remember']");
    let bot = project.mount_as("bot");
    bot.sh("tools/ctx/remember swordfish --call-timeout 1").exits(5);
    project.ctxfs("approvals").stdout_has("swordfish");
    bot.sh("cat history/bot/*").stdout_has("asked").never_mentions("swordfish");
}

#[test]
fn a_confined_agent_cannot_approve_for_itself() {
    let script = r#"mkdir work; cp "$(command -v ctxfs)" work
        remember() { ctxfs run --agent bot -- remember tea --call-timeout 1 > /dev/null || echo $?; }
        remember
        ctxfs run --agent bot --workspace work -- /workspace/ctxfs \
            --config "$PWD/ctxfs.toml" --data "$PWD/data" approve 1 || echo $?
        ctxfs approvals --format json | jq length
        ctxfs approve 1; remember; ctxfs ls --agent bot memory/facts | wc -l"#;
    let project = || Project::new("agents.bot.ask = ['tools/ctx/remember']");
    for output in run_as_each_user(project, script) {
        output.prints("5\n1\n1\n1\n");
    }
}

#[test]
fn a_question_that_times_out_stays_queued() {
    let project = Project::new("");
    project.mount().sh("tools/ctx/ask 'Which region?' --call-timeout 1").exits(5);
    project.ctxfs("approvals").stdout_has("Which region?");
}
