//! Scripts run under `scripts/demo`.

use super::{BINARY, Output, Project, REPOSITORY, system};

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
