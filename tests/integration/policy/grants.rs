//! What is not granted does not exist.

use crate::support::errno::{EACCES, ENOENT};
use crate::support::petstore::{self, ADD_PET};
use crate::support::{Project, mcp};

#[test]
fn a_hidden_path_is_missing_even_just_after_the_operator_read_it() {
    let project = petstore::project(&petstore::api(), "");
    let operator = project.mount();
    let triage = project.mount_as("triage");
    for path in [
        "knowledge/handbook/payroll/salaries.md",
        "tools/petstore/store/get-inventory",
        "tools/petstore/.schema/pet/add-pet.json",
        ADD_PET,
    ] {
        operator.sh(&format!("cat {path}")).ok();
        triage.sh(&format!("cat {path}")).exits(1).stderr_has(ENOENT);
        triage.sh(&format!("stat {path}")).exits(1).stderr_has(ENOENT);
        project
            .ctxfs(&format!("cat --agent triage {path}"))
            .exits(1)
            .stderr_has(ENOENT)
            .no_stdout();
    }
    triage.sh("ls knowledge/handbook/payroll").exits(2).stderr_has(ENOENT);
}

#[test]
fn no_listing_or_file_names_what_is_hidden() {
    let project = petstore::project(&petstore::api(), &mcp::faulty(&[]));
    let everything = "find . && find . -type f -exec cat {} +";
    let by_operator = project.mount().sh(everything);
    let by_triage = project.mount_as("triage").sh(everything);
    by_triage.ok().mentions("get-pet-by-id").mentions("refund");
    for hidden in ["payroll", "groomer", "add-pet", "delete-pet", "get-inventory", "faulty"] {
        by_operator.mentions(hidden);
        by_triage.never_mentions(hidden);
    }
}

#[test]
fn read_gives_only_reads_and_allow_gives_all() {
    let api = petstore::api();
    let project = petstore::project(&api, "[agents.clerk]\nallow = ['tools/petstore/pet']");
    let triage = project.mount_as("triage");
    triage.sh("ls tools/petstore/pet").prints("README.md\nget-pet-by-id\nlist-pets\n");
    triage.sh(&format!("{ADD_PET} --name Rex")).exits(127);
    project
        .ctxfs(&format!("call --agent triage {ADD_PET} --name Rex"))
        .exits(2)
        .stderr_has("is not an action");
    api.assert_received(&[]);

    project.mount_as("clerk").sh(&format!("{ADD_PET} --name Rex")).ok();
    api.assert_received(&["POST /pets"]);
}

#[test]
fn a_shared_space_is_written_and_read_by_grant() {
    let project = Project::new(
        "agents.writer.write = ['memory/shared/team']
         agents.reader.read = ['memory/shared/team']
         agents.outsider.read = []",
    );
    project.mount_as("writer").sh("echo plan > memory/shared/team/plan.md").ok();
    let reader = project.mount_as("reader");
    reader.sh("echo other > memory/shared/team/plan.md").exits(1).stderr_has(EACCES);
    reader.sh("cat memory/shared/team/plan.md").prints("plan\n");
    project.mount_as("outsider").sh("ls memory/shared/team").exits(2).stderr_has(ENOENT);
}

#[test]
fn agents_keep_their_memory_pad_and_history_to_themselves() {
    let project = Project::new("[agents.'worker-*']");
    project.mount_as("worker-1").sh("echo mine | tee memory/facts/note pad/note").ok();
    let other = project.mount_as("worker-2");
    for path in ["memory/facts/note", "pad/note", "memory/agents/worker-1", "history/worker-1"] {
        other.sh(&format!("ls {path}")).exits(2).stderr_has(ENOENT);
    }
    project.mount().sh("cat memory/agents/worker-1/facts/note").prints("mine\n");
}

#[test]
fn an_unknown_agent_gets_no_view() {
    let project = Project::new("[agents.triage]");
    project.ctxfs("mount --agent stranger context").exits(1).stderr_has("stranger");
    assert!(project.mounts().is_empty());
}

#[test]
fn a_symlink_does_not_spell_out_a_hidden_name() {
    let config = "knowledge.docs.dir = 'docs'
                  agents.triage = { read = ['knowledge/docs'], hide = ['knowledge/docs/hr'] }";
    let project = Project::new(config).file("docs/hr/pay.md", "").file("docs/faq.md", "");
    project.sh("ln -s hr/pay.md docs/pay; ln -s faq.md docs/help").ok();
    let triage = project.mount_as("triage");
    triage.sh("ls knowledge/docs").prints("faq.md\nhelp\n");
    triage.sh("stat knowledge/docs/pay").exits(1).stderr_has(ENOENT);
}
