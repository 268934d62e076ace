//! `runs`, `show`, `kill`, sessions, and the history's filters.

use serde_json::{Value, json};

use crate::support::fleet::Fleet;
use crate::support::history::{fitting_records, records_of_kind};
use crate::support::shop::{GET, REFUND, last, last_name, run, shop};
use crate::support::{Project, eventually};

fn tasks(project: &Project, flags: &str) -> Vec<String> {
    let runs = project.ctxfs(&format!("runs --format json {flags}")).json();
    runs.as_array().unwrap().iter().map(|run| run["task"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn runs_are_listed_newest_first_and_filtered() {
    let (_api, project) = shop("ask = ['tools/api/g/upload']");
    project.ctxfs("runs").ok().no_stdout().stderr_has("no run yet");
    project.ctxfs("show last").exits(1).stderr_has("no run yet");
    project.sh("for it in look 100%_refund slow stuck; do printf %s $it > $it; done").ok();
    run(&project, "--task look", &format!("{GET} --order 1; {GET} --order 404")).exits(1);
    run(&project, "--task 100%_refund", &format!("{REFUND} --order 1")).ok();
    run(&project, "--task slow --timeout 2", "sleep 30").exits(124);
    run(&project, "--task stuck", "echo x | tools/api/g/upload --body-file - --call-timeout 0.1")
        .exits(5);
    project.ctxfs("exec --agent other true").ok();

    assert_eq!(tasks(&project, ""), ["true", "stuck", "slow", "100%_refund", "look"]);
    for (flags, expected) in [
        ("--agent other", &["true"][..]),
        ("--task REFUND", &["100%_refund"]),
        ("--task %", &["100%_refund"]),
        ("--outcome timeout,done --agent bot", &["slow", "100%_refund"]),
        ("--writes", &["100%_refund"]),
        ("--waiting", &["stuck"]),
        ("--min-calls 2", &["look"]),
        ("--min-duration 2s --outcome timeout", &["slow"]),
        ("--min-duration 1h", &[]),
        ("--min-tokens 1", &[]),
        ("--until 1h", &[]),
        ("--since 1h -n 1", &["true"]),
        ("--reindex --writes", &["100%_refund"]),
    ] {
        assert_eq!(tasks(&project, flags), expected, "{flags}");
    }
    project.ctxfs("runs --waiting").ok().stdout_has("failed").stdout_has("1 answer");
    project.ctxfs("runs --agent bto").exits(1).stderr_has("bto");
    project.ctxfs("show 2020").exits(1).stderr_has("`ctxfs runs` lists them");
}

#[test]
fn show_tells_a_run() {
    let (_api, project) = shop("");
    project.sh("mkdir work; printf 'Refund order 7.\\n\\033[2JThen stop.' > task.md").ok();
    let script = format!(
        "cd /context; echo refunding > state/status; {GET} --order 7; {REFUND} --order 7 --amount 5; {REFUND} --order 404
         echo noted > memory/notes; echo t > memory/.tmp; rm memory/.tmp; echo x > /workspace/out
         git reset --hard; echo 'the answer'"
    );
    run(&project, "--task task.md --workspace work", &script).ok();
    let report = last(&project);
    let writes = report["outside_writes"]["items"].as_array().unwrap();
    let write = |it: &Value| json!([it["origin"], it["args"], it["exit"], it["status"]]);
    assert_eq!(
        writes.iter().map(write).collect::<Value>(),
        json!([["POST /refunds", {"order": 7, "amount": 5}, 0, 201], ["POST /refunds", {"order": 404}, 1, 404]])
    );
    assert_eq!(json!([report["calls"], report["writes"], report["failures"]]), json!([3, 2, 1]));
    assert_eq!(report["memory"]["items"], json!([{"path": "memory/notes", "deed": "created"}]));
    assert_eq!(report["workspace"]["items"], json!(["out"]));
    assert_eq!(report["refused"]["items"][0]["what"], "git reset --hard");
    let shown = project.ctxfs("show last");
    for text in
        ["Refund order 7.", "refunding", "exit 0, HTTP 201", "memory/notes (created)", "banned"]
    {
        shown.ok().stdout_has(text).never_mentions("\x1b");
    }
    project.ctxfs("stop").ok();
    project.ctxfs("show last --output").ok().stdout_has("no such order").stdout_has("the answer\n");
}

#[test]
fn the_output_that_is_kept_is_masked_and_bounded() {
    let (_api, project) = shop("");
    run(&project, "", "echo first; seq 500000; printf sk-night-; sleep 0.2; echo 4f9a71c2 last")
        .ok();
    let kept = project.ctxfs("show last --output");
    assert!(
        kept.ok().stdout.starts_with("first\n1\n") && kept.stdout.ends_with("500000\n*** last\n")
    );
    assert!(kept.stdout_has("bytes are left out here").stdout.len() < 600_000);
}

#[test]
fn a_live_run_is_shown_and_killed() {
    let (_api, project) = shop("");
    let running = project.spawn("ctxfs run --agent bot -- bash -c 'echo so far; sleep 60'");
    eventually("it has printed", || project.ctxfs("show last --output").stdout == "so far\n");
    assert_eq!(last(&project)["outcome"], "running");
    project.ctxfs("kill last").ok().stdout_has("has ended: killed");
    running.wait().exits(125).stderr_has("ada killed it");
    project.ctxfs("kill last").exits(1).stderr_has("has ended already");
}

#[test]
fn a_run_is_listed_and_killed_from_another_host() {
    let fleet = Fleet::new("");
    let [here, there] = &fleet.hosts;
    here.ctxfs("runs").ok();
    let running = there.spawn("ctxfs run --agent bot -- sleep 60");
    eventually("it is listed", || tasks(here, "--outcome running") == ["sleep 60"]);
    here.ctxfs("kill last").ok().stdout_has("killed");
    running.wait().exits(125);
}

#[test]
fn the_history_is_filtered_by_effect_path_and_failure() {
    let (_api, project) = shop("");
    run(&project, "", &format!("{GET} --order 404; {REFUND} --order 1; echo x > memory/a")).ok();
    let kinds = |flags: &str| {
        project.ctxfs(&format!(
            r#"history --run last --format json {flags} | jq -j '"\(.kind):\(.status) "'"#
        ))
    };
    kinds("--effect write,destructive").prints("call:null result:201 ");
    kinds("--failed").prints("result:404 ");
    kinds("--path 'tools/*/g/get' --kind call").prints("call:null ");
    kinds("--path memory/a").prints("create:null write:null ");
    let call = records_of_kind(&project, "call").pop().unwrap();
    assert_eq!(json!([call["effect"], call["origin"]]), json!(["write", "POST /refunds"]));
}

#[test]
fn the_lines_of_a_session_are_one_run_with_one_episode() {
    let (_api, project) = shop("");
    let line = |session: &str, line: &str| {
        project.ctxfs(&format!("exec --agent bot --session {session} '{line}'"))
    };
    line("chat", &format!("{GET} --order 1")).ok();
    line("other", "true").ok();
    project.ctxfs("stop").ok();
    line("chat", &format!("{GET} --order 2; echo hello > memory/a")).ok();
    project.sh("for n in 1 2 3; do ctxfs exec --agent bot --session chat \"echo line $n\" > out$n & done; wait; head -qn1 out?").prints("line 1\nline 2\nline 3\n");

    assert_eq!(tasks(&project, ""), ["session other", "session chat"]);
    let chat = project.ctxfs("runs --task chat --format json").json()[0].take();
    let name = chat["run"].as_str().unwrap();
    assert_eq!(json!([chat["calls"], chat["outcome"]]), json!([2, "done"]));
    project.ctxfs("ls --agent bot memory/episodes | wc -l").prints("2\n");
    let episode = project.ctxfs(&format!("cat --agent bot memory/episodes/{name}.md"));
    episode
        .ok()
        .stdout_has(&format!("- {GET}: 2\n"))
        .stdout_has("- memory/a\n")
        .never_mentions("- memory/episodes");
    project.ctxfs(&format!("show {name} --output")).ok().stdout_has("$ echo line 2\nline 2\n");
    project.ctxfs(&format!("undo {name}")).ok();
    project.ctxfs("cat --agent bot memory/a").exits(1);
}

#[test]
fn a_checkout_is_one_run_with_its_branch_and_commit() {
    let (_api, project) = shop("");
    project.sh("git init -q repo; git -C repo -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first").ok();
    run(&project, "--checkout repo", "cd /workspace; echo x > a; git add a; git commit -qm second")
        .ok();
    let name = last_name(&project);
    let report = last(&project);
    let commit = report["commit"].as_str().unwrap();
    assert_eq!(report["branch"], format!("ctxfs/bot/{name}"));
    project.sh(&format!("git -C repo rev-parse ctxfs/bot/{name}")).prints(&format!("{commit}\n"));
    let records = fitting_records(&project);
    assert!(
        records.iter().filter(|it| it["agent"] == "bot").all(|it| it["run"] == *name),
        "{records:?}"
    );
}
