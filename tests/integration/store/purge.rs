//! `ctxfs purge`.

use crate::support::Project;
use crate::support::errno::ENOENT;
use crate::support::history::CHECK_CHAIN;

#[test]
fn a_secret_leaves_the_data_folder_under_all_its_names() {
    let project = Project::new("agents.ann.read = []");
    let operator = project.mount();
    let ann = project.mount_as("ann");
    ann.sh("cd memory; mkdir d; echo kept > kept; echo kept too > kept
            { seq 30000; echo swordfish; } > d/draft; echo swordfish >> d/draft; sed -i 1d d/draft
            echo swordfish > d/.draft.swp; rm d/.draft.swp
            mv d e; mv e/draft final; ln final twin; echo unrelated > e/draft")
        .ok();
    assert!(project.holds("swordfish"));
    project.ctxfs("purge memory/final").exits(2).stderr_has("--agent");
    project
        .ctxfs("purge --agent operator \"$PROJECT/ann/memory/final\"")
        .exits(1)
        .stderr_has("--agent ann");
    ann.sh("exec 3< memory/final; ctxfs purge memory/final --agent ann")
        .ok()
        .stdout_has("purged memory/d/draft (3 versions)")
        .stdout_has("purged memory/twin");
    assert!(!project.holds("swordfish"));
    ann.sh("cat memory/final").exits(1).stderr_has(ENOENT);
    ann.sh("cat memory/.versions/{e/draft,kept}/*").prints("unrelated\nkept\nkept too\n");
    operator
        .sh(r#"jq -r 'select(.kind == "purge") | .path' history/operator/*.jsonl"#)
        .prints("memory/agents/ann/final\n");
    operator.sh(CHECK_CHAIN).ok().never_mentions("broken");
}

#[test]
fn a_purged_fact_is_not_in_the_history_either() {
    let project = Project::new("");
    let context = project.mount();
    context.sh("ctxfs purge \"$(tools/ctx/remember 'The password is swordfish')\"").ok();
    assert!(!project.holds("swordfish"));
    context.sh(CHECK_CHAIN).ok().never_mentions("broken");
}

#[test]
fn content_that_moved_on_is_named_and_not_removed() {
    let project = Project::new("");
    let context = project.mount();
    context.sh("mkdir memory/d; echo swordfish > memory/a; mv memory/a memory/d/b").ok();
    project.ctxfs("purge memory/a").exits(1).stderr_has("purge these too: memory/d/b");
    context.sh("cat memory/d/b").prints("swordfish\n");
    project.ctxfs("purge memory").exits(1).stderr_has("whole space");
    project.ctxfs("purge memory/d").ok();
    assert!(!project.holds("swordfish"));
}

#[test]
fn a_restored_copy_is_named_too() {
    let project = Project::new("");
    project
        .mount()
        .sh("echo swordfish > memory/a; mv memory/a memory/b; tools/ctx/restore memory/a --version 1")
        .ok();
    project.ctxfs("purge memory/b").exits(1).stderr_has("purge these too: memory/a");
    project.ctxfs("purge memory/a").ok();
    assert!(!project.holds("swordfish"));
}
