//! A server's process: its start under a reaper, its stderr and its end.

use std::process::ExitStatus;
use std::time::Duration;
use std::{io, thread};

use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::log::{Log, Tail};
use crate::SourceContext;
use crate::process::reaper::Role;
use crate::process::{Environment, command, ending, signal_of, supervise};
use ctxfs_config::{Invocation, ServerLaunch, ServerSandbox};
use ctxfs_core::secret::Secrets;

/// How long the exit status and the end of stderr may lag behind a closed stdout.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(500);

/// Starts one source's processes, and can end them all.
pub struct Launcher {
    environment: Environment,
    /// Set if the server is confined.
    launch: Option<ServerLaunch>,
    log: Log,
    secrets: Secrets,
    stop: CancellationToken,
    /// Each running process holds a receiver.
    running: watch::Sender<()>,
}

impl Launcher {
    pub fn new(
        source: &str,
        label: &str,
        context: &SourceContext,
        environment: Environment,
        sandbox: Option<ServerSandbox>,
    ) -> Self {
        let launch = sandbox.map(|sandbox| ServerLaunch {
            source: format!("{source}{label}"),
            sandbox,
            data_dir: context.data_dir.clone(),
        });
        let log = Log::of(source, &context.data_dir);
        let secrets = context.secrets.clone();
        Self {
            environment,
            launch,
            log,
            secrets,
            stop: Default::default(),
            running: Default::default(),
        }
    }

    pub fn spawn(&self, settings: &Invocation) -> io::Result<(Process, ChildStdout, ChildStdin)> {
        let running = self.running.subscribe();
        if self.stop.is_cancelled() {
            return Err(io::Error::other("the source is shutting down"));
        }
        let (stderr, its_stderr) = io::pipe()?;
        let mut child = command(Role::Server, settings, &self.environment, self.launch.as_ref())?
            .stderr(its_stderr)
            .spawn()?;
        let (Some(pid), Some(stdin), Some(stdout)) =
            (child.id(), child.stdin.take(), child.stdout.take())
        else {
            return Err(io::Error::other("it has no pipes"));
        };
        let (report, exit) = watch::channel(None);
        let process = Process { stop: self.stop.child_token(), exit, stderr: Tail::default() };

        let log = self.log.clone();
        let secrets = self.secrets.clone();
        let tail = process.stderr.clone();
        let (draining, drained) = oneshot::channel::<()>();
        thread::Builder::new().name("mcp-stderr".into()).spawn(move || {
            log.drain(pid, stderr, &secrets, &tail);
            drop(draining);
        })?;
        let log = self.log.clone();
        let stop = process.stop.clone();
        tokio::spawn(async move {
            let status = supervise(child, &stop).await.ok();
            let failure = status.filter(|status| !status.success() && !was_stopped(*status, &stop));
            report.send_replace(status);
            timeout(DRAIN_TIMEOUT, drained).await.ok();
            log.append(pid, failure.map(ending).as_slice());
            drop((report, running));
        });
        Ok((process, stdout, stdin))
    }

    pub async fn shut_down(&self) {
        self.stop.cancel();
        self.running.closed().await;
    }
}

/// Dropping it ends the process and all that it started.
pub struct Process {
    stop: CancellationToken,
    /// Closes once the process is gone and its stderr has been read.
    exit: watch::Receiver<Option<ExitStatus>>,
    stderr: Tail,
}

impl Process {
    pub fn has_ended(&self) -> bool {
        self.exit.borrow().is_some()
    }

    /// Waits until the process is gone and what it wrote last has had time to be read.
    pub async fn output_ended(&self) {
        self.ended().await;
        sleep(DRAIN_TIMEOUT).await;
    }

    async fn ended(&self) {
        let mut exit = self.exit.clone();
        while exit.changed().await.is_ok() {}
    }

    /// Lines to put after an error's first: how the process ended, and the end of its stderr.
    pub async fn exit_report(&self) -> String {
        timeout(DRAIN_TIMEOUT, self.ended()).await.ok();
        let end = self.exit.borrow().map(|status| format!("\n{}", ending(status)));
        let stderr = self.stderr.lock();
        end.into_iter().chain(stderr.iter().map(|line| format!("\nstderr: {line}"))).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

fn was_stopped(status: ExitStatus, stop: &CancellationToken) -> bool {
    stop.is_cancelled() && signal_of(status).is_some()
}
