//! Deciding on requests whose caller may have gone.

use rustix::process::{Signal, kill_process};
use serde_json::{Value, json};

use crate::support::history::records_of_kind;
use crate::support::shop::{REFUND, UPLOAD, await_requests, last_name, run, shop};
use crate::support::{Output, Project, eventually};

const ASK: &str = "ask = ['tools/api/g/refund', 'tools/api/g/upload']";

#[track_caller]
fn refund(project: &Project, flags: &str) -> Output {
    run(project, "", &format!("{REFUND} {flags} --call-timeout 0.5"))
}

#[test]
fn a_request_shows_its_run_task_and_status_and_the_episode_shows_the_request() {
    let (_api, project) = shop(ASK);
    project.sh("echo 'Refund the late orders' > task.md").ok();
    let script =
        format!("echo 'order 7 is late' > state/status; {REFUND} --order 7 --call-timeout 0.1");
    run(&project, "--task task.md", &script).exits(5);
    let name = last_name(&project);
    let context = format!(
        "  : run {name}, which has ended\n  : task Refund the late orders\n  : status order 7 is late\n"
    );
    project.ctxfs("approvals").ok().stdout_has(&context).stdout_has("approve --send 1");
    project.ctxfs("show last").ok().stdout_has("request 1, from tools/api/g/refund");
    let episode = project.ctxfs(&format!("cat --agent bot memory/episodes/{name}.md"));
    episode.ok().stdout_has(&format!("## Left waiting for a person\n\n- {REFUND}, as request 1"));
}

