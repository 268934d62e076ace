//! A command that is confined and supervised, with an agent's view.

mod after;
mod checkout;
mod confined;
pub mod present;

use std::env;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::Instant;

use rustix::process::{Signal, getpid, kill_process};

pub use self::after::wind_up;
use self::checkout::Checkout;
use self::confined::{Ended, Granted};
pub use self::confined::{Event, Plan, Running, find_workspace};
use crate::changes::Snapshot;
use crate::confinement::Sandbox;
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

/// Runs the plan on this process's streams and signals, and gives the run's exit code.
pub fn run(client: &Client, mut plan: Plan, checkout: Option<CheckoutOptions>) -> Result<u8> {
    let agent = plan.agent.clone();
    let workspace = plan.workspace.clone();
    let clone = |it: CheckoutOptions| Checkout::new(client, &mut plan, &it.repository, it.push);
    let mut checkout = checkout.map(clone).transpose()?;
    let granted = plan.request(client)?;
    if let Some(checkout) = &mut checkout {
        checkout.give(&granted.spec.layout)?;
    }
    let before = workspace.as_deref().map(Snapshot::of);
    let (ended, mut streams) = attend(granted)?;
    // A reader that has stalled must not keep a stopped run from being concluded.
    let relayed = streams.finish(ended.stop.as_ref().map(|_| Instant::now() + GRACE));
    let mut summary = RunSummary { is_attended: is_interactive(), ..RunSummary::default() };
    drop(streams);
    if let Some((before, workspace)) = before.zip(workspace) {
        summary.changed = before.changes(&Snapshot::of(&workspace));
    }
    if let Some(checkout) = checkout {
        checkout.finish(&ended, &mut summary);
    }
    let exit = wind_up(client, &agent, ended, summary)?;
    relayed.map(|()| exit)
}

fn attend(mut granted: Granted) -> Result<(Ended, Streams)> {
    if is_interactive() {
        for name in ["TERM", "COLORTERM"] {
            if let Ok(value) = env::var(name) {
                granted.spec.program.variables.entry(name.to_owned()).or_insert(value);
            }
        }
    }
    let (mut streams, stdio) = Streams::new()?;
    let signals = Signals::catch(&PASSED_ON)?;
    let mut run = granted.start(stdio)?;
    streams.relay(run.sandbox.terminal.take(), run.output.take())?;
    while let Event::Readable(_) = run.next(&[signals.as_fd()], None)? {
        match signals.take()? {
            Some(Signal::WINCH) => streams.resize(),
            Some(Signal::TSTP) => pause(&run.sandbox)?,
            Some(signal) => run.sandbox.signal(signal),
            None => {}
        }
    }
    Ok((run.end()?, streams))
}

/// Returns when this process is continued. The kernel would drop a SIGTSTP for the command, as no
/// shell in its session could continue it.
fn pause(sandbox: &Sandbox) -> Result<()> {
    sandbox.signal(Signal::STOP);
    kill_process(getpid(), Signal::STOP)?;
    sandbox.signal(Signal::CONT);
    Ok(())
}
