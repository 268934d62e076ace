//! `run`: one command, confined and supervised, with an agent's view.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;

use super::arguments::NamedAgent;
use super::flags::{duration, host_path};
use super::terminal::client;
use ctxfs_core::encoding::decode_document;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::run::{Kind, Timeouts};
use ctxfs_protocol::Project;
use ctxfs_sandbox::run::{self, CheckoutOptions, Plan, find_workspace};

/// Bounds a task, which goes into the history.
const MAX_TASK_BYTES: u64 = 256 << 10;

#[derive(Args)]
pub struct RunArguments {
    #[command(flatten)]
    pub agent: NamedAgent,
    /// A folder that the command may change, at /workspace
    #[arg(long, value_name = "DIR", value_parser = host_path())]
    pub workspace: Option<PathBuf>,
    /// A file that says what to do, shown as state/task.md; `-` is stdin
    #[arg(long, value_name = "FILE", value_parser = host_path())]
    pub task: Option<PathBuf>,
    /// Stop the run after this long, such as 90s or 2h, and exit 124
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// The same once it has had no output, command or call for this long
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub idle_timeout: Option<Duration>,
    /// Work in a private clone of this repository, and bring the commits back as a branch
    #[arg(long, value_name = "REPO", value_parser = host_path(), conflicts_with = "workspace")]
    pub checkout: Option<PathBuf>,
    /// Send that branch to the repository's remote
    #[arg(long, requires = "checkout")]
    pub push: bool,
    /// Answer its calls from the records of this run, and throw its changes to memory away
    #[arg(long, value_name = "RUN", conflicts_with_all = ["task", "checkout"])]
    pub replay: Option<String>,
    /// The program and its arguments
    #[arg(trailing_var_arg = true, value_name = "CMD", default_value = "bash")]
    pub command: Vec<OsString>,
}

pub fn run(project: &Project, arguments: RunArguments) -> Result<ExitCode> {
    let RunArguments {
        agent,
        workspace,
        task,
        timeout,
        idle_timeout,
        checkout,
        push,
        replay,
        command,
    } = arguments;
    let mut plan = Plan::new(Kind::Program, agent.name(project)?, command);
    plan.timeouts = Timeouts { total: timeout, idle: idle_timeout };
    plan.task = task.as_deref().map(read_task).transpose()?;
    plan.replay = replay;
    plan.workspace = workspace.map(|named| find_workspace(project, &named)).transpose()?;
    let checkout = checkout.map(|repository| CheckoutOptions { repository, push });
    run::run(&client(project), plan, checkout).map(ExitCode::from)
}

fn read_task(path: &Path) -> Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        let file: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        if file.take(MAX_TASK_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_TASK_BYTES {
            return Err(Error::invalid(
                "it is over 256 KiB; put long material in a knowledge folder",
            ));
        }
        let text = decode_document(&bytes).ok_or(Error::invalid("it is not text"))?;
        Ok(text.into_owned())
    };
    read().context(|| format!("cannot read the task from {}", path.display()))
}
