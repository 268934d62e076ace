//! A command that is confined and supervised, with an agent's view.

mod after;
mod checkout;
mod confined;
pub mod present;
mod review;

use std::env;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Instant;

use rustix::process::{Signal, getpid, kill_process};

pub use self::after::wind_up;
use self::after::wind_up_telling;
use self::checkout::Checkout;
use self::confined::{Ended, Granted};
pub use self::confined::{Event, Plan, Running, find_workspace};
use self::review::Reviewed;
use crate::changes::Snapshot;
use crate::confinement::Sandbox;
use crate::held::keep_clone;
use crate::signals::Signals;
use crate::streams::{Streams, is_interactive};
use ctxfs_core::error::Result;
use ctxfs_core::run::{GRACE, RunSummary};
use ctxfs_protocol::Client;

const PASSED_ON: [Signal; 8] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::TERM,
    Signal::TSTP,
    Signal::USR1,
    Signal::USR2,
    Signal::WINCH,
];

/// The repository whose private clone is to be a run's workspace.
pub struct CheckoutOptions {
    pub repository: PathBuf,
    /// Whether the run's branch goes on to the repository's remote.
    pub push: bool,
}

#[derive(Default)]
pub struct Options<'a> {
    pub checkout: Option<CheckoutOptions>,
    /// The workspace is left as it is, and the changes to it are held for a person.
    pub review: bool,
    /// Set for one of many tasks. Nobody is at such a run's terminal, so a signal ends it for sure,
    /// and it is then not done, whatever its command says.
    pub batch: Option<&'a dyn Fn(Milestone) -> Result<()>>,
}

#[derive(Clone, Copy)]
pub enum Milestone {
    Started,
    Done,
}

/// Runs the plan on this process's streams and signals, and gives the run's exit code.
pub fn run(client: &Client, mut plan: Plan, options: Options) -> Result<u8> {
    let Options { checkout, review, batch } = options;
    let reach = |milestone| batch.map_or(Ok(()), |tell| tell(milestone));
    let data_dir = &client.project.data;
    let name = plan.name.clone();
    let agent = plan.agent.clone();
    let workspace = plan.workspace.clone().filter(|_| !review);
    let clone = |it: CheckoutOptions| Checkout::new(client, &mut plan, &it.repository, it.push);
    let mut checkout = checkout.map(clone).transpose()?;
    let _in_use = plan.workspace.as_deref().map(|it| keep_clone(data_dir, it)).transpose()?;
    let mut granted = plan.request(client)?;
    let mut reviewed =
        review.then(|| Reviewed::new(data_dir, &agent, &name, &mut granted)).transpose()?;
    if let Some(checkout) = &mut checkout {
        checkout.give(&granted.spec.layout)?;
    }
    let before = workspace.as_deref().map(Snapshot::of);
    let on_start = || {
        reviewed.iter_mut().for_each(Reviewed::give);
        reach(Milestone::Started)
    };
    let (ended, mut streams, was_interrupted) = attend(granted, batch.is_some(), on_start)?;
    // A reader that has stalled must not keep a stopped run from being concluded.
    let relayed = streams.finish(ended.stop.as_ref().map(|_| Instant::now() + GRACE));
    let mut summary = RunSummary { is_attended: is_interactive(), ..RunSummary::default() };
    drop(streams);
    if let Some((before, workspace)) = before.zip(workspace) {
        summary.changed = before.changes(&Snapshot::of(&workspace));
    }
    summary.unfinished = was_interrupted.then(|| "it was interrupted".into());
    if let Some(reviewed) = reviewed {
        reviewed.finish(client, &mut summary);
    }
    if let Some(checkout) = checkout {
        checkout.finish(&ended, &mut summary);
    }
    let tell = |exit| if exit == 0 { reach(Milestone::Done) } else { Ok(()) };
    let exit = wind_up_telling(client, &agent, ended, summary, tell)?;
    relayed.map(|()| exit)
}

/// Also says whether a signal has interrupted a run that `is_batched`.
fn attend(
    mut granted: Granted,
    is_batched: bool,
    on_start: impl FnOnce() -> Result<()>,
) -> Result<(Ended, Streams, bool)> {
    if is_interactive() {
        for name in ["TERM", "COLORTERM"] {
            if let Ok(value) = env::var(name) {
                granted.spec.program.variables.entry(name.to_owned()).or_insert(value);
            }
        }
    }
    let (mut streams, stdio) = Streams::new()?;
    let signals = Signals::catch(&PASSED_ON)?;
    let mut run = granted.start_after(stdio, on_start)?;
    streams.relay(run.sandbox.terminal.take(), run.output.take())?;
    let mut was_interrupted = false;
    let mut deadline = None;
    loop {
        match run.next(&[signals.as_fd()], deadline)? {
            Event::Ended => return Ok((run.end()?, streams, was_interrupted)),
            Event::Deadline => {
                deadline = None;
                run.sandbox.kill();
            }
            Event::Readable(_) => match signals.take()? {
                Some(Signal::WINCH) => streams.resize(),
                Some(Signal::TSTP) => pause(&run.sandbox)?,
                Some(signal) => {
                    run.sandbox.signal(signal);
                    if is_batched && ![Signal::USR1, Signal::USR2].contains(&signal) {
                        was_interrupted = true;
                        deadline.get_or_insert_with(|| Instant::now() + GRACE);
                    }
                }
                None => {}
            },
        }
    }
}

/// Returns when this process is continued. The kernel would drop a SIGTSTP for the command, as no
/// shell in its session could continue it.
fn pause(sandbox: &Sandbox) -> Result<()> {
    sandbox.signal(Signal::STOP);
    kill_process(getpid(), Signal::STOP)?;
    sandbox.signal(Signal::CONT);
    Ok(())
}
