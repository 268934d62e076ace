//! Scripts run as root, and as an ordinary user.

use super::shell::FUNCTIONS;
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
    // That user may be unable to read the repository.
    let functions = std::fs::read_to_string(FUNCTIONS).unwrap();
    std::fs::write(project.path("user.sh"), functions + script).unwrap();
    std::fs::write(project.path("as-nobody.sh"), AS_NOBODY).unwrap();
    // The process namespace takes the daemon with it, however the script ends.
    project.sh(&format!(
        "install -D '{BINARY}' bin/ctxfs
         chown -R nobody .
         unshare --mount --pid --fork --kill-child --mount-proc bash -e as-nobody.sh"
    ))
}

/// Without root, a test that asks fails, unless its caller has agreed to lose the part that needs it.
#[track_caller]
pub fn can_test_as_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    assert!(
        is_root || std::env::var_os("CTXFS_TEST_WITHOUT_ROOT").is_some(),
        "a part of this test needs root. Run it as root, or set CTXFS_TEST_WITHOUT_ROOT=1 to leave \
         that part out, as scripts/test does"
    );
    is_root
}

/// What `script` gave as an ordinary user and as root. Each gets a project of its own.
#[track_caller]
pub fn run_as_each_user(project: impl Fn() -> Project, script: &str) -> Vec<Output> {
    let mut outputs = vec![run_without_root(&project(), script)];
    if can_test_as_root() {
        outputs.push(project().sh(script));
    }
    outputs
}
