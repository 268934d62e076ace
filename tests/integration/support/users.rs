//! Scripts run as root, and as an ordinary user.

use super::{BINARY, Output, Project, system};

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
pub fn run_without_root(project: &Project, script: &str) -> Output {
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

/// What `script` gave as an ordinary user and, if the tests run as root, as root. Each gets a
/// project of its own.
#[track_caller]
pub fn run_as_each_user(project: impl Fn() -> Project, script: &str) -> Vec<Output> {
    let mut outputs = vec![run_without_root(&project(), script)];
    if rustix::process::geteuid().is_root() {
        outputs.push(project().sh(script));
    }
    outputs
}
