//! Starts the programs of sources under a reaper, confined if the config says so.

mod environment;
pub mod reaper;

use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::{env, io};

use rustix::fs::{Access, access};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio_util::sync::CancellationToken;

pub use self::environment::Environment;
use self::reaper::{Role, SIGNALLED};
use ctxfs_config::{Invocation, ServerLaunch};
use ctxfs_core::os::mount_table::canonicalize_outside_ctxfs;

/// Its stdin and stdout are pipes.
pub(crate) fn command(
    role: Role,
    invocation: &Invocation,
    environment: &Environment,
    launch: Option<&ServerLaunch>,
) -> io::Result<Command> {
    let mut variables = environment.variables();
    variables.extend(invocation.env.iter().cloned());
    let path = variables.get("PATH").map_or("/usr/local/bin:/usr/bin:/bin", String::as_str);
    let program = locate(&invocation.command[0], path, &invocation.cwd)?;
    // Unlike its path, this still leads to the daemon's program after an upgrade.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(role.name());
    if let Some(launch) = launch {
        command.args(["/proc/self/exe", ServerLaunch::STAGE]);
        variables.insert(ServerLaunch::VARIABLE.into(), serde_json::to_string(launch)?);
    }
    command.arg(program).args(&invocation.command[1..]);
    command.current_dir(&invocation.cwd).env_clear().envs(variables).process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    Ok(command)
}

/// Finds the program here, where its absence can be told from a program that fails.
fn locate(program: &str, path: &str, cwd: &Path) -> io::Result<PathBuf> {
    if program.contains('/') {
        let file = cwd.join(program);
        access(&file, Access::EXEC_OK)?;
        return Ok(file);
    }
    let mut files = env::split_paths(path).map(|folder| cwd.join(folder).join(program));
    files
        .find(|file| file.is_file() && !is_in_view(file) && access(file, Access::EXEC_OK).is_ok())
        .ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "it is not on the PATH"))
}

pub(crate) fn is_in_view(path: &Path) -> bool {
    canonicalize_outside_ctxfs(path).is_err_and(|error| error.errno == libc::EINVAL)
}

/// Waits for the reaper, and at `stop` has it end all that is below it.
pub(crate) async fn supervise(
    mut reaper: Child,
    stop: &CancellationToken,
) -> io::Result<ExitStatus> {
    if stop.run_until_cancelled(reaper.wait()).await.is_none()
        && let Some(pid) = reaper.id().and_then(|id| Pid::from_raw(id.cast_signed()))
    {
        kill_process(pid, Signal::TERM).ok();
    }
    reaper.wait().await
}

pub(crate) fn signal_of(status: ExitStatus) -> Option<i32> {
    let relayed = || status.code().map(|code| code - SIGNALLED).filter(|n| (1..32).contains(n));
    std::os::unix::process::ExitStatusExt::signal(&status).or_else(relayed)
}

pub(crate) fn ending(status: ExitStatus) -> String {
    match signal_of(status) {
        Some(signal) => format!("it was ended by signal {signal}"),
        None => format!("it ended with exit status {}", status.code().unwrap_or_default()),
    }
}
