//! A project is its folder, wherever that is.

use crate::support::Project;

/// The projects lie in subfolders, and have the default data folders.
const PRELUDE: &str = r#"
    unset CTXFS_CONFIG CTXFS_DATA
    export XDG_STATE_HOME=$PROJECT/state
    at() { (cd "$1" && ctxfs "${@:2}"); }
    trap 'for data in state/ctxfs/*; do ctxfs --data "$data" stop 2> /dev/null; done' EXIT
"#;
const CONFIG: &str = "[agents.a]\nlimits = [{ path = 'tools/ctx/remember', max_calls = 1 }]\n";

#[test]
fn a_moved_project_keeps_its_memory_its_counts_and_its_accepted_copies() {
    let elsewhere = tempfile::tempdir_in("/dev/shm").unwrap();
    let across = format!("mv old {0}/new; ln -s {0}/new new", elsewhere.path().display());
    for moving in ["mv old new", &across] {
        let project = Project::new("").file("old/ctxfs.toml", CONFIG);
        let sh = |line: &str| project.sh(&format!("{PRELUDE}\n{line}"));
        let first = sh(
            "at old run --agent a --workspace . -- sh -c 'remember tea; sed -i /limits/d ctxfs.toml'; at old status",
        );
        assert!(first.ok().started_empty_store);
        let recalled = sh(&format!("{moving}; at new exec --agent a 'grep -rh tea memory/facts'"));
        assert!(!recalled.stdout_has("tea").started_empty_store);
        sh("at new call --agent a tools/ctx/remember coffee").exits(3);
        sh("at new reload").exits(1).stdout_has("-limits");

        let other =
            sh("mkdir old; echo [agents.a] > old/ctxfs.toml; at old ls --agent a memory/facts");
        assert!(other.ok().no_stdout().started_empty_store);
        sh("at new ls --agent a memory/facts").stdout_has(".md");
    }
}

#[test]
fn a_copy_of_a_project_starts_empty() {
    let project = Project::new("").file("one/ctxfs.toml", "");
    let line = "at one call tools/ctx/remember tea > /dev/null; cp -a one two; at two ls memory/facts; at one ls memory/facts | wc -l";
    project.sh(&format!("{PRELUDE}\n{line}")).prints("1\n");
}

#[test]
fn an_agent_cannot_make_its_project_pass_for_a_new_one() {
    let project = Project::new("").file("all/one/ctxfs.toml", CONFIG);
    let line = "at all/one run --agent a --workspace .. -- sh -c 'rm -r one; mkdir one; echo [agents.b] > one/ctxfs.toml'
                at all/one ls --agent b";
    project.sh(&format!("{PRELUDE}\n{line}")).exits(1).stderr_has("no agent `b`");
}

#[test]
fn a_copy_inherits_nothing_from_a_project_that_has_gone() {
    let project = Project::new("").file("template/ctxfs.toml", "");
    let line = "cp -a template one; at one call tools/ctx/remember tea > /dev/null; at one stop
                mv one moved; cp -a template one; cp -a template two
                at two ls memory/facts; at one ls memory/facts; at moved ls memory/facts | wc -l";
    project.sh(&format!("{PRELUDE}\n{line}")).prints("1\n");
}
