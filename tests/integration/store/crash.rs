//! A daemon that is killed at the worst moment still ends, and frees those who wait for it.

use std::fs;

use rusqlite::Connection;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Project, eventually};

const CONFIG: &str = "[agents.a]\nwrite = ['memory/shared/team']\n";

/// Each write ends within a page, which the kernel keeps locked until the daemon answers.
const WRITER: &str = "exec python3 - <<'END'
import os, time
file = os.open('a/memory/shared/team/big', os.O_WRONLY | os.O_CREAT)
open('opened', 'w')
while not os.path.exists('go'):
    time.sleep(0.02)
while True:
    os.write(file, b'x' * 100_001)
END";

fn is_invalidator_blocked(daemon: Pid) -> bool {
    let threads = fs::read_dir(format!("/proc/{}/task", daemon.as_raw_pid())).unwrap();
    let mut states = threads.flatten().flat_map(|it| fs::read_to_string(it.path().join("stat")));
    states.any(|state| state.contains("(invalidate) D"))
}

#[test]
fn a_daemon_that_is_killed_while_it_waits_for_a_locked_page_leaves_no_mount_hanging() {
    let project = Project::new(CONFIG);
    project.mount_as("a");
    let daemon = project.daemon();
    let writer = project.spawn(WRITER);
    eventually("the file is open", || project.path("opened").exists());
    let store = Connection::open(project.path("data/store.db")).unwrap();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();
    fs::write(project.path("go"), "").unwrap();

    // A changed config makes the daemon drop all that the kernel holds of the shared spaces.
    let mut reloads = Vec::new();
    eventually("the invalidator waits for the writer's page", || {
        fs::write(project.path("ctxfs.toml"), format!("{CONFIG}# {}", reloads.len())).unwrap();
        reloads.push(project.spawn("ctxfs reload"));
        std::thread::sleep(std::time::Duration::from_millis(500));
        is_invalidator_blocked(daemon)
    });
    kill_process(daemon, Signal::KILL).unwrap();

    writer.wait().exits(1).stderr_has("Transport endpoint is not connected");
    drop(store);
    project.mount_as("a").sh("echo tea > memory/a; cat memory/a").prints("tea\n");
}
