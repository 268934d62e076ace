//! What the machine says about processes and mounts.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::eventually;

#[track_caller]
pub fn require_fuse() {
    if let Err(error) = File::options().read(true).write(true).open("/dev/fuse") {
        panic!(
            "this machine cannot mount FUSE filesystems (/dev/fuse: {error}), and the tests mount \
             for real. Run scripts/test; in Docker, pass --device /dev/fuse --cap-add SYS_ADMIN"
        );
    }
}

/// The mount points at or below `dir`, live or dead. It never touches them.
pub fn mounts_under(dir: &Path) -> Vec<PathBuf> {
    let table = fs::read_to_string("/proc/self/mounts").unwrap_or_default();
    let points = table.lines().filter_map(|line| line.split(' ').nth(1));
    points
        .map(|point| PathBuf::from(point.replace("\\040", " ")))
        .filter(|point| point.starts_with(dir))
        .collect()
}

#[track_caller]
pub fn pid(number: &Value) -> Pid {
    let pid = number.as_i64().and_then(|number| Pid::from_raw(number.try_into().ok()?));
    pid.unwrap_or_else(|| panic!("{number} is not a process id"))
}

/// A zombie is not running, and in a container nobody may ever reap it.
pub fn is_running(pid: Pid) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_pid())).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, state)| !state.starts_with(['Z', 'X']))
}

/// Signals a process and waits for its end.
#[track_caller]
pub fn end(pid: Pid, signal: Signal) {
    kill_process(pid, signal).expect("the process is there");
    eventually("the process has ended", || !is_running(pid));
}
