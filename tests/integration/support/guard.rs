//! Leaves no daemon and no mount behind, whether a test passes, panics or hangs.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use super::shell::Shell;
use super::{BINARY, system};

/// Ending the daemon then fails every call that is stuck on its mounts.
const TEST_LIMIT: Duration = Duration::from_secs(180);
const STOP_LIMIT: Duration = Duration::from_secs(15);

/// The data folder of a project's second daemon.
pub const SECOND_DATA: &str = "second-data";

pub struct Guard {
    daemons: Arc<Mutex<HashSet<Pid>>>,
    done: Sender<()>,
    watchdog: Option<JoinHandle<()>>,
}

impl Guard {
    /// Watches over the project in which `shell` runs.
    pub fn new(shell: Shell) -> Self {
        let daemons = Arc::<Mutex<HashSet<Pid>>>::default();
        let (done, is_done) = mpsc::channel();
        let known = Arc::clone(&daemons);
        let watchdog = thread::spawn(move || {
            if is_done.recv_timeout(TEST_LIMIT) == Err(RecvTimeoutError::Timeout) {
                eprintln!("the test has run for {TEST_LIMIT:?}; ending its daemon");
                clean_up(&shell, &known.lock());
                is_done.recv().ok();
            }
            clean_up(&shell, &known.lock());
        });
        Self { daemons, done, watchdog: Some(watchdog) }
    }

    /// Names a process to kill if `ctxfs stop` does not end it.
    pub fn watch(&self, daemon: Pid) {
        self.daemons.lock().insert(daemon);
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.done.send(()).ok();
        if let Some(watchdog) = self.watchdog.take() {
            watchdog.join().ok();
        }
    }
}

fn clean_up(shell: &Shell, daemons: &HashSet<Pid>) {
    let stop = format!("ctxfs stop; test ! -d {SECOND_DATA} || ctxfs --data {SECOND_DATA} stop");
    let stopped = shell.spawn(&stop).finish(STOP_LIMIT).is_some_and(|stop| stop.code == 0);
    for &daemon in daemons.iter().filter(|&&pid| !stopped && is_ctxfs(pid)) {
        kill_process(daemon, Signal::KILL).ok();
    }
    for point in system::mounts_under(&shell.dir) {
        shell.spawn(&format!("fusermount3 -uz '{}'", point.display())).finish(STOP_LIMIT);
    }
}

/// The id of a daemon that has left may since have gone to another program.
fn is_ctxfs(pid: Pid) -> bool {
    let program = fs::read_link(format!("/proc/{}/exe", pid.as_raw_pid()));
    program.ok() == Path::new(BINARY).canonicalize().ok()
}
