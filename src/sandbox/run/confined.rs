//! A confined command and the daemon that serves it, from the grant to the conclusion.

use std::ffi::OsString;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use crate::autorun::Autoruns;
use crate::confinement::{Access, Identity, Sandbox, Spec, Stdio, VIEW};
use crate::signals::readable_by;
use ctxfs_config::Ledger;
use ctxfs_core::error::{Context, Error, Result};
use ctxfs_core::event::ViewId;
use ctxfs_core::run::{self, Conclusion, Kind, Past, RunSummary, Stop, Timeouts};
use ctxfs_core::wording::spelt_out;
use ctxfs_protocol::{Client, Connection, Project, Reporter, StartRun};

const MAX_RECORDED_AUTORUNS: usize = 100;

pub struct Plan {
    pub kind: Kind,
    pub name: Arc<str>,
    pub agent: String,
    pub command: Vec<OsString>,
    /// From [`find_workspace`].
    pub workspace: Option<PathBuf>,
    pub task: Option<String>,
    pub session: Option<String>,
    pub replay: Option<String>,
    pub past: Past,
    /// They override the config's.
    pub timeouts: Timeouts,
}

/// A run that the daemon has agreed to.
pub struct Granted {
    pub spec: Spec,
    pub(super) view: ViewId,
    /// What the agent can write through local MCP servers.
    pub(super) server_folders: Vec<PathBuf>,
    sandbox: Sandbox,
    daemon: Connection<StartRun>,
    reporter: Arc<dyn Reporter>,
}

pub struct Running {
    pub sandbox: Sandbox,
    /// Set once the daemon has begun to end it.
    pub stop: Option<Stop>,
    /// What is written here, the daemon keeps as the run's output.
    pub output: Option<PipeWriter>,
    autoruns: Autoruns,
    daemon: Connection<StartRun>,
    reporter: Arc<dyn Reporter>,
}

pub enum Event {
    /// The command has ended: call [`Running::end`].
    Ended,
    /// The descriptor at this index can be read.
    Readable(usize),
    Deadline,
}

/// Nothing is left of its sandbox.
pub struct Ended {
    /// The command's own.
    pub exit: u8,
    pub stop: Option<Stop>,
    autoruns: Vec<PathBuf>,
    daemon: Connection<StartRun>,
    reporter: Arc<dyn Reporter>,
}

impl Plan {
    pub fn new(kind: Kind, agent: String, command: Vec<OsString>) -> Self {
        let name = run::new_name();
        let timeouts = Timeouts::default();
        Self {
            kind,
            name,
            agent,
            command,
            workspace: None,
            task: None,
            session: None,
            replay: None,
            past: if kind == Kind::Line { Past::Lines } else { Past::Nothing },
            timeouts,
        }
    }

    pub fn request(self, client: &Client) -> Result<Granted> {
        let Self { kind, name, agent, command, workspace, task, session, replay, past, timeouts } =
            self;
        let Client { project, reporter } = client;
        let identity = Identity::for_caller()?;
        // It loads while the daemon makes the view.
        let sandbox = Sandbox::spawn()?;
        let request = StartRun {
            setup: project.setup()?,
            kind,
            name: name.to_string(),
            agent,
            workspace,
            task,
            session,
            replay,
            past,
            timeouts,
            config_links: project.config_links.clone(),
            appears_as: VIEW.into(),
            owner: (identity.uid, identity.gid),
            command: command.iter().map(|word| word.to_string_lossy().into_owned()).collect(),
        };
        let (granted, daemon) = client.open(request)?;
        if kind.has_episode() {
            reporter.warn_of_failed(&granted.sources);
        }
        let mut spec = Spec::new(identity, granted.sandbox, command)?;
        spec.program.proxy_port = granted.proxy_port;
        let server_folders = granted.server_folders;
        Ok(Granted {
            spec,
            view: granted.view,
            server_folders,
            sandbox,
            daemon,
            reporter: reporter.clone(),
        })
    }
}

pub fn find_workspace(project: &Project, named: &Path) -> Result<PathBuf> {
    let using = || format!("cannot use {} as the workspace", named.display());
    let path = Ledger::read(&project.data)?.resolve(named).context(using)?;
    if !path.metadata().context(using)?.is_dir() {
        return Err(Error::plain(libc::ENOTDIR)).context(using);
    }
    if path.to_str().is_none() {
        return Err(Error::invalid("its path is not UTF-8; rename it")).context(using);
    }
    Ok(path)
}

impl Granted {
    pub fn start(self, stdio: Stdio) -> Result<Running> {
        self.start_after(stdio, || Ok(()))
    }

    /// `prepare` runs once the view is served, and before the command starts.
    pub fn start_after(
        self,
        stdio: Stdio,
        prepare: impl FnOnce() -> Result<()>,
    ) -> Result<Running> {
        let Self { spec, server_folders, mut sandbox, mut daemon, reporter, .. } = self;
        let writable = spec
            .layout
            .binds
            .iter()
            .filter(|bind| bind.access == Access::WriteExceptGit && bind.overlay.is_none());
        let autoruns =
            Autoruns::of(writable.map(|bind| bind.host.clone()).collect(), server_folders);
        sandbox.start(spec, stdio, |device| {
            daemon.serve_view(device.as_fd()).and_then(|()| prepare())
        })?;
        let programs = sandbox.watch_programs()?;
        let proxy = sandbox.proxy.take();
        let brake = sandbox.brake.take().ok_or(Error::plain(libc::EBADF))?;
        let (printed, output) = io::pipe()?;
        let proxy = proxy.as_ref().map(AsFd::as_fd);
        daemon.pass_sockets(programs.as_fd(), brake.as_fd(), printed.as_fd(), proxy)?;
        Ok(Running { sandbox, stop: None, output: Some(output), autoruns, daemon, reporter })
    }
}

impl Running {
    /// Waits for the next event. Meanwhile it hears why the daemon stops the command, if it does.
    pub fn next(&mut self, others: &[BorrowedFd], deadline: Option<Instant>) -> Result<Event> {
        loop {
            if !self.daemon.has_buffered_item() {
                // The daemon comes first, since it says why before it ends the command.
                let watched = [&[self.daemon.as_fd(), self.sandbox.as_fd()], others].concat();
                match readable_by(&watched, deadline)? {
                    Some(0) => {}
                    Some(1) => return Ok(Event::Ended),
                    Some(index) => return Ok(Event::Readable(index - 2)),
                    None => return Ok(Event::Deadline),
                }
            }
            self.stop = Some(self.daemon.receive_stop()?);
        }
    }

    /// Returns once every process inside is gone, and the view is closed.
    pub fn end(self) -> Result<Ended> {
        let Self { mut sandbox, stop, output, mut daemon, autoruns, reporter } = self;
        drop(output);
        let exit = sandbox.wait()?;
        let stop = daemon.report_exit(exit)?.or(stop);
        Ok(Ended { exit, stop, autoruns: autoruns.changes(), daemon, reporter })
    }
}

impl Ended {
    pub fn conclude(self, mut summary: RunSummary) -> Result<Conclusion> {
        let named = self.autoruns.iter().map(|path| path.to_string_lossy().into_owned());
        summary.autoruns.extend(named);
        for path in &summary.autoruns {
            let path = spelt_out(path);
            self.reporter.warn(&format!(
                "the run made or changed {path}, which tools on the host run by themselves; read it first"
            ));
        }
        summary.autoruns.truncate(MAX_RECORDED_AUTORUNS);
        self.daemon.conclude(summary)
    }
}
