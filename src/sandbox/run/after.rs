//! The last steps of a run: its conclusion, and the agent's `after` command.

use std::io::{self, Write};
use std::thread;
use std::time::Duration;

use super::confined::{Ended, Plan};
use crate::confinement::Stdio;
use ctxfs_core::error::{Error, Result};
use ctxfs_core::marks::Marks;
use ctxfs_core::run::{Conclusion, Kind, Past, RunSummary};
use ctxfs_protocol::Client;

const TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// An episode lists far fewer.
pub const MAX_CHANGED: usize = 10_000;

/// Gives the run's exit code, which `after` has no say in.
pub fn wind_up(client: &Client, agent: &str, ended: Ended, summary: RunSummary) -> Result<u8> {
    wind_up_telling(client, agent, ended, summary, |_| Ok(()))
}

/// `tell` gets the exit code as soon as it is known, since `after` may take long.
pub(super) fn wind_up_telling(
    client: &Client,
    agent: &str,
    ended: Ended,
    mut summary: RunSummary,
    tell: impl FnOnce(u8) -> Result<()>,
) -> Result<u8> {
    summary.changed.truncate(MAX_CHANGED);
    // They reach the daemon as JSON, which takes only UTF-8.
    summary.changed.iter_mut().for_each(|path| *path = (*path.to_string_lossy()).into());
    let stopped = ended.stop.as_ref().map(|stop| format!("was stopped: {}", stop.why));
    let unfinished = summary.unfinished.as_ref().filter(|_| ended.exit == 0);
    let verdict = stopped.or(unfinished.map(|why| format!("is unfinished: {why}")));
    let Conclusion { exit, report, episode, marks, after, warnings } = ended.conclude(summary)?;
    let told = tell(exit);
    if let Some(verdict) = verdict {
        let see = report.map(|path| format!("; see {}", path.display())).unwrap_or_default();
        client.reporter.warn(&format!("the run {verdict}{see}"));
    }
    warnings.iter().for_each(|warning| client.reporter.warn(warning));
    if !after.is_empty()
        && let Err(error) = run_after(client, agent, after, episode, marks)
    {
        client.reporter.warn(&format!("`after` failed: {error}"));
    }
    told.map(|()| exit)
}

/// What it prints goes to stderr, since stdout is the run's.
fn run_after(
    client: &Client,
    agent: &str,
    command: Vec<String>,
    episode: String,
    marks: Marks,
) -> Result<()> {
    let command = command.into_iter().map(Into::into).collect();
    let mut plan = Plan::new(Kind::After, agent.into(), command);
    plan.past = Past::Episode(marks);
    plan.timeouts.total = Some(TIMEOUT);
    let (stdin, mut input) = io::pipe()?;
    let (mut printed, stdout) = io::pipe()?;
    let streams = [stdin.into(), stdout.try_clone()?.into(), stdout.into()];
    let mut run = plan.request(client)?.start(Stdio::Pipes(streams))?;
    thread::Builder::new().spawn(move || input.write_all(episode.as_bytes()))?;
    let relay = thread::Builder::new().spawn(move || io::copy(&mut printed, &mut io::stderr()))?;
    run.next(&[], None)?;
    let ended = run.end()?;
    _ = relay.join();
    let stop = ended.stop.clone();
    let exit = ended.exit;
    ended.conclude(RunSummary::default())?;
    match (stop, exit) {
        (Some(stop), _) => Err(Error::io(stop.why)),
        (None, 0) => Ok(()),
        (None, exit) => Err(Error::io(format!("it exited {exit}"))),
    }
}
