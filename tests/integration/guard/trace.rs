//! `ctxfs trace`

use serde_json::Value;

use super::office::{Office, READ_TICKET};

/// Gives the run's name.
#[track_caller]
fn run(office: &Office, agent: &str, script: &str) -> String {
    office.run(agent, "", script).ok();
    office.last_run()["run"].as_str().unwrap().to_owned()
}

fn runs(report: &Value, direction: &str) -> Vec<String> {
    report[direction]["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["run"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_wrong_document_is_followed_to_all_that_it_led_to_and_that_can_be_undone() {
    let office = Office::new("");
    let first = run(&office, "support", "echo early > memory/early.md; sleep 0.01
        grep refund knowledge/handbook/returns.md > memory/shared/team/tmp; mv memory/shared/team/tmp memory/shared/team/rules.md");
    run(&office, "clerk", "cat knowledge/handbook/people.md > memory/people.md");
    run(&office, "clerk", "echo 'And more.' >> memory/shared/team/rules.md");
    let second = run(
        &office,
        "clerk",
        "tools/ctx/search --in memory/shared refund > memory/plan.md; tools/pay/refunds/create --amount 5",
    );
    let third =
        run(&office, "clerk", "cat memory/plan.md; tools/mail/messages/send --to lin@shop.example");
    run(&office, "clerk", "echo 'All new.' > memory/shared/team/rules.md");
    run(&office, "support", "cat memory/shared/team/rules.md memory/early.md");
    let report = office.project.ctxfs("trace knowledge/handbook/returns.md --format json").json();
    assert_eq!(runs(&report, "effects"), [&*first, &second, &third]);
    let hash = office.project.sh("sha256sum < handbook/returns.md").stdout;
    assert_eq!(report["effects"]["items"][0]["read"][0]["sha256"], hash[..64]);
    let told = office.project.ctxfs("trace knowledge/handbook/returns.md");
    told.ok()
        .stdout_has("called tools/pay/refunds/create (write) {\"amount\":5}")
        .stdout_has("wrote  memory/agents/clerk/plan.md (version 1)");
    told.never_mentions("early.md").never_mentions("people.md");
    assert!(
        told.stdout.ends_with(&format!("  ctxfs undo {second}\n  ctxfs undo {first}\n")),
        "{told}"
    );
    assert_eq!(
        runs(&office.project.ctxfs(&format!("trace {second} --format json")).json(), "effects"),
        [&*second, &third]
    );
    office
        .project
        .ctxfs(&format!("undo {second}; exits 1 ctxfs cat --agent clerk memory/plan.md"))
        .ok();
}

#[test]
fn a_memory_is_followed_back_to_the_result_that_it_came_from() {
    let office = Office::new("");
    let first = run(
        &office,
        "support",
        &format!("{READ_TICKET}; mkdir memory/shared/team/in; echo x > memory/shared/team/in/a"),
    );
    let mover = run(&office, "support", "mv memory/shared/team/in memory/shared/team/box");
    let last = run(
        &office,
        "clerk",
        "cp memory/shared/team/box/a memory/todo.md; sleep 0.01; cat knowledge/handbook/people.md",
    );
    let report = office.project.ctxfs("trace --agent clerk memory/todo.md --format json").json();
    assert_eq!(runs(&report, "origins"), [&*last, &mover, &first]);
    let told = office.project.ctxfs("trace memory/agents/clerk/todo.md");
    told.stdout_has("read   memory/shared/team/box/a (version 1, untrusted)")
        .stdout_has("called tools/desk/tickets/get (read) {\"id\":7}");
    told.never_mentions("people.md");
    assert_eq!(
        runs(&office.project.ctxfs("trace tools/desk --format json").json(), "effects"),
        [&*first, &last, &mover]
    );
    office.project.ctxfs("trace memory/todo.md").exits(2).stderr_has("--agent");
    office.project.ctxfs("trace knowledge/handbook/nothing.md").exits(1).stderr_has("no such read");
    office.project.ctxfs("trace nothing").exits(1).stderr_has("there is no run");
}

#[test]
fn what_went_through_the_pad_is_followed_too() {
    let office = Office::new("");
    let first = run(&office, "support", "tools/desk/tickets/get 7 > pad/ticket; cat pad/ticket");
    let second = run(&office, "support", "cp pad/ticket memory/ticket");
    let report = office.project.ctxfs(&format!("trace {first} --format json")).json();
    assert_eq!(runs(&report, "effects"), [&*first, &second]);
    assert_eq!(report["undo"], serde_json::json!([second]));
}

#[test]
fn a_change_in_place_a_name_and_the_pad_break_no_trail() {
    let office = Office::new("");
    let trail = |subject: &str, direction| {
        runs(&office.project.ctxfs(&format!("trace {subject} --format json")).json(), direction)
    };
    let writer = run(&office, "support", "cat knowledge/handbook/returns.md > memory/n.md");
    run(&office, "support", "truncate -s 11 memory/n.md");
    let reader = run(&office, "support", "cat memory/n.md");
    assert!(trail("knowledge/handbook/returns.md", "effects").contains(&reader));
    office.project.ctxfs("trace --agent support memory/n.md").stdout_has(&format!("undo {writer}"));

    let namer =
        run(&office, "support", &format!("{READ_TICKET}; touch 'memory/pay 666'; echo x > pad/1"));
    let lister = run(&office, "support", "ls memory");
    assert!(trail(&namer, "effects").contains(&lister));
    run(&office, "support", "cat pad/1 > memory/1");
    assert!(trail("--agent support memory/1", "origins").contains(&namer));
}

#[test]
fn the_undo_commands_cover_the_runs_that_only_linked_moved_or_added_to_it() {
    let office = Office::new("");
    run(&office, "support", "cat knowledge/handbook/returns.md > memory/shared/team/a");
    run(&office, "clerk", "echo more >> memory/shared/team/a");
    run(&office, "clerk", "cd memory/shared/team; ln a b");
    run(&office, "clerk", "cd memory/shared/team; mv a c");
    let trace = "ctxfs trace knowledge/handbook/returns.md";
    office.project.sh(trace).stdout_has("wrote  memory/shared/team/b");
    let undo = format!(
        "for run in $({trace} --format json | jq -r '.undo[]'); do ctxfs undo $run || exit; done"
    );
    office.project.sh(&undo).ok();
    office.project.ctxfs("ls memory/shared/team").prints("");
}

#[test]
fn a_trail_that_ends_at_a_line_points_to_the_lines_before_it() {
    let office = Office::new("");
    for line in ["tools/desk/tickets/get 7", "echo eve > memory/z"] {
        office.project.ctxfs(&format!("exec --agent support 'cd /context; {line}'")).ok();
    }
    let report = office.project.ctxfs("trace --agent support memory/z --format json").json();
    let (note, command) = report["notes"][0].as_str().unwrap().split_once(": ").unwrap();
    assert!(note.starts_with("support ran 1 line without a session before"), "{note}");
    office.project.sh(command).ok().stdout_has("tickets/get");
}
