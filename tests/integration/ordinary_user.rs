//! Without root, mounts go through `fusermount3`.

use crate::support::petstore::{self, GET_PET};
use crate::support::{BINARY, Output, Project, system};

/// Runs `user.sh` as `nobody`. Containers often keep /dev/fuse from ordinary users, so it gets a
/// device node with the usual mode, which only this mount namespace sees.
const AS_NOBODY: &str = r#"
    mkdir dev
    mount -t tmpfs tmpfs dev
    mknod -m 666 dev/fuse c 10 229
    mount --bind dev/fuse /dev/fuse
    setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups \
        env HOME="$PROJECT" PATH="$PROJECT/bin:/usr/bin:/bin" bash -e -o pipefail user.sh
    # Keeps this shell as the namespace's first process, which reaps the daemon.
    exit"#;

#[track_caller]
fn run_without_root(project: &Project, script: &str) -> Output {
    system::require_fuse();
    if !rustix::process::geteuid().is_root() {
        return project.sh(script);
    }
    std::fs::write(project.path("user.sh"), script).unwrap();
    std::fs::write(project.path("as-nobody.sh"), AS_NOBODY).unwrap();
    // The process namespace takes the daemon with it, however the script ends.
    project.sh(&format!(
        "install -D '{BINARY}' bin/ctxfs
         chown -R nobody .
         unshare --mount --pid --fork --kill-child --mount-proc bash -e as-nobody.sh"
    ))
}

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
        .fails()
        .stderr_has("sudo ")
        .stderr_has(project.path("locked/context").to_str().unwrap());
}
