//! A daemon that is killed at the worst moment still ends, and frees those who wait for it.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rusqlite::Connection;
use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Project, Running, eventually};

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

/// Gives the writer, and the lock on the store that holds it up, if the invalidator now waits for
/// the writer's page. That needs it to arrive within the last writes before the lock stops them.
fn block_invalidator(project: &Project, delay: Duration) -> Option<(Running, Connection)> {
    let daemon = project.daemon();
    let writer = project.spawn(WRITER);
    eventually("the file is open", || project.path("opened").exists());
    let store = Connection::open(project.path("data/store.db")).unwrap();
    store.execute_batch("BEGIN IMMEDIATE").unwrap();

    // A changed config makes the daemon drop all that the kernel holds of the shared spaces.
    fs::write(project.path("ctxfs.toml"), format!("{CONFIG}# changed")).unwrap();
    let reload = project.spawn("ctxfs reload");
    sleep(delay);
    fs::write(project.path("go"), "").unwrap();
    sleep(Duration::from_millis(700));
    if is_invalidator_blocked(daemon) {
        return Some((writer, store));
    }
    drop(store);
    writer.signal(Signal::KILL);
    reload.wait().ok();
    None
}

#[test]
fn a_daemon_that_is_killed_while_it_waits_for_a_locked_page_leaves_no_mount_hanging() {
    for attempt in 0..40 {
        let project = Project::new(CONFIG);
        project.mount_as("a");
        let daemon = project.daemon();
        let delay = Duration::from_millis(attempt % 4 * 10);
        let Some((writer, store)) = block_invalidator(&project, delay) else { continue };
        kill_process(daemon, Signal::KILL).unwrap();

        writer.wait().exits(1).stderr_has("Transport endpoint is not connected");
        drop(store);
        project.mount_as("a").sh("echo tea > memory/a; cat memory/a").prints(
            "tea
",
        );
        return;
    }
    panic!("the invalidator never came to wait for the writer's page");
}