#[test]
fn several_are_decided_at_once_and_the_next_run_finds_what_was_decided() {
    let (api, project) = shop(ASK);
    (1..=4).for_each(|order| _ = refund(&project, &format!("--order {order}")).exits(5));
    run(&project, "", "tools/ctx/ask 'Which bank?' --wait 0").exits(5);
    project
        .ctxfs("approve 1 9 2")
        .exits(1)
        .stderr_has("no request 9")
        .stderr_has("approve --send 2");
    project.ctxfs("deny 3 4 --reason 'Over 30 days old'").ok();
    project.ctxfs("answer 5 Monzo").ok();
    for reader in ["cat state/decisions.md", "tools/ctx/pack 'go on'"] {
        let found = run(&project, "", reader);
        found.ok().stdout_has(&format!(
            r#"the identical call sends it: {REFUND} --json '{{"order":2}}'"#
        ));
        found.stdout_has(r#"Denied, saying "Over 30 days old""#).stdout_has(r#"Answered "Monzo""#);
    }
    project.ctxfs("cat --agent other state/decisions.md").prints("");
    refund(&project, "--order 3").exits(3).stderr_has("Their reason: Over 30 days old");
    refund(&project, r#"--json '{"order":2}'"#).ok();
    api.assert_received(&["POST /refunds?order=2"]);
    let denial =
        records_of_kind(&project, "approval").into_iter().find(|it| it["state"] == "denied");
    assert_eq!(
        denial.map(|it| json!([it["by"], it["reason"]])),
        Some(json!(["ada", "Over 30 days old"]))
    );
}

#[test]
fn a_standing_approval_lets_like_calls_go_until_it_ends() {
    let limit = "[[agents.bot.limits]]\npath = 'tools/api/g/refund'\nargs = { amount = { maximum = 100 } }\notherwise = 'ask'";
    let (api, project) = shop(&format!("{ASK}\n{limit}"));
    refund(&project, "--order 1 --amount 5").exits(5);
    project.ctxfs("approve 1 --for 1h").ok();
    project
        .ctxfs("approvals --standing")
        .ok()
        .stdout_has(&format!("1: bot may call {REFUND} until"))
        .stdout_has("by ada");
    refund(&project, "--order 2 --amount 6").ok();
    // Another rule holds this one, and this is another action.
    refund(&project, "--order 3 --amount 500").exits(5);
    run(&project, "", &format!("echo x | {UPLOAD} --body-file - --call-timeout 0.1")).exits(5);
    let passed = records_of_kind(&project, "approval").into_iter().find(|it| it["standing"] == 1);
    assert_eq!(passed.map(|it| it["by"].clone()), Some(Value::from("ada")));

    project.ctxfs("revoke 1").ok();
    project.ctxfs("revoke 1").exits(1).stderr_has("no approval 1 is standing");
    refund(&project, "--order 4 --amount 7").exits(5);
    project.ctxfs("approve 5 --for 0.2").ok();
    eventually("it has run out", || {
        project.ctxfs("approvals --standing --format json | jq 'map(.once)'").json()
            == json!([true])
    });
    refund(&project, "--order 5 --amount 8").exits(5);
    api.assert_received(&["POST /refunds?order=2&amount=6"]);
}

#[test]
fn send_sends_once_and_the_identical_call_collects_the_result() {
    let (api, project) =
        shop(&format!("{ASK}\n[[agents.bot.limits]]\npath = 'tools/api/g/refund'\nmax_calls = 1"));
    refund(&project, "--order 7").exits(5);
    let asker = last_name(&project);
    project.ctxfs("stop").ok();
    project
        .sh("for n in 1 2 3; do ctxfs approve --send 1 || true & done; wait")
        .prints("{\"serial\":1}\n");
    assert_eq!(api.last_request().header("authorization"), Some("Bearer sk-night-4f9a71c2"));
    project
        .ctxfs(&format!("show {asker}"))
        .ok()
        .stdout_has("exit 0, HTTP 201")
        .never_mentions("Needs");
    // Nothing asks any more, and the cap is used up.
    project.sh("sed -i '/ask = /d' ctxfs.toml").ok();
    run(&project, "", "cat state/decisions.md").ok().stdout_has("Approved and sent, with exit 0");
    refund(&project, "--order 7").ok().stdout_has(r#"{"serial":1}"#).stderr_has("not sent again");
    run(&project, "--replay last", &format!("{REFUND} --order 7"))
        .ok()
        .stdout_has(r#"{"serial":1}"#);
    run(&project, "", "cat state/decisions.md").prints("");
    api.assert_received(&["POST /refunds?order=7"]);
}

#[test]
fn send_reaches_a_caller_that_still_waits_and_carries_its_file() {
    let (api, project) = shop(ASK);
    let caller =
        project.spawn(&format!("printf 'a\\0b' | ctxfs call --agent bot {UPLOAD} --body-file -"));
    await_requests(&project, 1);
    project.ctxfs("approve --send 1").ok();
    caller.wait().ok().stdout_has(r#"{"serial":1}"#);
    api.assert_received(&["POST /files"]);
    assert_eq!(api.last_request().body, b"a\0b");
    assert_eq!(records_of_kind(&project, "result")[0]["status"], 201);
}

#[test]
fn send_obeys_the_policy_as_it_is_then() {
    let (api, project) = shop(ASK);
    refund(&project, "--order 7 --amount 500").exits(5);
    project.sh("cp ctxfs.toml first.toml").ok();
    for (change, why) in [
        (r#"echo "hide = ['tools/api/g/refund']" >> ctxfs.toml"#, "gone from the agent's grants"),
        (
            r#"printf "\n[[agents.bot.limits]]\npath = 'tools/api/g/refund'\nargs.amount.maximum = 9" >> ctxfs.toml"#,
            "outside this agent's limits",
        ),
        (r#"sed -i -E "s#(127.0.0.1:[0-9]+)'#\1/v2'#" ctxfs.toml"#, "leads elsewhere"),
    ] {
        project.sh(&format!("cp first.toml ctxfs.toml; echo >> ctxfs.toml; {change}")).ok();
        project.ctxfs("approve --send 1").exits(1).stderr_has(why);
    }
    api.assert_received(&[]);
    project.sh("cp first.toml ctxfs.toml; ctxfs approve --send 1").ok();
    api.assert_received(&["POST /refunds?order=7&amount=500"]);
}

#[test]
fn a_request_that_could_not_leave_goes_on_waiting() {
    let (api, project) = shop(ASK);
    refund(&project, "--order 7").exits(5);
    drop(api);
    project.ctxfs("approve --send 1").exits(1).stderr_has("othing was sent");
    await_requests(&project, 1);
}

#[test]
fn a_crash_while_sending_never_sends_twice() {
    let (api, project) = shop(ASK);
    run(&project, "", &format!("timeout 1 {REFUND} --order 99")).exits(124);
    let sending = project.spawn("ctxfs approve --send 1");
    eventually("it has arrived", || api.requests().len() == 1);
    kill_process(project.daemon(), Signal::KILL).unwrap();
    sending.wait().exits(1);
    project.ctxfs("approve --send 1").exits(1).stderr_has("no request 1 is waiting");
    project.ctxfs("show last").ok().stdout_has("may have taken effect");
    refund(&project, "--order 99").exits(4).stderr_has("may or may not have taken effect");
    api.assert_received(&["POST /refunds?order=99"]);
}

#[test]
fn a_redaction_withdraws_what_waits_and_never_lets_what_was_sent_go_again() {
    let (api, project) = shop(ASK);
    refund(&project, "--order 1 --note Quokka77").exits(5);
    project.ctxfs("approve --send 1 --for 1h").ok();
    run(
        &project,
        "",
        &format!(
            "echo x | {UPLOAD} --body-file - --call-timeout 0.1; tools/ctx/ask Quokka77 --wait 0"
        ),
    )
    .exits(5);
    project.ctxfs("history redact Quokka77").ok().stderr_has("withdrew 1 request");
    assert!(!project.holds("Quokka77"));
    refund(&project, "--order 1 --note Quokka77").ok().stderr_has("not sent again");
    assert_eq!(api.requests().len(), 1);
}

#[test]
fn an_approval_that_is_not_used_yet_is_listed_and_can_be_withdrawn() {
    let (api, project) = shop(ASK);
    refund(&project, "--order 1 --amount 5").exits(5);
    project.ctxfs("approve 1; ctxfs approvals --standing").stdout_has("once, as it asked");
    project.ctxfs("revoke 1; ctxfs approvals --standing").ok().no_stdout();
    refund(&project, "--order 1 --amount 5").exits(5);
    api.assert_received(&[]);
}

#[test]
fn a_standing_approval_takes_no_queued_call_over_a_cap_that_it_did_not_waive() {
    let limit =
        "[[agents.bot.limits]]\npath = 'tools/api/g/refund'\ncalls_per_day = 1\notherwise = 'ask'";
    let config = format!("{ASK}\n{limit}");
    let (api, project) = shop(&config);
    for order in 1..=2 {
        refund(&project, &format!("--order {order}")).exits(5);
    }
    project.ctxfs("approve 1 --for 1h").ok();
    refund(&project, "--order 1").ok();
    refund(&project, "--order 2").exits(5);
    project.ctxfs("approvals").stdout_has("calls_per_day");
    api.assert_received(&["POST /refunds?order=1"]);

    // The same where their callers still wait.
    let (api, project) = shop(&config);
    refund(&project, "--order 1").exits(5);
    let waiting = project.spawn(&format!(
        "ctxfs run --agent bot -- bash -c 'for n in 2 3 4; do /context/{REFUND} --order $n --call-timeout 10 & done; wait'"
    ));
    crate::support::shop::await_requests(&project, 4);
    project.ctxfs("approve 1 --for 1h").ok();
    waiting.wait().ok();
    assert_eq!(api.requests().len(), 1);
}

#[test]
fn what_was_sent_for_one_task_does_not_pass_for_another_tasks_call() {
    let (api, project) = shop(ASK);
    let refund_for = |task: &str| {
        project.sh(&format!("echo '{task}' > task.md")).ok();
        let script = format!("cat state/decisions.md; {REFUND} --order 7 --call-timeout 0.3");
        run(&project, "--task task.md", &script)
    };
    refund_for("Refund order 7").exits(5);
    project.ctxfs("approve --send 1").ok();
    project.sh("sed -i '/^ask/d' ctxfs.toml; ctxfs reload").ok();
    refund_for("Refund order 7 once more")
        .exits(5)
        .stdout_has("sent for another task")
        .stderr_has("an identical call for another task");
    project.ctxfs("approve 2").ok();
    refund_for("Refund order 7").ok().stderr_has("it was not sent again");
    api.assert_received(&["POST /refunds?order=7"]);
    project.ctxfs("trace last").stdout_has(&format!("{REFUND} (read)"));
    refund_for("Refund order 7 once more").ok().never_mentions("not sent again");
    assert_eq!(api.requests().len(), 2);
}

#[test]
fn a_standing_approval_does_not_cover_a_call_that_was_denied_until_that_is_approved() {
    let (api, project) = shop(ASK);
    (1..=2).for_each(|order| _ = refund(&project, &format!("--order {order}")).exits(5));
    project.ctxfs("deny 2").ok();
    project.ctxfs("approve 1 --for 1h").ok();
    refund(&project, "--order 2").exits(3);
    refund(&project, "--order 2").exits(5);
    refund(&project, "--order 3").ok();
    api.assert_received(&["POST /refunds?order=3"]);
    project.ctxfs("approvals").stdout_has("has denied an identical call before");
    project.sh("ctxfs approve 3 && ctxfs revoke 3").ok();
    refund(&project, "--order 2").exits(5);
    project.ctxfs("approve 5").ok();
    (0..2).for_each(|_| _ = refund(&project, "--order 2").ok());
}

#[test]
fn a_run_needs_a_person_until_its_approved_call_is_sent() {
    let (_api, project) = shop(ASK);
    run(&project, "", &format!("{REFUND} --order 7 --call-timeout 0.1 || true")).ok();
    project.ctxfs("undo last --dry-run").stdout_has("Its 1 held call can still be sent");
    project.ctxfs("approve 1").ok();
    project.ctxfs("runs --waiting").stdout_has("1 to send");
    project.ctxfs("show last").stdout_has("approved, but not sent: ctxfs approve --send 1");
    project.ctxfs("undo last").stdout_has("Its 1 held call can still be sent");
    project.ctxfs("approve --send 1").ok();
    project.ctxfs("runs --waiting --format json").prints("[]\n");
}

#[test]
fn of_two_tasks_that_wait_for_one_call_only_the_one_that_it_was_sent_for_gets_its_result() {
    let (api, project) = shop(ASK);
    project.sh("echo First > a.md; echo Second > b.md").ok();
    let call = format!("/context/{REFUND} --order 7");
    project.ctxfs("exec --agent bot --session s --task a.md true").ok();
    let first = project.spawn(&format!("ctxfs exec --agent bot --session s '{call}'"));
    await_requests(&project, 1);
    run(&project, "--task b.md", &format!("{call} --call-timeout 0.1")).exits(5);
    project.ctxfs("approve --send 1").ok();
    await_requests(&project, 1);
    run(&project, "--task b.md", &call).ok().stderr_has("it was not sent again");
    project
        .ctxfs("approvals")
        .stdout_has("task First")
        .stdout_has("has sent an identical call before");
    project.ctxfs("deny 2").ok();
    first.wait().stdout_has("a person denied");
    api.assert_received(&["POST /refunds?order=7"]);
}
