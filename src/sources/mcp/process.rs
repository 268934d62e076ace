//! A server's process: its start under a reaper, its stderr and its end.

use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::time::Duration;
use std::{env, io, thread};

use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::environment::Environment;
use super::log::{Log, Tail};
use super::reaper::{self, SIGNALLED};
use crate::SourceContext;
use ctxfs_config::{McpCommand, ServerLaunch, ServerSandbox};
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
        context: &SourceContext,
        environment: Environment,
        sandbox: Option<ServerSandbox>,
    ) -> Self {
        let launch = sandbox.map(|sandbox| ServerLaunch {
            source: source.into(),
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

    pub fn spawn(&self, settings: &McpCommand) -> io::Result<(Process, ChildStdout, ChildStdin)> {
        let running = self.running.subscribe();
        if self.stop.is_cancelled() {
            return Err(io::Error::other("the source is shutting down"));
        }
        let (stderr, its_stderr) = io::pipe()?;
        let mut child = self.command(settings)?.stderr(its_stderr).spawn()?;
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

    fn command(&self, settings: &McpCommand) -> io::Result<Command> {
        let mut variables = self.environment.variables();
        variables.extend(settings.env.iter().cloned());
        let path = variables.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin", String::as_str);
        let program = locate(&settings.command[0], path, &settings.cwd)?;
        // Unlike its path, this still leads to the daemon's program after an upgrade.
        let mut command = Command::new("/proc/self/exe");
        command.arg0(reaper::NAME);
        if let Some(launch) = &self.launch {
            command.args(["/proc/self/exe", ServerLaunch::STAGE]);
            variables.insert(ServerLaunch::VARIABLE.into(), serde_json::to_string(launch)?);
        }
        command.arg(program).args(&settings.command[1..]);
        command.current_dir(&settings.cwd).env_clear().envs(variables).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(command)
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

/// Finds the program here, where its absence can be told from a server that fails.
fn locate(program: &str, path: &str, cwd: &Path) -> io::Result<PathBuf> {
    if program.contains('/') {
        let file = cwd.join(program);
        access(&file, Access::EXEC_OK)?;
        return Ok(file);
    }
    let mut files = env::split_paths(path).map(|folder| cwd.join(folder).join(program));
    files
        .find(|file| file.is_file() && access(file, Access::EXEC_OK).is_ok())
        .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "it is not on the PATH"))
}

async fn supervise(mut reaper: Child, stop: &CancellationToken) -> io::Result<ExitStatus> {
    if stop.run_until_cancelled(reaper.wait()).await.is_none()
        && let Some(pid) = reaper.id().and_then(|id| Pid::from_raw(id.cast_signed()))
    {
        kill_process(pid, Signal::TERM).ok();
    }
    reaper.wait().await
}

fn signal_of(status: ExitStatus) -> Option<i32> {
    let relayed = || status.code().map(|code| code - SIGNALLED).filter(|n| (1..32).contains(n));
    std::os::unix::process::ExitStatusExt::signal(&status).or_else(relayed)
}

fn was_stopped(status: ExitStatus, stop: &CancellationToken) -> bool {
    stop.is_cancelled() && signal_of(status).is_some()
}

fn ending(status: ExitStatus) -> String {
    match signal_of(status) {
        Some(signal) => format!("it was ended by signal {signal}"),
        None => format!("it ended with exit status {}", status.code().unwrap_or_default()),
    }
}
