//! `run`: one command, confined and supervised, with an agent's view.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::ExitCode;

use super::arguments::RunArguments;
use super::terminal::client;
use ctxfs_core::encoding::decode_document;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::run::{Kind, Timeouts};
use ctxfs_protocol::Project;
use ctxfs_sandbox::run::{self, CheckoutOptions, Plan, find_workspace};

/// Bounds a task, which goes into the history.
const MAX_TASK_BYTES: u64 = 256 << 10;

pub fn run(project: &Project, arguments: RunArguments) -> Result<ExitCode> {
    let RunArguments { agent, workspace, task, timeout, idle_timeout, checkout, push, command } =
        arguments;
    let mut plan = Plan::new(Kind::Program, agent.name(project)?, command);
    plan.timeouts = Timeouts { total: timeout, idle: idle_timeout };
    plan.task = task.as_deref().map(read_task).transpose()?;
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
