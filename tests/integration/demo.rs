//! `scripts/demo`, with its own config and API.

use crate::support::{BINARY, Output, Project, REPOSITORY, system};

/// Runs `script` in the demo, and checks that the demo cleaned up.
#[track_caller]
pub fn in_demo(agent: &str, script: &str) -> Output {
    system::require_fuse();
    let project = Project::new("").file("script.sh", script).env("CTXFS_BIN", BINARY);
    let output = project.sh(&format!(
        r#"mkdir tmp
           TMPDIR=$PROJECT/tmp '{REPOSITORY}/scripts/demo' --agent {agent} \
               bash -e -o pipefail -c "$(< script.sh)""#
    ));
    assert!(project.mounts().is_empty(), "a mount is left after\n{output}");
    project.sh("ls -A tmp").prints("");
    output
}

#[test]
fn the_example_api_and_documents_work() {
    let script = r#"
        [ "$PWD" = /context ]
        cd tools/petstore
        pet/get-pet-by-id --pet-id 1 | jq -r .name
        pet/add-pet --name Rex --status sold | jq .id
        pet/list-pets --status sold | jq -r '.[].name'
        pet/delete-pet 4 --confirm | jq -r .name
        store/get-inventory | jq -c .
        cd "$CONTEXT"
        grep -rl refund knowledge"#;
    in_demo("operator", script).prints(
        "Biscuit\n4\nRex\nRex\n{\"available\":2,\"pending\":1}\nknowledge/handbook/support/returns.md\n",
    );
}

#[test]
fn the_two_agents_have_different_views() {
    let script = "{ ls tools/petstore/pet; ls knowledge/handbook; } | xargs";
    in_demo("triage", script).prints("README.md get-pet-by-id list-pets support welcome.md\n");
    in_demo("clerk", script)
        .prints("README.md add-pet delete-pet get-pet-by-id list-pets support\n");
}

#[test]
fn the_commands_exit_code_is_passed_on() {
    in_demo("operator", "exit 42").exits(42).no_stdout();
}
