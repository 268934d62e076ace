//! A server's process: its environment, its group, its last words and its end.

use std::collections::VecDeque;
use std::io;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::config::McpCommand;

/// All that a server gets of the daemon's environment, which holds other sources' secrets.
const INHERITED: [&str; 9] =
    ["HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"];
/// Between SIGTERM and SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// How long the exit status and the end of stderr may lag behind a closed stdout.
const SETTLE: Duration = Duration::from_millis(500);
const KEPT_STDERR_BYTES: usize = 8 * 1024;
const QUOTED_LINES: usize = 12;

/// Starts one source's processes, and can end them all.
#[derive(Default)]
pub struct Launcher {
    stop: CancellationToken,
    /// Each running process holds a receiver.
    running: watch::Sender<()>,
}

impl Launcher {
    pub fn spawn(&self, settings: &McpCommand) -> io::Result<(Process, ChildStdout, ChildStdin)> {
        let running = self.running.subscribe();
        if self.stop.is_cancelled() {
            return Err(io::Error::other("the source is shutting down"));
        }
        let mut child = command(settings).spawn()?;
        let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let (Some(pid), Some(stdin), Some(stdout), Some(stderr)) =
            (pid, child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };
        let (report, exit) = watch::channel(None);
        let process = Process { stop: self.stop.child_token(), exit, stderr: Arc::default() };
        let drained = tokio::spawn(drain(stderr, process.stderr.clone()));
        let (group, stop) = (Group(pid), process.stop.clone());
        tokio::spawn(async move {
            report.send_replace(supervise(child, group, stop).await.ok());
            timeout(SETTLE, drained).await.ok();
            drop((report, running));
        });
        Ok((process, stdout, stdin))
    }

    pub async fn shut_down(&self) {
        self.stop.cancel();
        self.running.closed().await;
    }
}

/// Dropping it ends the process and its children.
pub struct Process {
    stop: CancellationToken,
    /// Closes once the process is gone and its stderr has been read.
    exit: watch::Receiver<Option<ExitStatus>>,
    stderr: Arc<Mutex<VecDeque<u8>>>,
}

impl Process {
    pub fn has_ended(&self) -> bool {
        self.exit.borrow().is_some()
    }

    /// Waits until the process is gone and what it wrote last has had time to be read.
    pub async fn fallen_silent(&self) {
        self.ended().await;
        sleep(SETTLE).await;
    }

    async fn ended(&self) {
        let mut exit = self.exit.clone();
        while exit.changed().await.is_ok() {}
    }

    /// Lines to put after an error's first: how the process ended, and the end of its stderr.
    pub async fn last_words(&self) -> String {
        timeout(SETTLE, self.ended()).await.ok();
        let status = *self.exit.borrow();
        let mut words =
            status.map(|status| format!("\nit ended with {status}")).unwrap_or_default();
        for line in last_lines(self.stderr.lock().make_contiguous()) {
            words.push_str("\nstderr: ");
            words.push_str(&line);
        }
        words
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// A process group, killed on drop so that it cannot outlive the runtime either.
struct Group(Pid);

impl Group {
    fn signal(&self, signal: Signal) {
        // It fails only when nobody is left.
        kill_process_group(self.0, signal).ok();
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}

fn command(settings: &McpCommand) -> Command {
    let program = &settings.command[0];
    let path =
        if program.contains('/') { settings.cwd.join(program) } else { PathBuf::from(program) };
    let mut command = Command::new(path);
    command
        .args(&settings.command[1..])
        .current_dir(&settings.cwd)
        .env_clear()
        .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
        .envs(settings.env.iter().cloned())
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

async fn supervise(
    mut child: Child,
    group: Group,
    stop: CancellationToken,
) -> io::Result<ExitStatus> {
    if stop.run_until_cancelled(child.wait()).await.is_none() {
        group.signal(Signal::TERM);
        timeout(GRACE, child.wait()).await.ok();
    }
    drop(group);
    child.wait().await
}

async fn drain(mut stderr: ChildStderr, kept: Arc<Mutex<VecDeque<u8>>>) {
    let mut chunk = vec![0; KEPT_STDERR_BYTES];
    while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
        let mut kept = kept.lock();
        kept.extend(&chunk[..count]);
        let excess = kept.len().saturating_sub(KEPT_STDERR_BYTES);
        kept.drain(..excess);
    }
}

fn last_lines(stderr: &[u8]) -> Vec<String> {
    // A line that lost its start may hold half a secret, which masking would not recognise.
    let cut_lines = usize::from(stderr.len() == KEPT_STDERR_BYTES);
    let mut lines: Vec<String> = String::from_utf8_lossy(stderr)
        .lines()
        .skip(cut_lines)
        .filter(|line| !line.trim().is_empty())
        .map(|line| line.replace(char::is_control, " "))
        .collect();
    lines.split_off(lines.len().saturating_sub(QUOTED_LINES))
}
