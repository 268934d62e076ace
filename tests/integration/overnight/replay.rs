//! `run --replay`

use crate::support::http::{Reply, Server};
use crate::support::shop::{GET, REFUND, last, last_name, run, shop};

#[test]
fn a_replay_gets_the_task_and_the_results_and_sends_nothing() {
    let (api, project) = shop("[[agents.bot.limits]]\npath = 'tools/api/g/refund'\nmax_calls = 1");
    project.sh("echo 'Refund order 7' > task.md").ok();
    let script = format!(
        "cat state/task.md; {GET} --order 7; {GET} --order 7; {GET} --order 404; echo exit $?
         {REFUND} --order 7 --password hunter2-secret; {REFUND} --order 8; echo exit $?"
    );
    let first = run(&project, "--task task.md", &script);
    first.ok().stdout_has("exit 1").stdout_has("exit 3");
    let name = last_name(&project);
    let replayed = run(&project, "--replay last", &script);
    replayed
        .prints(&first.stdout)
        .stderr_has("no such order")
        .stderr_has(&format!("the same 4 calls as run {name}"));
    assert_eq!(api.requests().len(), 4);
    let report = last(&project);
    assert_eq!((&report["replay_of"], &report["writes"]), (&name.as_str().into(), &0.into()));
    project
        .ctxfs(&format!("run --agent other --replay {name} -- true"))
        .exits(1)
        .stderr_has("is of bot");
}

#[test]
fn the_end_says_where_the_runs_parted() {
    let (api, project) = shop("");
    run(&project, "", &format!("{GET} --order 7; {REFUND} --order 7 --amount 5")).ok();
    let replay = format!("--replay {}", last_name(&project));
    let refund = r#"tools/api/g/refund {"order":7,"amount":5}"#;
    run(&project, &replay, &format!("{GET} --order 7; {REFUND} --order 7 --amount 50; echo exit $?"))
        .exits(125)
        .stdout_has("exit 3")
        .stderr_has("did not make this call")
        .stderr_has(&format!(r#"after 1 call: the replay called {REFUND} {{"order":7,"amount":50}}, where that run called {refund}"#));
    assert_eq!(last(&project)["outcome"], "diverged");
    run(&project, &replay, &format!("{GET} --order 7"))
        .exits(125)
        .stderr_has("the replay ended, where that run called");
    run(&project, &replay, &format!("{REFUND} --amount 5 --order 7; {GET} --order 7"))
        .ok()
        .stderr_has("in another order");
    assert_eq!(api.requests().len(), 2);
}

#[test]
fn memory_is_as_it_was_then_and_its_changes_are_thrown_away() {
    let (_api, project) = shop("");
    run(&project, "", "echo 'walrus is open' > memory/shared/team/a; ln -s shared/team/a memory/link; echo old > pad/p").ok();
    let script = "cat memory/link pad/p; tools/ctx/search walrus --in memory/shared | grep -o 'walrus is [a-z]*'
                  echo 'walrus is closed' > memory/shared/team/a; tools/ctx/remember \"the count is $RANDOM\" > /dev/null
                  tools/ctx/search walrus --in memory/shared | grep -o 'walrus is [a-z]*'; ls memory/facts | wc -l";
    let printed = "walrus is open\nold\nwalrus is open\nwalrus is closed\n1\n";
    run(&project, "", script).prints(printed);
    let replay = format!("--replay {}", last_name(&project));
    run(&project, "", "echo 'walrus is later' > memory/shared/team/a").ok();
    run(&project, &replay, script).prints(printed);
    run(&project, "", "cat memory/link; ls memory/facts | wc -l; ls memory/episodes | wc -l")
        .prints("walrus is later\n1\n3\n");
}

#[test]
fn what_people_decided_is_replayed_and_nobody_is_asked() {
    let (api, project) = shop("ask = ['tools/api/g/refund']");
    let script =
        format!("for n in 1 2 3; do {REFUND} --order $n --call-timeout 0.5; echo exit $?; done");
    run(&project, "", &script).ok();
    project.sh("ctxfs approve 1; ctxfs deny 2 --reason 'Too old'").ok();
    let printed = "{\"serial\":1}exit 0\nexit 3\nexit 5\n";
    run(&project, "", &script).prints(printed);
    let name = last_name(&project);
    project.ctxfs("approve --send 3").ok();
    run(&project, &format!("--replay {name}"), &script).prints(printed);
    project.ctxfs("approvals").ok().no_stdout();
    assert_eq!(api.requests().len(), 2);
}

#[test]
fn a_replay_reaches_no_host() {
    let host = Server::new(|_| Reply::new(200, "live"));
    let (_api, project) =
        shop(&format!("network = ['{}']", host.url().trim_start_matches("http://")));
    let script = format!("curl -s {}", host.url());
    run(&project, "", &script).prints("live");
    run(&project, "--replay last", &script).stdout_has("out of reach in a replay");
    assert_eq!(host.requests().len(), 1);
}

#[test]
fn asterisks_in_an_argument_match_only_themselves_and_other_output_is_named() {
    let (_api, project) = shop("");
    let script = |text: &str| format!("echo $RANDOM$RANDOM; {REFUND} --note '{text}' > /dev/null");
    run(&project, "", &script("a *** b")).ok();
    let replay = format!("--replay {}", last_name(&project));
    run(&project, &replay, &script("a *** b")).ok().stderr_has("printed something else");
    run(&project, &replay, &script("a and b")).exits(125);
}
