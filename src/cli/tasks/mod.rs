//! `run --tasks`: a folder of task files, each in a run of its own.

mod attempt;
mod batch;
mod folder;
mod journal;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use sha2::{Digest, Sha256};

use self::batch::{Item, Settings, work_through};
pub use self::journal::{Event, Journal};
use super::output;
use ctxfs_config::Ledger;
use ctxfs_core::error::{Context, Result};
use ctxfs_core::record::hex;
use ctxfs_core::wording::{count, duration};
use ctxfs_protocol::Project;
use ctxfs_sandbox::run::{Options, Plan};

/// In the data folder.
const JOURNALS: &str = "tasks";

pub struct Tasks {
    pub folder: PathBuf,
    pub jobs: usize,
    pub retries: u32,
}

/// Carries out `plan` once for each task that is not done.
pub fn run(project: &Project, tasks: &Tasks, plan: &Plan, options: &Options) -> Result<ExitCode> {
    let ledger = Ledger::read(&project.data)?;
    let reading = || format!("cannot read the tasks in {}", tasks.folder.display());
    let folder = ledger.resolve(&tasks.folder).context(reading)?;
    let found = folder::read(&folder, &ledger).context(reading)?;
    project.load()?.policy(&plan.agent)?;
    project.make_data_dir()?;
    let journals = project.data.join(JOURNALS);
    fs::create_dir_all(&journals).context(|| format!("cannot make {}", journals.display()))?;

    let work = work(plan, options, &ledger)?;
    let item = |task: folder::Task| {
        let parts = [folder.as_os_str(), &task.name, task.text.as_ref()];
        let journal = journals.join(digest(parts.into_iter().chain(work.iter().map(|it| &**it))));
        Item::new(task, journal)
    };
    let mut items = found.into_iter().map(item).collect::<Result<Vec<_>>>()?;
    let words = [surroundings(project, plan), work].concat();
    let settings =
        Settings { words: &words, jobs: tasks.jobs, retries: tasks.retries, folder: &journals };
    let interruption = work_through(&mut items, settings)?;

    print_table(&items)?;
    let undone = items.iter().filter(|item| !item.outcome.is_done()).count();
    if undone == 0 {
        return Ok(ExitCode::SUCCESS);
    }
    output::complain(format_args!(
        "{undone} of {} not done; the same command goes on with what is left",
        count(items.len(), "task")
    ));
    let signalled = interruption.and_then(|signal| u8::try_from(128 + signal.as_raw()).ok());
    Ok(signalled.map_or(ExitCode::FAILURE, ExitCode::from))
}

fn flag(name: &str, value: impl AsRef<OsStr>) -> OsString {
    let mut word = OsString::from(format!("--{name}="));
    word.push(value);
    word
}

/// The words of `ctxfs run` that say what is done with a task. With others, it is done again.
fn work(plan: &Plan, options: &Options, ledger: &Ledger) -> Result<Vec<OsString>> {
    let mut words = vec![flag("agent", &plan.agent)];
    words.extend(plan.workspace.iter().map(|folder| flag("workspace", folder)));
    words.extend(options.review.then(|| "--review".into()));
    if let Some(checkout) = &options.checkout {
        words.push(flag("checkout", ledger.resolve(&checkout.repository)?));
        words.extend(checkout.push.then(|| "--push".into()));
    }
    words.push("--".into());
    words.extend(plan.command.iter().cloned());
    Ok(words)
}

/// The other words.
fn surroundings(project: &Project, plan: &Plan) -> Vec<OsString> {
    // By the same symlinks, which a run must keep out of an agent's reach.
    let config = given_config().unwrap_or_else(|| project.config.clone());
    let mut words = vec![flag("config", config), flag("data", &project.data)];
    for (name, time) in [("timeout", plan.timeouts.total), ("idle-timeout", plan.timeouts.idle)] {
        words.extend(time.map(|time| flag(name, time.as_secs_f64().to_string())));
    }
    words
}

fn given_config() -> Option<PathBuf> {
    use clap::Parser;
    super::arguments::Arguments::try_parse().ok().map(|arguments| arguments.config)
}

fn digest<'a>(parts: impl Iterator<Item = &'a OsStr>) -> String {
    let mut digest = Sha256::new();
    for part in parts.map(OsStr::as_encoded_bytes) {
        digest.update((part.len() as u64).to_le_bytes());
        digest.update(part);
    }
    hex(&digest.finalize())
}

fn print_table(items: &[Item]) -> Result<()> {
    let row = |item: &Item| {
        let if_tried = |text: String| if item.tries > 0 { text } else { "-".into() };
        [
            item.task.shown_name(),
            item.run.clone().unwrap_or_else(|| "-".into()),
            if_tried(item.tries.to_string()),
            if_tried(duration(item.took)),
            item.outcome.words(),
        ]
    };
    let heading = ["TASK", "RUN", "TRIES", "TIME", "OUTCOME"].map(String::from);
    output::table(&[heading].into_iter().chain(items.iter().map(row)).collect::<Vec<_>>())
}
