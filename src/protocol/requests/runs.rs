//! A confined run, and the lines that it runs for a model.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Duplex, LOADING, Request, Setup, Streaming};
use ctxfs_config::SandboxSettings;
use ctxfs_core::event::ViewId;
use ctxfs_core::health::Health;
use ctxfs_core::media::Image;
use ctxfs_core::run;
use ctxfs_core::wording::printable;

/// After the reply, the client passes the view's FUSE connection. After [`RunUpdate::Mounted`] it
/// passes the socket for its programs, its brake, a pipe with a copy of its output, and the socket
/// for any proxy. Events follow.
#[derive(Serialize, Deserialize)]
pub struct StartRun {
    pub setup: Setup,
    pub kind: run::Kind,
    pub name: String,
    pub task: Option<String>,
    /// Lines of one session are one run, which has the name of the first.
    pub session: Option<String>,
    /// The run whose task and recorded results this one gets.
    pub replay: Option<String>,
    pub past: run::Past,
    pub timeouts: run::Timeouts,
    pub agent: String,
    /// A canonical path.
    pub workspace: Option<PathBuf>,
    /// The symlinks by which the caller came to the config.
    pub config_links: Vec<PathBuf>,
    pub appears_as: PathBuf,
    /// The user and group that the sandbox is to the host.
    pub owner: (u32, u32),
    pub command: Vec<String>,
}

impl Request for StartRun {
    type Reply = RunGranted;
    const ACTIVITY: Option<&str> = Some(LOADING);
}

impl Streaming for StartRun {
    type Item = RunUpdate;
    const DISCONNECTED: &str = "the daemon has stopped, and the run with it";
}

impl Duplex for StartRun {
    type Input = RunEvent;
}

#[derive(Serialize, Deserialize)]
pub struct RunGranted {
    pub view: ViewId,
    pub sandbox: SandboxSettings,
    /// What the agent can write through local MCP servers.
    pub server_folders: Vec<PathBuf>,
    /// Where in the sandbox the proxy's socket is to listen, if the run has a proxy.
    pub proxy_port: Option<u16>,
    pub sources: Vec<Health>,
}

/// From a run's client.
#[derive(Serialize, Deserialize)]
pub enum RunEvent {
    /// Answered with [`RunUpdate::Closed`].
    Exited(u8),
    /// Answered with [`RunUpdate::Concluded`].
    Report(run::RunSummary),
}

/// To a run's client.
#[derive(Serialize, Deserialize)]
pub enum RunUpdate {
    Mounted,
    /// Why the daemon is ending the command.
    Stop(run::Stop),
    Closed,
    Concluded(run::Conclusion),
}

/// The run's view must be mounted.
#[derive(Serialize, Deserialize)]
pub struct PresentLines {
    pub view: ViewId,
}

impl Request for PresentLines {
    type Reply = ();
}

impl Streaming for PresentLines {
    type Item = Presented;
}

impl Duplex for PresentLines {
    type Input = FinishedLine;
}

/// The bytes of its stdout and stderr follow it.
#[derive(Serialize, Deserialize)]
pub struct FinishedLine {
    pub line: String,
    pub exit: u8,
    pub ms: u64,
    pub notes: Vec<String>,
    pub lengths: [usize; 2],
}

impl FinishedLine {
    /// How every result ends.
    pub fn footer(&self) -> String {
        let notes: String = self.notes.iter().map(|note| format!("[{note}]\n")).collect();
        format!("{}[exit:{} | {}ms]", printable(&notes), self.exit, self.ms)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Presented {
    pub exit: u8,
    pub text: String,
    pub images: Vec<Image>,
}
