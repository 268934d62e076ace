//! `history misses` and `history export --traces`

use serde_json::json;

use crate::support::errno::ENOENT;
use crate::support::history::fitting_records;
use crate::support::petstore::{self, ADD_PET, DELETE_PET, GET_PET};

#[test]
fn misses_are_ranked_without_routine_probes() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let lines = format!(
        "cat knowledge/handbook/{{refunds.md,refunds.md,payroll/salaries.md}} pad/no state/no .git/HEAD
         {GET_PET} 1 --colour red; git status; ls tools/ctx/no memory/procedures/no
         echo tea > memory/facts/a; mv memory/facts/{{a,b}}; mkdir -p memory/c/d; true"
    );
    project.ctxfs(&format!("run --agent triage -- bash -c '{lines}'")).ok();
    project.ctxfs("cat knowledge/handbook/refunds.md").exits(1).stderr_has(ENOENT);
    let ranked = "history misses --format json | jq 'map([.count, .path, .name, .agents])'";
    let expected = json!([
        [2, "knowledge/handbook/refunds.md", null, ["operator", "triage"]],
        [1, GET_PET, "--colour", ["triage"]],
        [1, "knowledge/handbook/payroll", null, ["triage"]],
    ]);
    assert_eq!(project.ctxfs(ranked).json(), expected);
    let hidden_and_absent = r#"history export --agent triage --kind miss |
        jq -c 'select(.what == "path") | del(.seq, .time, .prev, .path)' | uniq -c"#;
    project.ctxfs(hidden_and_absent).stdout_has(" 2 {");
    assert!(fitting_records(&project).iter().any(|record| record["what"] == "flag"));
    project.ctxfs("history misses --agent operator --since 1h | wc -l").prints("2\n");
    project.ctxfs("history --kind miss").stdout_has(&format!("{GET_PET} --colour (no such flag)"));
}

#[test]
fn endless_probing_is_recorded_only_in_part() {
    let project = petstore::project(&petstore::api(), "");
    project
        .ctxfs("run --agent operator -- bash -c 'ls knowledge/{1..1000}'")
        .exits(2)
        .stderr_has(ENOENT);
    project.ctxfs("history export --kind miss | wc -l").prints("200\n");
}

#[test]
fn a_trace_has_the_whole_output_and_can_be_pasted() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let view = project.mount();
    let name = "it's ".repeat(2000);
    let added = view.sh(&format!(r#"{ADD_PET} --name "{name}""#));
    view.sh(&format!("{DELETE_PET} 1 --confirm; {GET_PET} 7")).exits(1);
    let traces = project.ctxfs("history export --traces | jq -s .").json();
    assert_eq!(traces[0]["output"], added.ok().stdout);
    assert_eq!(traces[2]["command"], format!(r#"{GET_PET} --json '{{"petId":7}}'"#));
    assert_eq!(project.ctxfs("history export --traces -n 1").json(), traces[2]);
    let sent = api.requests();
    assert_eq!(sent.len(), 3);
    for (trace, original) in traces.as_array().unwrap().iter().zip(sent) {
        let pasted = view.sh(trace["command"].as_str().unwrap());
        assert_eq!(
            (&trace["exit"], &trace["output"]),
            (&pasted.code.into(), &pasted.stdout.into())
        );
        let again = api.last_request();
        assert_eq!((again.line(), &again.body), (original.line(), &original.body));
    }
}

#[test]
fn a_trace_has_the_task_of_its_run() {
    let api = petstore::api();
    let project = petstore::project(&api, "").file("task.md", "Find Biscuit.");
    project.ctxfs(&format!("run --agent triage --task task.md -- {GET_PET} 1")).ok();
    let trace = project.ctxfs("history export --traces --agent triage").json();
    assert_eq!((&trace["task"], &trace["exit"]), (&json!("Find Biscuit."), &json!(0)));
}

#[test]
fn a_line_is_one_trace_with_its_calls() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let line = format!("{GET_PET} 1 | jq -r .name; nonesuch");
    let shown = project.ctxfs(&format!("exec --agent operator '{line}'"));
    let trace = project.ctxfs("history export --traces").json();
    assert_eq!((&trace["command"], &trace["exit"]), (&json!(line), &json!(127)));
    assert_eq!(trace["output"].as_str().unwrap().trim_end(), shown.stdout.trim_end());
    project.ctxfs("history misses --format json | jq -r '.[].name'").prints("nonesuch\n");
}
