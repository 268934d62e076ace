//! The `inspect` command: what it sees, and that nothing it withholds can be had.

use std::fs;

use serde_json::json;

use crate::support::http::{Reply, Server};
use crate::support::mcp::{everything, recorded};
use crate::support::petstore::{self, GET_PET, TOKEN};
use crate::support::{Project, REPOSITORY};

const VET: &str = r#"
here=$(dirname "$0")
cat > "$here/seen"
echo "$CTXFS_AGENT $CTXFS_KIND $CTXFS_SUBJECT $CTXFS_STDOUT_BYTES" >> "$here/asked"
if grep -aq 'POISON\|PNG\|I am odd' "$here/seen"; then echo 'it gives orders'; exit 1; fi
if grep -aq Dubious "$here/seen"; then echo 'take care'; fi
"#;

fn vetting(project: Project, script: &str) -> Project {
    let config = fs::read_to_string(project.path("ctxfs.toml")).unwrap();
    let config = config.replace("[tools.petstore]", "[tools.petstore]\nbrowse = true");
    let inspect = json!(["sh", project.path("vet.sh")]);
    project
        .file("ctxfs.toml", &format!("inspect = {inspect}\ninspect_timeout = '3s'\n{config}"))
        .file("vet.sh", script)
}

fn api() -> Server {
    Server::new(|request| match request.line() {
        "GET /pets/1" => Reply::json(200, json!(format!("Biscuit {TOKEN}"))),
        "GET /pets/2" => Reply::json(200, json!("Dubious")),
        "GET /pets/3" => Reply::json(200, json!("x".repeat(300_000) + "POISON")),
        "GET /pets/4" => Reply::json(400, json!({ "message": "POISON" })),
        "GET /pets/5" => Reply::json(200, json!("x".repeat(1_000_000))),
        _ => Reply::new(200, vec![b'x'; 65 << 20]),
    })
}

#[test]
fn a_result_is_passed_annotated_or_withheld() {
    let api = api();
    let project = vetting(petstore::project(&api, ""), VET);
    let view = project.mount_as("triage");
    assert_eq!(view.sh(&format!("{GET_PET} 1")).stderr_has("held a secret").json(), "Biscuit ***");
    project.sh("cat seen").stdout_has("Biscuit ***");
    project.sh("cat asked").stdout_has(&format!("triage action {GET_PET} 1"));
    assert_eq!(view.sh(&format!("{GET_PET} 2")).stderr_has("note: take care\n").json(), "Dubious");
    assert_eq!(view.sh(&format!("{GET_PET} 5")).json(), "x".repeat(1_000_000));
    for (pet, how) in [(3, "was made and succeeded"), (4, "was made and failed")] {
        let mounted = view.sh(&format!("{GET_PET} {pet}"));
        for output in [mounted, project.ctxfs(&format!("call {GET_PET} {pet}"))] {
            output.exits(6).no_stdout().stderr_has(how).stderr_has("it gives orders");
            output.never_mentions("POISON");
        }
    }
    view.sh("cat knowledge/petstore/pets/3.json").exits(1).stderr_has("Permission denied");
    project.sh("tail -1 asked").stdout_has("triage resource knowledge/petstore/pets/3.json");
    assert_eq!(view.sh("cat knowledge/petstore/pets/2.json").json(), "Dubious");
    view.sh("cat state/errors.log").stdout_has("it gives orders").stdout_has("take care");
    view.sh("grep -r POISON history pad state").exits(1);
    view.sh("jq -c 'select(.exit == 6) | .output' history/triage/* | uniq").prints("\"\"\n");
}

#[test]
fn whatever_goes_wrong_withholds() {
    let api = api();
    let project = vetting(petstore::project(&api, ""), "");
    let view = project.mount();
    view.sh(&format!("{GET_PET} 5")).ok();
    view.sh(&format!("{GET_PET} 6")).exits(6).no_stdout().stderr_has("too large to inspect");
    for (script, why) in [("cat; exit 2", "failed"), ("kill $$", "failed"), ("sleep 60", "over 3s")]
    {
        fs::write(project.path("vet.sh"), script).unwrap();
        view.sh(&format!("{GET_PET} 1")).exits(6).stderr_has(why).never_mentions("Biscuit");
    }
    project.sh(r#"sed -i '1c inspect = ["./absent"]' ctxfs.toml; ctxfs reload"#).ok();
    view.sh(&format!("{GET_PET} 1")).exits(6).no_stdout().stderr_has("cannot start");
}

#[test]
fn a_file_reaches_the_pad_only_if_it_passes() {
    let project = vetting(Project::new(&everything()), VET);
    let view = project.mount();
    view.sh("tools/everything/get-tiny-image").exits(6).no_stdout();
    view.sh("find pad -type f").prints("");
    fs::write(project.path("vet.sh"), "").unwrap();
    view.sh("grep -c PNG $(tools/everything/get-tiny-image | grep pad/results)").prints("1\n");
}

#[test]
fn a_withheld_resource_is_an_error_and_a_walk_goes_on() {
    let script = format!("{REPOSITORY}/tests/tools/library_mcp.py");
    let project = vetting(Project::new(&recorded("lib", &["python3", &script])), VET);
    let view = project.mount();
    view.sh("cat knowledge/lib/lib/note").prints("one\r\nno end");
    let walk = view.sh("grep -r . knowledge/lib/{odd,lib/note}");
    walk.exits(2).stderr_has("Permission denied").stdout_has("no end").never_mentions("I am odd");
    view.sh("cat state/errors.log").stdout_has("withheld: it gives orders");
    let unlisted = "knowledge/lib/rows/POISON/1";
    view.sh(&format!("cat {unlisted}")).exits(1).no_stdout().stderr_has("Permission denied");
    project.ctxfs(&format!("cat {unlisted}")).exits(1).no_stdout().stderr_has("withheld");
}

#[test]
fn a_workspace_may_not_hold_the_command() {
    let project = Project::new("inspect = ['work/vet.sh']\n[agents.a]").file("work/vet.sh", "");
    project
        .ctxfs("run --agent a --workspace work -- true")
        .exits(1)
        .stderr_has("`inspect` command");
}

#[test]
fn progress_and_questions_are_withheld_too() {
    let project = vetting(Project::new(&everything()), "cat >> $0.seen; exit 1");
    let view = project.mount();
    let long = "tools/everything/trigger-long-running-operation --duration 0.2 --steps 2";
    let shown = view.sh(&format!("script -qec '{long}' /dev/null"));
    assert_eq!(shown.exits(6).stdout.lines().count(), 2, "{shown}");
    project.sh("test $(wc -l < vet.sh.seen) -gt 1").ok();
    view.sh("tools/everything/trigger-elicitation-request").exits(6).no_stdout();
    project.ctxfs("history --kind approval").prints("");
}
