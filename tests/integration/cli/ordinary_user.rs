//! Without root, mounts go through `fusermount3`.

use crate::support::Project;
use crate::support::petstore::{self, GET_PET};
use crate::support::users::run_without_root;

#[test]
fn an_ordinary_user_mounts_calls_recovers_and_stops() {
    let api = petstore::api();
    let project = petstore::project(&api, "");
    let script = format!(
        r#"
        [ "$(id -u)" != 0 ]
        ctxfs mount context >&2
        context/{GET_PET} 1 | jq -r .name
        echo tea > context/memory/facts/user.md

        kill -KILL "$(ctxfs status --format json | jq -e .pid)"
        while stat -f context &> /dev/null; do sleep 0.05; done
        ctxfs mount context >&2
        cat context/memory/facts/user.md

        ctxfs stop >&2
        ls -A context"#
    );
    run_without_root(&project, &script).prints("Biscuit\ntea\n");
}

#[test]
fn a_mount_point_that_cannot_be_made_comes_with_the_command_that_makes_it() {
    let project = Project::new("");
    run_without_root(&project, "mkdir -m 555 locked; ctxfs mount locked/context")
        .exits(1)
        .stderr_has("sudo ")
        .stderr_has(project.path("locked/context").to_str().unwrap());
}
