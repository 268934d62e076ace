//! `run`: one command, confined and supervised, with an agent's view.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, value_parser};

use super::arguments::NamedAgent;
use super::flags::{duration, host_path};
use super::tasks::{self, Event, Journal, Tasks};
use super::terminal::client;
use ctxfs_core::encoding::decode_document;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::run::{Kind, Timeouts};
use ctxfs_protocol::{Project, ShowRun};
use ctxfs_sandbox::run::{self, CheckoutOptions, Milestone, Options, Plan, find_workspace};

/// Bounds a task, which goes into the history.
const MAX_TASK_BYTES: u64 = 256 << 10;

#[derive(Args)]
pub struct RunArguments {
    #[command(flatten)]
    pub agent: NamedAgent,
    /// A folder that the command may change, at /workspace
    #[arg(long, value_name = "DIR", value_parser = host_path())]
    pub workspace: Option<PathBuf>,
    /// Leave that folder as it is, and hold the changes for `diff`, `apply` and `discard`
    #[arg(long, requires = "workspace", conflicts_with = "checkout")]
    pub review: bool,
    /// A file that says what to do, shown as state/task.md; `-` is stdin
    #[arg(long, value_name = "FILE", value_parser = host_path())]
    pub task: Option<PathBuf>,
    /// A folder of such files: each that is not done yet gets a run of its own
    #[arg(long, value_name = "DIR", value_parser = host_path(), conflicts_with_all = ["task", "replay"])]
    pub tasks: Option<PathBuf>,
    /// How many of those runs go on at once [default: 1]
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=128))]
    #[arg(requires = "tasks", conflicts_with_all = ["task", "replay"])]
    pub jobs: Option<u8>,
    /// How many more runs a task gets if it fails or times out [default: 0]
    #[arg(long, value_name = "N", requires = "tasks", conflicts_with_all = ["task", "replay"])]
    pub retries: Option<u32>,
    /// The name of this run, which a batch has started with the task's journal as its stdin
    #[arg(long, hide = true, requires = "task", value_parser = run_name)]
    pub batch_run: Option<String>,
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
        review,
        task,
        tasks,
        jobs,
        retries,
        batch_run,
        timeout,
        idle_timeout,
        checkout,
        push,
        replay,
        command,
    } = arguments;
    // Before a daemon is started, and before anything else reads stdin.
    let journal = batch_run.as_ref().map(|_| Journal::from_stdin()).transpose()?;
    let recorded = replay.map(|run| client(project).request(ShowRun { run })).transpose()?;
    let (agent, replay) = match recorded.map(|report| report.row.facts) {
        Some(facts) => (agent.or(facts.agent), Some(facts.run)),
        None => (agent.name(project)?, None),
    };
    let mut plan = Plan::new(Kind::Program, agent, command);
    plan.timeouts = Timeouts { total: timeout, idle: idle_timeout };
    plan.task = task.as_deref().map(read_task).transpose()?;
    plan.replay = replay;
    plan.workspace = workspace.map(|named| find_workspace(project, &named)).transpose()?;
    let checkout = checkout.map(|repository| CheckoutOptions { repository, push });
    let mut options = Options { checkout, review, batch: None };
    if let Some(folder) = tasks {
        let tasks = Tasks { folder, jobs: jobs.unwrap_or(1).into(), retries: retries.unwrap_or(0) };
        return tasks::run(project, &tasks, &plan, &options);
    }
    plan.name = batch_run.map_or(plan.name, Into::into);
    let name = plan.name.clone();
    let note = journal.map(|journal| {
        move |milestone| match milestone {
            Milestone::Started => journal.note(Event::Started, &name),
            Milestone::Done => journal.note(Event::Done, &name),
        }
    });
    options.batch = note.as_ref().map(|note| note as _);
    run::run(&client(project), plan, options).map(ExitCode::from)
}

/// It becomes the name of a folder and of a branch.
fn run_name(text: &str) -> Result<String, &'static str> {
    let is_plain = !text.is_empty() && text.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-');
    is_plain.then(|| text.to_owned()).ok_or("this flag is for `--tasks` to give")
}

pub fn read_task(path: &Path) -> Result<String> {
    let read = || {
        let file: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        decode_task(&read_bounded(file)?)
    };
    read().context(|| format!("cannot read the task from {}", path.display()))
}

pub fn read_bounded(task: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if task.take(MAX_TASK_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_TASK_BYTES {
        return Err(Error::invalid("it is over 256 KiB; put long material in a knowledge folder"));
    }
    Ok(bytes)
}

pub fn decode_task(bytes: &[u8]) -> Result<String> {
    Ok(decode_document(bytes).ok_or(Error::invalid("it is not text"))?.into_owned())
}
