//! A daemon whose memory is capped, for input that might fill it.

use super::{Project, View};

const MEMORY_CAP: u64 = 1 << 30;

/// Mounts the operator's view on a daemon that dies if it needs more than the cap.
pub fn mount_capped(project: &Project) -> View<'_> {
    project.sh(&format!("prlimit --data={MEMORY_CAP} ctxfs ls tools")).ok();
    let limits = format!("grep 'data size' /proc/{}/limits", project.daemon().as_raw_pid());
    project.sh(&limits).stdout_has(&MEMORY_CAP.to_string());
    project.mount()
}

/// A mount does not outlive its daemon, so this is still the first.
#[track_caller]
pub fn assert_unharmed(project: &Project, view: &View) {
    view.sh("echo alive > pad/sign; cat pad/sign; tools/ctx/remember --help > /dev/null")
        .prints("alive\n");
    project.sh("cat data/daemon.log").ok().never_mentions("panicked");
}
